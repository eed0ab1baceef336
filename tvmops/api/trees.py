"""Arguments and results may be nested in tuples, lists and dicts."""

from collections.abc import Iterator, Sequence
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from ..graph.tracing import Traced

Tree: TypeAlias = Any
"""LEAF; ("static", value); or (kind of container, its keys or None, its children). Hashable if its statics are."""

LEAF = ("leaf",)
_MOST_DEPTH = 64
_LEAVES = (np.ndarray, float, Traced)
_SYMBOLIC = {"SymInt": int, "SymFloat": float}


def number_type(value: Any) -> type | None:
    """The class of a Python number, or of what PyTorch's compilers put in its place, whose value must not be read."""
    kind = type(value)
    return kind if kind is int or kind is float or kind is complex else _SYMBOLIC.get(kind.__name__)


def is_number(value: Any) -> bool:
    return number_type(value) is not None


def _holds_numbers(value: Any, depth: int) -> bool:
    if isinstance(value, list) and depth < _MOST_DEPTH:
        return all(_holds_numbers(item, depth + 1) for item in value)
    return not isinstance(value, Traced) and isinstance(value, Number | np.generic)


def _is_static(value: Any) -> bool:
    return value is None or isinstance(value, bool | str | np.dtype) or callable(value)


class Static:
    """Marks a value that is part of a function's signature, and is never traced."""

    def __init__(self, value: Any) -> None:
        self.value = value


def flatten(value: Any, opens_lists: bool = False) -> tuple[list[Any], Tree]:
    """A list of numbers is one array, unless `opens_lists`. None, bools, strings and callables are not leaves."""
    leaves: list[Any] = []
    return leaves, _visit(value, leaves, 0, opens_lists)


def _exactly(value: Any) -> Any:
    """A key that tells apart static values that are equal, such as 1 and 1.0, or 0.0 and -0.0."""
    if isinstance(value, tuple):
        return type(value), *map(_exactly, value)
    return type(value), isinstance(value, float | complex | np.inexact) and repr(value)


def _visit(item: Any, leaves: list[Any], depth: int, opens_lists: bool) -> Tree:
    """This is no closure, because a recursive closure would keep the arrays alive until a garbage collection."""
    if depth > _MOST_DEPTH:
        raise ValueError(f"arguments and results may be nested at most {_MOST_DEPTH} deep")
    if not issubclass(kind := type(item), _LEAVES):
        if kind is Static or _is_static(item):
            item = item.value if kind is Static else item
            return "static", item, _exactly(item)
        if isinstance(item, dict):
            return dict, tuple(item), tuple([_visit(x, leaves, depth + 1, opens_lists) for x in item.values()])
        if isinstance(item, tuple) or (isinstance(item, list) and (opens_lists or not _holds_numbers(item, 0))):
            return kind, None, tuple([_visit(x, leaves, depth + 1, opens_lists) for x in item])
    leaves.append(item)
    return LEAF


def is_changed(value: Any, tree: Tree, leaves: Iterator[Any]) -> bool:
    """Whether a container has been written to since `unflatten` made it."""
    if tree is LEAF or tree[0] == "static":
        return value is not (next(leaves) if tree is LEAF else tree[1])
    kind, keys, children = tree
    if type(value) is not kind or len(value) != len(children) or (keys and tuple(value) != keys):
        return True
    items = value.values() if kind is dict else value
    return any(is_changed(item, child, leaves) for item, child in zip(items, children, strict=True))


def _build(tree: Tree, leaves: Iterator[Any]) -> Any:
    if tree == LEAF:
        return next(leaves)
    if tree[0] == "static":
        return tree[1]
    kind, keys, children = tree
    items = [_build(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def unflatten(tree: Tree, leaves: Sequence[Any]) -> Any:
    return leaves[0] if tree is LEAF else _build(tree, iter(leaves))


def static(value: Any) -> Static:
    if type(value) is tuple:
        return Static(tuple(static(item).value for item in value))
    return value if isinstance(value, Static) else Static(kind(value) if (kind := number_type(value)) else value)


def spread_over(prefix: Any, tree: Tree, name: str) -> list[Any]:
    """One item of `prefix` for each leaf. An item in the place of a container is repeated for every leaf in it."""
    if tree == LEAF:
        if isinstance(prefix, tuple | dict):
            raise ValueError(f"{name} has a {type(prefix).__name__} where there is one array")
        return [prefix]
    if tree[0] == "static":
        return []
    _, keys, children = tree
    names = None if keys is None else set(keys)
    if not isinstance(prefix, tuple | list | dict):
        items = [prefix] * len(children)
    elif len(prefix) != len(children) or (set(prefix) if isinstance(prefix, dict) else None) != names:
        raise ValueError(
            f"{name} has {len(prefix)} items in a {type(prefix).__name__}, which do not match {keys or len(children)}"
        )
    else:
        items = [prefix[key] for key in keys] if keys else list(prefix)
    return [leaf for item, child in zip(items, children, strict=True) for leaf in spread_over(item, child, name)]


def to_json(tree: Tree) -> Any:
    """A named tuple becomes a plain one."""
    if tree == LEAF:
        return "leaf"
    if tree[0] == "static":
        if not (tree[1] is None or isinstance(tree[1], bool | str)):
            raise TypeError(f"an exported function cannot return a {type(tree[1]).__name__}")
        return {"static": tree[1]}
    kind, keys, children = tree
    if not all(type(key) in (str, int) for key in keys or ()):
        raise TypeError("an exported function can return a dict only if its keys are strings or integers")
    name = "dict" if kind is dict else "list" if issubclass(kind, list) else "tuple"
    return {"kind": name, "keys": keys, "items": [to_json(child) for child in children]}


def from_json(data: Any) -> Tree:
    if data == "leaf":
        return LEAF
    if "static" in data:
        return "static", data["static"], _exactly(data["static"])
    kind = {"dict": dict, "list": list, "tuple": tuple}[data["kind"]]
    return kind, None if data["keys"] is None else tuple(data["keys"]), tuple(map(from_json, data["items"]))
