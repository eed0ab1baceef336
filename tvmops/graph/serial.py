"""Graphs as JSON: a list of [operation, type, operands' places, payload], with the roots' places."""

from collections.abc import Sequence
from typing import Any

from ..scalar.value import Value, in_order
from .derivatives import Derivative, primitive_of


def encode(roots: Sequence[Value]) -> dict[str, Any]:
    ordered = in_order(roots)
    places = {node.digest: place for place, node in enumerate(ordered)}

    def payload(node: Value) -> Any:
        if node.op == "constant" and isinstance(node.payload, float):
            return node.payload.hex()  # JSON has no infinity
        return node.payload.name if node.op == "primitive" else node.payload

    return {
        "nodes": [[node.op, node.dtype, [places[arg.digest] for arg in node.args], payload(node)] for node in ordered],
        "roots": [places[root.digest] for root in roots],
    }


def _frozen(item: Any) -> Any:
    return tuple(map(_frozen, item)) if isinstance(item, list) else item


def decode(data: dict[str, Any]) -> list[Value]:
    ordered: list[Value] = []
    for op, dtype, places, payload in data["nodes"]:
        if op == "primitive":
            payload = primitive_of(Derivative.named(payload))
        elif op == "constant" and isinstance(payload, str):
            payload = float.fromhex(payload)
        ordered.append(Value(op, dtype, [ordered[place] for place in places], _frozen(payload)))
    return [ordered[place] for place in data["roots"]]
