"""Audio and video in and out."""
