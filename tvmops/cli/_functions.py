"""Loads the Python objects that options name, as `path/to/file.py:name` or `package.module:name`."""

import argparse
import contextlib
import functools
import importlib
import operator
import runpy
import sys
from pathlib import Path
from typing import Any

from ..abi.errors import TvmopsError
from ..abi.targets import TARGETS


def _file_or_number(text: str) -> Path | float:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return Path(text)


class _AsTuple(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        setattr(namespace, self.dest, (*(getattr(namespace, self.dest) or ()), *values))


def add_function_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--function", metavar="SOURCE:NAME", help="a jitted function in a FILE.py or a module, which this runs")
    add("--example", metavar="SOURCE:NAME", help="a tuple of its arguments; by default arrays of --dtypes, or float32")


def add_tuning_options(parser: argparse.ArgumentParser) -> None:
    """Those that `tune` and `compare` share."""
    parser.set_defaults(target=None)
    add_function_options(parser)
    parser.add_argument(
        "--sample",
        type=_file_or_number,
        nargs="+",
        action=_AsTuple,
        metavar="FILE.npy",
        help="your data to time on: x, or (say) an order and x, or a function's arguments; each a file or a number",
    )
    cpus = [name for name in TARGETS if name != "cuda"]
    parser.add_argument("--isa", choices=cpus, help="the CPU's instruction set; by default the one that calls here use")


def _names_in(source: str) -> dict[str, Any]:
    """As Python does, this looks for imports beside a file, and in the current folder for a module."""
    is_file = Path(source).is_file()
    if (folder := str(Path(source).resolve().parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what it prints would spoil --json
            return runpy.run_path(source) if is_file else vars(importlib.import_module(source))
    except Exception as error:
        raise TvmopsError(f"{source} failed: {error!r}") from error


def _load(text: str, option: str, names_in: Any = _names_in) -> Any:
    """None if the source lacks the name, which may have dots."""
    source, _, name = text.rpartition(":")
    is_module = all(map(str.isidentifier, source.split("."))) and not source.endswith(".py")
    if not name or not (is_module or Path(source).is_file()):
        raise TvmopsError(f"{option} takes FILE.py:FUNCTION or MODULE:FUNCTION, and {source or text} is neither")
    try:
        return operator.attrgetter(name)(argparse.Namespace(**names_in(source)))
    except AttributeError:
        return None


def load_function(text: str, option: str, or_dict: bool = False, names_in: Any = _names_in) -> Any:
    found = _load(text, option, names_in)
    if not (callable(found) or (or_dict and isinstance(found, dict))):
        raise TvmopsError("{} has no function {}".format(*text.rsplit(":", 1)))
    return found


def function_and_example(args: argparse.Namespace) -> list[Any]:
    """The first arguments of `tune` and `compare`, of which there are none without --function."""
    if args.function is None:
        if args.example:
            raise TvmopsError("--example has no meaning without --function")
        return []
    once = functools.cache(_names_in)
    function = load_function(args.function, "--function", names_in=once)
    example = _load(args.example, "--example", once) if args.example else ()
    if not isinstance(example, tuple):
        raise TvmopsError(f"--example must name a tuple of arguments, and {args.example} does not")
    return [function, *example]
