"""Annotations to samples."""
