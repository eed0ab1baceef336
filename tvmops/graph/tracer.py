"""A value of the graph that is being built, and its arithmetic."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..abi.dtypes import dtype_name
from ..ops.signature import MultiIndex
from ..scalar.complex import Complex
from ..scalar.formats import COMPLEX, FLOATS, HALVES, SIGNED, UNSIGNED, complex_dtype, compute_dtype, real_dtype, width
from ..scalar.value import Value, constant, in_order, select
from . import nodes, shapes
from .complex_formulas import MOST_MULTIPLIED
from .derivatives import Derivative
from .promotion import INEXACT, REAL, Promotion, as_number
from .shapes import SCALAR, Rule
from .tracing import Traced

Forms: TypeAlias = dict[str, Value]

MOST_OPERATIONS = 5000
NOT_HOLOMORPHIC = (
    "a complex result that uses conj, real, imag or abs of a complex argument has no derivative by it; "
    "return a real loss, such as its .real, or use vjp"
)
_LARGEST_WHOLE = 2**63 - 1


class Trace:
    """A graph under construction. Its operands are its inputs, and then the constants of any loaded functions."""

    def __init__(self, promotion: Promotion, number_type: str) -> None:
        self.promotion, self.number_type = promotion, number_type
        self.operands: list[Value] = []
        self.sources: list[int] = []
        """For each operand, its place among the inputs: the arguments, and then the captured values."""
        self.inputs = 0
        self.captured: list[Any] = []
        self.depth = 0
        """How many transforms are under way. A transform's depth is its level, which names its marks or its axis."""
        self.mapped: dict[int, Value] = {}
        """By level, the axis of each vmap that is under way."""
        self.not_holomorphic: set[int] = set()
        """The levels of the gradients under way whose arguments reach a conj, real, imag or abs."""
        self.splits_complex = False
        """Whether conj, real, imag or abs has been taken of any complex value."""
        self.operations = 0
        self.keeps_numbers = False

    def _operand(self, op: str, dtype: str) -> Value:
        self.operands.append(Value(op, dtype, payload=len(self.operands)))
        self.sources.append(self.inputs)
        return self.operands[-1]

    def array(self, dtype: str, weak: bool = False) -> "Tracer":
        if dtype not in (*REAL, *COMPLEX):
            raise TypeError(f"a traced function does not support the type {dtype}")
        node = self._operand("parameter", dtype)
        self.inputs += 1
        return Tracer(node.astype(compute_dtype(dtype)), shapes.extent(node), dtype, weak)

    def for_each_mapped(self, term: Value) -> Value:
        """Add the axes of the vmaps under way to a shape, so that a gradient inside them is not summed over those."""
        own = nodes.levels_of(term) if self.mapped else set()
        return shapes.joint(term, *(axis for level, axis in self.mapped.items() if level not in own))

    def declared(self, dtype: str, is_number: bool) -> "Tracer":
        """An operand of a derived graph, which is kept even if it is not used."""
        if not is_number:
            return self.array(dtype)
        self.keeps_numbers, self.inputs = True, self.inputs + 1
        return Tracer(self._operand("number", dtype), SCALAR, dtype)

    def number(self, whole: bool) -> "Tracer":
        """A Python number. An int has float forms too, so that passing 2 in place of 2.5 compiles nothing."""
        dtypes = dict.fromkeys([self.number_type, "float64", *["int64"] * whole])
        forms = {dtype: self._operand("number", dtype) for dtype in dtypes}
        self.inputs += 1
        return Tracer(forms[self.number_type], SCALAR, self.number_type, True, forms)

    def scalar(self, dtype: str) -> "Tracer":
        """A NumPy scalar, which is passed as a number but has a type of its own."""
        node = self._operand("number", compute_dtype(dtype) if dtype in FLOATS else "int64")
        self.inputs += 1
        return Tracer(node.astype(compute_dtype(dtype)), SCALAR, dtype)

    def flag(self, weak: bool) -> "Tracer":
        holds = ~self.scalar("int64").value.equals(0)
        return _truth(holds, SCALAR) if weak else Tracer(holds, SCALAR, "bool")

    def capture(self, array: np.ndarray) -> "Tracer":
        self.captured.append(array)
        return self.array(dtype_name(array.dtype))

    def literal(self, number: float) -> "Tracer":
        forms = {"float64": constant(number, "float64")}
        if isinstance(number, int):
            forms["int64"] = constant(clamped(number), "int64")
            forms |= {"uint64": constant(number, "uint64")} if 2**63 <= number < 2**64 else {}
        literal = Tracer(forms["float64"], SCALAR, self.number_type, True, forms)
        literal.unclamped = number if isinstance(number, int) and number != clamped(number) else None
        return literal


ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


