"""The command line. It only parses arguments; the commands are functions of `turnloom`."""

import argparse
import sys
from typing import Any

import turnloom
from turnloom.schemas.errors import TurnloomError, UsageError

_ARGUMENTS = {
    "corpus": "fisher, interact, voxceleb2, harper-valley, folder or table",
    "input": "the corpus's folder, or the table's file",
    "out": "the dataset's folder; running again resumes",
}
_COMMANDS = {
    "build": ("Annotate a corpus, then pack it into shards.", ("corpus", "input", "out")),
    "annotate": ("Find words, times and lips, and cache them under OUT.", ("corpus", "input", "out")),
    "pack": ("Make shards and manifests from the annotations under OUT.", ("out",)),
    "demo": ("Speak a small corpus, build it, and show a sample.", ("out",)),
}


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--recipe", dest="recipes", action="append", metavar="NAME", help="kind of sample; repeatable (default: dual)")
    add("--config", metavar="FILE.toml", help="settings from a file")
    add("--set", dest="settings", action="append", type=_setting, metavar="KEY=VALUE", help="a setting; repeatable")
    add("--preset", metavar="paper", help="follow the papers' methods")
    add("--workers", type=int, metavar="N", help="worker processes (default: one per core)")
    add("--runner", metavar="NAME", help="where Beam runs (default: local)")
    add("--limit", type=int, metavar="N", help="read only the first N work units")
    add("--dry-run", action="store_true", help="show the work, and write nothing")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="turnloom", description=turnloom.__doc__)
    parser.add_argument("--version", action="version", version=turnloom.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, arguments) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog="Beam's own flags follow --. Exit status: 0 done, 1 failed, 2 wrong usage or settings.",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for argument in arguments:
            command.add_argument(argument, metavar=argument.upper(), help=_ARGUMENTS[argument])
        _add_options(command)
    return parser


def _parse(argv: list[str]) -> tuple[str, dict[str, Any]]:
    end = argv.index("--") if "--" in argv else len(argv)
    arguments = vars(_parser().parse_args(argv[:end]))
    arguments["settings"] = dict(arguments.get("settings", ()))
    return arguments.pop("command"), arguments | {"beam_flags": argv[end + 1 :]}


def run(argv: list[str]) -> int:
    """The exit status."""
    command, arguments = _parse(argv)
    try:
        print(getattr(turnloom, command)(**arguments))
    except (TurnloomError, OSError) as error:
        if summary := getattr(error, "summary", None):
            print(summary)
        print(f"turnloom: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("turnloom: stopped. Run the same command again to resume.", file=sys.stderr)
        return 130
    return 0


def main() -> None:
    sys.exit(run(sys.argv[1:]))
