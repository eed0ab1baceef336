"""Compiled `te.compute` stages: checks the arguments, and runs the kernels."""

import functools
import math
import operator
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tvm_ffi
from tvm import te, tirx

from ..abi.digests import digest
from ..abi.targets import CUDA_ARCHITECTURES, PTX, TARGETS, Target
from ..compiler import toolchain
from ..compiler.lower import Unscheduled
from ..compiler.objects import Unit
from ..compiler.programs.loops import arrays_of, function_of, sizes_of
from ..compiler.programs.nests import inlined, nest_of
from ..compiler.programs.vector_axes import flattened
from ..compiler.storage import stored_as
from ..runtime.host import this_host
from ..runtime.modules import best_target, runnable_targets
from ..scalar.formats import FLOATS, SIGNED, UNSIGNED
from ..te.formula import dtype_of
from ..te.indices import Index
from ..te.operators import Tensor
from ..te.stages import stages_under
from ..te.symbols import Symbols
from .memory import HostMemory, memory_for
from .sizes import negative_divisor, solved, stray_index


def _target_named(name: str) -> Target:
    usable = {target.name: target for target in runnable_targets("cpu", this_host())} | {"cuda": TARGETS["cuda"]}
    name = name.strip().lower() if isinstance(name, str) else name
    chosen = best_target(name).name if name == "cpu" else name
    if chosen not in usable:
        raise ValueError(f"target must be one of cpu, {', '.join(usable)} on this machine, not {chosen!r}")
    return usable[chosen]


def _loaded(unit: Unit) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        toolchain.link(unit.target, [unit.compile()], library := Path(scratch, "program.so"))
        return tvm_ffi.load_module(library)


class _Launch(NamedTuple):
    symbol: str
    arrays: dict[int, str]
    """The type in which the kernel takes each. It writes the last."""
    sizes: list[str]
    last_used: list[int]
    """The arrays that nothing needs afterwards."""