@contextlib.contextmanager
def tracing(promotion: Promotion, argument_dtypes: Sequence[str] = ()) -> Iterator[Trace]:
    """Start a trace. The types of the function's array arguments decide the precision of its Python numbers."""
    arrays = [real_dtype(dtype) for dtype in argument_dtypes if dtype in (*REAL, *COMPLEX)]
    floats = [dtype for dtype in arrays if dtype in FLOATS]
    number_type = compute_dtype(promotion.of(floats)) if floats else promotion.default_float if arrays else "float64"
    token = ACTIVE.set(trace := Trace(promotion, number_type))
    try:
        yield trace
    finally:
        ACTIVE.reset(token)


def clamped(number: int) -> int:
    return max(-_LARGEST_WHOLE - 1, min(number, _LARGEST_WHOLE))


def active_trace() -> Trace:
    trace = ACTIVE.get()
    assert trace is not None
    return trace


def _truth(holds: Value, term: Value) -> "Tracer":
    """A Python bool, which counts as an integer among numbers."""
    forms = {dtype: select(holds, constant(1, dtype), 0) for dtype in ("float64", "int64")}
    return Tracer(holds, term, "bool", True, forms)


def traced_step(f: Callable[..., "Tracer"], *operands: Any) -> "Tracer":
    """Apply one step of a tape. If its operands are all Python numbers, it works in float64 and gives a number."""
    trace = active_trace()
    if not all(x.forms if type(x) is Tracer else type(x) in (bool, int, float) for x in operands):
        return f(*operands)
    outer = trace.promotion, trace.number_type
    trace.promotion, trace.number_type = Promotion(), "float64"
    y = f(*operands)
    trace.promotion, trace.number_type = outer
    if not y.weak or y.dtype_name == "bool":
        return _truth(y.value, y.term) if y.weak else y
    return make_complex(*map(_as_python_number, y.parts)) if y.is_complex else _as_python_number(y)


def _as_python_number(y: "Tracer") -> "Tracer":
    forms = y.forms or {"float64": y.as_type("float64")} | ({} if y.dtype_name in FLOATS else {"int64": y.value})
    return Tracer(forms["float64"], y.term, y.trace.number_type, True, forms)


def lift(value: Any) -> "Tracer":
    trace = active_trace()
    if isinstance(value, Tracer):
        return value
    if isinstance(value, bool | np.bool_):
        holds = constant(0, "int32").equals(int(not value))
        return _truth(holds, SCALAR) if type(value) is bool else Tracer(holds, SCALAR, "bool")
    if isinstance(value, np.generic) and dtype_name(value.dtype) in REAL:
        dtype = dtype_name(value.dtype)
        if trace.promotion.integers_widen:
            return Tracer(constant(value.item(), compute_dtype(dtype)), SCALAR, dtype)
        value = value.item()
    return trace.literal(value) if isinstance(value, int | float) else trace.capture(value)


def make_complex(real: Any, imag: Any) -> Any:
    """From two tracers of one shape, or from two numbers when a tape is played on a call's own values."""
    if type(real) is not Tracer and type(imag) is not Tracer and ACTIVE.get() is None:
        number = complex(real, imag)
        return np.result_type(real, imag, 1j).type(number) if isinstance(real, np.generic) else number
    a, b = parts = lift(real), lift(imag)
    dtype = complex_dtype(common_type(parts, floating=True))
    value = nodes.from_parts(*(x.as_type(real_dtype(dtype)) for x in parts))
    result = Tracer(value, shapes.joint(a.term, b.term), dtype, a.weak and b.weak)
    if a.forms and b.forms:
        result.forms = {"complex128": nodes.from_parts(*(x.as_type("float64") for x in parts))}
        result.number_parts = parts
    return result


def common_type(operands: Sequence["Tracer"], floating: bool = False) -> str:
    trace = active_trace()
    strong = [x.dtype_name for x in operands if not x.weak]
    if strong:
        weak = [trace.promotion.default_int if x.is_whole else x.dtype_name for x in operands if x.weak]
        dtype = trace.promotion.of_mixed(strong, weak)
    else:
        arrays = [x.dtype_name for x in operands if not x.forms]
        numbers = [trace.promotion.default_int if x.is_whole else x.dtype_name for x in operands if x.forms]
        dtype = trace.promotion.of_mixed(arrays, numbers) if arrays else trace.number_type
        dtype = complex_dtype(dtype) if any(x.is_complex for x in operands) else dtype
    return trace.promotion.floating(dtype) if floating else dtype


