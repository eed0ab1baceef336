"""TVM's `sigmoid` and `tanh`, with derivatives that keep their digits in the tails.

This tanh is not the operator of that name, whose last bit can differ.
"""

from ..ops.exp_log import exp, expm1
from ..scalar.formats import Grade
from ..scalar.value import Primitive, Value, flip_sign, select


def _sigmoid(x: Value, grade: Grade) -> Value:
    small = exp(-abs(x))
    return select(x < 0.0, small, 1.0) / (small + 1.0)


def _bell(x: Value, grade: Grade) -> Value:
    small = exp(-abs(x))
    return small / (small * (small + 2.0) + 1.0)


def _tanh(x: Value, grade: Grade) -> Value:
    drop = expm1(abs(x) * -2.0)
    return flip_sign(abs(drop) / (drop + 2.0), x.bits)


bell: Primitive = Primitive("sigmoid_slope", _bell, lambda x: -bell(x) * tanh(x * 0.5))
sigmoid = Primitive("sigmoid", _sigmoid, bell)
tanh: Primitive = Primitive("tirx.tanh", _tanh, lambda x: bell(x * 2.0) * 4.0)
