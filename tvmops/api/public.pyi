# Written by `python -m tvmops.api.reference` from the registry in tvmops/ops. Do not edit.
# fmt: off
# ruff: noqa
from typing import Any, SupportsIndex

def abs(x: Any, out: Any = None) -> Any:
    """The absolute value, which is exact, or the modulus of a complex number. The result is always real. Types kept:
    float16, bfloat16, float32, float64, complex64, complex128."""
def airy(z: Any, out: Any = None, *other_outs: Any) -> tuple[Any, Any, Any, Any]:
    """The Airy functions and their derivatives: Ai, Ai', Bi and Bi'. It returns (ai, aip, bi, bip). Types kept:
    float16, bfloat16, float32, float64, complex64, complex128."""
def airye(z: Any, out: Any = None, *other_outs: Any) -> tuple[Any, Any, Any, Any]:
    """Ai and Ai' times exp(t), and Bi and Bi' times exp(-abs(real(t))), where t = 2/3 z sqrt(z). It returns (ai,
    aip, bi, bip). Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def cos(x: Any, out: Any = None) -> Any:
    """The cosine of an angle in radians. Types kept: float16, bfloat16, float32, float64."""
def cosh(x: Any, out: Any = None) -> Any:
    """The hyperbolic cosine. Types kept: float16, bfloat16, float32, float64."""
def digamma(x: Any, out: Any = None) -> Any:
    """The derivative of gammaln. It is NaN at the negative integers. Types kept: float16, bfloat16, float32,
    float64."""
def exp(x: Any, out: Any = None) -> Any:
    """The exponential. Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def expm1(x: Any, out: Any = None) -> Any:
    """exp(x) - 1, accurate also where x is small. Types kept: float16, bfloat16, float32, float64."""
def gammaln(x: Any, out: Any = None) -> Any:
    """log |Gamma(x)|. It is +inf at 0, at the negative integers and at both infinities. Types kept: float16,
    bfloat16, float32, float64."""
def hankel1(v: Any, z: Any, out: Any = None) -> Any:
    """The Hankel function of the first kind, J_v(z) + i Y_v(z). The order is a real number from -1,000,000 to
    1,000,000. The result is always complex. Types kept: float16, bfloat16, float32, float64, complex64,
    complex128."""
def hankel1e(v: Any, z: Any, out: Any = None) -> Any:
    """exp(-i z) times the Hankel function of the first kind. The order is a real number from -1,000,000 to
    1,000,000. The result is always complex. Types kept: float16, bfloat16, float32, float64, complex64,
    complex128."""
def hankel2(v: Any, z: Any, out: Any = None) -> Any:
    """The Hankel function of the second kind, J_v(z) - i Y_v(z). The order is a real number from -1,000,000 to
    1,000,000. The result is always complex. Types kept: float16, bfloat16, float32, float64, complex64,
    complex128."""
def hankel2e(v: Any, z: Any, out: Any = None) -> Any:
    """exp(i z) times the Hankel function of the second kind. The order is a real number from -1,000,000 to
    1,000,000. The result is always complex. Types kept: float16, bfloat16, float32, float64, complex64,
    complex128."""
def hypot(x: Any, y: Any, out: Any = None) -> Any:
    """sqrt(x^2 + y^2), with no needless overflow or underflow. Its derivatives are 0 at the origin. Types kept:
    float16, bfloat16, float32, float64."""
