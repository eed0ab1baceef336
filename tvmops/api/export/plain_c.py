"""`tvmops.export_c`: decides each function's C parameters, and writes the header and the library."""

import contextlib
import inspect
import os
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...abi.drafts import draft_of
from ...abi.forks import fork_waits
from ...abi.targets import PTX
from ...compiler.plain_c.interface import Constant, Function, Interface, Parameter
from ...compiler.plain_c.names import prefix_of, spelled
from ...graph.any_length import N, plans_of
from ...graph.nodes import PARTS
from ...graph.stages import symbol_of
from ...runtime.compiler_import import importing_compiler
from .. import trees
from ..functions.traced_function import TracedFunction
from ..recording.recorder import ArgumentPart
from . import request
from .loading import NUMBERS


def _kinds(f: Callable[..., Any], parameters: Sequence[dict[str, Any]], dtypes: Any, name: str) -> list[str]:
    """In C a parameter is an array or a number, never both. Unless a tuple decides, its annotation or default does."""
    kinds = request.kinds_of(parameters, dtypes, name)
    if isinstance(dtypes, tuple):
        return kinds
    annotations = {key: each.annotation for key, each in inspect.signature(f).parameters.items()}

    def decided(parameter: dict[str, Any], kind: str) -> str:
        annotation = annotations.get(parameter["name"])
        for number, own in NUMBERS.items():
            if annotation is own or (type(annotation) is str and annotation == number):
                return number
        return "float" if type(parameter.get("default")) is float else kind

    return list(map(decided, parameters, kinds))


def _inputs(parameter: dict[str, Any], kind: str) -> list[Parameter]:
    name, default = parameter["name"], parameter.get("default")
    if kind not in NUMBERS:
        return [Parameter(name, kind, "input", has_n=True)]
    if kind == "complex":
        defaults = default if type(default) is list else [default, None if default is None else 0]
        pairs = zip(PARTS, defaults, strict=True)
        return [Parameter(f"{name}_{part}", "float64", "number", default=own) for part, own in pairs]
    return [Parameter(name, f"{kind}64", "number", default=default)]


def _result_names(tree: trees.Tree, name: str) -> Iterator[str]:
    if tree == trees.LEAF:
        yield name
    elif tree[0] != "static":
        kind, keys, children = tree
        for place, (key, child) in enumerate(zip(keys or getattr(kind, "_fields", children), children, strict=True)):
            yield from _result_names(child, f"{name}_{key if type(key) is str and key.isidentifier() else place}")
    elif tree[1] is not None:
        raise ValueError(f"it returns a {type(tree[1]).__name__}")


def _operand(traced: TracedFunction, source: int, inputs: Sequence[Sequence[Parameter]]) -> tuple[Any, tuple[Any, ...]]:
    """The place of its C parameter, or its constant value, and its shape."""
    if source < len(inputs):
        return sum(map(len, inputs[:source])), (N,) * inputs[source][0].has_n
    value = traced.captured[source - len(inputs)]
    if type(value) is ArgumentPart:
        return sum(map(len, inputs[: value.argument])) + PARTS.index(value.part), ()
    if trees.is_number(value):
        return Constant(value), ()
    request.check_captured(value)
    if value.shape not in ((), (1,)):
        raise ValueError(f"it reads an array of the fixed shape {value.shape} from outside; pass that as an argument")
    return Constant(value.item()), value.shape


def _function(name: str, traced: TracedFunction, inputs: Sequence[Sequence[Parameter]]) -> Function:
    """Raises ValueError, with the reason, for what C's form cannot express."""
    names, graph = list(_result_names(traced.results, "result")), traced.graph
    if not names:
        raise ValueError("it returns no array or number")
    operands = [_operand(traced, source, inputs) for source in traced.sources]
    plans = plans_of(graph.program, [shape for _, shape in operands])
    buffers = [plans[-1].buffers[slot - len(operands)] for slot, _ in plans[-1].results]
    parameters = [each for own in inputs for each in own]
    parameters += [Parameter(own, x.dtype, "result", x.shape == (N,)) for own, x in zip(names, buffers, strict=True)]
    return Function(name, parameters, graph, [source for source, _ in operands], plans)


def _write_together(files: Mapping[Path, bytes]) -> None:
    """No file replaces an old one until all are written."""
    with contextlib.ExitStack() as drafts:
        for path, content in files.items():
            with drafts.enter_context(draft_of(path)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())


def export_c(
    path: str | os.PathLike[str],
    functions: Mapping[str, Callable[..., Any]],
    dtypes: Any = ("float32", "float64"),
    targets: str | Sequence[str] = ("cpu",),
    architectures: str | Sequence[str] | None = None,
) -> None:
    """Compile named functions into a C header and a shared library that needs only libc.

    The path "out/model" gives out/model.h and out/libmodel.so, with a C function for each function and each of
    `dtypes`. That of `nll(x, sigma: float)` in float32 is

        int model_nll_float32(const float* x, double sigma, float* result, int64_t n);

    A parameter is a number if its annotation or its default is an int, a float or a complex, and else an array of n
    elements. The other arguments are as in `export`. A function that needs a second axis raises ValueError.
    """
    request.check_functions(functions, "export_c")
    folder, stem = os.path.split(path)
    prefix, chosen, variants = prefix_of(stem), request.targets_of(targets), request.listed_dtypes(dtypes)
    header, library = (Path(folder, name).expanduser().resolve() for name in (f"{stem}.h", f"lib{stem}.so"))
    if header.is_dir() or library.is_dir():
        raise IsADirectoryError(f"cannot export to {path}: {header if header.is_dir() else library} is a folder")
    if len(machines := {target.machine or platform.machine() for target in chosen}) > 1:
        raise ValueError(f"one library serves one family of CPUs, not {' and '.join(sorted(machines))}; export each")
    gpus = [*request.architectures_of(architectures, chosen), PTX]
    exported, under_jit = list[Function](), dict[str, str]()
    for name, f in functions.items():
        parameters, function = request.parameters_of(f, variants), request.as_recorded(f)
        by_suffix = {request.name_of_types(each): _kinds(f, parameters, each, name) for each in variants}
        for suffix, kinds in by_suffix.items():
            traced = request.trace_of(function, parameters, kinds)
            inputs = list(map(_inputs, parameters, kinds))
            try:
                exported.append(_function(f"{prefix}_{spelled(name)}_{suffix}", traced, inputs))
            except ValueError as error:
                raise ValueError(
                    f"cannot export {name} to C, whose functions take numbers and arrays of one length: {error}"
                ) from error
            under_jit |= request.symbols_under_jit(function, parameters, kinds, traced)
    interface = Interface(prefix, exported, chosen)
    if clashes := [symbol for symbol, count in Counter(interface.symbols).items() if count > 1]:
        raise ValueError(f"two functions would both be called {clashes[0]} in C; rename one")
    with importing_compiler():
        from ...compiler.plain_c.library import build
    symbols = list(map(symbol_of, interface.fusions))
    decisions = {target: request.tuning_of(symbols, under_jit, target) for target in chosen}
    with fork_waits():
        text, content = build(interface, f"lib{stem}.so", decisions, gpus)
    _write_together({header: text.encode(), library: content})
