"""A partial sum is a float64. For a float64 result it has a second one, with what was rounded off.

For an integer result it is a uint64, which wraps as every integer type does.
"""

from collections.abc import Sequence

from ...abi.launch_table import words
from ...scalar.formats import FLOATS
from ...scalar.value import Value, constant, fma, parameter
from ...te.formula import Expr, lane_dtype_of
from ..code import Code
from ..emit import lanes_of
from ..storage import to_storage
from ..summation import corrected, plus


def _word(dtype: str) -> str:
    return "float64" if dtype in FLOATS else "uint64"


def _outcome(state: Sequence[Value], terms: Value, mean: bool) -> Value:
    plain = state[0] / terms if mean else state[0]
    if len(state) == 1:
        return plain
    return corrected(plain, (fma(-plain, terms, state[0]) + state[1]) / terms if mean else state[1])


def _parameters(values: Sequence[Expr]) -> list[Value]:
    """In the type of the first."""
    dtypes = [lane_dtype_of(value) for value in values]
    return [parameter(i, dtype).astype(dtypes[0]) for i, dtype in enumerate(dtypes)]


def added(code: Code, state: Sequence[Expr], term: Sequence[Expr]) -> list[Expr]:
    """`term` is one element, or another partial sum."""
    parameters = _parameters(leaves := [*state, *term])
    return code.compute(plus(parameters[: len(state)], *parameters[len(state) :]), leaves, lanes_of(state[0]))


def outcome(code: Code, state: Sequence[Expr], terms: Expr, dtype: str, kind: str) -> Expr:
    """The result's element, as it is stored."""
    *parameters, count = _parameters(leaves := [*state, terms])
    return code.compute([to_storage(_outcome(parameters, count, kind == "mean"), dtype)], leaves, lanes_of(state[0]))[0]


def zeros(code: Code, dtype: str, lanes: int = 1) -> list[Expr]:
    return [code.variable(code.backend.constant(constant(0, _word(dtype)), lanes)) for _ in range(words(dtype))]


def load(code: Code, address: Expr, plane: Expr, dtype: str, lanes: int = 1) -> list[Expr]:
    return [code.load(address + plane * word, _word(dtype), lanes) for word in range(words(dtype))]


def store(code: Code, address: Expr, plane: Expr, state: Sequence[Expr]) -> None:
    for word, value in enumerate(state):
        code.store(address + plane * word, value)
