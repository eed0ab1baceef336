"""Division on a GPU by a number that the host knows: a product and a shift (Granlund and Montgomery, 1994)."""

from typing import NamedTuple

from tvm import tirx

from ...te.formula import Expr
from ..code import Code, choice


class Divisor(NamedTuple):
    """For d up to 2^shift, the multiplier is floor(2^(63 + shift) / d) + 1. It serves every dividend below 2^63."""

    multiplier: Expr
    shift: Expr

    @classmethod
    def of(cls, code: Code, divisor: Expr) -> "Divisor":
        """On the host."""
        divisor, shift = code.variable(tirx.Max(divisor, tirx.const(1, "int64"))), code.variable(0)
        with code.while_loop((divisor - 1) >> shift > 0):
            code.assign(shift, shift + 1)
        # Long division, a bit at a time, since the host code links to no library that divides 128 bits.
        bits, rest = code.variable(0), code.variable((tirx.const(1, "int64") << shift) - divisor)
        with code.for_loop(choice(rest > 0, 63, 0)):
            carry = code.variable(choice(rest * 2 >= divisor, 1, 0))
            code.assign(bits, bits * 2 + carry)
            code.assign(rest, rest * 2 - divisor * carry)
        return cls(code.let((bits + 1) | tirx.const(-1, "int64") << 63, "multiplier"), code.let(shift, "shift"))

    def quotient(self, code: Code, dividend: Expr) -> Expr:
        factors = (tirx.Cast("uint64", each) for each in (dividend, self.multiplier))
        high = tirx.call_pure_extern("uint64", "__umul64hi", next(factors) * tirx.const(2, "uint64"), next(factors))
        return code.variable(tirx.Cast("int64", high >> tirx.Cast("uint64", self.shift)))
