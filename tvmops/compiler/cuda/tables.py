"""Looks a function of a half up in a table of its 65,536 results, which the kernel itself fills as it goes.

The table is a variable of the module, so each GPU has its own, and it starts as zeros. A thread that finds a zero
computes that entry and stores it. An entry only ever changes from zero to its one right value, in one store. So
threads, launches and streams need no order, a stale cache costs only time, and a captured graph holds just one kernel.
"""

import re
from collections.abc import Sequence

from tvm import tirx

from ...scalar.value import Value, in_order, parameter, rewrite
from ...te.formula import Expr
from ..code import Code, equal

_TABLE = re.compile(r"\b(table_(uint\d+)_[0-9a-f]+)\(\)")  # TIR has no variables of a module, so it writes a call


def declare_tables(source: str) -> str:
    tables = dict(_TABLE.findall(source))
    declared = "".join(f"static __device__ __align__(128) {dtype}_t {name}[65536];\n" for name, dtype in tables.items())
    return declared + _TABLE.sub(r"\1", source)


def _tabulated(formula: Value) -> Value:
    """The largest part of a formula that has a primitive in it, and depends on one input alone."""
    parts = [(node, in_order([node])) for node in in_order([formula]) if node.dtype != "bool"]
    fitting = [
        (len(nodes), node)
        for node, nodes in parts
        if [x.dtype for x in nodes if x.op == "parameter"] == ["uint16"] and any(x.op == "primitive" for x in nodes)
    ]
    return max(fitting, key=lambda pair: pair[0])[1]


class Table:
    """Tabulates a formula's costly part. What depends on a second input, such as a vjp's product, is computed."""

    def __init__(self, code: Code, formula: Value, inputs: int) -> None:
        part = _tabulated(formula)
        (self._position,) = (node.payload for node in in_order([part]) if node.op == "parameter")
        # Entries are stored inverted, so a zero is a NaN that seldom occurs. If it does, it is just computed each time.
        self._code, self._entry = code, ~part.bits
        self._name = tirx.call_pure_extern("uint64", f"table_{self._entry.dtype}_{part.digest}")
        found = (~parameter(inputs, self._entry.dtype)).view(part.dtype)
        self._rest = rewrite(formula, lambda node: found if node.digest == part.digest else node)

    def entry(self, element: Sequence[Expr]) -> Expr:
        """Zero if it is missing."""
        entry = tirx.call_extern(self._entry.dtype, "load_entry", self._name, element[self._position])
        return self._code.variable(entry)

    def filled_entry(self, element: Sequence[Expr]) -> Expr:
        code, entry = self._code, self.entry(element)
        with code.when(equal(entry, 0)):
            code.assign(entry, *code.compute([self._entry], element))
            code.call_extern("store_entry", self._name, element[self._position], entry)
        return entry

    def result(self, element: Sequence[Expr], entry: Expr) -> Expr:
        return self._code.compute([self._rest], [*element, entry])[0]
