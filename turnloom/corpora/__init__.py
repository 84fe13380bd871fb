"""A reader per corpus."""