def check_operations(count: int) -> None:
    if count > MOST_OPERATIONS:
        raise ValueError(f"a traced function may have at most {MOST_OPERATIONS} operations; split it into several")


def combined(value: Value, dtype: str, operands: Sequence["Tracer"], forms: Forms | None = None) -> "Tracer":
    """The result of an elementwise operation."""
    trace = active_trace()
    trace.operations += 1
    check_operations(trace.operations)
    return Tracer(value, shapes.joint(*(x.term for x in operands)), dtype, all(x.weak for x in operands), forms)


def _arithmetic(function: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    if a.dtype == "bool":
        if function is operator.sub:
            raise TypeError("booleans cannot be subtracted or negated; use ^ or ~")
        return a | b if function is operator.add else a & b
    return function(a, b) if a.dtype in FLOATS else function(a.bits, b.bits).view(a.dtype)  # unsigned, so as to wrap


def _among_numbers(function: Callable[[Value, Value], Value], a: "Tracer", b: "Tracer") -> "Tracer":
    forms = {"float64": (near := function(a.forms["float64"], b.forms["float64"]))}
    if "int64" in a.forms and "int64" in b.forms and function is not operator.truediv:
        # Python's integers never wrap, so saturate: a huge diagonal k + 1 must stay huge.
        whole = _arithmetic(function, a.forms["int64"], b.forms["int64"])
        above, below = near >= 2.0**63, near <= -(2.0**63)
        forms["int64"] = select(above, _LARGEST_WHOLE, select(below, -_LARGEST_WHOLE - 1, whole))
        forms["float64"] = select(above | below, near, whole.astype("float64"))
    return combined(forms["float64"], "float64", [a, b], forms)


def in_place(function: Callable[[Any, Any], Any], target: Any, other: Any) -> Any:
    """`+=` and the like, on a value that has no other name."""
    if not isinstance(target, Tracer):
        return getattr(operator, f"i{function.__name__.rstrip('_')}")(target, other)
    result = function(target, other)
    if not target.weak and result.dtype_name != target.dtype_name:
        raise TypeError(f"+= or the like would store {result.dtype_name} in {target.dtype_name}; write a = a + b")
    return result


def _complex_call(op: str, a: "Tracer", b: "Tracer", dtype: str) -> Value:
    parts = [part for x in (a, b) for part in x.as_type(dtype).args]
    return nodes.from_parts(*(Derivative(op, (0, 0, 0, 0), component)(*parts) for component in (0, 1)))


def _complex_arithmetic(function: Callable[[Any, Any], Any], a: "Tracer", b: "Tracer", dtype: str) -> Value:
    """A real operand gets an imaginary part of +0, as in NumPy: the sign of a zero picks the side of a branch cut."""
    if function is not operator.truediv:
        result = function(Complex(*a.as_type(dtype).args), Complex(*b.as_type(dtype).args))
        return nodes.from_parts(result.real, result.imag)
    if b.is_complex:
        return _complex_call("divide", a, b, dtype)
    return nodes.on_parts(lambda part: part / b.as_type(part.dtype), a.as_type(dtype))


def _apply(function: Callable[[Value, Value], Value], first: Any, second: Any) -> "Tracer":
    a, b = operands = lift(first), lift(second)
    dtype = common_type(operands, floating=function is operator.truediv)
    if dtype in COMPLEX:
        return combined(_complex_arithmetic(function, a, b, dtype), dtype, operands)
    if a.forms and b.forms:
        return _among_numbers(function, a, b)
    return combined(_arithmetic(function, a.as_type(dtype), b.as_type(dtype)), dtype, operands)


def _compare_with_unsigned(function: Callable[[Value, Value], Value], a: "Tracer", b: "Tracer") -> Value:
    """No type holds both a uint64 and a signed integer."""
    if b.dtype_name == "uint64":
        return _compare_with_unsigned(lambda y, x: function(x, y), b, a)
    signed = b.forms["int64"] if "uint64" in b.forms else b.as_type("int64")
    if_negative, otherwise = function(signed.like(0), signed), function(a.value, b.forms.get("uint64", signed.bits))
    return ((signed < 0) & if_negative) | ((signed >= 0) & otherwise)


def _equal(a: Value, b: Value) -> Value:
    return functools.reduce(operator.and_, map(Value.equals, nodes.parts_of(a), nodes.parts_of(b)))


def _unequal(a: Value, b: Value) -> Value:
    return ~_equal(a, b)


def _compare(function: Callable[[Value, Value], Value], first: Any, second: Any) -> "Tracer":
    a, b = operands = lift(first), lift(second)
    dtype = common_type(operands)
    if dtype in COMPLEX:
        if function not in (_equal, _unequal):
            raise TypeError(f"< <= > and >= do not support the type {dtype}; compare abs(z) or z.real")
    elif a.forms and b.forms:
        dtype = "int64" if "int64" in a.forms and "int64" in b.forms else "float64"  # as Python compares them
    elif dtype in HALVES:
        a, b = (x.astype(dtype) if x.forms else x for x in operands)  # so that float16(0.1) == 0.1, as outside
    elif any(x.unclamped and abs(x.unclamped) > 2**65 for x in operands):
        dtype = dtype if dtype in FLOATS else "float64"  # so large that rounding cannot change the answer
    elif any(x.dtype_name == "uint64" and (y.is_whole or y.dtype_name in SIGNED) for x, y in ((a, b), (b, a))):
        return combined(_compare_with_unsigned(function, a, b), "bool", operands)
    elif dtype not in FLOATS and width(dtype) < 64:
        dtype = "int64"  # a Python int may be out of the array's range
    return combined(function(a.as_type(dtype), b.as_type(dtype)), "bool", operands)


def _logical(function: Callable[[Value, Value], Value], first: Any, second: Any) -> "Tracer":
    a, b = operands = lift(first), lift(second)
    if (a.dtype_name, b.dtype_name) != ("bool", "bool"):
        raise TypeError(f"& | ^ and ~ take booleans in a traced function, not {a.dtype_name} and {b.dtype_name}")
    return combined(function(a.value, b.value), "bool", operands)


def _whole_power(x: "Tracer", exponent: "Tracer") -> "Tracer":
    """By squaring. The exponent is a number, and must fit a uint8."""
    bits, base = exponent.as_type("uint8").astype(x.value.bits.dtype), x.value.bits
    result = base.like(1)
    for bit in range(8):
        result, base = select((bits & 1 << bit).equals(0), result, result * base), base * base
    return combined(result.view(x.dtype_name), x.dtype_name, [x, exponent])


def _power(first: Any, exponent: Any) -> "Tracer":
    x = lift(first)
    is_whole = x.dtype_name not in INEXACT or x.is_whole
    if type(exponent) in (int, float):
        # A few products are more accurate than the general formula. NumPy does the same.
        most = MOST_MULTIPLIED if x.is_complex else 4
        if exponent in range(1, most + 1) or (is_whole and type(exponent) is int and exponent > 0):
            base = x if type(exponent) is int else x * 1.0 if is_whole else x
            if exponent == 1:
                return base
            root = _power(base, int(exponent) // 2)
            return root * root * base if exponent % 2 else root * root
        if -exponent in range(1, (most if x.is_complex else 2) + 1):
            return _power(1.0 / x, -exponent)
        if exponent == 0.5:
            return x.record("sqrt", "value", [x], None, ())
    if (dtype := common_type([x, lift(exponent)])) in COMPLEX:
        return combined(_complex_call("complex_power", x, lift(exponent), dtype), dtype, [x, lift(exponent)])
    is_negative = type(exponent) is int and exponent < 0
    if x.dtype_name in (*SIGNED, *UNSIGNED) and lift(exponent).is_whole and not is_negative:
        return _whole_power(x, lift(exponent))
    if not lift(exponent).forms and dtype not in FLOATS:
        raise TypeError("** cannot raise integers to an array of integers in a traced function; make one side a float")
    return call_derivative("power", (0, 0), [x, lift(exponent)])


def call_derivative(op: str, multi_index: MultiIndex, operands: Sequence["Tracer"], dtype: str = "") -> "Tracer":
    """For a real function with one result."""
    dtype = dtype or common_type(operands, floating=True)
    return combined(Derivative(op, multi_index)(*(x.as_type(dtype) for x in operands)), dtype, operands)


_OPERATORS: dict[str, Callable[[Any, Any], "Tracer"]] = {
    "add": lambda a, b: _apply(operator.add, a, b),
    "sub": lambda a, b: _apply(operator.sub, a, b),
    "mul": lambda a, b: _apply(operator.mul, a, b),
    "truediv": lambda a, b: _apply(operator.truediv, a, b),
    "pow": _power,
    "and": lambda a, b: _logical(operator.and_, a, b),
    "or": lambda a, b: _logical(operator.or_, a, b),
    "xor": lambda a, b: _logical(operator.xor, a, b),
    "lt": lambda a, b: _compare(operator.lt, a, b),
    "le": lambda a, b: _compare(operator.le, a, b),
    "gt": lambda a, b: _compare(operator.gt, a, b),
    "ge": lambda a, b: _compare(operator.ge, a, b),
    "eq": lambda a, b: _compare(_equal, a, b),
    "ne": lambda a, b: _compare(_unequal, a, b),
}


class Tracer(Traced):
    """A node, with its shape term and the type that the user sees. For a half, the node itself is float32.

    A *weak* tracer, like a Python number, takes the precision of the arrays that it meets.
    """

    unclamped: int | None = None
    """The true value of an integer literal that int64 cannot hold."""
    number_parts: tuple["Tracer", ...] = ()
    """For a complex Python number, its parts with their `forms`."""

    def __init__(self, value: Value, term: Value, dtype: str, weak: bool = False, forms: Forms | None = None) -> None:
        self.value, self.term, self.dtype_name, self.weak = value, term, dtype, weak
        self.forms = forms or {}
        """For a Python number, its value in each type that holds it without rounding."""
        self.trace = active_trace()

    @property
    def is_whole(self) -> bool:
        return "int64" in self.forms and self.dtype_name != "bool"

    @property
    def is_complex(self) -> bool:
        return self.dtype_name in COMPLEX

    @property
    def parts(self) -> tuple["Tracer", ...]:
        """Its real and imaginary parts, or itself alone if it is real."""
        if not self.is_complex:
            return (self,)
        dtype = real_dtype(self.dtype_name)
        return self.number_parts or tuple(Tracer(x, self.term, dtype, self.weak) for x in nodes.parts_of(self.value))

    def note_not_holomorphic(self) -> None:
        """Called when its parts are treated differently, after which a result has no complex derivative."""
        self.trace.splits_complex |= self.is_complex
        if self.is_complex and self.trace.depth:
            self.trace.not_holomorphic |= {x.payload[0] for x in in_order([self.value]) if x.op == "mark"}

    @property
    def real(self) -> "Tracer":
        self.note_not_holomorphic()
        return self.parts[0]

    @property
    def imag(self) -> "Tracer":
        self.note_not_holomorphic()
        return self.parts[1] if self.is_complex else self.with_value(lift(False).as_type(self.dtype_name))

    def conjugate(self) -> "Tracer":
        return make_complex(self.real, -self.imag) if self.is_complex else self

    conj = conjugate

    def as_type(self, dtype: str) -> Value:
        """Its node, converted to the type in which `dtype` is computed."""
        dtype = compute_dtype(dtype)
        if dtype in COMPLEX:
            parts = [part.as_type(real_dtype(dtype)) for part in self.parts]
            return nodes.from_parts(*parts, *[parts[0].like(0.0)] * (not self.is_complex))
        if self.is_complex and dtype == "bool":
            return self.parts[0].as_type(dtype) | self.parts[1].as_type(dtype)
        if self.is_complex:
            raise TypeError(f"converting {self.dtype_name} to {dtype} would lose the imaginary part; use z.real")
        if self.unclamped and dtype in (*SIGNED, *UNSIGNED):
            as_number(self.unclamped, dtype)
        value = self.forms.get(dtype if dtype in FLOATS or dtype in self.forms else "int64", self.value)
        if dtype == "bool" == self.dtype_name:
            return self.value
        if value.dtype == dtype:
            return value
        if dtype not in (*FLOATS, "bool") and self.is_whole and value.op not in ("constant", "number"):
            raise TypeError(f"a computed Python integer may not fit {dtype}; pass the result as an argument")
        if dtype == "bool":
            return ~value.equals(0)
        if value.dtype == "bool":
            return select(value, constant(1, dtype), 0)
        if value.op != "constant":
            return value.astype(dtype)
        if dtype not in FLOATS and not np.iinfo(dtype).min <= value.payload <= np.iinfo(dtype).max:
            raise OverflowError(f"the Python integer {value.payload} is out of bounds for {dtype}")
        with np.errstate(over="ignore"):
            return constant(np.array(value.payload, dtype).item(), dtype)

    @property
    def computed(self) -> Value:
        return self.as_type(self.dtype_name)

    def record(self, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[Any, ...]) -> "Tracer":
        from .operations import operator_call

        return operator_call(op, mode, operands, *whole_numbers)  # `out` was refused when the call was recorded

    def with_value(self, value: Value, term: Value | None = None) -> "Tracer":
        return Tracer(value, self.term if term is None else term, self.dtype_name, self.weak)

    def relabelled(self, rule: Rule) -> "Tracer":
        value = nodes.on_parts(lambda x: nodes.relabel(x, self.term, rule), self.computed)
        return self.with_value(value, shapes.renamed(self.term, rule))

    def reduced(self, axis: Any, keepdims: bool, mean: bool) -> "Tracer":
        axes = shapes.axes_of(axis)
        dtype = common_type([self], floating=True) if mean else self.trace.promotion.of_sum(common_type([self]))
        target = shapes.hidden(self.term) if axes is None and not keepdims else shapes.collapsed(self.term, axes)
        value = nodes.on_parts(lambda x: nodes.sum_down(x, self.term, target, mean), self.as_type(dtype))
        total = Tracer(value, target, dtype, self.weak)
        return total if keepdims or axes is None else total.relabelled(("drop", axes))

    def sum(self, axis: Any = None, keepdims: bool = False) -> "Tracer":
        return self.reduced(axis, keepdims, mean=False)

    def mean(self, axis: Any = None, keepdims: bool = False) -> "Tracer":
        return self.reduced(axis, keepdims, mean=True)

    def astype(self, dtype: Any) -> "Tracer":
        name = str(dtype).removeprefix("torch.")
        name = name if name in INEXACT else dtype_name(np.dtype(dtype))
        if name not in INEXACT:
            raise TypeError(f"a traced value can be converted only to a float or complex type, not to {name}")
        return Tracer(self.as_type(name).astype(name).astype(compute_dtype(name)), self.term, name)

    def swapaxes(self, axis1: int, axis2: int) -> "Tracer":
        return self.relabelled(("swap", operator.index(axis1), operator.index(axis2)))

    T = property(lambda self: self.relabelled(("reverse",)))
    mT = property(lambda self: self.swapaxes(-2, -1))

    def __getitem__(self, index: Any) -> "Tracer":
        """With a tuple of None, : and ..."""
        pattern = "".join("+" if item is None else "." if item is Ellipsis else ":" for item in index)
        if pattern.count(".") > 1:
            raise IndexError("an index can only have a single ellipsis")
        return self.relabelled(("index", pattern if "." in pattern else pattern + "."))

    def __neg__(self) -> "Tracer":
        if self.is_complex:
            return make_complex(*map(operator.neg, self.parts))
        if self.forms:
            return _apply(operator.mul, -1, self)
        if self.dtype_name not in FLOATS:
            return _apply(operator.sub, False if self.dtype_name == "bool" else 0, self)
        return combined(-self.computed, self.dtype_name, [self])

    def __pos__(self) -> "Tracer":
        return self

    def __abs__(self) -> "Tracer":
        if self.is_complex:
            return self.record("abs", "value", [self], None, ())
        if self.dtype_name == "bool":
            return self
        if self.dtype_name not in FLOATS:
            return self.with_value(select(self.value < 0, (-self).value, self.value))
        result = call_derivative("abs", (0,), [self])
        for dtype in {"float64", "int64"} & set(self.forms):
            x = self.forms[dtype]
            result.forms[dtype] = select(x <= 0, _arithmetic(operator.sub, x.like(0), x), x)
        return result

    def __invert__(self) -> "Tracer":
        if self.forms:
            raise TypeError("~ of a Python bool is -1 or -2; turn the comparison round")
        return _logical(lambda a, _: ~a, self, self)

    def __repr__(self) -> str:
        return f"<traced {self.dtype_name}>"

    __array_ufunc__ = None  # so that a NumPy scalar leaves the arithmetic to it

    if TYPE_CHECKING:
        __add__ = __radd__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _power


def _reflected(function: Callable[[Any, Any], Tracer]) -> Callable[[Any, Any], Tracer]:
    return lambda self, other: function(other, self)


for _name, _function in _OPERATORS.items():
    setattr(Tracer, f"__{_name}__", _function)
    setattr(Tracer, f"__r{_name}__", _reflected(_function))
