"""Lets a kernel take a Bessel function's order by value, in the way that `tvmops.abi.kernels` describes."""

from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from ...scalar.formats import width
from ...te.formula import Expr, calls, nodes_of
from ..emit import sequence


def with_order_by_value(function: Any) -> Any:
    """Rewrites a lowered function whose first array may be a single order. Any other is returned as it is."""
    arrays = [param for param in function.params if isinstance(param.ty, tirx.BufferType)]
    order, count = arrays[0], arrays[0].shape[0] if len(arrays[0].shape) == 1 else None
    if not isinstance(count, tirx.Var) or count.name != "orders":
        return function
    dtype = str(order.dtype)
    declared = nodes_of(function.body, tirx.DeclBuffer)
    views = [order, *(each.buffer for each in declared if tvm_ffi.structural_equal(each.data, order.data))]
    bits = tirx.Cast(f"uint{width(dtype)}", tirx.reinterpret("uint64", order.data))
    number = tirx.Var("order", dtype)

    def loaded(load: Expr) -> Expr:
        is_order = any(load.source.same_as(view) for view in views)
        return tirx.if_then_else(count > 0, load, number) if is_order else load

    def addressed(call: Expr) -> Expr:
        """Only a whole array of orders is read through an address."""
        if calls(call, "tirx.address_of") and isinstance(call.args[0], tvm.ir.Call):
            return tirx.address_of(call.args[0].args[1])
        return call

    def lone(test: Expr) -> Expr:
        """An order that is passed by value counts as one."""
        return tirx.LE(count, test.b) if test.a.same_as(count) else test

    body = tvm_ffi.structural_map(
        function.body, [(tvm.ir.TensorLoad, loaded), (tvm.ir.Call, addressed), (tirx.EQ, lone)]
    )
    return function.with_body(sequence([tirx.Bind(number, tirx.reinterpret(dtype, bits)), body]))
