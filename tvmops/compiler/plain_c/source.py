"""Writes each function's plans as C, in the terms of `calls.h`. Users' names appear only as the exported symbols."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...abi.targets import Target
from ...graph.any_length import SHORT_LENGTHS
from ...graph.numbers import checks_of
from ...graph.plan import Launch, Plan
from ...graph.promotion import INTEGERS
from ...graph.stages import VIRTUAL, innermost, symbol_of
from ...ops import OPERATORS
from ...scalar.formats import COMPLEX, FLOATS, real_dtype
from ...scalar.value import Value
from ..fused.arguments import type_code
from .header import STATUSES
from .interface import Constant, Function, Interface


def kernel_name(target: Target, symbol: str) -> str:
    """One library has each kernel for several targets."""
    return f"{symbol}_{target.name.replace('-', '_')}"


def _list(c_type: str, items: Sequence[object]) -> str:
    return f"({c_type}[]){{{', '.join(map(str, items))}}}, {len(items)}" if items else "NULL, 0"


def _real(number: float) -> str:
    return number.hex() if math.isfinite(number) else f"{'-' * (number < 0)}INFINITY"


def _array(role: str, data: str, length: object, dtype: str) -> str:
    return f"{{{role.upper()}, (char*){data}, {length}, {1 + (dtype in COMPLEX)}, {type_code(real_dtype(dtype))}}}"


def _constant(value: Any, leaf: Value) -> str:
    if leaf.dtype not in FLOATS:
        return f"WHOLE({int(value) % 2**64}u)"
    part = value.imag if leaf.op == "imag" else value.real
    return f"REAL_BITS({np.float64(part).view(np.uint64)}u)"


class _PlanWriter:
    """Parameter i is called `pi`."""

    def __init__(self, function: Function, plan: Plan, symbols: Sequence[str]) -> None:
        self.function, self.plan, self.symbols = function, plan, symbols
        self.inputs = [place for place, each in enumerate(function.parameters) if each.role == "input"]

    def _arrays(self) -> Iterator[str]:
        """The inputs, and then the plan's buffers. A result's buffer is the caller's array."""
        parameters, results = self.function.parameters, self.plan.results
        for place in self.inputs:
            yield _array("input", f"p{place}", "n", parameters[place].dtype)
        places = {slot: place for place, (slot, _) in enumerate(results, len(parameters) - len(results))}
        for slot, buffer in enumerate(self.plan.buffers, len(self.function.sources)):
            role, data = ("result", f"p{places[slot]}") if slot in places else ("temporary", "NULL")
            yield _array(role, data, math.prod(buffer.shape), buffer.dtype)

    def _buffer(self, slot: int | None) -> str:
        return "NONE" if slot is None else f"ARRAY({len(self.inputs) + slot - len(self.function.sources)})"

    def _read(self, slot: int, leaf: Value) -> str:
        if slot >= len(self.function.sources):
            return self._buffer(slot)
        if isinstance(source := self.function.sources[slot], Constant):
            return _constant(source.value, leaf)
        if source in self.inputs:
            return f"ARRAY({self.inputs.index(source)})"
        return f"REAL(p{source})" if leaf.dtype in FLOATS else f"WHOLE(p{source})"

    def _launch(self, launch: Launch) -> str:
        stage = self.function.graph.program.stages[launch.stage]
        leaves = [leaf for leaf in map(innermost, stage.reads) if leaf.op not in VIRTUAL]
        arguments = [*map(self._read, launch.reads, leaves), *map(self._buffer, launch.writes)]
        kernel = self.symbols.index(symbol_of(stage.fusion))
        return f"\n    {{{kernel}, {_list('int64_t', launch.table)}, {_list('TVMFFIAny', arguments)}}}"

    def call(self) -> str:
        launches = [self._launch(launch) for launch in self.plan.launches]
        return f"run(device, {_list('Array', list(self._arrays()))}, {_list('Launch', launches)})"


