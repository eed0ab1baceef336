"""What a C library offers: its functions, their parameters, and the plans that they run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...abi.targets import Target
from ...graph.graph import Graph
from ...graph.plan import Plan
from ...scalar.formats import HALVES, real_dtype
from ...scalar.value import Value

_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t", **dict.fromkeys(HALVES, "uint16_t")}


class Parameter(NamedTuple):
    name: str
    """The user's. `names.py` makes it an identifier."""
    dtype: str
    role: str
    """"input" or "result" for an array, or "number" for a float64 or an int64 that is passed by value."""
    has_n: bool = False
    """Whether it has n elements, and not one."""
    default: float | None = None

    @property
    def c_type(self) -> str:
        element = _C_TYPES.get(real_dtype(self.dtype), f"{self.dtype}_t")
        return {"number": element, "input": f"const {element}*", "result": f"{element}*"}[self.role]


class Constant(NamedTuple):
    value: Any
    """A Python number."""


class Function(NamedTuple):
    name: str
    """Of its CPU form."""
    parameters: Sequence[Parameter]
    """The results come last, in the graph's order."""
    graph: Graph
    sources: Sequence[int | Constant]
    """For each operand, a parameter's place or a constant."""
    plans: Sequence[Plan]
    """From `any_length.plans_of`."""

    def symbol(self, device: str) -> str:
        return self.name if device == "cpu" else f"{self.name}_cuda"

    def prototype(self, device: str, names: Sequence[str]) -> str:
        own = ", ".join(f"{each.c_type} {name}" for each, name in zip(self.parameters, names, strict=True))
        return f"int {self.symbol(device)}({own}, int64_t n{', int device, void* stream' * (device == 'cuda')})"


class Interface(NamedTuple):
    prefix: str
    functions: Sequence[Function]
    targets: Sequence[Target]
    """Best first, and CUDA last."""

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(target.device for target in self.targets))

    @property
    def fusions(self) -> list[Value]:
        stages = (stage for function in self.functions for stage in function.graph.program.stages)
        return [stage.fusion for stage in stages if isinstance(stage.fusion, Value)]

    @property
    def symbols(self) -> list[str]:
        """All that the library exports."""
        queries = {"cpu": "instruction_set", "cuda": "cuda_error"}
        own = [function.symbol(device) for function in self.functions for device in self.devices]
        return [*own, *(f"{self.prefix}_{name}" for name in ("status_message", *map(queries.get, self.devices)))]
