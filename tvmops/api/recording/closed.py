"""Proves that a function is closed: that it reads only its arguments, constants, tvmops and other such functions.

One trace of a closed function serves every call, for as long as its names keep their values. The proof accepts only
the instructions, attributes and values listed here, so anything that a later Python adds counts as not closed.
"""

import dis
import functools
import math
import operator
import sys
import weakref
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..dynamo import DYNAMO_HOOKS
from ..operators import Function

_INSTRUCTIONS = frozenset(
    """
    BINARY_OP BINARY_SLICE BINARY_SUBSCR BUILD_CONST_KEY_MAP BUILD_LIST BUILD_MAP BUILD_SLICE BUILD_STRING BUILD_TUPLE
    CALL CALL_FUNCTION_EX CALL_INTRINSIC_1 CALL_KW COMPARE_OP CONTAINS_OP CONVERT_VALUE COPY COPY_FREE_VARS DELETE_FAST
    DICT_MERGE DICT_UPDATE END_FOR EXTENDED_ARG FORMAT_SIMPLE FORMAT_VALUE FORMAT_WITH_SPEC FOR_ITER GET_ITER IS_OP
    JUMP_BACKWARD JUMP_FORWARD JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP KW_NAMES LIST_APPEND LIST_EXTEND LIST_TO_TUPLE
    LOAD_ASSERTION_ERROR LOAD_ATTR LOAD_CLOSURE LOAD_COMMON_CONSTANT LOAD_CONST LOAD_DEREF LOAD_FAST LOAD_FAST_AND_CLEAR
    LOAD_FAST_BORROW LOAD_FAST_BORROW_LOAD_FAST_BORROW LOAD_FAST_CHECK LOAD_FAST_LOAD_FAST LOAD_GLOBAL LOAD_METHOD
    LOAD_SMALL_INT MAKE_CELL MAKE_FUNCTION MAP_ADD NOP NOT_TAKEN POP_ITER POP_JUMP_BACKWARD_IF_FALSE
    POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_FORWARD_IF_FALSE
    POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE POP_JUMP_FORWARD_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_IF_NONE
    POP_JUMP_IF_NOT_NONE POP_JUMP_IF_TRUE POP_TOP PRECALL PUSH_NULL RAISE_VARARGS RERAISE RESUME RETURN_CONST
    RETURN_GENERATOR RETURN_VALUE SET_FUNCTION_ATTRIBUTE STORE_DEREF STORE_FAST STORE_FAST_LOAD_FAST
    STORE_FAST_STORE_FAST STORE_SUBSCR SWAP TO_BOOL UNARY_INVERT UNARY_NEGATIVE UNARY_NOT UNARY_POSITIVE UNPACK_EX
    UNPACK_SEQUENCE YIELD_VALUE
    """.split()  # noqa: SIM905
)
# Attributes of arrays and containers. None of them leads to a frame, a class or a namespace.
_ATTRIBUTES = frozenset(
    "T mT astype conj conjugate dtype imag mean real sum swapaxes append items keys values".split()  # noqa: SIM905
)
_MODULES = ("math", "numpy", __name__.partition(".")[0])
_PURE = (
    *(abs, all, any, bool, dict, enumerate, float, int, len, list, max, min, pow, range, reversed, round, sum, tuple),
    *(zip, AssertionError, NotImplementedError, RuntimeError, TypeError, ValueError),
    *(complex, np.dtype, np.float16, np.float32, np.float64, np.complex64, np.complex128, np.real, np.imag),
    # A function that uses an array's attribute may also be reading NumPy's function of that name.
    *(np.append, np.astype, np.i0, np.mean, np.sum, np.swapaxes, np.tril, np.triu, np.where),
)
_MOST_DEPTH = 32
_ABSENT = object()


class Proof(NamedTuple):
    reads: tuple[Callable[[], Any], ...]
    """Each gives the value of a name that the proof rests on."""
    values: tuple[Any, ...]
    has_numbers: bool
    """Whether it reads a global or captured number, which may be rebound later."""
    has_arrays: bool
    """Whether it names an array. It is then not closed, but is proved to write to none."""

    def holds(self) -> bool:
        try:
            return all(map(operator.is_, map(operator.call, self.reads), self.values))
        except ValueError:  # a cell was emptied
            return False


class _Code(NamedTuple):
    """What a code object uses, including the code nested in it."""

    names: set[str]
    attributes: set[str]
    may_write: bool


_codes: weakref.WeakKeyDictionary[CodeType, _Code | None] = weakref.WeakKeyDictionary()


def _read(code: CodeType, outer: Iterable[str]) -> _Code | None:
    """None if it does anything that is not listed. `outer` are the variables that outlive a call."""
    names, attributes, may_write, follows_none = set[str](), set[str](), False, False
    for each in dis.get_instructions(code):
        if each.opname not in _INSTRUCTIONS or (each.opname == "STORE_DEREF" and each.argval in outer):
            return None
        if each.opname == "IS_OP" and (each.is_jump_target or not follows_none):  # `is` would see a stand-in
            return None
        if each.opname == "LOAD_GLOBAL":
            names.add(each.argval)
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            attributes.add(each.argval)
        may_write |= each.opname == "STORE_SUBSCR" or (each.opname == "BINARY_OP" and each.argrepr.endswith("="))
        follows_none = each.opname == "LOAD_CONST" and each.argval is None
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if (inner := _read(constant, outer)) is None:
                return None
            names, attributes, may_write = names | inner.names, attributes | inner.attributes, may_write | inner[2]
        may_write |= "out" in (constant if type(constant) is tuple else (constant,))
    return _Code(names, attributes, may_write)


