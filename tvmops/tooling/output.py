"""What commands print: strict JSON and Markdown tables on stdout, progress on stderr."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def print_json(document: Any) -> None:
    """JSON has no infinity or NaN, so they are written as strings that `float` reads back."""
    print(json.dumps(_strict(document), indent=1, allow_nan=False))


def figure(number: float | None) -> str:
    """Three significant digits, with no exponent."""
    return "" if number is None else f"{number:.{max(0, 2 - math.floor(math.log10(abs(number) or 1)))}f}"


def table(rows: Iterable[Any], headers: Sequence[str] = "keys") -> str:
    """Reads well in a terminal and pastes as Markdown. A row is a list, or without `headers` a dict by column."""
    from tabulate import tabulate

    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)


def progress(items: Iterable[Any] | None = None, description: str = "", **options: Any) -> Any:
    """A tqdm bar, shown only on a terminal."""
    from tqdm import tqdm

    return tqdm(items, desc=description, leave=False, disable=None, dynamic_ncols=True, **options)
