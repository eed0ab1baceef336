"""The `tvmops` command.

Each module in `_COMMANDS` is a subcommand. Its docstring is its help, and it defines `add_arguments(parser)` and
`run(args) -> int`. All are imported on every run, so heavy imports belong inside `run`.
`add_arguments` may change a shared option with `parser.set_defaults`, or replace it by adding it again.
"""

import argparse
import os
import re
import signal
import sys
from collections.abc import Sequence

from ..abi.errors import TvmopsError
from . import bench, build, compare, info, sass, tune, verify
from ._options import Parser, add_shared_options

_COMMANDS = (bench, build, compare, info, sass, tune, verify)


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="tvmops", description="Precompiled, differentiable special functions.")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for command in _COMMANDS:
        about = command.__doc__ or ""
        options = commands.add_parser(
            command.__name__.rpartition(".")[2],
            help=about.partition("\n")[0],
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            conflict_handler="resolve",
        )
        add_shared_options(options)
        command.add_arguments(options)
        options.set_defaults(run=command.run)
    return parser


def _names_in_lower_case(words: Sequence[str]) -> list[str]:
    """Those of the command and its options. A value may be a path, so it stays as it is."""
    options = [re.sub(r"^--[^=]+", lambda name: name[0].lower(), word) for word in words[1:]]
    return [*(word.lower() for word in words[:1]), *options]


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(_names_in_lower_case(sys.argv[1:] if argv is None else argv))
    try:
        status = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (TvmopsError, OSError, MemoryError) as error:
        print(f"tvmops {args.command}: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    return status
