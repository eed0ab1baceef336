"""Between the types that formulas compute in and those that arrays are stored as."""

from ..abi.kernels import storage_dtype
from ..scalar.formats import HALVES, compute_dtype, width
from ..scalar.value import Value, constant, select


def stored_as(dtype: str) -> str:
    """The type that an element is loaded and stored as. A fused kernel's virtual reads have the type "index"."""
    return {"index": "int64", "bool": "uint8"}.get(dtype) or storage_dtype(dtype)


def size_of(dtype: str) -> int:
    """In bytes, as it is stored."""
    return width(stored_as(dtype)) // 8


def from_storage(stored: Value, dtype: str) -> Value:
    if dtype == "bool":
        return ~stored.equals(0)
    return stored.view(dtype).astype("float32") if dtype in HALVES else stored


def to_storage(value: Value, dtype: str) -> Value:
    if dtype == "bool":
        return select(value, constant(1, "uint8"), 0)
    return (value if value.dtype == dtype else value.astype(compute_dtype(dtype)).astype(dtype)).view(stored_as(dtype))


def rounded_to(value: Value, dtype: str) -> Value:
    """`value` as `dtype`. What is only selected from loads and constants is never widened in the first place."""

    def narrow(part: Value) -> Value | None:
        if part.op == "select":
            chosen, otherwise = narrow(part.args[1]), narrow(part.args[2])
            return None if chosen is None or otherwise is None else select(part.args[0], chosen, otherwise)
        if part.op == "cast" and part.args[0].dtype == dtype:
            return part.args[0]
        return constant(part.payload, dtype) if part.op == "constant" else None

    exact = narrow(value)
    return value.astype(dtype) if exact is None else exact
