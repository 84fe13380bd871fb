"""Fetching, converting and holding models."""
