"""Text formats: tables and the spoken form of words."""
