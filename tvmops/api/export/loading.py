"""Opens an exported file, with nothing but the runtime."""

import functools
import inspect
import io
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from ...abi.dtypes import dtype_named
from ...abi.errors import TvmopsError
from ...abi.forks import fork_waits
from ...abi.targets import TARGETS
from ...graph.graph import from_text
from ...graph.nodes import PARTS
from ...graph.promotion import INEXACT, INTEGERS
from ...graph.tracer import Tracer, common_type, lift
from ...graph.traits import traits_of
from ...runtime import driver
from ...runtime import fused_kernels as libraries
from ...runtime.host import Host, this_host
from ...runtime.modules import ffi_serves, why_cannot_run
from ...scalar.formats import COMPLEX, real_dtype
from .. import trees
from ..eager import as_type, concrete, float_type
from ..functions.base import GraphFunction, kind_of, promotion_for
from ..functions.traced_function import TracedFunction
from ..recording.recorder import Recording

FORMAT = 1
MANIFEST = "manifest.json"
_MOST_BYTES = 1 << 31
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
NUMBERS = {"int": int, "float": float, "complex": complex}
"""The kinds of argument that are Python numbers."""


def _part(name: str, number: Any) -> Any:
    if type(number) is Tracer and number.is_complex:
        return number.parts[PARTS.index(name)]  # which, unlike .real, leaves the function holomorphic
    return getattr(number, name)


