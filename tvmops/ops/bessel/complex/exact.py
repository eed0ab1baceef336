"""The functions in Arb's arithmetic, which the accuracy checks compare with."""

from collections.abc import Callable

from ....scalar.fits import Ball


def _hankel(sign: int, v: Ball, z: Ball) -> Ball:
    i = z**0 * 1j * sign
    if z.imag * sign > 0:  # J and Y would cancel
        return 2 / (i * v.pi()) * (-i * v / 2 * v.pi()).exp() * (-i * z).bessel_k(abs(v))
    return z.bessel_j(v) + i * z.bessel_y(v)


def _spherical(cylindrical: Callable[[Ball, Ball], Ball]) -> Callable[[Ball, Ball], Ball]:
    return lambda n, z: cylindrical(n + 0.5, z) * (n.pi() / 2).sqrt() / z.sqrt()


def spherical_on_real_axis(name: str, n: Ball, x: Ball) -> Ball:
    """DLMF 10.47.16 and 10.47.17 give it for x < 0."""
    if x > 0:
        return UNSCALED[name](n, x)
    i, sign = UNSCALED["spherical_in"](n, -x), n.cos_pi()
    return sign * i if name == "spherical_in" else -sign * UNSCALED[name](n, -x) - n.pi() * i


UNSCALED: dict[str, Callable[[Ball, Ball], Ball]] = {
    "jv": lambda v, z: z.bessel_j(v),
    "yv": lambda v, z: z.bessel_y(v),
    "hankel1": lambda v, z: _hankel(1, v, z),
    "hankel2": lambda v, z: _hankel(-1, v, z),
    "iv": lambda v, z: z.bessel_i(v),
    "kv": lambda v, z: z.bessel_k(abs(v)),
}
UNSCALED |= {f"spherical_{kind}n": _spherical(UNSCALED[f"{kind}v"]) for kind in "jyik"}

SCALES: dict[str, Callable[[Ball, Ball], Ball]] = {
    "jve": lambda v, z: (-abs(z.imag)).exp(),
    "yve": lambda v, z: (-abs(z.imag)).exp(),
    "hankel1e": lambda v, z: (z * -1j).exp(),
    "hankel2e": lambda v, z: (z * 1j).exp(),
    "ive": lambda v, z: (-abs(z.real)).exp(),
    "kve": lambda v, z: z.exp(),
}


def exact(name: str, v: Ball, z: Ball) -> Ball:
    return UNSCALED[name.removesuffix("e")](v, z) * SCALES[name](v, z) if name in SCALES else UNSCALED[name](v, z)
