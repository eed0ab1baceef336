"""The derivative of a table of `all_orders`, from its neighbouring rows (DLMF 10.6.1, 10.29.1, 10.51.1, 10.51.4).

It is written in the arithmetic of PyTorch or JAX, which can therefore differentiate it again. `xp` is torch or
jax.numpy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..abi.tables import Table

# 2 f'(v) = a f(v - 1) + b f(v + 1), with these signs a and b. All others have (1, -1).
_SIGNS = dict.fromkeys(("iv", "ive", "spherical_in"), (1, 1)) | dict.fromkeys(("kv", "kve", "spherical_kn"), (-1, -1))
_RATES = {"kve": 1.0, "hankel1e": -1j, "hankel2e": 1j}  # of a scale e^(rate z)


class Slopes(NamedTuple):
    """When z changes by dz, the table changes by `holomorphic` dz + `of_phase` Im(`rate` dz)."""

    holomorphic: Any
    of_phase: Any = None
    """Only for a scale that is the modulus of e^(rate z), and so lacks its phase."""
    rate: Any = None

    def tangent(self, dz: Any) -> Any:
        change = self.holomorphic * dz
        return change if self.of_phase is None else change + self.of_phase * (dz * self.rate).imag


def slopes(xp: Any, tabulate: Callable[[Table, Any], Any], table: Table, z: Any, rows: Any) -> Slopes:
    """`rows` is the array 0, 1, ... count - 1, in z's precision."""
    op, count, start = table
    is_spherical, is_complex = op.startswith("spherical"), "complex" in str(z.dtype)
    orders = (rows + start).reshape(count, *[1] * z.ndim)
    if is_spherical and start == 0:  # the order -1 has no weight
        wider = tabulate(Table(op, count + 1, start), z)
        wider = xp.concatenate([xp.zeros_like(wider[:1]), wider])
    else:
        wider = tabulate(Table(op, count + 2, start - 1), z)
    share = orders / (2 * orders + 1) if is_spherical else 0.5
    a, b = _SIGNS.get(op, (1, -1))
    below, own, above = wider[:-2] * (a * share), wider[1:-1], wider[2:] * (b * (1 - share))
    slope = below + above
    if not table.gives_complex(is_complex):  # if both overflow, the stronger pole decides
        slope = xp.where(xp.isnan(slope), xp.where(orders < 0, below, above), slope)
    if op in _RATES:
        return Slopes(_with_scale(xp, slope, own, _RATES[op], orders, z))
    if is_complex and op in ("ive", "jve", "yve"):  # at the scale's kink, the mean of the two sides
        rate = -xp.sign(z.real) if op == "ive" else xp.sign(z.imag) * 1j
        return Slopes(_with_scale(xp, slope, own, rate, orders, z), own * -1j, rate)
    if op == "ive":  # at 0, the slope on the right
        return Slopes(_with_scale(xp, slope, own, xp.where(z < 0, 1, -1), orders, z))
    return Slopes(slope)


def _with_scale(xp: Any, slope: Any, own: Any, rate: Any, orders: Any, z: Any) -> Any:
    """slope + rate * own. Far out they cancel, and the logarithmic derivative of Debye's expansion takes their place.

    That holds only where the function is a single exponential, which shows in that the two ways agree.
    """
    total, epsilon = xp.where(xp.isinf(slope), slope, slope + own * rate), float(xp.finfo(orders.dtype).eps)
    radius, w = 0.5 * epsilon**-0.25, z * rate
    is_far = (abs(w) > radius) & (abs(w) > 8 * abs(orders))
    u = 1 / xp.where(is_far, w, radius + 8 * abs(orders))
    t = (orders * u) ** 2
    root = xp.sqrt(1 + t)
    far = own * rate * (u * (u * ((1 - 4 * t) / root**5 - u) / 8 - 0.5 / (1 + t)) - t / (1 + root))
    return xp.where(is_far & (abs(far - total) < 256 * epsilon * abs(own)), far, total)
