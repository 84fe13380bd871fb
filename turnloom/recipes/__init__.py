"""Annotations to samples."""

RECIPES = {"dual": "turnloom.recipes.dual:dual"}
"""Each recipe's function, by name, so that checking a name imports nothing."""
