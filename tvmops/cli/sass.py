"""Count each CUDA kernel's instructions, registers and spills, and predict its time on an H100. Nothing is timed.

It needs no GPU, but needs the extra tvmops[sass], and with --function tvmops[cuda]. The exit status is 1 if a kernel
spills or has lost a 128-bit access.
"""

import argparse
from typing import Any

from ..abi.errors import TvmopsError
from ..abi.kernels import MODES, catalogue
from ..runtime.compiler_import import importing_compiler
from ..scalar.formats import FLOATS
from ..tooling.output import print_json, table
from ._functions import add_function_options, function_and_example

_KIND = "static counts, not timings"
_FOR_OPERATORS = "for an H100 and 2^26 ordinary inputs, nearly all of them in the costlier interval"
_FOR_FUNCTIONS = "for an H100 and ordinary inputs, shuffled, half of them in each Bessel function's first interval"
_FOLLOWED = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90")  # later GPUs have other integer instructions
_FIGURES = {
    "instructions": ("all", ".1f"),
    "fp64_instructions": ("FP64", ".1f"),
    "share_of_budget": ("of budget", ".0%"),
    "predicted_microseconds": ("predicted us", ".0f"),
    "registers": ("registers", "d"),
    "local_bytes": ("spilled bytes", "d"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", choices=("cuda",), default="cuda", help="only cuda is counted")
    parser.add_argument(
        "--arch", type=str.lower, help="the architecture, such as sm_80; by default the newest that is built"
    )
    parser.add_argument("--summary", action="store_true", help="one row for each operator")
    add_function_options(parser)


def run(args: argparse.Namespace) -> int:
    function = function_and_example(args)
    results = _of_function(args, *function) if function else _of_operators(args)
    assumed = _FOR_FUNCTIONS if function else _FOR_OPERATORS
    if args.json:
        print_json({"kind": _KIND, "prediction": assumed, "results": results})
    else:
        architectures = ", ".join(sorted({result["architecture"] for result in results}))
        print(f"Instructions for each element on the common path, for {architectures}: {_KIND}.\n")
        print(_summary(results) if args.summary else f"{_details(results)}\n\nThe times are predictions {assumed}.")
    return int(any(result["problems"] for result in results))


def _of_operators(args: argparse.Namespace) -> list[dict[str, Any]]:
    from ..sass.report import static_counts

    if not (kernels := catalogue(args.ops, args.dtypes)):
        raise TvmopsError("none of these operators has a kernel of these types")
    return [
        {
            **kernel._asdict(),
            "architecture": architecture,
            **by_size[-1]._asdict(),
            "share_of_budget": by_size[-1].share_of_budget,
            "predicted_microseconds": by_size[-1].predicted_microseconds,
            "problems": sorted({problem for counts in by_size for problem in counts.problems}),
        }
        for kernel, (architecture, by_size) in static_counts(kernels, args.arch).items()
    ]


def _of_function(args: argparse.Namespace, function: Any, *example: Any) -> list[dict[str, Any]]:
    if args.ops or args.summary:
        raise TvmopsError("--ops and --summary have no meaning with --function")
    if example and args.dtypes:
        raise TvmopsError("--dtypes has no meaning with --example, whose arrays have types of their own")
    if not set(args.dtypes or ()) <= set(FLOATS):
        raise TvmopsError(f"without --example, a function's --dtypes must be some of {', '.join(FLOATS)}")
    if (architecture := args.arch or _FOLLOWED[-1]) not in _FOLLOWED:
        raise TvmopsError(f"with --function, --arch must be one of {', '.join(_FOLLOWED)}, not {architecture}")
    with importing_compiler():
        from ..sass.stages import arguments_for, predictions

    results = []
    for dtype in args.dtypes or ["float32"]:
        graph, operands, _ = arguments_for(function, example, dtype)
        results += [
            {
                "dtype": ", ".join(dict.fromkeys(graph.result_dtypes)),
                "architecture": architecture,
                **stage._asdict(),
                "predicted_microseconds": stage.predicted_microseconds,
                "problems": ["spills"] * bool(stage.local_bytes),
            }
            for stage in predictions(graph, operands, architecture)
        ]
    if not results:
        raise TvmopsError("this function has no elements to compute on these arguments")
    return results


def _number(value: float | None, form: str = ".0f") -> str:
    return "" if value is None else format(value, form)


def _details(results: list[dict[str, Any]]) -> str:
    rows = []
    for result in results:
        names = {key: result[key] for key in ("op", "mode", "dtype", "stage", "elements") if key in result}
        figures = {heading: _number(result[key], form) for key, (heading, form) in _FIGURES.items() if key in result}
        rows.append(names | figures | {"problems": ", ".join(result["problems"])})
    return table(rows)


def _summary(results: list[dict[str, Any]]) -> str:
    dtypes, rows = list(dict.fromkeys(result["dtype"] for result in results)), []
    for op in dict.fromkeys(result["op"] for result in results):
        own = [result for result in results if result["op"] == op]
        cells = [" / ".join(_counted(result) for result in own if result["dtype"] == dtype) for dtype in dtypes]
        rows.append([op, *cells, *(max(result[key] for result in own) for key in ("registers", "local_bytes"))])
    modes = [mode for mode in MODES if any(result["mode"] == mode for result in results)]
    legend = f"Each cell is {' / '.join(modes)}, of those that exist. The FP64 instructions among them are in brackets."
    return f"{table(rows, ['op', *dtypes, 'most registers', 'spilled bytes'])}\n\n{legend}"


def _counted(result: dict[str, Any]) -> str:
    fp64 = f" ({_number(result['fp64_instructions'])})" if result["fp64_instructions"] else ""
    return _number(result["instructions"]) + fp64
