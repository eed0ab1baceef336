"""Writes an exported file. The docs give its format."""

import contextlib
import inspect
import json
import keyword
import os
import platform
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...abi.drafts import draft_of
from ...abi.dtypes import dtype_name, dtype_named
from ...abi.forks import fork_waits
from ...abi.targets import CUDA_ARCHITECTURES, PTX, TARGETS, Target
from ...graph.graph import fusions_of
from ...graph.nodes import OPERANDS, PARTS
from ...graph.promotion import INEXACT, REAL
from ...graph.stages import Stage, innermost, symbol_of
from ...runtime.compiler_import import importing_compiler
from ...runtime.host import this_host
from ...scalar.formats import COMPLEX
from ...scalar.value import Value
from .. import trees
from ..functions.base import check_callable
from ..functions.python_function import RecordedFunction
from ..functions.traced_function import TracedFunction
from ..jit import Jitted
from ..recording.recorder import ArgumentPart
from .loading import FORMAT, MANIFEST, NUMBERS
from .variants import groups_of, variants_of

_STORED_TRAITS = ("divides", "has_methods", "splits_complex")  # the others follow from the graph


def _items(given: Any) -> list[Any]:
    if isinstance(given, str):
        return given.replace(",", " ").split()
    return list(given) if isinstance(given, list | tuple | set) else [given]


def _type_name(dtype: Any) -> str:
    try:
        name = dtype_name(dtype_named(dtype.strip().lower()) if isinstance(dtype, str) else np.dtype(dtype))
    except TypeError:
        name = str(dtype).removeprefix("torch.")
    if name not in (*REAL, *COMPLEX):
        raise ValueError(f"cannot export for the type {dtype!r}; choose from {', '.join((*REAL, *COMPLEX))}")
    return name


def _targets(given: Any) -> list[Target]:
    groups = {"cpu": [target for target in TARGETS.values() if target.machine == platform.machine()]}
    groups |= {name: [target] for name, target in TARGETS.items()}
    names = [str(name).strip().lower() for name in _items(given)]
    if not names or not set(names) <= groups.keys():
        raise ValueError(f"targets must be some of {', '.join(groups)}, not {given!r}")
    return [target for target in TARGETS.values() if any(target in groups[name] for name in names)]


def _architectures(given: Any, targets: Sequence[Target]) -> list[str]:
    with fork_waits():
        from ...compiler.cuda import nvrtc

    if TARGETS["cuda"] in targets:
        return nvrtc.checked_architectures(CUDA_ARCHITECTURES if given is None else _items(given))
    if given is not None:
        raise ValueError('architectures are those of GPUs, so "cuda" must be among the targets')
    return []


def _parameters(f: Callable[..., Any], count: int | None) -> list[dict[str, Any]]:
    """The loaded function's parameters: all before the first whose default is not a number, and any required one."""
    found: list[dict[str, Any]] = []
    has_ended = False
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


def _kinds(parameters: Sequence[dict[str, Any]], dtypes: Any, name: str) -> list[str]:
    """For each parameter a type's name, or the name of a Python number's class."""
    if not isinstance(dtypes, tuple):
        if (dtype := _type_name(dtypes)) not in INEXACT:
            raise ValueError(
                f"dtypes must be float or complex types, or tuples with a type for each argument, not {dtypes!r}"
            )
        return [{int: "int", list: "complex"}.get(type(each.get("default")), dtype) for each in parameters]
    if len(dtypes) != len(parameters):
        raise ValueError(f"{name} takes {len(parameters)} arguments, and dtypes has a tuple of {len(dtypes)}")
    return [
        dtype.__name__ if any(dtype is kind for kind in NUMBERS.values()) else _type_name(dtype) for dtype in dtypes
    ]


def _is_same(one: Any, other: Any) -> bool:
    return not isinstance(one, np.ndarray) or one.tobytes() == np.asarray(other).tobytes()


def _trace(f: RecordedFunction, parameters: Sequence[dict[str, Any]], kinds: Sequence[str]) -> TracedFunction:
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


def _as_jitted(f: RecordedFunction, parameters: Sequence[dict[str, Any]], kinds: Sequence[str]) -> list[str]:
    """The symbols of its kernels under `jit`, which key its tuning. They differ if it does arithmetic on numbers."""
    models = [NUMBERS[kind](1) if kind in NUMBERS else np.ones((), dtype_named(kind)) for kind in kinds]
    kwargs = {each["name"]: x for each, x in zip(parameters, models, strict=True) if "by_name" in each}
    with contextlib.suppress(ArithmeticError, TypeError, ValueError):  # it does not take these numbers
        return _symbols(f.prepare(tuple(models[: len(models) - len(kwargs)]), kwargs)[0])
    return []


def _variants(
    f: RecordedFunction, parameters: Sequence[dict[str, Any]], dtypes: Any, name: str
) -> dict[tuple[str, ...], TracedFunction]:
    """The traces to export. A number is usually passed as an array; where that changes the result, it gets its own."""
    kinds = tuple(_kinds(parameters, dtypes, name))
    found = {kinds: (traced := _trace(f, parameters, kinds))}
    for variant in variants_of(groups_of(traced, kinds), kinds):
        with contextlib.suppress(TypeError, ValueError):  # such as a vmap with no array left to map
            found[variant] = _trace(f, parameters, variant)
    return found


