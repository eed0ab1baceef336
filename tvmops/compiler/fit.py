"""Fits every polynomial and constant that the formulas ask for: `python -m tvmops.compiler.fit [name ...]`."""

import json
import sys
from collections.abc import Callable, Collection
from fractions import Fraction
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


class Solver:
    """Answers each problem afresh, except those whose answers it is told to keep."""

    def __init__(self, kept: dict[str, Any]) -> None:
        self.kept = kept
        self.table: dict[str, Any] = {}

    def _answer(self, name: str, solve: Callable[[], Any]) -> Any:
        if name not in self.table:
            try:
                self.table[name] = self.kept[name] if name in self.kept else solve()
            except ArithmeticError as error:
                raise ArithmeticError(f"{name}: {error}") from error
        return self.table[name]

    def polynomial(self, name: str, problem: fits.FitProblem) -> list[float]:
        return self._answer(name, lambda: shortest_fit(problem))

    def constant(self, name: str, value: Callable[[arb], arb], bits: int) -> Fraction:
        def solve() -> str:
            with ctx.workprec(2 * bits):
                return hex(round(as_fraction(value(arb(1))) * (1 << bits)))

        return Fraction(int(self._answer(name, solve), 16), 1 << bits)


def fit_all(prefixes: Collection[str] = ()) -> dict[str, Any]:
    """The whole table. With prefixes, only entries that are new or start with one of them are fitted again."""
    stored = fits.Stored().table if prefixes else {}
    solver = Solver({name: entry for name, entry in stored.items() if not name.startswith(tuple(prefixes))})
    token = fits.source.set(solver)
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
    return dict(sorted(solver.table.items()))


def main() -> None:
    lines = [f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in fit_all(sys.argv[1:]).items()]
    fits.COEFFICIENTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
