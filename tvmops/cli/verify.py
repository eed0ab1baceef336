"""Measure the installed kernels' errors against exact values.

By default every kernel runs on a stored sample, which needs only the runtime. With --target cuda, each also runs on
the GPU, and must give the CPU's bits. The exit status is 1 if any kernel is out of bounds.
"""

import argparse
import functools
import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..runtime.cores import usable_cores
from ..tooling.output import print_json, progress, table
from ._options import check_memory, count, seed

if TYPE_CHECKING:
    from ..accuracy.checks import Points
    from ..accuracy.results import Result

_FLOAT64_SAMPLES = 10**7
_BYTES_PER_SAMPLE = 64  # an input, and its exact value and derivatives in two floats each


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("longer checks (these need python-flint)")
    group.add_argument("--samples", type=count, metavar="N", help="draw N fresh points for each operator and type")
    group.add_argument("--seed", type=seed, default=1, help="of the fresh points (default: 1)")
    group.add_argument(
        "--exhaustive",
        action="store_true",
        help="functions of one real number at every half and float32, and at --samples (default: 1e7) float64 inputs",
    )
    group.add_argument("--jobs", type=count, metavar="N", help="processes for --exhaustive (default: one to a core)")
    group.add_argument("--restart", action="store_true", help="ignore what earlier --exhaustive runs have saved")
    group.add_argument("--peers", action="store_true", help="also the installed libraries' errors, on 2,000 points")


def _points(args: argparse.Namespace) -> "Points":
    if args.samples is None:
        from ..accuracy.table import ReferenceTable

        return ReferenceTable().points
    from ..accuracy.table import exact_points

    return functools.lru_cache(1)(functools.partial(exact_points, count=args.samples, seed=args.seed))


def _sampled(kernels: list[Kernel], args: argparse.Namespace) -> "list[Result]":
    from ..accuracy.checks import check
    from ..tooling.libraries import carrier

    library = carrier(args.target)
    if left_out := sorted({kernel.dtype for kernel in kernels if not library.supports(kernel.dtype)}):
        print(f"Not checked, because {library.name} cannot hold it: {', '.join(left_out)}", file=sys.stderr)
    points = _points(args)
    return [check(kernel, points, library) for kernel in progress(kernels, "verify") if kernel.dtype not in left_out]


def _exhaustive(kernels: list[Kernel], args: argparse.Namespace) -> "list[Result]":
    from ..accuracy.exhaustive import Settings, check_all
    from ..tooling.libraries import carrier

    library = carrier(args.target)
    settings = Settings(args.target, args.samples or _FLOAT64_SAMPLES, args.seed)
    kernels = [kernel for kernel in kernels if library.supports(kernel.dtype)]
    finished = check_all(
        kernels, settings, min(args.jobs or usable_cores(), len(kernels) or 1), resume=not args.restart
    )
    results = progress(finished, "verify", total=len(kernels), smoothing=0)
    return sorted(results, key=lambda result: kernels.index(result.kernel))


def _add_peers(records: list[dict[str, Any]], device: str) -> None:
    from ..accuracy.exhaustive import covers
    from ..accuracy.peers import peer_errors
    from ..tooling.libraries import installed

    peers = installed(device)
    by_kernel = {Kernel(record["op"], record["mode"], record["dtype"]): record for record in records}
    for kernel in progress([kernel for kernel in by_kernel if kernel.mode == "value"], "peers"):
        if covers(kernel) and (operator := kernel.spec.one_variable):
            for mode, errors in zip(("value", "grad"), peer_errors(operator, kernel.dtype, peers), strict=True):
                by_kernel[kernel._replace(mode=mode)]["peers"] = errors


def _print_text(records: list[dict[str, Any]], args: argparse.Namespace) -> None:
    from ..accuracy.results import readable_error, readable_input, readable_peers

    columns = {
        "Operator": lambda record: record["op"],
        "Type": lambda record: record["dtype"],
        "Kernel": lambda record: record["mode"],
        "Points": lambda record: f"{record['points']:,}",
        "Worst error": lambda record: readable_error(record["error"]),
        "Bound": lambda record: f"{record['bound']:g}{' local' * record['local']} {record['unit']}",
        "At": lambda record: readable_input(record["x"], record["dtype"]),
    }
    if args.target == "cuda":
        columns["Unlike the CPU"] = lambda record: record["differing"]
    if args.peers:
        columns["Peers"] = lambda record: readable_peers(record.get("peers", {}))
    columns["Verdict"] = lambda record: "ok" if record["passed"] else "FAILED"
    print(table(([cell(record) for cell in columns.values()] for record in records), list(columns)))

    failed = [f"{record['op']}.{record['mode']}.{record['dtype']}" for record in records if not record["passed"]]
    total = len(records)
    print(
        f"\n{len(failed)} of {total} kernels FAILED: {', '.join(failed)}" if failed else f"\nAll {total} kernels pass."
    )


def run(args: argparse.Namespace) -> int:
    from ..runtime.modules import chosen_modules

    if (args.samples or args.exhaustive or args.peers) and not importlib.util.find_spec("flint"):
        raise TvmopsError("--samples, --exhaustive and --peers need exact values: pip install python-flint")
    if args.samples:
        check_memory(args.samples * _BYTES_PER_SAMPLE, f"--samples {args.samples:,}")
    kernels = catalogue(args.ops, args.dtypes)
    if args.exhaustive:
        from ..accuracy.exhaustive import covers

        kernels = list(filter(covers, kernels))
    if not kernels:
        raise TvmopsError(f"--ops and --dtypes leave no kernel{' that --exhaustive covers' * args.exhaustive}")
    # Kernels that share their points run together.
    ops, dtypes = [kernel.op for kernel in kernels], [kernel.dtype for kernel in kernels]
    kernels.sort(key=lambda kernel: (ops.index(kernel.op), dtypes.index(kernel.dtype)))

    records = [result.as_json() for result in (_exhaustive if args.exhaustive else _sampled)(kernels, args)]
    if args.peers:
        _add_peers(records, args.target)
    passed = bool(records) and all(record["passed"] for record in records)
    if args.json:
        method = "exhaustive" if args.exhaustive else "fresh sample" if args.samples else "stored sample"
        modules = [module.manifest.target for module in chosen_modules(args.target).modules]
        print_json({"target": args.target, "modules": modules, "method": method, "passed": passed, "results": records})
    else:
        _print_text(records, args)
    return 0 if passed else 1
