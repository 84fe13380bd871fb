"""Settings of `synth`, and of the language model that other commands use too."""

from turnloom.schemas.group import Group


class SynthSettings(Group):
    pass


class LlmSettings(Group):
    pass


class TtsSettings(Group):
    pass


class TimelineSettings(Group):
    pass
