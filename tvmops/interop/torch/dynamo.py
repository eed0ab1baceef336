"""What Dynamo reads in place of tvmops.

It puts a call into its graph unread. The stages after it run the call on fake tensors, and so meet the operators.
"""

import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from ...api.dispatch import call
from ...api.dynamo import UNREAD
from ...api.jit import Jitted
from ...api.operators import Function
from ...api.recording.closed import Composed, Proof, prove
from .binding import IN_DYNAMO_GRAPH
from .constants import constant_result

# A graph holds no objects, and a function that Dynamo runs may return none, so they are passed by name.
_HELD = types.ModuleType("held")
_numbers = itertools.count()


def _is_current(attribute: str) -> bool:
    """`_HELD.current_NAME`. Dynamo reads it before every call, and so compiles again when a name has been rebound."""
    if not attribute.startswith("current_"):
        raise AttributeError(attribute)
    proof = getattr(_HELD, attribute.removeprefix("current_")).proof
    return proof is None or proof.holds()


vars(_HELD)["__getattr__"] = _is_current


def _hold(value: Any) -> str:
    setattr(_HELD, name := f"object_{next(_numbers)}", value)
    return name


@torch.compiler.disable(
    reason="a tvmops call is compiled if it takes tensors and numbers. Under grad, vjp or vmap its function must also "
    "be closed, and made outside. Run it uncompiled to see whether it raises an error"
)
def _outside_graph(f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return f(*args, **kwargs)


class _Site:
    """One call in a compiled function, of a function that is closed."""

    def __init__(self, f: Callable[..., Any], proof: Proof | None) -> None:
        self.f, self.proof, self.is_surveyed, self.fits = f, proof, False, True
        self.results: Any = None
        """How they are nested."""

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        token = IN_DYNAMO_GRAPH.set(True)
        try:
            return self.f(*args, **kwargs)
        finally:
            IN_DYNAMO_GRAPH.reset(token)


@constant_result
def _new_site(f: Callable[..., Any]) -> str | None:
    if f is call or f in UNREAD:
        return _hold(_Site(f, None))
    proof = prove(f) if vars(f) else None  # one that Dynamo is making has no attributes yet
    return _hold(_Site(f, proof)) if proof and not proof.has_arrays else None


@torch.compiler.allow_in_graph
def tvmops_survey(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Fills in the site when Dynamo tries this node on fake tensors, and does nothing ever after."""
    site = getattr(_HELD, name)
    if not site.is_surveyed:
        site.is_surveyed = True
        try:
            leaves, site.results = tree_flatten(site.run(args, kwargs))
            site.fits = all(leaf is None or isinstance(leaf, torch.Tensor) for leaf in leaves)
        except Exception:
            site.fits = False  # outside the graph it either works or raises the user's own error


@torch.compiler.allow_in_graph
def tvmops_call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return tree_leaves(getattr(_HELD, name).run(args, kwargs))  # a node gives no dict


def _suit_a_node(arguments: Any) -> bool:
    def is_simple(leaf: Any) -> bool:
        is_scalar = isinstance(leaf, (np.ndarray, np.generic)) and leaf.ndim == 0  # Dynamo passes it as a tensor
        return is_scalar or leaf is None or isinstance(leaf, (int, float, str))

    leaves = tree_leaves(arguments)
    others = [leaf for leaf in leaves if not isinstance(leaf, torch.Tensor)]
    return len(others) < len(leaves) and all(is_simple(leaf) for leaf in others)


def call_in_graph(f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = _new_site(f) if _suit_a_node((args, kwargs)) else None
    if name is not None and f is call:
        return tvmops_call(name, args, kwargs)[0]
    if name is not None:
        tvmops_survey(name, args, kwargs)
        site = getattr(_HELD, name)
        if site.fits and getattr(_HELD, "current_" + name):
            return tree_unflatten(tvmops_call(name, args, kwargs), site.results)
    elif isinstance(f, Jitted):
        return f.call_plainly(args, kwargs)  # Dynamo reads it, and so follows its state
    return _outside_graph(f, args, kwargs)


@constant_result
def _hold_transformed(transform: Callable[..., Any], f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _hold(transform(f, *args, **kwargs)) if vars(f) else None


def transformed(transform: Callable[..., Any], f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Any other function may be a new one at each call.
    name = _hold_transformed(transform, f, args, kwargs) if isinstance(f, (Composed, Function)) else None
    return _outside_graph(transform, (f, *args), kwargs) if name is None else getattr(_HELD, name)
