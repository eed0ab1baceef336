"""Time schedules side by side: naive, default, shipped, yours as tuned, those in given logs, and your own functions.

They take turns on the same arrays, once each has given the default's bits. It needs the extra tvmops[compiler].
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

from .. import tuning
from ..abi.errors import TvmopsError
from ..abi.kernels import MODES
from ..tooling.output import figure, print_json, table
from ._functions import add_tuning_options, function_and_example, load_function
from ._options import add_dtypes, check_plot, count, list_of, names_from

_MOST_PLOTTED = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_dtypes(parser, "only the kernels that serve these types (default: float32)")
    add_tuning_options(parser)
    add("--modes", type=names_from(MODES), metavar="A,B", help=f"the kernels, of {', '.join(MODES)} (default: value)")
    add(
        "--logs",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="also the winners in these logs or folders",
    )
    add(
        "--schedule",
        action="append",
        default=[],
        metavar="FILE.py:FUNCTION",
        help="also your own function or dict of decisions; this runs the file",
    )
    add("--sizes", type=list_of(count), default=[], metavar="1k,1M", help="elements; by default those of tuning")
    add("--rounds", type=count, default=9, metavar="N", help="turns for each schedule (default: 9)")
    add("--recorded", action="store_true", help="time nothing, and show what the logs recorded on every device")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--plot", type=Path, metavar="FILE", help="also draw a .png, .svg or .pdf (needs matplotlib)")
    add("--show", choices=("trace", "source"), help="time nothing, and print this of each schedule")


def _notes(row: dict[str, Any]) -> str:
    notes = {f"stale: {row['stale']}": row["stale"], "times the launches": row["times_launches"], "noisy": row["noisy"]}
    return "; ".join(note for note, applies in notes.items() if applies)


def _cells(row: dict[str, Any]) -> list[str]:
    from ..tuning.records import key_of

    return [
        f"{row['size']} ({'x'.join(map(str, row['shape']))})",
        row["schedule"] + (f", as recorded on {row['recorded_on']}" if row["recorded_on"] else ""),
        f"{figure(row['seconds'] * 1e6)} ± {row['spread'] / row['seconds']:.1%}",
        figure(row["gigabytes_per_second"]),
        "" if row["share_of_copy"] is None else f"{row['share_of_copy']:.0%}",
        f"{row['speedup']:.2f}x",
        key_of(row["differences"] or {}),
        _notes(row),
    ]


def _print_tables(report: dict[str, Any]) -> None:
    if report["device"]:
        print(", ".join(report["device"].values()), end="\n\n")
    headers = ["Size", "Schedule", "µs", "GB/s", "Of a copy", "Over the default", "Decisions that differ", "Notes"]
    for kernel, rows in itertools.groupby(report["results"], lambda row: row["kernel"]):
        print(f"{kernel}:\n\n{table(map(_cells, rows), headers)}\n")
    for failure in report["failures"]:
        print(f"{failure['kernel']}: {failure['schedule']} was not timed: {failure['error']}")


def _print_listings(listings: list[dict[str, Any]]) -> None:
    for listing in listings:
        print(f"==> {listing['kernel']}, {listing['schedule']} ({', '.join(listing['sizes'])})\n{listing['text']}\n")


def _selection(args: argparse.Namespace) -> dict[str, Any]:
    from ..tuning.selection import select_kernels

    given = {name: value for name in ("ops", "dtypes", "modes") if (value := getattr(args, name))}
    if args.function:
        if args.ops or args.modes:
            raise TvmopsError("--ops and --modes have no meaning beside --function")
        return given
    selection = {"ops": None, "dtypes": ["float32"], "modes": ["value"]} | given
    if args.plot and len(select_kernels(**selection)) > _MOST_PLOTTED:
        raise TvmopsError(f"--plot draws at most {_MOST_PLOTTED} kernels: choose with --ops, --dtypes and --modes")
    return selection


def run(args: argparse.Namespace) -> int:
    if args.plot:
        check_plot(args.plot)
    options = _selection(args) | {name: value for name in ("target", "isa", "logs") if (value := getattr(args, name))}
    compare = tuning.compare  # without the compiler, say so before a schedule's file fails to import it
    options["schedules"] = {text: load_function(text, "--schedule", or_dict=True) for text in args.schedule}
    subject = function_and_example(args)
    if args.show:
        if args.sample:
            raise TvmopsError("--sample has no meaning beside --show")
        (print_json if args.json else _print_listings)(tuning.listings(args.show, *subject, **options))
        return 0
    options |= {"sample": args.sample, "elements": args.sizes, "rounds": args.rounds, "recorded": args.recorded}
    report = compare(*subject, **options)
    if not report["results"]:
        raise TvmopsError("no log holds a winner for these kernels")
    (print_json if args.json else _print_tables)(report)
    if args.plot:
        from ..tuning.plot import draw

        draw(report, args.plot)
    return 1 if report["failures"] else 0
