"""The `tvmops` command.

Each file here whose name has no leading underscore is a subcommand. Its docstring is its help, and it defines
`add_arguments(parser)` and `run(args) -> int`. All are imported on every run, so heavy imports belong inside `run`.
`add_arguments` may change a shared option with `parser.set_defaults`, or replace it by adding it again.
"""

import argparse
import importlib
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence

from ..runtime.errors import TvmopsError
from ._options import add_shared_options


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tvmops", description="Precompiled, differentiable special functions.")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name in sorted(found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")):
        command = importlib.import_module(f"{__name__}.{name}")
        about = command.__doc__ or ""
        options = commands.add_parser(
            name,
            help=about.partition("\n")[0],
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            conflict_handler="resolve",
        )
        add_shared_options(options)
        command.add_arguments(options)
        options.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        status = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (TvmopsError, OSError) as error:
        print(f"tvmops {args.command}: error: {error}", file=sys.stderr)
        return 1
    return status