def i0(x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the first kind of order 0. Types kept: float16, bfloat16, float32, float64."""
def i0e(x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the first kind of order 0, times exp(-|x|). Types kept: float16, bfloat16,
    float32, float64."""
def i1(x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the first kind of order 1. Types kept: float16, bfloat16, float32, float64."""
def i1e(x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the first kind of order 1, times exp(-|x|). Types kept: float16, bfloat16,
    float32, float64."""
def iv(v: Any, x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the first kind of real order v. The order is a real number. Types kept:
    float16, bfloat16, float32, float64, complex64, complex128."""
def iv_ratio(v: Any, x: Any, out: Any = None) -> Any:
    """I_(v+1)(x) / I_v(x), for |v| up to 10^6. The order is a real number from -1,000,000 to 1,000,000. Types kept:
    float16, bfloat16, float32, float64."""
def iv_ratio_c(v: Any, x: Any, out: Any = None) -> Any:
    """1 - iv_ratio(v, x), accurate also where the ratio nears 1, for |v| up to 10^6. The order is a real number from
    -1,000,000 to 1,000,000. Types kept: float16, bfloat16, float32, float64."""
def ive(v: Any, x: Any, out: Any = None) -> Any:
    """exp(-|x|) I_v(x), for a real order v. The order is a real number. Types kept: float16, bfloat16, float32,
    float64, complex64, complex128."""
def j0(x: Any, out: Any = None) -> Any:
    """The Bessel function of the first kind of order 0. Types kept: float16, bfloat16, float32, float64."""
def j1(x: Any, out: Any = None) -> Any:
    """The Bessel function of the first kind of order 1. Types kept: float16, bfloat16, float32, float64."""
def jinc(x: Any, out: Any = None) -> Any:
    """2 J1(x) / x, which is 1 at 0. Types kept: float16, bfloat16, float32, float64."""
def jn(v: Any, x: Any, out: Any = None) -> Any:
    """The Bessel function of the first kind, as `jv`. It is quicker for integer orders up to 10^4. The order is a
    real number from -1,000,000 to 1,000,000. Types kept: float16, bfloat16, float32, float64, complex64,
    complex128."""
def jn_zero(v: Any, index: Any, out: Any = None) -> Any:
    """The positive zero of jv(v, x) that has this index, counted from 1. The order is a real number from 0 to
    1,000,000. Types kept: float16, bfloat16, float32, float64."""
def jnp_zero(v: Any, index: Any, out: Any = None) -> Any:
    """The positive zero of jvp(v, x) that has this index, counted from 1. The order is a real number from 0 to
    1,000,000. Types kept: float16, bfloat16, float32, float64."""
def jv(v: Any, z: Any, out: Any = None) -> Any:
    """The Bessel function of the first kind of real order v. The order is a real number from -1,000,000 to
    1,000,000. Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def jve(v: Any, z: Any, out: Any = None) -> Any:
    """exp(-|Im z|) J_v(z), for a real order v. The order is a real number from -1,000,000 to 1,000,000. Types kept:
    float16, bfloat16, float32, float64, complex64, complex128."""
def k0(x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the second kind of order 0. Types kept: float16, bfloat16, float32, float64."""
def k0e(x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the second kind of order 0, times exp(x). Types kept: float16, bfloat16,
    float32, float64."""
def k1(x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the second kind of order 1. Types kept: float16, bfloat16, float32, float64."""
def k1e(x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the second kind of order 1, times exp(x). Types kept: float16, bfloat16,
    float32, float64."""
def kv(v: Any, x: Any, out: Any = None) -> Any:
    """The modified Bessel function of the second kind of real order v. The order is a real number. Types kept:
    float16, bfloat16, float32, float64, complex64, complex128."""
def kve(v: Any, x: Any, out: Any = None) -> Any:
    """exp(x) K_v(x), for a real order v. The order is a real number. Types kept: float16, bfloat16, float32,
    float64, complex64, complex128."""
def log(x: Any, out: Any = None) -> Any:
    """The natural logarithm. Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def log1p(x: Any, out: Any = None) -> Any:
    """log(1 + x), accurate also where x is small. Types kept: float16, bfloat16, float32, float64."""
def log_iv(v: Any, x: Any, out: Any = None) -> Any:
    """log I_v(x), which never overflows, for |v| up to 10^6. NaN where I is negative. The order is a real number
    from -1,000,000 to 1,000,000. Types kept: float16, bfloat16, float32, float64."""
def log_kv(v: Any, x: Any, out: Any = None) -> Any:
    """log K_v(x), which never overflows, for |v| up to 10^6. The order is a real number from -1,000,000 to
    1,000,000. Types kept: float16, bfloat16, float32, float64."""
def rsqrt(x: Any, out: Any = None) -> Any:
    """The reciprocal of the square root. Types kept: float16, bfloat16, float32, float64."""
def selu(x: Any, out: Any = None) -> Any:
    """The scaled exponential linear unit. A signed integer keeps its type, truncating toward zero and saturating.
    Types kept: float16, bfloat16, float32, float64, int8, int16, int32, int64."""
def sin(x: Any, out: Any = None) -> Any:
    """The sine of an angle in radians. Types kept: float16, bfloat16, float32, float64."""
def sincos(x: Any, out: Any = None, *other_outs: Any) -> tuple[Any, Any]:
    """sin(x) and cos(x), with the same bits as those, from one reduction of the angle. It returns (sin, cos). Types
    kept: float16, bfloat16, float32, float64."""
def sinh(x: Any, out: Any = None) -> Any:
    """The hyperbolic sine. Types kept: float16, bfloat16, float32, float64."""
def spherical_in(n: Any, z: Any, derivative: bool = False, *, out: Any = None) -> Any:
    """The modified spherical Bessel function of the first kind of integer order n. The order is an integer from 0 to
    1,000,000. Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def spherical_jn(n: Any, z: Any, derivative: bool = False, *, out: Any = None) -> Any:
    """The spherical Bessel function of the first kind of order n. The order is an integer from 0 to 1,000,000. Types
    kept: float16, bfloat16, float32, float64, complex64, complex128."""
def spherical_kn(n: Any, z: Any, derivative: bool = False, *, out: Any = None) -> Any:
    """The modified spherical Bessel function of the second kind of integer order n. The order is an integer from 0
    to 1,000,000. Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def spherical_yn(n: Any, z: Any, derivative: bool = False, *, out: Any = None) -> Any:
    """The spherical Bessel function of the second kind of order n. The order is an integer from 0 to 1,000,000.
    Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def sqrt(x: Any, out: Any = None) -> Any:
    """The square root. Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def tanh(x: Any, out: Any = None) -> Any:
    """The hyperbolic tangent. Types kept: float16, bfloat16, float32, float64."""
def tril(a: Any, k: SupportsIndex = 0, *, out: Any = None) -> Any:
    """Each matrix with the elements above its k-th diagonal zeroed. Types kept: bool, int8, int16, int32, int64,
    uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64, complex64, complex128."""
def triu(a: Any, k: SupportsIndex = 0, *, out: Any = None) -> Any:
    """Each matrix with the elements below its k-th diagonal zeroed. Types kept: bool, int8, int16, int32, int64,
    uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64, complex64, complex128."""
def y0(x: Any, out: Any = None) -> Any:
    """The Bessel function of the second kind of order 0. Types kept: float16, bfloat16, float32, float64."""
def y1(x: Any, out: Any = None) -> Any:
    """The Bessel function of the second kind of order 1. Types kept: float16, bfloat16, float32, float64."""
def yn(v: Any, x: Any, out: Any = None) -> Any:
    """The Bessel function of the second kind of integer order n. The order is an integer from -10,000 to 10,000.
    Types kept: float16, bfloat16, float32, float64."""
def yn_zero(v: Any, index: Any, out: Any = None) -> Any:
    """The positive zero of yv(v, x) that has this index, counted from 1. The order is a real number from 0 to
    1,000,000. Types kept: float16, bfloat16, float32, float64."""
def ynp_zero(v: Any, index: Any, out: Any = None) -> Any:
    """The positive zero of yvp(v, x) that has this index, counted from 1. The order is a real number from 0 to
    1,000,000. Types kept: float16, bfloat16, float32, float64."""
def yv(v: Any, z: Any, out: Any = None) -> Any:
    """The Bessel function of the second kind of real order v. The order is a real number from -1,000,000 to
    1,000,000. Types kept: float16, bfloat16, float32, float64, complex64, complex128."""
def yve(v: Any, z: Any, out: Any = None) -> Any:
    """exp(-|Im z|) Y_v(z), for a real order v. The order is a real number from -1,000,000 to 1,000,000. Types kept:
    float16, bfloat16, float32, float64, complex64, complex128."""
