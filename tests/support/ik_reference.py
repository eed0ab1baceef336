"""Any derivative of I, K and their kin, in Arb: Taylor series in x from Bessel's equation, and differences in v."""

import functools
import math

from flint import arb, arb_series, ctx

from tvmops.ops.bessel.debye import debye_u

DEBYE_FROM = 600  # Arb is slow where both v and x are large, and there 20 terms give 140 bits
_KNOWN = {}


def scaled(sign, v, x):
    """e^-x I_v(x) for the sign 1, and e^x K_v(x) for -1."""
    if (key := (sign, v.mid().man_exp(), float(x), ctx.prec)) not in _KNOWN:
        _KNOWN[key] = _scaled(sign, v, x)
    return _KNOWN[key]


def _scaled(sign, v, x):
    if sign > 0 and v < -100:
        return scaled(1, -v, x) - 2 / x.pi() * v.sin_pi() * scaled(-1, v, x) * (-2 * x).exp()
    if not abs(v) > DEBYE_FROM:
        return x.bessel_i(v, scaled=True) if sign > 0 else x.bessel_k(abs(v), scaled=True)
    v, w = abs(v), (v * v + x * x).sqrt()
    terms = [
        sum(arb(c.numerator) / c.denominator * (v / w) ** (2 * j) for j, c in enumerate(debye_u(k))) * (sign / w) ** k
        for k in range(20)
    ]
    return sum(terms) * (sign * (w - x - v * (v / x).asinh())).exp() / (2 * w * x.pi() ** sign).sqrt()


def taylor(sign, v, x, length):
    """Of I_v(x + t) or K_v(x + t) in t, times the scale at t = 0."""
    a = [scaled(sign, v, x)]
    a.append(v / x * a[0] + sign * scaled(sign, v + 1, x) if length > 1 else 0)
    for m in range(length - 2):
        lower = 2 * x * (a[m - 1] if m else 0) + (a[m - 2] if m > 1 else 0)
        a.append(((v * v + x * x - m * m) * a[m] + lower - (m + 1) * (2 * m + 1) * x * a[m + 1]) / x**2)
        a[-1] /= (m + 1) * (m + 2)
    return arb_series(a[:length], prec=length)


def by_x(name, v, x, times):
    sign, ctx.cap = (-1 if "kv" in name else 1), max(ctx.cap, times + 1)
    series = taylor(sign, v, x, times + 1)
    if name.startswith("log"):
        if not series[0] > 0:
            return None if series[0] < 0 else arb("nan")
        series = series.log() + sign * x
    elif name == "iv_ratio":
        if 0 in series[0]:
            return arb("nan")
        series = taylor(1, v + 1, x, times + 1) / series
    else:
        series *= arb_series([0, -sign], prec=times + 1).exp() if name.endswith("e") else (sign * x).exp()
    return series[times] * math.factorial(times)


def split(ball):
    """As the sum of two floats."""
    if not arb(2) ** -1080 < abs(ball) < arb(2) ** 1024:
        return (math.inf if ball > 1 else -math.inf if ball < -1 else 0.0), 0.0
    return float(ball), float(ball - float(ball))


@functools.cache
def exact(name, v, x, orders=(0, 0)):
    """At a finite x > 0, as the sum of two floats. NaN for the logarithm of a negative I."""
    times = orders[0]
    if v == 0 and times == 1 and name != "iv_ratio" and ("kv" in name or x > 750):
        return 0.0, 0.0  # K is even in v, and the slope of I is -K
    # Beside a negative integer, the logarithm and the ratio turn within an order of (x / v)^(2 |v|).
    is_steep = times and v < 0 and v == round(v) and name in ("log_iv", "iv_ratio")
    bits = 100 + max(0, round(2 * v * (math.log2(x) - math.log2(-v)))) if is_steep else 100
    for precision in (160, 500, 1500, 4500):
        with ctx.workprec(precision + (times + 1) * bits * bool(times)):
            step = arb(2) ** -bits
            values = [by_x(name, v + (times / 2 - k) * step, arb(x), orders[1]) for k in range(times + 1)]
            if any(value is None for value in values):
                return math.nan, math.nan
            ball = sum((-1) ** k * math.comb(times, k) * each for k, each in enumerate(values)) / step**times
            if ball.rel_accuracy_bits() > 64 or abs(ball) < arb(2) ** -1080:
                return split(ball)
    raise ArithmeticError(f"Arb gives no reference for {name} at {v}, {x}")
