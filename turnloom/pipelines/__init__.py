"""Beam transforms and runners."""
