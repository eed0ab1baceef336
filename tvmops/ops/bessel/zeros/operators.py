"""The operators jn_zero, yn_zero, jnp_zero and ynp_zero."""

import itertools

from ....scalar.reverse import partial
from ....scalar.value import Primitive, Value
from ...registry import OPERATORS, General, register
from ...signature import Array, Orders, Overload, Signature
from ...spec import Spec, ulps
from ..real_jy.debye import LOWEST_ORDER
from ..real_jy.real_order import HIGHEST_ORDER
from .exact import exact
from .formula import MCMAHON_FROM, zero
from .kind import Kind

KINDS = {kind.name: kind for kind in itertools.starmap(Kind, itertools.product((False, True), repeat=2))}


def _register(kind: Kind) -> None:
    function = "yv" if kind.is_y else "jv"

    def by_order(v: Value, index: Value) -> Value:
        """The function stays 0 along the zero's path."""
        (f,), x, times = OPERATORS[function].signature.real.primitives, primitive(v, index), int(kind.is_derivative)
        return -partial(f, (1, times), v, x) / partial(f, (0, times + 1), v, x)

    primitive = Primitive(kind.name, lambda v, index, _: zero(kind, v, index), (by_order, None))
    spec = Spec(
        lambda v, index: exact(kind, v, index) if index.is_integer() and index > 0 else None,
        ulps(4),
        domain=(1, 1e15),
        is_whole=True,
        order_edges=(kind.fitted_below, LOWEST_ORDER),
        edges=lambda v: (0.9, 2, MCMAHON_FROM),
    )
    real = Overload((primitive,), kernel_dtypes=("float64",), derivatives=0, spec=spec)
    summary = f"The positive zero of {function}{'p' * kind.is_derivative}(v, x) that has this index, counted from 1."
    register(General(kind.name, summary, Signature((Array("v", Orders(0, HIGHEST_ORDER)), Array("index")), real)))


for _kind in KINDS.values():
    _register(_kind)
