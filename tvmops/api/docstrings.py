"""Writes the docstring of an operator or a gradient from what the registry declares."""

from ..abi.kernels import dtypes_of, modes_of
from ..ops import Elementwise, OfOrder, Operator
from ..scalar.formats import FLOATS

_OUT = ["out : array, optional", "    Receives the result, whose shape and type it must have. May be an input."]
_RETURNS = ["", "Returns", "-------", "The same kind of array as the input, on its device."]


def _describe_of_order(operator: OfOrder, mode: str, heading: str) -> str:
    name = operator.name
    summary = {
        "value": operator.summary,
        "grad": f"The derivative of {name} in x, at each element.",
        "grad2": f"The second derivative of {name} in x, at each element.",
        "grad_order": f"The derivative of {name} in its order, at each element.",
    }[mode]
    measure = operator.measure_of(modes_of(name)[mode])
    unit = measure.unit + ", or of the envelope where it oscillates" * (operator.envelope is not None)
    return "\n".join([
        *(heading, "", summary, "", "Parameters", "----------"),
        "v : number or array",
        f"    The order: {operator.domain}. It broadcasts with x.",
        "    Any other raises ValueError if it is a Python number, and gives NaN in an array.",
        "    A Python number or an integer array takes the type of x, and is never rounded to it.",
        "x : NumPy, PyTorch, JAX or CuPy array, or array-like",
        f"    These types are kept: {', '.join(FLOATS)}.",
        "    Integers and booleans become the default float type.",
        *_OUT,
        *_RETURNS,
        *("", "Notes", "-----", f"The largest error ({unit}):"),
        *(f"    {dtype}: {measure.limit(dtype):g}" for dtype in ("float32", "float64")),
        f"Halves are computed in float32. {measure.note}".rstrip(),
    ])  # fmt: skip


def describe(operator: Operator, mode: str, heading: str) -> str:
    if isinstance(operator, OfOrder):
        return _describe_of_order(operator, mode, heading)
    name, elementwise = operator.name, isinstance(operator, Elementwise)
    summary = {
        "value": operator.summary,
        "grad": f"The gradient of the sum of {name}.",
        "grad2": f"The second derivative of {name} at each element.",
        "vjp": f"The backward pass of {name}: dy times its derivative.",
    }[mode]
    dtypes = dtypes_of(name, mode)
    lines = [heading, "", summary, "", "Parameters", "----------"]
    lines += [f"{'x' if elementwise else 'a'} : NumPy, PyTorch, JAX or CuPy array, or array-like"]
    lines += [] if elementwise else ["    Two or more dimensions; the last two are a matrix's rows and columns."]
    lines += [f"    These types are kept: {', '.join(dtypes)}."]
    lines += [] if "bool" in dtypes else ["    Other integers and booleans become the default float type."]
    if mode == "vjp":
        lines += ["dy : array or number", "    The gradient of the result. It broadcasts and promotes as in a product."]
    if not elementwise:
        lines += ["k : int", "    The diagonal: 0 is the main one, and positive ones lie above it."]
    lines += _OUT + _RETURNS
    if isinstance(operator, Elementwise) and mode != "vjp":
        bounds = {dtype: operator.bound(dtype, order=sum(modes_of(name)[mode])) for dtype in FLOATS}
        lines += ["", "Notes", "-----", "The largest error in ULP (a local ULP is that of max(|g|, min(1, |x|) |g'|)):"]
        lines += [f"    {dtype}: {bound.ulps:g}{' local' if bound.local else ''}" for dtype, bound in bounds.items()]
    return "\n".join(lines)
