"""Plans a graph once for arrays of any one length n, by running the planner on a symbol in the length's place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import shapes
from .plan import Plan, plan_of
from .stages import Program, innermost

SHORT_LENGTHS = (0, 1)
"""The planner drops an axis of length 1 and skips an empty launch, so each of these has a plan of its own."""


class Length:
    """A whole number that depends on n, as a C expression, with a lower bound that is never negative.

    A comparison that the bound settles is a bool. Any other is 0 or 1 in C, and Python cannot branch on it, so a plan
    that is made with it holds for every n.
    """

    def __init__(self, text: str, lowest: int = 0) -> None:
        self.text, self.lowest = text, lowest

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        if not self.lowest:
            raise NotImplementedError(f"the planner branches on {self}, which depends on n")
        return True

    def __eq__(self, other: Any) -> Any:
        if str(other) == self.text:
            return True
        return False if type(other) is int and other < self.lowest else Length(f"({self} == {other})")

    def __gt__(self, other: Any) -> Any:
        return True if type(other) is int and other < self.lowest else Length(f"({self} > {other})")

    def __le__(self, other: Any) -> "Length":
        return Length(f"({self} <= {other})")

    def __add__(self, other: Any) -> "Length":
        return Length(f"({self} + {other})", self.lowest + getattr(other, "lowest", other))

    def __mul__(self, other: Any) -> Any:
        if type(other) is int and other in (0, 1):
            return self if other else 0
        return Length(f"({self} * {other})", self.lowest * getattr(other, "lowest", other))

    def __floordiv__(self, other: Any) -> "Length":
        return Length(f"({self} / {other})")

    def __mod__(self, other: Any) -> "Length":
        return Length(f"({self} % {other})")

    __radd__, __rmul__ = __add__, __mul__


N = Length("n", len(SHORT_LENGTHS))


def plans_of(program: Program, operand_shapes: Sequence[tuple[Any, ...]]) -> list[Plan]:
    """A plan for each of SHORT_LENGTHS, and then one with `Length`s for every longer n. A shape is (N,), (1,) or ().

    Raises ValueError, with the reason, if the program needs more than that one axis.
    """
    if any(innermost(read).op == "diagonal" for stage in program.stages for read in stage.reads):
        raise ValueError("it takes a triangle, which needs two axes")
    evaluate = shapes.Evaluator(operand_shapes.__getitem__)
    try:
        if (axes := max(len(evaluate(stage.domain)) for stage in program.stages)) > 1:
            raise ValueError(f"it works on {axes} axes")
        plans = [
            plan_of(program, [((n,) if shape == (N,) else shape, None) for shape in operand_shapes])
            for n in (*SHORT_LENGTHS, N)
        ]
    except (IndexError, np.exceptions.AxisError) as error:
        raise ValueError(f"it needs another axis ({error})") from error
    if (axes := max(len(buffer.shape) for buffer in plans[-1].buffers)) > 1:
        raise ValueError(f"it has a result with {axes} axes")
    return plans
