"""What `export` and `export_c` share: checking their arguments, and tracing a function for given types."""

import contextlib
import inspect
import keyword
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...abi.dtypes import dtype_name, dtype_named
from ...abi.forks import fork_waits
from ...abi.targets import CUDA_ARCHITECTURES, TARGETS, Target
from ...graph.promotion import INEXACT, REAL
from ...graph.stages import symbol_of
from ...runtime.fused_kernels import tuned_decisions
from ...scalar.formats import COMPLEX
from .. import trees
from ..functions.base import check_callable
from ..functions.python_function import RecordedFunction
from ..functions.traced_function import TracedFunction
from ..jit import Jitted
from .loading import NUMBERS


def _items(given: Any) -> list[Any]:
    if isinstance(given, str):
        return given.replace(",", " ").split()
    return list(given) if isinstance(given, list | tuple | set) else [given]


def check_functions(functions: Any, taker: str) -> None:
    if not isinstance(functions, Mapping) or not functions:
        raise TypeError('functions must be a dict of one or more functions by name, such as {"nll": nll}')
    for name, f in functions.items():
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            raise ValueError(f"a function's name must be an identifier that does not start with _, not {name!r}")
        check_callable(f, taker)


def as_recorded(f: Callable[..., Any]) -> RecordedFunction:
    return f if isinstance(f, RecordedFunction) else Jitted(f, frozenset())


def listed_dtypes(given: Any) -> list[Any]:
    if not (dtypes := _items(given)):
        raise ValueError("dtypes must name at least one type")
    return dtypes


def _type_name(dtype: Any) -> str:
    try:
        name = dtype_name(dtype_named(dtype.strip().lower()) if isinstance(dtype, str) else np.dtype(dtype))
    except TypeError:
        name = str(dtype).removeprefix("torch.")
    if name not in (*REAL, *COMPLEX):
        raise ValueError(f"cannot export for the type {dtype!r}; choose from {', '.join((*REAL, *COMPLEX))}")
    return name


def targets_of(given: Any) -> list[Target]:
    groups = {"cpu": [target for target in TARGETS.values() if target.machine == platform.machine()]}
    groups |= {name: [target] for name, target in TARGETS.items()}
    names = [str(name).strip().lower() for name in _items(given)]
    if not names or not set(names) <= groups.keys():
        raise ValueError(f"targets must be some of {', '.join(groups)}, not {given!r}")
    return [target for target in TARGETS.values() if any(target in groups[name] for name in names)]


def architectures_of(given: Any, targets: Sequence[Target]) -> list[str]:
    with fork_waits():
        from ...compiler.cuda import nvrtc

    if TARGETS["cuda"] in targets:
        return nvrtc.checked_architectures(CUDA_ARCHITECTURES if given is None else _items(given))
    if given is not None:
        raise ValueError('architectures are those of GPUs, so "cuda" must be among the targets')
    return []


def parameters_of(f: Callable[..., Any], dtypes: Sequence[Any]) -> list[dict[str, Any]]:
    """The loaded function's parameters: all before the first whose default is not a number, and any required one."""
    found: list[dict[str, Any]] = []
    count, has_ended = next((len(each) for each in dtypes if isinstance(each, tuple)), None), False
    for parameter in inspect.signature(f).parameters.values():
        is_required = parameter.default is parameter.empty
        has_ended |= parameter.kind is parameter.VAR_KEYWORD or not (is_required or trees.is_number(parameter.default))
        if has_ended and not (is_required and parameter.kind is parameter.KEYWORD_ONLY):
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            if count is None:
                raise ValueError(
                    "to export a function of *args, give each of dtypes as a tuple with a type for each argument"
                )
            return found + [{"name": f"{parameter.name}{i}"} for i in range(count - len(found))]
        number = parameter.default
        default = {} if is_required else {"default": [number.real, number.imag] if type(number) is complex else number}
        by_name = {"by_name": True} if parameter.kind is parameter.KEYWORD_ONLY else {}
        found.append({"name": parameter.name, **default, **by_name})
    return found


