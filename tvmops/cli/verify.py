"""Measure the installed kernels' errors against exact values.

By default every kernel runs on a stored sample, which needs only the runtime. With --target cuda, each also runs on
the GPU, and must give the CPU's bits. The exit status is 1 if any kernel is out of bounds.
"""

import argparse
import functools
import importlib.util
import sys
from typing import Any

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel, catalogue
from ..accuracy.checks import Points, check
from ..accuracy.results import Result, readable_error, readable_input, readable_peers
from ..accuracy.table import ReferenceTable, exact_points
from ..runtime.cores import usable_cores
from ..runtime.modules import chosen_modules
from ..tooling import libraries
from ..tooling.output import print_json, progress, table
from ._options import check_memory, count, seed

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


def _points(args: argparse.Namespace) -> Points:
    if args.samples is None:
        return ReferenceTable().points
    return functools.lru_cache(1)(functools.partial(exact_points, count=args.samples, seed=args.seed))


def _results(kernels: list[Kernel], args: argparse.Namespace) -> list[Result]:
    library = libraries.carrier(args.target)
    if left_out := sorted({kernel.dtype for kernel in kernels if not library.supports(kernel.dtype)}):
        print(f"Not checked, because {library.name} cannot hold it: {', '.join(left_out)}", file=sys.stderr)
    kernels = [kernel for kernel in kernels if kernel.dtype not in left_out]
    if not args.exhaustive:
        points = _points(args)
        return [check(kernel, points, library) for kernel in progress(kernels, "verify")]
    from ..accuracy.exhaustive import Settings, check_all

    settings = Settings(args.target, args.samples or _FLOAT64_SAMPLES, args.seed)
    workers = min(args.jobs or usable_cores(), len(kernels) or 1)
    finished = check_all(kernels, settings, workers, resume=not args.restart)
    results = progress(finished, "verify", total=len(kernels), smoothing=0)
    return sorted(results, key=lambda result: kernels.index(result.kernel))


def _add_peers(records: list[dict[str, Any]], device: str) -> None:
    from ..accuracy.exhaustive import covers
    from ..accuracy.peers import peer_errors

    peers = libraries.installed(device)
    by_kernel = {Kernel(record["op"], record["mode"], record["dtype"]): record for record in records}
    for kernel in progress([kernel for kernel in by_kernel if kernel.mode == "value"], "peers"):
        if covers(kernel) and (operator := kernel.spec.one_variable):
            for mode, errors in zip(("value", "grad"), peer_errors(operator, kernel.dtype, peers), strict=True):
                by_kernel[kernel._replace(mode=mode)]["peers"] = errors


def _row(record: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    row = {
        "Operator": record["op"],
        "Type": record["dtype"],
        "Kernel": record["mode"],
        "Points": f"{record['points']:,}",
        "Worst error": readable_error(record["error"]),
        "Bound": f"{record['bound']:g}{' local' * record['local']} {record['unit']}",
        "At": readable_input(record["x"], record["dtype"]),
    }
    if args.target == "cuda":
        row["Unlike the CPU"] = record["differing"]
    if args.peers:
        row["Peers"] = readable_peers(record.get("peers", {}))
    return row | {"Verdict": "ok" if record["passed"] else "FAILED"}


def _verdict(results: list[Result]) -> str:
    if failed := [result.kernel.name for result in results if not result.passed]:
        return f"{len(failed)} of {len(results)} kernels FAILED: {', '.join(failed)}"
    return f"All {len(results)} kernels pass."


def run(args: argparse.Namespace) -> int:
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

    results = _results(kernels, args)
    records = [result.as_json() for result in results]
    if args.peers:
        _add_peers(records, args.target)
    passed = bool(records) and all(record["passed"] for record in records)
    if args.json:
        method = "exhaustive" if args.exhaustive else "fresh sample" if args.samples else "stored sample"
        modules = [module.manifest.target for module in chosen_modules(args.target).modules]
        print_json({"target": args.target, "modules": modules, "method": method, "passed": passed, "results": records})
    else:
        print(f"{table(_row(record, args) for record in records)}\n\n{_verdict(results)}")
    return 0 if passed else 1
