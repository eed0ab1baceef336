"""Operations that some instruction sets lack, from ones that all have. Each gives the hardware's bits."""

import math

from .errorless import two_sum
from .formats import FORMATS
from .value import Value, flip_sign, is_nan, rarely, select


def widen_half(x: Value) -> Value:
    bits = x.bits.astype("uint32")
    if x.dtype == "bfloat16":
        return (bits << 16).view("float32")
    shifted = (bits & 0x7FFF) << 13
    rebiased = shifted + (112 << 23)
    subnormal = ((rebiased + (1 << 23)).view("float32") - 2.0**-14).bits
    size = select(shifted < 1 << 23, subnormal, select(shifted >= 31 << 23, shifted | 255 << 23, rebiased))
    return flip_sign(size.view("float32"), bits << 16)


def narrow_to_half(x: Value, dtype: str) -> Value:
    format = FORMATS[dtype]
    if dtype == "bfloat16":
        # Chosen in 32 bits, the NaN costs only the mask of an addition; one shuffle then packs two registers.
        rounded = x.bits + select((x.bits & 0x10000).equals(0), x.bits.like(0x7FFF), 0x8000)
        return Value("upper_half", "uint16", (select(is_nan(x), x.format.encode(math.nan), rounded),)).view(dtype)
    size = abs(x)
    subnormal = (size + 0.5).bits - x.like(0.5).bits  # the ULP of 0.5 is that of a subnormal float16
    rebiased = size.bits - (112 << 23)
    finite = select(size < format.smallest_normal, subnormal, (rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13)
    bits = select(size >= 2.0**16, format.encode(math.inf), finite) | (x.bits >> 16 & format.sign_mask)
    return select(is_nan(x), format.encode(math.nan), bits).astype("uint16").view(dtype)


def _dekker_product(a: Value, b: Value) -> tuple[Value, Value]:
    def split(x: Value) -> tuple[Value, Value]:
        scaled = x * (2.0**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low), product = split(a), split(b), a * b
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _round_to_odd(nearest: Value, error: Value) -> Value:
    """Of the two floats around nearest + error, the one with an odd last bit, which a second rounding cannot spoil."""
    toward_zero = nearest.bits - ((nearest.bits ^ error.bits) >> 63)
    return select(abs(error) > 0.0, (toward_zero | 1).view(nearest.dtype), nearest)


def _fma_parts(a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    """Two floats whose sum rounds as a * b + c does, if nothing overflows or underflows (Boldo and Melquiond)."""
    product, product_error = _dekker_product(a, b)
    total, total_error = two_sum(c, product)
    return total, _round_to_odd(*two_sum(total_error, product_error))


def _power_of_two(exponent: Value) -> Value:
    return ((exponent + 1023) << 52).view("float64")


def _clamp(exponent: Value, low: int, high: int) -> Value:
    return select(exponent < low, low, select(exponent > high, high, exponent))


def _normalise(x: Value) -> tuple[Value, Value]:
    """A mantissa from 1 to 2 in size, and its exponent."""
    subnormal = abs(x) < x.format.smallest_normal
    bits = select(subnormal, x * 2.0**64, x).bits
    exponent = (bits >> 52 & 2047).view("int64") - 1023
    mantissa = ((bits & (2**63 + 2**52 - 1)) | 1023 << 52).view("float64")
    return mantissa, select(subnormal, exponent - 64, exponent)


def _fma_anywhere(a: Value, b: Value, c: Value) -> Value:
    """For float64 operands of any size, by working on mantissas."""
    (a_mantissa, a_exponent), (b_mantissa, b_exponent), (c_mantissa, c_exponent) = map(_normalise, (a, b, c))
    exponent = a_exponent + b_exponent
    gap = c_exponent - exponent
    addend = select(c.equals(0.0), c, c_mantissa * _power_of_two(_clamp(gap, -200, 200)))
    mantissa, error = two_sum(*_fma_parts(a_mantissa, b_mantissa, addend))
    exponent = _clamp(exponent, -1400, 1400)
    first, second = exponent >> 1, exponent - (exponent >> 1)
    result = mantissa * _power_of_two(first) * _power_of_two(second)
    # A subnormal result was rounded twice, which matters only if the first rounding made a tie.
    lost = mantissa - result * _power_of_two(0 - second) * _power_of_two(0 - first)
    tie = abs(lost).equals(_power_of_two(_clamp(-1075 - exponent, -1022, 1023)))
    beyond = tie & (abs(error) > 0.0) & ((lost.bits ^ error.bits) >> 63).equals(0)
    result = select(beyond, result + flip_sign(result.like(math.ulp(0.0)), lost.bits), result)
    finite_factors = (abs(a) < math.inf) & (abs(b) < math.inf)
    product_is_exact = ~finite_factors | a.equals(0.0) | b.equals(0.0)
    addend_wins = ~(abs(c) < math.inf) | ((gap > 100) & (abs(c) > 0.0))
    return select(product_is_exact, a * b + c, select(addend_wins, c, result))


def fused_multiply_add(a: Value, b: Value, c: Value) -> Value:
    if a.dtype == "float32":
        a, b, c = (operand.astype("float64") for operand in (a, b, c))
        return _round_to_odd(*two_sum(a * b, c)).astype("float32")
    total, rest = _fma_parts(a, b, c)
    result = select(rest.equals(0.0), total, total + rest)  # adding a zero could change the sign of one
    underflows = (abs(a * b) < 2.0**-960) & (abs(a) > 0.0) & (abs(b) > 0.0)
    return rarely(underflows | ~(abs(result) < 2.0**1000), _fma_anywhere(a, b, c), result)
