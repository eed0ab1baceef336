"""Writes the parameters and the docstring of an operator or a gradient, from what the registry declares."""

from ..abi.kernels import dtypes_of
from ..ops import OPERATORS
from ..ops.signature import Array, Signature
from ..scalar.formats import COMPLEX, FLOATS


def takes_derivative(op: str, mode: str) -> bool:
    """Whether it is called as SciPy's spherical functions are: `spherical_jn(n, z, derivative=False)`."""
    return op.startswith("spherical_") and mode == "value"


def array_names(op: str, mode: str) -> tuple[str, ...]:
    if takes_derivative(op, mode):
        return "n", "z"
    return (*(array.name for array in OPERATORS[op].signature.arrays), *["dy"] * (mode == "vjp"))


def parameters_of(op: str, mode: str) -> tuple[str, ...]:
    """As they are written in a `def`. Where SciPy has a ufunc, `out` may be given by position."""
    signature, arrays = OPERATORS[op].signature, array_names(op, mode)
    options = [f"{name}=0" for name in signature.whole_numbers] + ["derivative=False"] * takes_derivative(op, mode)
    if options or mode != "value":
        return (*arrays, *options, "*", "out=None")
    return (*arrays, "out=None", *["*other_outs"] * (len(signature.results) > 1))


def describe(op: str, mode: str) -> str:
    signature = OPERATORS[op].signature
    name = op if mode == "value" else f"{mode}({op})"
    lines = [f"{name}({', '.join(parameters_of(op, mode))})", "", _summary(op, mode), "", "Parameters", "----------"]
    arrays = [array._replace(name=own) for array, own in zip(signature.arrays, array_names(op, mode), strict=False)]
    for array in arrays:
        lines += _describe_array(op, mode, array, arrays[-1].name)
    if takes_derivative(op, mode):
        lines += ["derivative : bool", "    Whether to give the derivative in z instead."]
    if mode == "vjp":
        lines += ["dy : array or number", "    The gradient of the result. It broadcasts and promotes as in a product."]
    for number in signature.whole_numbers:
        lines += [f"{number} : int"]
        lines += ["    The diagonal: 0 is the main one, and positive ones lie above it."] * bool(signature.core_axes)
    if len(signature.results) == 1:
        lines += ["out : array, optional", "    Receives the result, whose shape and type it must have."]
    else:
        lines += ["out : tuple of arrays, optional", "    Each receives a result, whose shape and type it must have."]
    lines += ["    It may be an input.", "", "Returns", "-------", *_describe_results(signature)]
    if mode != "vjp" and (bounds := error_bounds(op, mode)):
        lines += ["", "Notes", "-----", *bounds]
    return "\n".join(lines)


def error_bounds(op: str, mode: str) -> list[str]:
    """The lines that state them, for real arrays and then for complex ones."""
    signature, lines = OPERATORS[op].signature, []
    for overload, kind in ((signature.real, FLOATS), (signature.complex, COMPLEX)):
        dtypes = [dtype for dtype in dtypes_of(op, mode) if dtype in kind]
        if overload and overload.spec and dtypes:
            lines += overload.spec.notes(dtypes, sum(signature.modes(dtypes[0])[mode]))
    return lines


def _summary(op: str, mode: str) -> str:
    signature = OPERATORS[op].signature
    last = signature.arrays[-1].name
    by_others = {array.name: array.name for array in signature.arrays} | {"order": "its order"}
    return {
        **{f"grad_{key}": f"The derivative of {op} in {name}, at each element." for key, name in by_others.items()},
        "value": OPERATORS[op].summary,
        "vjp": f"The backward pass of {op}: dy times its derivative.",
        "grad": f"The derivative of {op} in {last}, at each element.",
        "grad2": f"The second derivative of {op} in {last}, at each element.",
        "grad_imag": f"The derivative of {op} in the imaginary part of {last}, at each element.",
    }[mode]


def _describe_array(op: str, mode: str, array: Array, last: str) -> list[str]:
    signature = OPERATORS[op].signature
    if array.orders:
        return [
            f"{array.name} : number or array",
            f"    The order: {array.orders}. It broadcasts with {last}.",
            "    Any other raises ValueError if it is a Python number, and gives NaN in an array.",
            f"    A Python number or an integer array takes the precision of {last}, and is never rounded to it.",
        ]
    heading = f"{array.name} : NumPy, PyTorch, JAX or CuPy array, or array-like"
    if array.name != last:
        return [heading, f"    It is real. It broadcasts and promotes with {last}, as in a product."]
    dtypes = dtypes_of(op, mode)
    return [
        heading,
        *["    Two or more dimensions; the last two are a matrix's rows and columns."] * bool(signature.core_axes),
        f"    These types are kept: {', '.join(dtypes)}.",
        *["    Other integers and booleans become the default float type."] * ("bool" not in dtypes),
    ]


def _describe_results(signature: Signature) -> list[str]:
    kinds = {"like": "", "real": " It is always real.", "complex": " It is always complex."}
    lines = []
    for result in signature.results:
        lines += [f"{result.name} : array", f"    Of the same library as the input, on its device.{kinds[result.kind]}"]
    return lines
