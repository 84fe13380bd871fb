"""Errors by what the user should do about them. Anything else is a bug and propagates."""


class TurnloomError(Exception):
    """The run cannot go on or has failed: exit status 1."""


class UsageError(TurnloomError):
    """Wrong arguments or settings: exit status 2."""

    @classmethod
    def lacking(cls, extra: str, purpose: str) -> "UsageError":
        return cls(f'{purpose} needs the extra `{extra}`. In a clone of Turnloom, run: pip install ".[{extra}]"')


class BadInput(Exception):
    """One item cannot be used. It becomes a row of `rejects.parquet`, and the rest is built.

    `reason` is a short snake_case code; `detail` names the file and the cause.
    """

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class Filtered(BadInput):
    """A sound item that the settings leave out. It does not count towards the failure limit."""
