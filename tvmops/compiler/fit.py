"""Fits every polynomial and constant that the formulas ask for: `python -m tvmops.compiler.fit [name ...]`."""

import json
import sys
from collections.abc import Collection
from typing import Any

from flint import arb, ctx
from tqdm import tqdm

from ..abi.kernels import catalogue
from ..scalar import fits
from ..scalar.formats import GRADES, real_dtype
from ..scalar.power import power
from ..scalar.reverse import partial
from ..scalar.value import bound_for, expand, expansion, parameter
from .minimax import as_fraction, shortest_fit


def _solved(problem: fits.FitProblem | fits.ConstantProblem) -> Any:
    if isinstance(problem, fits.FitProblem):
        return shortest_fit(problem)
    with ctx.workprec(2 * problem.bits):
        return hex(round(as_fraction(problem.value(arb(1))) * (1 << problem.bits)))


def fit_all(prefixes: Collection[str] = ()) -> dict[str, Any]:
    """The whole table. With prefixes, only entries that are new or start with one of them are fitted again."""
    stored, table = fits.stored_table() if prefixes else {}, dict[str, Any]()

    def answer(name: str, problem: fits.FitProblem | fits.ConstantProblem) -> Any:
        if name not in table:
            try:
                is_kept = name in stored and not name.startswith(tuple(prefixes))
                table[name] = stored[name] if is_kept else _solved(problem)
            except ArithmeticError as error:
                raise ArithmeticError(f"{name}: {error}") from error
        return table[name]

    token = fits.source.set(answer)
    expansion.cache_clear()  # each holds the coefficients of the source that it was made with
    try:
        for kernel in tqdm(catalogue(), desc="fitting", disable=None):
            if (dtype := real_dtype(kernel.dtype)) in GRADES and kernel.mode != "vjp":
                args = [parameter(position, GRADES[dtype].dtype) for position in range(len(kernel.multi_index))]
                for primitive in kernel.signature.overload(kernel.dtype).primitives:
                    expand(bound_for(dtype, partial(primitive, kernel.multi_index, *args)))
        for dtype, grade in GRADES.items():
            x = parameter(0, grade.dtype)
            expand(bound_for(dtype, power(x, x)))
    finally:
        fits.source.reset(token)
        expansion.cache_clear()
    return dict(sorted(table.items()))


def main() -> None:
    lines = [f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in fit_all(sys.argv[1:]).items()]
    fits.COEFFICIENTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