def kinds_of(parameters: Sequence[dict[str, Any]], dtypes: Any, name: str) -> list[str]:
    """For each parameter a type's name, or the name of a Python number's class."""
    if not isinstance(dtypes, tuple):
        if (dtype := _type_name(dtypes)) not in INEXACT:
            raise ValueError(
                f"dtypes must be float or complex types, or tuples with a type for each argument, not {dtypes!r}"
            )
        return [{int: "int", list: "complex"}.get(type(each.get("default")), dtype) for each in parameters]
    if len(dtypes) != len(parameters):
        raise ValueError(f"{name} takes {len(parameters)} arguments, and dtypes has a tuple of {len(dtypes)}")
    return list(map(_kind_name, dtypes))


def _kind_name(dtype: Any) -> str:
    return dtype.__name__ if any(dtype is kind for kind in NUMBERS.values()) else _type_name(dtype)


def name_of_types(dtypes: Any) -> str:
    """Of one item of `dtypes`, such as float32 or float32_int."""
    return "_".join(map(_kind_name, dtypes)) if isinstance(dtypes, tuple) else _type_name(dtypes)


def _is_same(one: Any, other: Any) -> bool:
    return not isinstance(one, np.ndarray) or one.tobytes() == np.asarray(other).tobytes()


def trace_of(f: RecordedFunction, parameters: Sequence[dict[str, Any]], kinds: Sequence[str]) -> TracedFunction:
    kwargs = {parameter["name"]: 0.0 for parameter in parameters if "by_name" in parameter}
    leaves, tree = trees.flatten(f.marked((0.0,) * (len(parameters) - len(kwargs)), kwargs))
    if len(leaves) != len(parameters):
        raise ValueError(f"{f.__name__} has static arguments; export a function that gives them their values")
    signature = tuple(NUMBERS.get(kind, (kind, False)) for kind in kinds)
    first, second = (f.for_export(tree, signature) for _ in range(2))
    if first.graph.text != second.graph.text or not all(map(_is_same, first.captured, second.captured)):
        raise ValueError(
            f"{f.__name__} draws random numbers or changes its state at each call, which an exported function cannot; "
            "pass what changes as an argument"
        )
    return first


def _symbols(traced: TracedFunction) -> list[str]:
    return [symbol_of(stage.fusion) for stage in traced.graph.program.stages]


def symbols_under_jit(
    f: RecordedFunction, parameters: Sequence[dict[str, Any]], kinds: Sequence[str], traced: TracedFunction
) -> dict[str, str]:
    """For each kernel's symbol, that of the same stage under `jit`. They differ if it does arithmetic on numbers."""
    models = [NUMBERS[kind](1) if kind in NUMBERS else np.ones((), dtype_named(kind)) for kind in kinds]
    kwargs = {each["name"]: x for each, x in zip(parameters, models, strict=True) if "by_name" in each}
    with contextlib.suppress(ArithmeticError, TypeError, ValueError):  # it refuses these numbers, or has other stages
        jitted = f.prepare(tuple(models[: len(models) - len(kwargs)]), kwargs)[0]
        return dict(zip(_symbols(traced), _symbols(jitted), strict=True))
    return {}


def tuning_of(symbols: Iterable[str], under_jit: Mapping[str, str], target: Target) -> dict[str, dict[str, Any]]:
    """Each kernel's tuned decisions, or else those of the same stage under `jit`."""
    return {
        symbol: tuned_decisions(target, symbol) or tuned_decisions(target, under_jit.get(symbol, symbol))
        for symbol in symbols
    }


def check_captured(value: Any) -> None:
    """For what a function reads from outside, if that is not a number."""
    if not isinstance(value, np.ndarray) or isinstance(value, np.ma.MaskedArray | np.matrix):
        raise TypeError(
            f"an exported function can hold NumPy arrays, but not a {type(value).__name__}; pass it as an argument"
        )