def _refusals(function: Function) -> Iterator[str]:
    """The conditions under which Python refuses a number."""
    for operand, checks in checks_of(function.graph).items():
        source = function.sources[operand]
        if isinstance(source, Constant) or function.parameters[source].role != "number":
            continue
        for name in checks:
            if name not in INTEGERS and (orders := OPERATORS[name].signature.orders):
                limits = f"{_real(float(orders.lowest))}, {_real(float(orders.highest))}, {int(orders.are_whole)}"
                yield f"is_bad_order(p{source}, {limits})"
            elif name not in ("bool", "int64"):
                yield f"p{source} < {np.iinfo(name).min} || p{source} > {min(np.iinfo(name).max, 2**63 - 1)}"


def _definitions(function: Function, number: int, interface: Interface, symbols: Sequence[str]) -> Iterator[str]:
    names = [f"p{place}" for place in range(len(function.parameters))]
    declared = ", ".join(f"{each.c_type} {name}" for each, name in zip(function.parameters, names, strict=True))
    *short, general = (_PlanWriter(function, plan, symbols).call() for plan in function.plans)
    yield f"NOT_INLINED static int plans{number}(const Device* device, {declared}, int64_t n) {{"
    yield "  if (n < 0 || n > LONGEST) return BAD_LENGTH;"
    yield from (f"  if ({condition}) return BAD_NUMBER;" for condition in dict.fromkeys(_refusals(function)))
    yield from (f"  if (n == {n}) return {call};" for n, call in zip(SHORT_LENGTHS, short, strict=True))
    yield f"  return {general};\n}}"
    for device in interface.devices:
        own = "&(Device){&CPU, cpu_kernels}" if device == "cpu" else "&(Device){&CUDA, kernels_cuda, device, stream}"
        yield f"PUBLIC {function.prototype(device, names)} {{"
        yield f"  return IN_DEFAULT_FLOAT_MODE(plans{number}(({own}), {', '.join(names)}, n));\n}}"


def _kernels(target: Target, symbols: Sequence[str]) -> Iterator[str]:
    names = ", ".join(f"__tvm_ffi_{kernel_name(target, symbol)}" for symbol in symbols)
    yield f"PackedFunction {names};"
    yield f"static PackedFunction* const {kernel_name(target, 'kernels')}[] = {{{names}}};"


def _cpu_choice(interface: Interface) -> Iterator[str]:
    yield '#include "cpu_features.h"'
    yield "static PackedFunction* const* cpu_kernels;\nstatic const char* instruction_set;"
    yield "__attribute__((constructor)) static void pick_kernels(void) {"
    for target in interface.targets:
        if target.device == "cpu":
            suits = " && ".join(["!cpu_kernels", *(f"HAS_{feature}" for feature in target.features)])
            yield f'  if ({suits}) cpu_kernels = {kernel_name(target, "kernels")}, instruction_set = "{target.name}";'
    yield f"}}\nPUBLIC const char* {interface.prefix}_instruction_set(void) {{ return instruction_set; }}"


def source_of(interface: Interface, symbols: Sequence[str]) -> str:
    """`symbols` are the kernels', which launches refer to by place."""
    lines = [
        '#include "calls.h"\n#include "header.h"',
        f"PUBLIC const char* {interface.prefix}_status_message(int status) {{",
        f"  static const char* const messages[] = {{{', '.join(map(json.dumps, STATUSES.values()))}}};",
        f'  return 0 <= status && status < {len(STATUSES)} ? messages[status] : "unknown status";\n}}',
    ]
    for target in interface.targets:
        lines += _kernels(target, symbols)
    if "cpu" in interface.devices:
        lines += _cpu_choice(interface)
    if "cuda" in interface.devices:
        lines.append(f"PUBLIC const char* {interface.prefix}_cuda_error(void) {{ return latest_cuda_failure(); }}")
    for number, function in enumerate(interface.functions):
        lines += _definitions(function, number, interface, symbols)
    return "\n".join(lines)
