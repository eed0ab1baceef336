"""Writes the options in reference/commands.md from the command line's own help: `python docs/write_commands.py`."""

import argparse
from pathlib import Path

from tvmops.cli import build_parser

PAGE = Path(__file__).parent / "reference" / "commands.md"
MARK = "<!-- The rest is written by `python docs/write_commands.py`. Do not edit. -->"


def row(option: argparse.Action) -> str:
    value = option.metavar or r"\|".join(option.choices or [option.dest.upper()])
    usage = option.option_strings[-1] + {0: "", "+": f" {value}..."}.get(option.nargs, f" {value}")
    return f"| `{usage}` | {option.help} |"


def page() -> str:
    (commands,) = (action.choices for action in build_parser()._actions if isinstance(action.choices, dict))
    lines = [PAGE.read_text().partition(MARK)[0] + MARK]
    for name, command in commands.items():
        lines += ["", f"## {name}", "", command.description.strip(), "", "| Option | Meaning |", "| --- | --- |"]
        lines += [row(option) for option in command._actions if option.dest != "help"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
