"""What a traced value cannot do, and what to do instead."""

from typing import Any, NoReturn

from ...ops import OPERATORS

_ARRAY_FUNCTIONS = ("where", "minimum", "maximum", "sum", "mean", "real", "imag", "conj")
_OUTSIDE = "or call it outside and pass its result in."
WRITE_TO_ARRAY = "+= and out= cannot write a traced value to an array; write a = a + x, and return it"


def _refuse(what: str, advice: str) -> NoReturn:
    raise TypeError(f"{what} a traced value, whose numbers are not known until the function runs. {advice}")


def foreign(name: str) -> NoReturn:
    short = {"absolute": "abs", "conjugate": "conj"}.get(name := name.rpartition(".")[2], name)
    advice = f"Use tvmops.{short}" if short in OPERATORS or short in _ARRAY_FUNCTIONS else "Use tvmops's own functions"
    _refuse(f"The foreign function {name} was given", f"{advice}, {_OUTSIDE}")


class Refusing:
    def __bool__(self) -> NoReturn:
        _refuse(
            "Python cannot branch on",
            "Use tvmops.where(condition, a, b), with & | ~ for and, or, not; or list the argument in static_argnums.",
        )

    def __index__(self) -> NoReturn:
        _refuse("An integer such as an axis or a count cannot be", "List the argument in jit's static_argnums.")

    def __float__(self) -> NoReturn:
        _refuse("A foreign function such as float or math.exp was given", "Use tvmops's own, such as tvmops.exp.")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        _refuse("A foreign function was given", f"Use tvmops's own functions, {_OUTSIDE}")

    def __array_function__(self, function: Any, *rest: Any) -> NoReturn:
        foreign(function.__name__)

    @classmethod
    def __torch_function__(cls, function: Any, *rest: Any, **options: Any) -> NoReturn:
        if function.__name__.startswith("__i") or function.__name__ in ("add_", "sub_", "mul_", "div_", "pow_"):
            raise ValueError(WRITE_TO_ARRAY)  # after a TypeError, Python would go on to `a = a + x`
        foreign(function.__name__)

    def __hash__(self) -> NoReturn:
        _refuse("A key of a dict or a set cannot be", "List the argument in jit's static_argnums.")

    def __format__(self, specification: str) -> str:
        return str(self.__float__() if specification else self)

    def __len__(self) -> NoReturn:
        raise TypeError(
            "a traced value has no shape, since one kernel serves every shape; "
            "use tvmops.mean, or pass the length as an argument"
        )

    def _no_such_operator(self, *others: Any) -> NoReturn:
        _refuse("% // @ and round cannot take", "Do that outside and pass its result in; for @, use * and tvmops.sum.")

    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = __matmul__ = __rmatmul__ = __round__ = _no_such_operator
    __iter__, __int__, __complex__ = __len__, __float__, __float__

    def __setitem__(self, *others: Any) -> NoReturn:
        _refuse("An item cannot be assigned in", "Use tvmops.where.")

    def plain_class(self) -> type:
        """The class of the value that a plain call would have in its place."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size"):
            len(self)
        # hasattr and getattr would hide an AttributeError, and take another branch than in a plain call.
        is_missed = not name.startswith("_") and hasattr(self.plain_class(), name)
        raise (TypeError if is_missed else AttributeError)(
            f"a traced value has no attribute {name!r}; use tvmops's functions and Python's operators"
        )