def _is_number(kind: type) -> bool:
    is_numpys = issubclass(kind, np.number | np.bool_) and kind.__module__ == "numpy"
    return is_numpys or kind in (int, float, complex, bool)


def is_immutable(value: Any) -> bool:
    """A value that holds no state, and keeps nothing of the user's alive."""
    kind = type(value)
    if kind is tuple:
        return all(map(is_immutable, value))
    is_simple = value is None or kind is str or _is_number(kind) or issubclass(kind, np.dtype | Function)
    return is_simple or any(value is known for known in _PURE)


def _is_array(value: Any) -> bool:
    kind = type(value)
    speaks_dlpack = hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic)  # the newest NumPy's scalars do
    return speaks_dlpack and kind.__module__.partition(".")[0] in ("numpy", "torch", "cupy")


def _type_of(read: Callable[[], Any]) -> type:
    return type(read())


class Composed:
    """A tvmops wrapper, which is closed if the function that it wraps is."""

    _function: Any = None


class _Prover:
    def __init__(self) -> None:
        self.watched: dict[Any, tuple[Callable[[], Any], Any]] = {}
        self.has_numbers = self.has_arrays = self.may_write = False
        self._modules: set[ModuleType] = set()
        self._functions: dict[int, Any] = {}
        self._attributes: set[str] = set()

    def _watch(self, method: Callable[..., Any], owner: Any, *rest: Any) -> Any:
        read = functools.partial(method, owner, *rest)
        value = read()
        # Only an array's class is watched, so that it is not kept alive.
        pair = (functools.partial(_type_of, read), type(value)) if _is_array(value) else (read, value)
        self.watched[id(owner), *rest] = pair
        return value

    def _is_array_or_constant(self, value: Any, depth: int) -> bool:
        if _is_array(value):
            self.has_arrays = True
            return True
        return self.is_constant(value, depth)

    def is_constant(self, value: Any, depth: int = 0, counts: bool = True) -> bool:
        kind = type(value)
        if kind is not tuple and is_immutable(value):
            self.has_numbers |= counts and _is_number(kind)
            return True
        if any(value is known for known in DYNAMO_HOOKS) or (kind is BuiltinFunctionType and value.__self__ is math):
            return True
        if kind is np.ufunc:
            self.may_write = True  # to an argument
            return getattr(np, value.__name__, None) is value
        if kind is ModuleType:
            self._modules.add(value)
            return value.__name__ in _MODULES and sys.modules.get(value.__name__) is value
        if depth > _MOST_DEPTH:
            return False
        if kind is tuple:
            return all(self.is_constant(item, depth + 1, counts) for item in value)
        if id(value) in self._functions:
            return True
        self._functions[id(value)] = value
        if kind is functools.partial:
            return self.is_constant((value.func, value.args), depth + 1) and self._has_constants(value.keywords, depth)
        if issubclass(kind, Composed):
            return self.is_constant(value._function, depth + 1)
        return kind is FunctionType and self._is_closed(value, depth + 1)

    def _has_constants(self, items: dict[str, Any], depth: int) -> bool:
        self._watch(len, items)
        self.may_write |= "out" in items
        return all(self.is_constant(self._watch(dict.get, items, key, _ABSENT), depth + 1) for key in list(items))

    def _global(self, f: Any, name: str) -> Any:
        value = self._watch(dict.get, f.__globals__, name, _ABSENT)
        return self._watch(dict.get, f.__builtins__, name, _ABSENT) if value is _ABSENT else value

    def _is_closed(self, f: Any, depth: int) -> bool:
        code = self._watch(getattr, f, "__code__")
        if code not in _codes:
            _codes[code] = _read(code, code.co_freevars)
        if (found := _codes[code]) is None or type(f.__globals__) is not dict or type(f.__builtins__) is not dict:
            return False
        self._attributes |= found.attributes
        self.may_write |= found.may_write
        keywords = self._watch(getattr, f, "__kwdefaults__") if code.co_kwonlyargcount else None
        try:
            cells = [self._watch(getattr, cell, "cell_contents") for cell in f.__closure__ or ()]
        except ValueError:
            return False
        variables = [*cells, *(self._global(f, name) for name in found.names)]
        return (
            all(self._is_array_or_constant(value, depth) for value in variables)
            and self.is_constant(self._watch(getattr, f, "__defaults__"), depth)
            and (keywords is None or self._has_constants(keywords, depth))
        )

    def has_safe_attributes(self) -> bool:
        """Bytecode does not say whose attribute is read, so each name must be harmless on every value that has it."""
        for name in self._attributes:
            owners = [module for module in self._modules if name in vars(module)]
            if name.startswith("_") or not (owners or name in _ATTRIBUTES):
                return False
            if any(name in getattr(f, "__dict__", ()) for f in self._functions.values()):
                return False
            for module in owners:
                value = self._watch(dict.get, vars(module), name)
                is_leaf = type(value) is not ModuleType and (type(value) is not FunctionType or value in DYNAMO_HOOKS)
                if not (is_leaf and self.is_constant(value, _MOST_DEPTH + 1, counts=False)):
                    return False
        return True


def prove(f: Callable[..., Any]) -> Proof | None:
    """None if it is not closed. The proof covers calls whose arguments are arrays or immutable."""
    prover = _Prover()
    if not (prover.is_constant(f) and prover.has_safe_attributes()):
        return None
    if prover.has_arrays and prover.may_write:
        return None
    reads, values = zip(*prover.watched.values(), strict=True) if prover.watched else ((), ())
    return Proof(reads, values, prover.has_numbers, prover.has_arrays)
