"""Checks of a built dataset, read as a trainer would read it, and the report on them."""
