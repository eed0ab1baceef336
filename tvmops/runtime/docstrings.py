"""Writes the docstring of an operator or a gradient from what the registry declares."""

from ..ops import Elementwise, Operator
from ..scalar.formats import FLOATS


def describe(operator: Operator, mode: str, heading: str) -> str:
    name, elementwise = operator.name, isinstance(operator, Elementwise)
    summary = {
        "value": operator.summary,
        "grad": f"The gradient of the sum of {name}.",
        "vjp": f"The backward pass of {name}: dy times its derivative.",
    }[mode]
    dtypes = operator.dtypes if mode == "value" else FLOATS
    lines = [heading, "", summary, "", "Parameters", "----------"]
    lines += [f"{'x' if elementwise else 'a'} : NumPy, PyTorch, JAX or CuPy array, or array-like"]
    lines += [] if elementwise else ["    Two or more dimensions; the last two are a matrix's rows and columns."]
    lines += [f"    These types are kept: {', '.join(dtypes)}."]
    lines += [] if "bool" in dtypes else ["    Other integers and booleans become the default float type."]
    if mode == "vjp":
        lines += ["dy : array or number", "    The gradient of the result. It broadcasts and promotes as in a product."]
    if not elementwise:
        lines += ["k : int", "    The diagonal: 0 is the main one, and positive ones lie above it."]
    lines += ["out : array, optional", "    Receives the result, whose shape and type it must have. May be an input."]
    lines += ["", "Returns", "-------", "The same kind of array as the input, on its device."]
    if isinstance(operator, Elementwise) and mode != "vjp":
        bounds = {dtype: operator.bound(dtype, order=int(mode == "grad")) for dtype in FLOATS}
        lines += ["", "Notes", "-----", "The largest error in ULP (a local ULP is that of max(|g|, min(1, |x|) |g'|)):"]
        lines += [f"    {dtype}: {bound.ulps:g}{' local' if bound.local else ''}" for dtype, bound in bounds.items()]
    return "\n".join(lines)
