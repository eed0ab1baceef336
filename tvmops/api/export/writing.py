"""Writes an exported file. The docs give its format."""

import contextlib
import json
import os
import platform
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...abi.drafts import draft_of
from ...abi.dtypes import dtype_name, dtype_named
from ...abi.forks import fork_waits
from ...abi.targets import PTX, Target
from ...graph.graph import fusions_of
from ...graph.nodes import OPERANDS, PARTS
from ...graph.stages import Stage, innermost, symbol_of
from ...runtime.compiler_import import importing_compiler
from ...runtime.host import this_host
from ...scalar.value import Value
from .. import trees
from ..functions.python_function import RecordedFunction
from ..functions.traced_function import TracedFunction
from ..recording.recorder import ArgumentPart
from .loading import FORMAT, MANIFEST
from .request import (
    architectures_of,
    as_recorded,
    check_captured,
    check_functions,
    kinds_of,
    listed_dtypes,
    parameters_of,
    symbols_under_jit,
    targets_of,
    trace_of,
    tuning_of,
)
from .variants import groups_of, variants_of

_STORED_TRAITS = ("divides", "has_methods", "splits_complex")  # the others follow from the graph


def _variants(
    f: RecordedFunction, parameters: Sequence[dict[str, Any]], dtypes: Any, name: str
) -> dict[tuple[str, ...], TracedFunction]:
    """The traces to export. A number is usually passed as an array; where that changes the result, it gets its own."""
    kinds = tuple(kinds_of(parameters, dtypes, name))
    found = {kinds: (traced := trace_of(f, parameters, kinds))}
    for variant in variants_of(groups_of(traced, kinds), kinds):
        with contextlib.suppress(TypeError, ValueError):  # such as a vmap with no array left to map
            found[variant] = trace_of(f, parameters, variant)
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
        check_captured(value)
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

        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, f"{target.name}.so")
            build_library(
                self.fusions, target, path, tuning_of(self.fusions, self.tuned_as, target), [*architectures, PTX]
            )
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
    check_functions(functions, "export")
    destination, chosen, variants = Path(path).expanduser().resolve(), targets_of(targets), listed_dtypes(dtypes)
    if not destination.parent.is_dir() or destination.is_dir():
        raise (IsADirectoryError if destination.is_dir() else FileNotFoundError)(
            f"cannot export to {path}: it must name a file in a folder that exists"
        )
    gpus = architectures_of(architectures, chosen)
    writer, entries = _Writer(), {}
    for name, f in functions.items():
        parameters, function = parameters_of(f, variants), as_recorded(f)
        traces = dict(pair for variant in variants for pair in _variants(function, parameters, variant, name).items())
        names = [parameter["name"] for parameter in parameters]
        signatures = [writer.signature(traced, names, kinds, gradients) for kinds, traced in traces.items()]
        for kinds, traced in traces.items():
            writer.tuned_as |= symbols_under_jit(function, parameters, kinds, traced)
        entries[name] = {"parameters": parameters, "signatures": signatures}
    libraries = {target.name: writer.library(target, gpus) for target in chosen}
    manifest = {"format": FORMAT, "ffi_version": this_host().ffi_version, "libraries": libraries}
    manifest |= {"symbols": sorted(writer.fusions), "functions": entries}
    _write_atomically(destination, {MANIFEST: json.dumps(manifest, indent=1).encode(), **writer.files})
