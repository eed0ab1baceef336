"""The operators in `torch.ops.tvmops`, which is how PyTorch's transforms, tracers and compilers see a call.

Each records its derivatives at the dispatcher's Autograd key, as PyTorch's own do, so they hold under any nesting.
The public ways do not serve: `torch.library.register_autograd` silently gives zero tangents, and Dynamo refuses a
Function that has a jvp.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from ...abi.tables import Table
from ...graph.graph import from_text
from ...ops import OPERATORS
from ...ops.signature import Signature
from .graphs import GraphRules
from .memory import never_compiled
from .rules import OperatorRules, Rules, Tensors
from .tables import TableRules

_LIBRARY = torch.library.Library("tvmops", "DEF")


class Tvmops(torch.autograd.function._SingleLevelFunction):
    """One node of autograd's graph, on one level of torch.func."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    @never_compiled
    def forward(ctx: Any, rules: Rules, results: Callable[[Tensors], Any], *operands: torch.Tensor) -> Any:
        ctx.rules = rules
        ctx.set_materialize_grads(False)  # zeros times an infinite derivative would be NaN
        ctx.operands = ()
        if rules.keeps_operands:
            ctx.save_for_backward(*operands)
            ctx.operands = list(map(weakref.ref, operands))  # save_for_forward would hold them as long as the graph
        return results(operands)

    @staticmethod
    @never_compiled
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # compiled autograd
            return torch.compiler.disable(Tvmops.backward)(ctx, *cotangents)
        wanted = ctx.needs_input_grad[2:]
        for cotangent in cotangents:
            if cotangent is not None:
                return None, None, *ctx.rules.vjp(ctx.saved_tensors, cotangents, wanted)
        return (None,) * (2 + len(wanted))

    @staticmethod
    @never_compiled
    def jvp(ctx: Any, _rules: None, _results: None, *tangents: torch.Tensor | None) -> Any:
        # PyTorch turns forward mode off here, and an enclosing jvp would take the tangent for a constant.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [forward_ad.unpack_dual(operand(), level=0).primal for operand in ctx.operands]
            return ctx.rules.jvp(primals, tangents)


def _schema(parameters: Sequence[str], results: int) -> str:
    return f"({', '.join(parameters)}) -> ({', '.join(['Tensor'] * results)})"


def _define(name: str, schema: str, rules_in: Callable[[Any], Rules], operands_in: Callable[[Any], Any]) -> Any:
    """`rules_in` and `operands_in` find the rules and the tensors among the arguments of a call."""
    _LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.tvmops, name).default

    @never_compiled
    def results(*arguments: Any) -> Any:
        return rules_in(arguments).promised_results(operands_in(arguments))

    @never_compiled
    def empty_results(*arguments: Any) -> Any:
        return rules_in(arguments).empty_results(operands_in(arguments))

    @never_compiled
    def batched(_: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, int]:
        return rules_in(arguments).batched(operands_in(arguments), operands_in(axes)), 0

    @never_compiled
    def recorded(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        backward, forward = torch.is_grad_enabled(), forward_ad._is_fwd_grad_enabled()

        def below_autograd(_: Tensors) -> Any:
            # A Function turns both modes off, but the outer levels of torch.func have yet to record the call.
            with (
                torch.set_grad_enabled(backward),
                forward_ad._set_fwd_grad_enabled(forward),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                found = op.redispatch(keys & torch._C._after_autograd_keyset, *arguments)
            return tuple(found) if isinstance(found, list) else found

        with enable_single_level_autograd_function():
            return Tvmops.apply(rules_in(arguments), below_autograd, *operands_in(arguments))

    _LIBRARY.impl(name, results, "CPU")
    _LIBRARY.impl(name, results, "CUDA")
    _LIBRARY.impl(name, empty_results, "Meta")
    _LIBRARY.impl(name, recorded, "Autograd", with_keyset=True)
    torch.library.register_vmap(op, batched, lib=_LIBRARY)
    return op


def _tensor_names(signature: Signature, mode: str) -> list[str]:
    """Saved programs hold these names, so an order is always "order" and a lone argument "x"."""
    is_lone = sum(not array.orders for array in signature.arrays) == 1
    names = ["order" if array.orders else "x" if is_lone else array.name for array in signature.arrays]
    return names + ["dy"] * (mode == "vjp")


@functools.cache
def operator_for(op: str, mode: str) -> Any:
    """`torch.ops.tvmops.j0`, or for a mode `torch.ops.tvmops.j0_vjp`. It takes tensors, and then any whole numbers."""
    signature = OPERATORS[op].signature
    names = _tensor_names(signature, mode)
    parameters = [f"Tensor {name}" for name in names] + [f"SymInt {name}" for name in signature.whole_numbers]
    return _define(
        op if mode == "value" else f"{op}_{mode}",
        _schema(parameters, len(signature.results)),
        lambda arguments: OperatorRules(op, mode, arguments[len(names) :]),
        lambda arguments: arguments[: len(names)],
    )


ALL_ORDERS = _define(
    "all_orders",
    "(Tensor z, str op, int count, float start) -> Tensor",
    lambda arguments: TableRules(Table(*arguments[1:])),
    lambda arguments: arguments[:1],
)


def _graph_rules(arguments: Sequence[Any]) -> Rules:
    return GraphRules(from_text(arguments[1]), *arguments[2:])


GRAPH = _define(
    "graph", "(Tensor[] operands, str graph, int outer=0) -> Tensor[]", _graph_rules, lambda arguments: arguments[0]
)
"""Runs any graph. It takes the graph as text, so that a saved program is complete. For `outer`, see `GraphRules`."""


@functools.cache
def _graph_without_lists(operands: int, results: int) -> Any:
    schema = _schema([*(f"Tensor x{at}" for at in range(operands)), "str graph", "int outer"], results)

    def call(*arguments: Any) -> Any:
        found = GRAPH(arguments[:-2], *arguments[-2:])
        return tuple(found) if results > 1 else found[0]

    _LIBRARY.define((name := f"_graph_{operands}_{results}") + schema)
    _LIBRARY.impl(name, call, "CompositeImplicitAutograd")
    return getattr(torch.ops.tvmops, name).default


def _in_old_vmap(operands: Tensors, text: str, outer: int = 0) -> Any:
    """The vmap behind `is_grads_batched` and `vectorize=True` can only loop over an operator that has no lists."""
    count = len(from_text(text).results)
    found = _graph_without_lists(len(operands), count)(*operands, text, outer)
    return found if count > 1 else [found]


_LIBRARY.impl("graph", _in_old_vmap, "Batched")

# Programs that earlier releases saved may name a triangle's second derivative, which has no kernel now.
for _name in ("tril_grad2", "triu_grad2"):
    _LIBRARY.define(f"{_name}(Tensor x, SymInt k) -> Tensor")
    _LIBRARY.impl(_name, lambda x, _: torch.zeros_like(x), "CompositeImplicitAutograd")

# All are defined now, because loading a saved program looks them up by name.
for _op, _operator in OPERATORS.items():
    for _mode in _operator.signature.modes("float64") | _operator.signature.modes("complex128"):
        operator_for(_op, _mode)
