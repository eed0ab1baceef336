"""What Dynamo, the front end of torch.compile, traces in place of tvmops' own Python.

A call becomes one opaque node of Dynamo's graph. The later stages of torch.compile run that node on fake tensors, and
so record the operators of `torch.ops.tvmops`.
"""

import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from ...api.dispatch import call, packed
from ...api.dynamo import NODE_BODIES
from ...api.jit import Jitted
from ...api.operators import Function
from ...api.recording.closed import Composed, Proof, prove
from .binding import IN_DYNAMO_GRAPH
from .constants import constant_result

# Dynamo's graph cannot hold Python objects, so they are stored here and passed by name.
_OBJECTS = types.ModuleType("objects")
_numbers = itertools.count()


def _is_current(attribute: str) -> bool:
    """Answers `_OBJECTS.current_NAME`: whether the variables that the site's function reads still have their values.

    Dynamo guards on this attribute, and so compiles again when one of them has been rebound.
    """
    if not attribute.startswith("current_"):
        raise AttributeError(attribute)
    proof = getattr(_OBJECTS, attribute.removeprefix("current_")).proof
    return proof is None or proof.holds()


vars(_OBJECTS)["__getattr__"] = _is_current


def _store(value: Any) -> str:
    setattr(_OBJECTS, name := f"object_{next(_numbers)}", value)
    return name


@torch.compiler.disable(
    reason="a tvmops call is compiled if it takes tensors and numbers. Under grad, vjp or vmap its function must also "
    "be closed, and made outside. Run it uncompiled to see whether it raises an error"
)
def _outside_graph(f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return f(*args, **kwargs)


class _CallSite:
    """A place where a compiled function calls tvmops. A jitted function comes with the proof that it is closed."""

    def __init__(self, f: Callable[..., Any], proof: Proof | None) -> None:
        self.f, self.proof, self.was_tried, self.gives_tensors = f, proof, False, True
        self.result_tree: Any = None

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        token = IN_DYNAMO_GRAPH.set(True)
        try:
            return self.f(*args, **kwargs)
        finally:
            IN_DYNAMO_GRAPH.reset(token)


@constant_result
def _new_site(f: Callable[..., Any]) -> str | None:
    if f is call or f in NODE_BODIES:
        return _store(_CallSite(f, None))
    proof = prove(f) if vars(f) else None  # one made inside the compiled function has no attributes yet
    return _store(_CallSite(f, proof)) if proof and not proof.has_arrays else None


@torch.compiler.allow_in_graph
def tvmops_try(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Notes what the call returns, when Dynamo first runs this node on fake tensors. Later runs do nothing."""
    site = getattr(_OBJECTS, name)
    if not site.was_tried:
        site.was_tried = True
        try:
            leaves, site.result_tree = tree_flatten(site.run(args, kwargs))
            site.gives_tensors = all(leaf is None or isinstance(leaf, torch.Tensor) for leaf in leaves)
        except Exception:
            site.gives_tensors = False  # outside the graph it either works or raises the user's own error


@torch.compiler.allow_in_graph
def tvmops_call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return tree_leaves(getattr(_OBJECTS, name).run(args, kwargs))  # a node cannot return a dict


def _fit_in_graph(arguments: Any) -> bool:
    """Whether there is a tensor among them, and nothing that a node of the graph cannot take."""

    def is_simple(leaf: Any) -> bool:
        is_scalar = isinstance(leaf, (np.ndarray, np.generic)) and leaf.ndim == 0  # Dynamo passes it as a tensor
        return is_scalar or leaf is None or isinstance(leaf, (int, float, complex, str))

    leaves = tree_leaves(arguments)
    others = [leaf for leaf in leaves if not isinstance(leaf, torch.Tensor)]
    return len(others) < len(leaves) and all(is_simple(leaf) for leaf in others)


def call_in_graph(f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = _new_site(f) if _fit_in_graph((args, kwargs)) else None
    if name is not None and f is call:
        return packed(tvmops_call(name, args, kwargs))
    if name is not None:
        tvmops_try(name, args, kwargs)
        site = getattr(_OBJECTS, name)
        if site.gives_tensors and getattr(_OBJECTS, "current_" + name):
            return tree_unflatten(tvmops_call(name, args, kwargs), site.result_tree)
    elif isinstance(f, Jitted):
        return f.call_plainly(args, kwargs)  # Dynamo traces its body, and so follows its state
    return _outside_graph(f, args, kwargs)


@constant_result
def _store_transformed(transform: Callable[..., Any], f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _store(transform(f, *args, **kwargs)) if vars(f) else None


def transformed(transform: Callable[..., Any], f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # The result is stored as a constant, which would be wrong for a plain function: each call may make a new one.
    name = _store_transformed(transform, f, args, kwargs) if isinstance(f, (Composed, Function)) else None
    return _outside_graph(transform, (f, *args), kwargs) if name is None else getattr(_OBJECTS, name)
