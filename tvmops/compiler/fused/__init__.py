"""Compiles the stages of graphs. A kernel is written out loop by loop, as `schedules/fused.py` decides."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tvm import tirx

from ...abi.digests import digest, source_digest
from ...abi.disk_cache import mark_used, object_folder
from ...abi.targets import Target
from ...scalar.value import Value
from ...schedules.fused import choices, separates_intervals, sweeps
from .. import toolchain
from ..code import Code
from ..emit import Backend
from ..lower import Unscheduled, in_default_float_mode
from ..objects import Unit
from . import cpu, cuda
from .arguments import Arguments
from .segments import cut

Decisions = Mapping[str, Any]


def _write(fusion: Value, decisions: Decisions, backend: Backend) -> Any:
    names = {"module": "handle", "arguments": "handle", "count": "int32", "result": "handle"}
    parameters, code = [tirx.Var(*pair) for pair in names.items()], Code(backend)
    call = Arguments(code, fusion, parameters[1], parameters[2])
    parts = cut(fusion, separates_intervals(backend.target, decisions))
    if backend.on_gpu:
        cuda.write(code, call, parts, sweeps(fusion, decisions))
    else:
        with code.inside(lambda body: in_default_float_mode(body, backend.target.machine)):
            cpu.write(code, call, parts, decisions)
    code.leave()
    return tirx.PrimFunc(parameters, code.finished())


def function_of(fusion: Value, target: Target, decisions: Decisions | None = None) -> Unscheduled:
    """A decision that is missing, or is no longer among the options, is the default."""
    given = decisions or {}
    chosen = {
        name: given[name] if given.get(name) in options else options[0]
        for name, options in choices(fusion, target).items()
    }
    return Unscheduled(
        digest(fusion.digest, chosen, source_digest()), functools.partial(_write, fusion, chosen), is_packed=True
    )


def unit_of(
    fusions: Mapping[str, Value],
    target: Target,
    decisions: Mapping[str, Decisions] | None = None,
    architectures: Sequence[str] = (),
) -> Unit:
    """Both mappings are by symbol."""
    functions = {
        symbol: function_of(fusion, target, (decisions or {}).get(symbol)) for symbol, fusion in fusions.items()
    }
    return Unit(target, functions, tuple(architectures) if target.device == "cuda" else ())


class _PrunedUnit(Unit):
    """Its object is kept where the size limit of jitted functions holds."""

    @functools.cached_property
    def path(self) -> Path:
        return mark_used(object_folder(self.target) / super().path.name)


def object_file(
    fusions: Mapping[str, Value], target: Target, decisions: Mapping[str, Decisions], architectures: Sequence[str]
) -> Path:
    toolchain.linker(target)  # fail before the work, not after
    unit = unit_of(fusions, target, decisions, architectures)
    return _PrunedUnit(target, unit.functions, unit.architectures).compile()


def build_library(
    fusions: Mapping[str, Value],
    target: Target,
    path: Path,
    decisions: Mapping[str, Decisions],
    architectures: Sequence[str],
) -> None:
    toolchain.link(target, [object_file(fusions, target, decisions, architectures)], path)