class _File:
    """An exported file's content. Once offered, its kernels stay available for as long as the process runs."""

    def __init__(self, content: bytes, name: str) -> None:
        self.content, self.name = content, name
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                    raise self.refusal(f"it unpacks to more than {_MOST_BYTES >> 30} GiB")
                self.members = {member: archive.read(member) for member in archive.namelist()}
            self.manifest = json.loads(self.members[MANIFEST])
            version = self.manifest["format"]
        except (*_DAMAGED_ARCHIVE, KeyError, ValueError, TypeError) as error:
            if isinstance(error, TvmopsError):
                raise
            raise self.refusal(f"it is truncated or damaged, or is not from tvmops.export ({error})") from error
        if version != FORMAT:
            raise self.refusal(f"it has format {version}, and this tvmops reads format {FORMAT}; upgrade tvmops")

    def refusal(self, reason: str) -> TvmopsError:
        return TvmopsError(f"cannot load {self.name}: {reason}")

    def _why_not(self, name: str, host: Host) -> str | None:
        if name not in TARGETS:
            return "this tvmops does not know that target"
        if (machine := self.manifest["libraries"][name]["machine"]) != host.machine:
            return f"it is for {machine}, and this machine is {host.machine}"
        if TARGETS[name].device == "cpu" and host.forced_target not in (None, name):
            return f"TVMOPS_ISA asks for {host.forced_target}"
        return why_cannot_run(TARGETS[name], host)

    def offer_kernels(self) -> None:
        host, built = this_host(), self.manifest["ffi_version"]
        if not ffi_serves(host.ffi_version, built):
            raise self.refusal(f"it needs apache-tvm-ffi {built}, and {host.ffi_version} is installed")
        reasons = {name: self._why_not(name, host) for name in self.manifest["libraries"]}
        usable = {TARGETS[name].device: name for name in reversed(TARGETS) if reasons.get(name, "absent") is None}
        if list(usable) == ["cuda"] and not driver.architectures():
            reasons["cuda"], usable = "this machine has no NVIDIA GPU and driver", {}
        if not usable:
            listed = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
            raise self.refusal(f"it was exported for another device ({listed})")
        for device, name in usable.items():
            library = functools.cache(functools.partial(self._library, name))
            for symbol in self.manifest["symbols"]:
                libraries.exported[device, symbol] = library

    def _library(self, target: str) -> Any:
        from ...abi.ffi import tvm_ffi

        with tempfile.TemporaryDirectory(prefix="tvmops-") as scratch:
            (path := Path(scratch, "kernels.so")).write_bytes(self.members[self.manifest["libraries"][target]["file"]])
            try:
                return tvm_ffi.load_module(path)
            except RuntimeError as error:
                raise self.refusal(f"its library for {target} does not load: {error}") from error

    def traced(self, signature: dict[str, Any]) -> TracedFunction:
        def constant(entry: dict[str, Any]) -> Any:
            if "file" not in entry:
                return entry.get("number")  # a part of a complex argument is filled in at each call
            return np.frombuffer(self.members[entry["file"]], dtype_named(entry["dtype"])).reshape(entry["shape"])

        graph = from_text(signature["graph"])
        for each in graph.family:
            each.file = self
        constants = [constant(entry) for entry in signature["constants"]]
        parts = [
            (
                place,
                functools.partial(_part, entry["part"]),
                itemgetter(slice(entry["argument"], entry["argument"] + 1)),
            )
            for place, entry in enumerate(signature["constants"], len(signature["arguments"]))
            if entry.get("part") in PARTS
        ]
        traits = traits_of(graph)._replace(**signature.get("traits", {}))
        return TracedFunction(
            graph, signature["sources"], constants, trees.from_json(signature["results"]), parts, traits=traits
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened, (self.content, self.name)


@functools.lru_cache(64)
@fork_waits()
def _opened(content: bytes, name: str) -> _File:
    file = _File(content, name)
    file.offer_kernels()
    return file


class LoadedFunction(GraphFunction):
    keeps_order, is_loaded = False, True

    def __init__(self, file: _File, name: str) -> None:
        super().__init__(name)
        entry, self._file = file.manifest["functions"][name], file
        self._signatures = {tuple(each["arguments"]): file.traced(each) for each in entry["signatures"]}
        self._groups = {tuple(each["arguments"]): each.get("not_all_numbers", ()) for each in entry["signatures"]}
        self.traits = next(iter(self._signatures.values())).traits
        self.__signature__ = inspect.Signature([
            inspect.Parameter(
                each["name"],
                inspect.Parameter.KEYWORD_ONLY if "by_name" in each else inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=complex(*x) if type(x := each.get("default", inspect.Parameter.empty)) is list else x,
            )
            for each in entry["parameters"]
        ])  # fmt: skip

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadedFunction, (self._file, self.__name__)

    def _bound(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        if kwargs or len(args) != len(self.__signature__.parameters):
            try:
                bound = self.__signature__.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{self.__name__}{self.__signature__}: {error}") from None
            bound.apply_defaults()
            args = list(bound.arguments.values())
        return [
            x.item() if issubclass(type(x), np.number) and all(kind in NUMBERS for kind in kinds) else x
            for x, *kinds in zip(args, *self._signatures, strict=True)
        ]

    def _choose(self, given: Sequence[str], promoted: str) -> tuple[tuple[str, ...], TracedFunction]:
        """The signature for a call. `given` has each argument's type or kind of number; they promote to `promoted`."""

        def fits(kind: str, own: str, may_convert: bool) -> bool:
            if own in ("complex", *COMPLEX) and kind not in ("complex", *COMPLEX):
                return False
            if kind in NUMBERS or (own in NUMBERS and kind not in INEXACT):
                return own == "int" or (own in NUMBERS and kind in NUMBERS)
            is_promoted = may_convert and real_dtype(kind) == real_dtype(promoted)
            return kind == own or (kind in INEXACT and (own in NUMBERS or is_promoted))

        # Real arguments stay real. Numbers alone take the widest type that there is, and stay numbers where they can.
        def preference(kinds: Sequence[str]) -> tuple[int, ...]:
            precisions = [kind if kind in NUMBERS else real_dtype(kind) for kind in kinds]
            complex_count = sum(kind in ("complex", *COMPLEX) for kind in kinds)
            number_count = kinds.count("float") + kinds.count("complex")
            return complex_count, "float64" not in precisions, "float32" not in precisions, -number_count

        widest_first = sorted(self._signatures, key=preference)
        numbers = {place for place, kind in enumerate(given) if kind in NUMBERS}
        if len(numbers) < len(given):
            widest_first = [kinds for kinds in widest_first if not any(map(numbers.issuperset, self._groups[kinds]))]
        for may_convert in (False, True):
            for kinds in widest_first:
                if all(fits(kind, own, may_convert) for kind, own in zip(kinds, given, strict=True)):
                    return kinds, self._signatures[kinds]
        exported = " or ".join(f"({', '.join(kinds)})" for kinds in self._signatures)
        raise TypeError(f"{self.__name__} was exported for {exported}, not for ({', '.join(given)})")

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[TracedFunction, list[Any]]:
        values = concrete(self._bound(args, kwargs))
        given = [kind[0] if isinstance(kind, tuple) else kind.__name__ for kind in map(kind_of, values)]
        kinds, traced = self._choose(given, float_type(values, promotion_for(values), self.__name__))
        for source, operand in zip(traced.sources, traced.graph.operands, strict=True):
            if source < len(given) and given[source] == "float" and operand.dtype not in INEXACT:
                raise TypeError(f"argument {source} of {self.__name__} must be an integer, not a float")
        for place, (x, kind) in enumerate(zip(values, kinds, strict=True)):
            if type(x) is int and kind != "int" and kind not in INTEGERS and abs(x) < 2**63 and float(x) != x:
                raise TypeError(f"a float would round argument {place} of {self.__name__}; export it as an int")
        leaves = [x if kind in NUMBERS else as_type(x, kind) for x, kind in zip(values, kinds, strict=True)]
        return traced, traced.values(leaves)

    def recorded(self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        first = next(iter(self._signatures.values()))
        results = recording.add_several(self, (), self._bound(args, kwargs), len(first.graph.results))
        return trees.unflatten(first.results, results)

    def body(self, *args: Any, **kwargs: Any) -> Any:
        tracers: list[Tracer] = [lift(x) for x in args]
        given = [
            "int" if x.is_whole else x.dtype_name if not x.forms else "complex" if x.is_complex else "float"
            for x in tracers
        ]
        _, traced = self._choose(given, common_type(tracers, floating=True))
        for x in tracers if traced.traits and traced.traits.splits_complex else ():
            x.note_not_holomorphic()
        inputs = list(map(lift, traced.values(tracers)))
        return traced.graph.inline([inputs[source] for source in traced.sources])


class Model:
    """The functions of an exported file, as attributes and by name."""

    def __init__(self, file: _File) -> None:
        self._name = file.name
        self._functions = {name: LoadedFunction(file, name) for name in file.manifest["functions"]}
        vars(self).update(self._functions)

    def __getitem__(self, name: str) -> LoadedFunction:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __getattr__(self, name: str) -> LoadedFunction:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(f"{self._name} has no function {name!r}, only {', '.join(self)}")

    def __repr__(self) -> str:
        return f"<tvmops model {self._name}: {', '.join(self)}>"


def load(path: str | os.PathLike[str]) -> Model:
    """The functions that `tvmops.export` wrote. The file holds native code, so load only one that you trust."""
    with Path(path).expanduser().open("rb") as source:
        content = source.read(4)
        content += source.read() if content == b"PK\x03\x04" else b""  # refuse any other file without reading it
    try:
        return Model(_opened(content, os.fspath(path)))
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise TvmopsError(f"cannot load {path}: its {MANIFEST} is damaged ({error!r})") from error