class Executable:
    """Call it with one array for each input. It returns a list with one array for each output."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Tensor], target: Target) -> None:
        self.inputs, self.outputs, self.target = list(inputs), list(outputs), target
        placeholders = _placeholders_among(self.inputs, self.outputs)
        stages, self._symbols = stages_under(self.outputs), Symbols()
        self._tensors = [*placeholders, *stages]
        self._numbers = {tensor.op: number for number, tensor in enumerate(self._tensors)}
        for tensor in (*self.outputs, *(source for stage in stages for source in stage.op.input_tensors)):
            if tensor.op not in self._numbers:
                raise ValueError(f"{tensor.name} is needed, but is not among the inputs")
        for tensor in self._tensors:
            if str(tensor.dtype) not in ("bool", *SIGNED, *UNSIGNED, *FLOATS):
                raise TypeError(f"{tensor.name} has the type {tensor.dtype}, which is not supported")
        self._shapes = {i: list(map(self._symbols.read, tensor.shape)) for i, tensor in enumerate(self._tensors)}
        self._nests = [nest_of(stage, self._numbers, self._symbols) for stage in stages]
        self._measured = functools.lru_cache(maxsize=256)(self._measure)

        results = {self._numbers[tensor.op] for tensor in self.outputs}
        nests = [flattened(nest, self._shapes) for nest in inlined(self._nests, results)]
        last_use = {array: nest.array for nest in nests for array in arrays_of(nest) if array not in results}
        self._launches, functions = [], {}
        for nest in nests:
            arrays = {array: stored_as(dtype) for array, dtype in arrays_of(nest).items()}
            last_used = [array for array in arrays if last_use.get(array) == nest.array]
            self._launches.append(_Launch(f"stage{nest.array}", arrays, sizes_of(nest), last_used))
            content = digest(nest.content())
            functions[self._launches[-1].symbol] = Unscheduled(content, functools.partial(function_of, nest))
        self.unit = Unit(target, functions, (*CUDA_ARCHITECTURES, PTX) if target.device == "cuda" else ())
        self.library: Any = None

    def __call__(self, *arguments: Any) -> list[Any]:
        if len(arguments) != len(self.inputs):
            raise TypeError(f"expected {len(self.inputs)} arrays, not {len(arguments)}")
        given = list(zip(self.inputs, arguments, strict=True))
        arrays = [(each, argument) for each, argument in given if isinstance(each, te.Tensor)]
        scalars = tuple(_integer(each, argument) for each, argument in given if isinstance(each, tirx.Var))
        memory = memory_for([array for _, array in arrays], self.target)
        with memory.on_device():
            return self.run(memory, [_as_input(memory, tensor, array) for tensor, array in arrays], scalars)

    def run(self, memory: HostMemory, arrays: Sequence[Any], scalars: tuple[int, ...] = ()) -> list[Any]:
        """On arrays that are ready for a kernel."""
        sizes, shapes = self._measured(tuple(tuple(array.shape) for array in arrays), scalars)
        values = dict(enumerate(arrays))

        def argument(number: int, dtype: str) -> tuple[Any, str]:
            return values[number] if math.prod(shapes[number]) else memory.empty((1,), dtype), dtype

        for launch in self._launches:
            *_, result = launch.arrays
            values[result] = memory.empty(shapes[result], str(self._tensors[result].dtype))
            if math.prod(shapes[result]):
                vectors = [argument(number, dtype) for number, dtype in launch.arrays.items()]
                memory.launch(self.library[launch.symbol], vectors, [sizes[name] for name in launch.sizes])
            for number in launch.last_used:
                del values[number]
        return [memory.result(values[self._numbers[tensor.op]]) for tensor in self.outputs]

    def _measure(
        self, given: tuple[tuple[int, ...], ...], scalars: tuple[int, ...]
    ) -> tuple[dict[str, int], list[tuple[int, ...]]]:
        """The value of each size, and the shape of each array."""
        names = [self._symbols.name(each) for each in self.inputs if isinstance(each, tirx.Var)]
        equations = [pair for i, shape in enumerate(given) for pair in zip(self._shapes[i], shape, strict=True)]
        sizes = solved(equations, dict(zip(names, map(Index.of, scalars), strict=True)))
        needed = [
            (self._tensors[i], {name for extent in shape for name in extent.names}) for i, shape in self._shapes.items()
        ]
        needed += [(self._tensors[nest.array], set(sizes_of(nest))) for nest in self._nests]
        for tensor, used in needed:
            for name in sorted(used - set(sizes)):
                raise ValueError(
                    f"{tensor.name} depends on {self._symbols.variables[name].name}, which the inputs' shapes do not "
                    "determine; list that variable among the inputs"
                )
        shapes = [tuple(max(extent.where(sizes).number or 0, 0) for extent in each) for each in self._shapes.values()]
        for tensor, actual, expected in zip(self._tensors, given, shapes, strict=False):
            if actual != expected:
                raise ValueError(f"{tensor.name} must have shape {expected}, not {actual}")
        for nest in self._nests:
            if divisor := negative_divisor(nest, sizes):
                raise ValueError(f"{self._tensors[nest.array].name} divides an index by a size of {divisor}")
            for load in nest.loads:
                source, shape = self._tensors[load.array or 0], shapes[load.array or 0]
                if stray := stray_index(nest, load, shape, sizes):
                    raise IndexError(
                        f"{self._tensors[nest.array].name} reads {source.name}, of shape {shape}, "
                        f"at index {stray[1]} of axis {stray[0]}"
                    )
        return {name: size.number or 0 for name, size in sizes.items()}, shapes


def _placeholders_among(inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Tensor]:
    tensors = [each for each in inputs if not (isinstance(each, tirx.Var) and dtype_of(each) in SIGNED)]
    if not all(isinstance(each, te.Tensor) and isinstance(each.op, te.PlaceholderOp) for each in tensors):
        raise ValueError("inputs must be placeholders, or integer variables")
    if len({each.op for each in tensors}) < len(tensors):
        raise ValueError("a placeholder is among the inputs twice")
    for output in outputs:
        if not isinstance(output, te.Tensor):
            raise TypeError(f"outputs must be tensors, not {type(output).__name__}")
    return tensors


def _integer(var: Any, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{var.name} must be an integer, not {type(value).__name__}")
    return operator.index(value)


def _as_input(memory: HostMemory, tensor: Tensor, array: Any) -> Any:
    array = memory.accept(array, tensor.name)
    if (dtype := memory.library.dtype_of(array)) != str(tensor.dtype) or len(array.shape) != tensor.ndim:
        raise TypeError(f"{tensor.name} must be {tensor.ndim}-d {tensor.dtype}, not {len(array.shape)}-d {dtype}")
    return memory.ready(array)


def compile(inputs: Sequence[Any], outputs: Sequence[Tensor], target: str = "cpu") -> Executable:
    """Compile `te.compute` stages for this CPU or for CUDA, with every float operation done as written.

    `inputs` are placeholders, and integer variables that no shape determines.
    """
    inputs, outputs = ([each] if isinstance(each, te.Tensor) else each for each in (inputs, outputs))
    program = Executable(inputs, outputs, _target_named(target))
    if program.unit.functions:
        program.library = _loaded(program.unit)
    return program
