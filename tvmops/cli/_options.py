"""Options that commands share, and parsers for their values."""

import argparse
import importlib.util
import os
from collections.abc import Callable, Collection
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

from ..abi.errors import TvmopsError
from ..ops import OPERATORS

_DTYPES = dict.fromkeys(dtype for operator in OPERATORS.values() for dtype in operator.signature.dtypes)
_MULTIPLES = {"k": 10**3, "m": 10**6, "g": 10**9}


class Parser(argparse.ArgumentParser):
    """Its choices ignore letter case, and it explains a wrong argument in one line."""

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        if "choices" in settings:
            settings.setdefault("type", lambda text: text.strip().lower())
        return super().add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _items(text: str) -> list[str]:
    items = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not items:
        raise argparse.ArgumentTypeError("expected at least one value")
    return items


def names_from(valid: Collection[str]) -> Callable[[str], list[str]]:
    """A parser for a list such as "j0, Y1,". The word "all" stands for every name."""

    def parse(text: str) -> list[str]:
        names = _items(text)
        if unknown := [name for name in names if name not in valid and name != "all"]:
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(unknown)} (choose from {', '.join(valid)})")
        return list(valid) if "all" in names else names

    return parse


def count(text: str, least: int = 1, most: int = 10**9) -> int:
    """A whole number, such as 2000, 250k, 4.1M or 1e7."""
    word = text.strip().lower()
    try:
        number = Decimal(word[:-1]) * _MULTIPLES[word[-1]] if word[-1:] in _MULTIPLES else Decimal(word)
        if least <= number <= most and number % 1 == 0:
            return int(number)
    except ArithmeticError:
        pass
    wanted = "a positive whole number" if least else "a whole number from 0"
    raise argparse.ArgumentTypeError(f"expected {wanted} up to {most:,}, such as 2000, 250k or 4.1M, not {text!r}")


def element_count(text: str) -> int:
    return count(text, most=10**12)


def seed(text: str) -> int:
    return count(text, 0, 2**63 - 1)


def check_memory(nbytes: int, subject: str) -> None:
    """Linux would grant the memory, and kill the process once it is used."""
    if nbytes > (present := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise TvmopsError(f"{subject} needs {nbytes // 10**9:,} GB of memory, and this machine has {present // 10**9}")


def list_of(parse: Callable[[str], object]) -> Callable[[str], list[object]]:
    return lambda text: [parse(item) for item in _items(text)]


def check_plot(path: Path) -> None:
    if not importlib.util.find_spec("matplotlib"):
        raise TvmopsError("--plot needs matplotlib: pip install matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise TvmopsError(f"--plot needs a name that ends in .png, .svg or .pdf, not {path.name}")
    if not path.parent.is_dir():
        raise TvmopsError(f"--plot cannot write into {path.parent}, which is not a folder")


def add_dtypes(parser: argparse.ArgumentParser, about: str, default: list[str] | None = None) -> None:
    parser.add_argument("--dtypes", type=names_from(_DTYPES), default=default, metavar="A,B", help=about)


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu", help="the kind of device (default: cpu)")
    parser.add_argument("--ops", type=names_from(OPERATORS), metavar="A,B", help="only these operators (default: all)")
    add_dtypes(parser, "only the kernels that serve these types (default: all)")
    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")
