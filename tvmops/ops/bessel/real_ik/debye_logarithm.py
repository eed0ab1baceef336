"""The polynomials of Debye's expansion, in exact arithmetic.

With w = hypot(v, x), p = v / w, c = x / w and u = 1 / w,

    log I_v(x) ~ w - v asinh(v / x) - log(2 pi w) / 2 + sum over k >= 1 of Q_k(p^2) u^k,

and log K_v(x) is alike, with the first two terms and u negated. Expanding the logarithm, not the function, makes each
derivative a series of the same kind, in which nothing cancels.
"""

import functools
import itertools
import math
from collections import defaultdict
from fractions import Fraction
from typing import TypeAlias

Series: TypeAlias = dict[tuple[int, int, int], Fraction]  # the coefficients of p^a c^b u^m, by (a, b, m); b is 0 or 1
Matrix: TypeAlias = list[list[int]]
_MOST_TERMS = 30
_UNIT = 1 << 200  # economising is done in fixed point


@functools.cache
def logarithm_series(terms: int) -> Series:
    """The sum. y = x d/dx log I solves x y' + y^2 = w^2, and is the sum of Y_k(p^2) w^(1 - k) / 4^k."""
    y = [[1]]
    for k in range(1, terms + 2):
        inner = [(2 - k - 2 * j) * coefficient for j, coefficient in enumerate(y[-1])]
        twice = [4 * (lower - same) for same, lower in zip([*inner, 0], [0, *inner], strict=True)]
        for i in range(1, k):
            for (m, a), (n, b) in itertools.product(enumerate(y[i]), enumerate(y[k - i])):
                twice[m + n] -= a * b
        y.append([coefficient // 2 for coefficient in twice])
    # x d/dx takes p^2j u^k to -(2j + k) (1 - p^2) times itself, and running sums divide by 1 - p^2.
    return {
        (2 * j, 0, k): Fraction(-coefficient, (2 * j + k) * 4 ** (k + 1))
        for k in range(1, terms + 1)
        for j, coefficient in enumerate(itertools.accumulate(y[k + 1][:-1]))
    }


def _differentiated(series: Series, by_x: bool) -> Series:
    result: Series = defaultdict(Fraction)
    for (a, b, m), coefficient in series.items():
        through_w = -(a + b + m) * coefficient
        if not by_x:
            result[a + 1, b, m + 1] += through_w
            if a:
                result[a - 1, b, m + 1] += a * coefficient
        elif b:  # c^2 = 1 - p^2
            result[a, 0, m + 1] += coefficient + through_w
            result[a + 2, 0, m + 1] -= through_w
        else:
            result[a, 1, m + 1] += through_w
    return result


def _to_chebyshev(powers: list[int]) -> list[int]:
    """From powers of t to the Chebyshev polynomials of [0, 1]."""
    return [
        sum((c * math.comb(2 * n, n - k) * (2 if k else 1)) >> 2 * n for n, c in enumerate(powers) if n >= k and c)
        for k in range(len(powers))
    ]


def _to_powers(chebyshev: list[int]) -> list[int]:
    def entry(n: int, k: int) -> int:
        return (-1) ** (n - k) * n * 4**k * math.comb(n + k, 2 * k) // (n + k) if n else 1

    return [sum(c * entry(n, k) for n, c in enumerate(chebyshev) if n >= k and c) for k in range(len(chebyshev))]


def _transposed(matrix: Matrix) -> Matrix:
    return [list(column) for column in zip(*matrix, strict=True)]


def _economised(matrix: Matrix, negligible: int) -> Matrix:
    """A polynomial on the unit square, without its negligible Chebyshev terms. That leaves about half of them."""
    for _ in range(2):
        matrix = _transposed([_to_chebyshev(row) for row in matrix])
    kept = [(i, j) for i, row in enumerate(matrix) for j, c in enumerate(row) if abs(c) > negligible]
    lengths = [max((j + 1 for i, j in kept if i >= row), default=0) for row in range(len(matrix))]
    matrix = [row[:length] + [0] * (len(row) - length) for row, length in zip(matrix, lengths, strict=True)]
    for _ in range(2):
        matrix = _transposed([_to_powers(row) for row in matrix])
    return [row[:length] for row, length in zip(matrix, lengths, strict=True) if length]


@functools.cache
def correction(sign: int, by_v: int, by_x: int, radius: int, negligible: float) -> list[list[Fraction]]:
    """A derivative of the sum and of -log(w) / 2, or else the sum alone, for w >= radius.

    It is p^(by_v % 2) c^(by_x % 2) u^max(1, by_v + by_x) times a polynomial, of which row i and column j hold the
    coefficient of u^i p^2j.
    """
    series = {(a, b, m): c * sign**m for (a, b, m), c in logarithm_series(min(3 * radius // 2, _MOST_TERMS)).items()}
    for step, is_x in enumerate([True] * by_x + [False] * by_v):
        series = _differentiated(series, is_x)
        if step == 0:
            series[int(not is_x), int(is_x), 1] -= Fraction(1, 2)
    lowest, size = max(1, by_v + by_x), _MOST_TERMS + 10
    matrix = [[0] * size for _ in range(size)]
    for (a, _, m), coefficient in series.items():
        matrix[m - lowest][a // 2] = round(coefficient * _UNIT / radius ** (m - lowest))
    rows = _economised(matrix, int(negligible * _UNIT))
    return [[Fraction(c * radius**i, _UNIT) for c in row] for i, row in enumerate(rows)]
