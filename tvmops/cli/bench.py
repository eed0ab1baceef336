"""Time the operators beside the installed peers and a plain copy.

Every contender goes through its public call and allocates its result. They take turns in one process, which is pinned
to --threads cores. Tables are Markdown; a lead is the fastest peer's time over that of tvmops.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..abi.errors import TvmopsError
from ..abi.kernels import MODES, catalogue
from ..benchmark import all_orders, calls, family, frameworks, functions, scalars
from ..benchmark.cases import DISTRIBUTIONS, LAYOUTS, cases
from ..benchmark.machine import describe, pin
from ..benchmark.summary import grouped, summarise
from ..benchmark.timing import OWN, Measurement, Row, measure
from ..runtime.driver import architectures
from ..runtime.identity import known_device_name
from ..scalar.formats import FLOATS
from ..tooling.libraries import PEERS, Library, carrier, installed
from ..tooling.output import figure, print_json, progress, table
from ._options import add_dtypes, check_memory, check_plot, count, element_count, list_of, names_from

_SIZES = {"cpu": [250_000], "cuda": [2**26]}
_SHAPES = {"cpu": [(1500, 1500), (40000, 7, 7)], "cuda": [(8192, 8192), (1_400_000, 7, 7)]}
_MOST_AXES = 32
_BYTES_PER_ELEMENT = 16  # at the least: an input is drawn in float64, and then converted and computed
_PER_CALL_BELOW = 1000  # elements; a smaller call is mostly overhead
_HEADERS = {"op": "Operator", "dtype": "Type", "inputs": "Input", "size": "Elements"}
_RATIOS = {
    "lead": "Lead",
    "over_scipy": "Over SciPy",
    "over_copy": "Over a copy",
    "over_one_thread": "Over 1 thread",
    "time_over_forward": "Time over forward",
}


def _shape(text: str) -> tuple[int, ...]:
    if not 1 <= text.count("x") < _MOST_AXES:
        raise argparse.ArgumentTypeError(f"expected 2 to {_MOST_AXES} dimensions, such as 1500x1500, not {text!r}")
    return tuple(map(element_count, text.split("x")))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_names(option: str, valid: Any, default: list[str], what: str) -> None:
        about = f"{what}, of {', '.join(valid)} (default: {','.join(default)})"
        parser.add_argument(option, type=names_from(valid), default=default, metavar="A,B", help=about)

    add_dtypes(parser, "only the kernels that serve these types (default: float32,float64)", ["float32", "float64"])
    add_names("--modes", MODES, ["value"], "the kernels")
    add_names("--inputs", DISTRIBUTIONS, ["uniform", "log-uniform"], "the distributions")
    add_names("--layouts", LAYOUTS, ["contiguous"], "the arrays' layouts in memory")
    add_names("--peers", (*PEERS, "none"), list(PEERS), "the libraries to compare with, where installed")
    parser.add_argument(
        "--sizes", type=list_of(element_count), metavar="8,250k", help="elements (default: 250k, and 2^26 on a GPU)"
    )
    parser.add_argument(
        "--shapes",
        type=list_of(_shape),
        metavar="1500x1500",
        help="for tril and triu (default: 1500x1500,40000x7x7, and 8192x8192,1400000x7x7 on a GPU)",
    )
    parser.add_argument("--threads", type=count, default=1, metavar="N", help="cores for every contender (default: 1)")
    parser.add_argument("--rounds", type=count, default=5, metavar="N", help="turns for each contender (default: 5)")
    suite = parser.add_mutually_exclusive_group()
    suite.add_argument(
        "--frameworks", action="store_true", help="instead, time --ops (default: i0e) through PyTorch and JAX"
    )
    suite.add_argument(
        "--functions",
        action="store_true",
        help="instead, time jitted functions and their gradients (default --sizes: 8,1M)",
    )
    suite.add_argument("--calls", action="store_true", help="instead, time what small calls on a GPU cost the host")
    suite.add_argument(
        "--family", action="store_true", help="instead, time the Bessel family beside SciPy (default --sizes: 20k)"
    )
    suite.add_argument("--scalars", action="store_true", help="instead, time calls on numbers, quad and brentq")
    suite.add_argument(
        "--all-orders", action="store_true", help="instead, time tables of 121 orders (default --sizes: 2k)"
    )
    parser.add_argument("--summary", action="store_true", help="print only the geometric means and the worst ratios")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a .png, .svg or .pdf (needs matplotlib)")


def _heading(machine: dict[str, Any]) -> str:
    device = machine["gpu"] or f"{machine['cpu']}, {machine['threads']} thread{'s' * (machine['threads'] > 1)}"
    return f"{device}, {' and '.join(machine['modules'])} kernels"


def _print_times(measurements: list[Measurement]) -> None:
    for group, members in grouped(measurements).items():
        size = math.prod(members[0].case.shape)
        unit, factor = ("µs a call", 1e6) if size < _PER_CALL_BELOW else ("ns an element", 1e9 / size)
        names = list(dict.fromkeys(name for member in members for name in member.seconds))
        rows = []
        for member in members:
            times = {name: figure(seconds * factor) for name, seconds in member.seconds.items()}
            rows.append([member.case.kernel.op, *map(times.get, names), figure(member.lead)])
        print(f"{', '.join(group)} ({unit}):\n\n{table(rows, ['Operator', *names, 'Lead'])}\n")


def _print_summary(summaries: list[dict[str, Any]]) -> None:
    def cell(spread: dict[str, Any] | None) -> str:
        return f"{figure(spread['mean'])} ({spread['worst_op']} {figure(spread['worst'])})" if spread else ""

    keys = [key for key in _RATIOS if any(summary[key] for summary in summaries)]
    labels = ("family", "mode", "dtype", "shape", "distribution", "layout")
    rows = [[*(summary[label] for label in labels), *(cell(summary[key]) for key in keys)] for summary in summaries]
    headers = ["Operators", "Kernel", "Type", "Shape", "Input", "Layout", *map(_RATIOS.__getitem__, keys)]
    print(f"Geometric mean over the operators (and the worst of them):\n\n{table(rows, headers)}")


def _microseconds(row: Row) -> dict[str, float]:
    added = {"Added, in empty_like": row["added"]} if "added" in row else {}
    return {name: seconds * 1e6 for name, seconds in row["seconds"].items()} | added


def _nanoseconds_and_lead(row: Row) -> dict[str, float]:
    times = {name: seconds * 1e9 / row.get("size", 1) for name, seconds in row["seconds"].items()}
    return times | {"Lead": times["SciPy"] / times[OWN]}


def _suite_table(rows: list[Row], figures: Callable[[Row], dict[str, float]]) -> str:
    labels = {_HEADERS.get(key, key.title()): key for key, value in rows[0].items() if isinstance(value, str | int)}
    return table(
        {header: row[key] for header, key in labels.items()} | {name: figure(x) for name, x in figures(row).items()}
        for row in rows
    )


def _suite_rows(args: argparse.Namespace, library: Library, peers: list[Library]) -> Iterator[Row]:
    if args.frameworks:
        return frameworks.measure(catalogue(args.ops or ["i0e"], args.dtypes), peers, args.threads, args.rounds)
    if args.all_orders:
        if args.target != "cpu":
            raise TvmopsError("--all-orders runs on the CPU")
        return all_orders.measure(args.ops, args.sizes or [all_orders.COLUMNS], library, args.threads, args.rounds)
    if args.functions:
        dtypes = [dtype for dtype in args.dtypes if dtype in FLOATS]
        if args.ops or not dtypes:
            raise TvmopsError("--functions takes float types, and no --ops")
        return functions.measure(dtypes, args.sizes or [8, 1_000_000], library, peers, args.threads, args.rounds)
    if not peers:
        raise TvmopsError("--family and --scalars need SciPy, and run on the CPU")
    if args.scalars:
        return scalars.measure(args.ops, peers[0], args.rounds)
    return family.measure(args.ops, args.sizes or [family.SIZE], peers[0], args.threads, args.rounds)


def _run_suite(args: argparse.Namespace, library: Library, peers: list[Library]) -> int:
    if args.plot:
        raise TvmopsError("--frameworks, --functions, --family and --scalars draw no plot")
    if not (rows := list(_suite_rows(args, library, peers))):
        raise TvmopsError("this suite has no row for these --ops")
    machine = describe(library, peers, args.threads)
    if args.json:
        print_json({"target": args.target, "machine": machine, "results": rows})
    else:
        unit, figures = "µs a call", _microseconds
        if args.family or args.scalars:
            unit, figures = "ns an element" if args.family else "ns a call", _nanoseconds_and_lead
        print(f"{_heading(machine)} ({unit}):\n\n{_suite_table(rows, figures)}")
    return 0


def _run_calls(args: argparse.Namespace) -> int:
    if args.plot or args.ops or args.sizes:
        raise TvmopsError("--calls takes no --plot, --ops or --sizes")
    rows = list(calls.measure(args.rounds))
    device = known_device_name("cuda") if architectures() else "No GPU: CPU tensors, and a driver that does nothing"
    if args.json:
        print_json({"device": device, "results": rows})
    else:
        print(f"{device} (µs a call):\n\n{_suite_table(rows, _microseconds)}")
    return 0


def run(args: argparse.Namespace) -> int:
    if args.plot:
        check_plot(args.plot)
    largest = max([*(args.sizes or ()), *map(math.prod, args.shapes or ())], default=0)
    check_memory(largest * _BYTES_PER_ELEMENT, f"an array of {largest:,} elements")
    pin(args.threads)
    if args.calls:
        return _run_calls(args)
    library = carrier(args.target)
    beside_scipy = args.family or args.scalars
    peers = installed(args.target, ["scipy"] if beside_scipy else [name for name in args.peers if name != "none"])
    for peer in peers:
        peer.limit_threads(args.threads)
    if args.frameworks or args.functions or args.all_orders or beside_scipy:
        return _run_suite(args, library, peers)

    kernels = [k for k in catalogue(args.ops, args.dtypes) if k.mode in args.modes and library.supports(k.dtype)]
    if not kernels:
        raise TvmopsError("--ops, --dtypes and --modes leave no kernel")
    sizes, shapes = args.sizes or _SIZES[args.target], args.shapes or _SHAPES[args.target]
    todo = list(cases(kernels, sizes, shapes, args.inputs, args.layouts))
    if not todo:
        raise TvmopsError(f"the inputs {' and '.join(args.inputs)} are only for functions of an order, such as jn")
    measurements = [measure(case, library, peers, args.threads, args.rounds) for case in progress(todo, "bench")]
    machine, summaries = describe(library, peers, args.threads), summarise(measurements)

    if args.json:
        results = [measurement.as_json() for measurement in measurements]
        print_json({"target": args.target, "machine": machine, "results": results, "summary": summaries})
    else:
        print(f"{_heading(machine)}; {', '.join(map(' '.join, machine['versions'].items()))}.\n")
        if not args.summary:
            _print_times(measurements)
        _print_summary(summaries)
    if args.plot:
        from ..benchmark.plot import draw

        draw(measurements, _heading(machine), args.plot)
    return 0