def _described(stage: Stage, traced: TracedFunction, names: Sequence[str]) -> dict[str, Any]:
    """The manifest's entry for a kernel. A read that is not an argument is named by its kind, in brackets."""

    def name_of(leaf: Value) -> str:
        if leaf.op not in (*OPERANDS, *PARTS):
            return f"({leaf.op})"
        if (source := traced.sources[leaf.payload]) < len(names):
            return names[source]
        value = traced.captured[source - len(names)]
        return f"{names[value.argument]}.{value.part}" if type(value) is ArgumentPart else "(constant)"

    return {"symbol": symbol_of(stage.fusion), "reads": [name_of(innermost(read)) for read in stage.reads]}


class _Writer:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.fusions: dict[str, Value] = {}
        self.tuned_as: dict[str, str] = {}
        """For each kernel's symbol, the symbol of the same stage under `jit`."""

    def _constant(self, value: Any) -> Any:
        if type(value) is ArgumentPart:
            return value._asdict()
        if trees.is_number(value):
            return {"number": value}
        if not isinstance(value, np.ndarray) or isinstance(value, np.ma.MaskedArray | np.matrix):
            raise TypeError(
                f"an exported function can hold NumPy arrays, but not a {type(value).__name__}; pass it as an argument"
            )
        data = value.astype(dtype_named(dtype := dtype_name(value.dtype))).tobytes()
        name = next((name for name, known in self.files.items() if known == data), f"constants/{len(self.files)}")
        self.files[name] = data
        return {"file": name, "dtype": dtype, "shape": value.shape}

    def signature(
        self, traced: TracedFunction, names: Sequence[str], kinds: Sequence[str], gradients: bool
    ) -> dict[str, Any]:
        graph = traced.graph.only(range(len(traced.graph.results)))
        graph = graph.with_backward_pass() if gradients else graph
        self.fusions |= fusions_of([graph])
        return {
            "arguments": kinds,
            "not_all_numbers": groups_of(traced, kinds),
            "traits": traced.traits and {name: getattr(traced.traits, name) for name in _STORED_TRAITS},
            "sources": traced.sources,
            "constants": [self._constant(value) for value in traced.captured],
            "results": trees.to_json(traced.results),
            "kernels": [_described(stage, traced, names) for stage in graph.program.stages],
            "graph": graph.text,
        }

    @fork_waits()
    def library(self, target: Target, architectures: Sequence[str]) -> dict[str, Any]:
        with importing_compiler():
            from ...compiler.fused import build_library
        from ...runtime.fused_kernels import tuned_decisions

        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, f"{target.name}.so")
            decisions = {
                symbol: tuned_decisions(target, symbol) or tuned_decisions(target, self.tuned_as.get(symbol, symbol))
                for symbol in self.fusions
            }
            build_library(self.fusions, target, path, decisions, [*architectures, PTX])
            self.files[path.name] = path.read_bytes()
        architectures = list(architectures) if target.device == "cuda" else []
        return {"file": path.name, "machine": target.machine or platform.machine(), "architectures": architectures}


def _write_atomically(path: Path, files: Mapping[str, bytes]) -> None:
    with draft_of(path) as draft, draft.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # undated, so that it is repeatable
        file.flush()
        os.fsync(file.fileno())


def export(
    path: str | os.PathLike[str],
    functions: Mapping[str, Callable[..., Any]],
    dtypes: Any = ("float32", "float64"),
    targets: str | Sequence[str] = ("cpu",),
    gradients: bool = True,
    architectures: str | Sequence[str] | None = None,
) -> None:
    """Compile named functions into one file, which `tvmops.load` runs on any shape without the compiler.

    Each of `dtypes` is the type of every argument, or a tuple with a type for each. `targets` holds "cpu", "cuda" or
    single instruction sets. With `gradients`, a loaded function can be differentiated once with no compiler. For CUDA,
    `architectures` such as "sm_89" get machine code, by default sm_80 and sm_90; the driver compiles for other GPUs.
    """
    if not isinstance(functions, Mapping) or not functions:
        raise TypeError('functions must be a dict of one or more functions by name, such as {"nll": nll}')
    for name, f in functions.items():
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            raise ValueError(f"a function's name must be an identifier that does not start with _, not {name!r}")
        check_callable(f, "export")
    destination, chosen, variants = Path(path).expanduser().resolve(), _targets(targets), _items(dtypes)
    if not destination.parent.is_dir() or destination.is_dir():
        raise (IsADirectoryError if destination.is_dir() else FileNotFoundError)(
            f"cannot export to {path}: it must name a file in a folder that exists"
        )
    if not variants:
        raise ValueError("dtypes must name at least one type")
    gpus = _architectures(architectures, chosen)
    writer, entries = _Writer(), {}
    for name, f in functions.items():
        parameters = _parameters(f, next((len(each) for each in variants if isinstance(each, tuple)), None))
        function = f if isinstance(f, RecordedFunction) else Jitted(f, frozenset())
        traces = dict(pair for variant in variants for pair in _variants(function, parameters, variant, name).items())
        names = [parameter["name"] for parameter in parameters]
        signatures = [writer.signature(traced, names, kinds, gradients) for kinds, traced in traces.items()]
        for kinds, traced in traces.items():
            if len(own := _symbols(traced)) == len(jitted := _as_jitted(function, parameters, kinds)):
                writer.tuned_as |= zip(own, jitted, strict=True)
        entries[name] = {"parameters": parameters, "signatures": signatures}
    libraries = {target.name: writer.library(target, gpus) for target in chosen}
    manifest = {"format": FORMAT, "ffi_version": this_host().ffi_version, "libraries": libraries}
    manifest |= {"symbols": sorted(writer.fusions), "functions": entries}
    _write_atomically(destination, {MANIFEST: json.dumps(manifest, indent=1).encode(), **writer.files})
