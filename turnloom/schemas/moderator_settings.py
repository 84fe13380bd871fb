"""Settings of the recipe `moderator`."""

from turnloom.schemas.group import Group, Name


class ModeratorSettings(Group):
    paths = ("cast",)

    cast: Name | None = None
