"""Annotations to samples."""

RECIPES = {
    "dual": "turnloom.recipes.dual:dual",
    "unified": "turnloom.recipes.unified:unified",
    "backbone": "turnloom.recipes.backbone:backbone",
    "asr": "turnloom.recipes.stage1:asr",
    "avsr": "turnloom.recipes.stage1:avsr",
    "caption": "turnloom.recipes.stage1:caption",
    "text": "turnloom.recipes.stage1:text",
    "moderator": "turnloom.recipes.moderator:moderator",
}
"""Each recipe's function, by name, so that checking a name imports nothing."""


def default_recipes(corpus: str) -> tuple[str, ...]:
    return ({"synth": "moderator", "audioset": "caption", "text": "text"}.get(corpus, "dual"),)
