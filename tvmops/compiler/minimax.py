"""Near-minimax polynomials with floating-point coefficients, in arithmetic that is the same on every machine."""

from fractions import Fraction

from flint import arb, arb_mat, ctx

from ..scalar.fits import FitProblem
from ..scalar.formats import FORMATS

NODES = 200
MAX_TERMS = 40
WORKING_BITS = 448
LAWSON_ROUNDS = 8


def as_fraction(ball: arb) -> Fraction:
    mantissa, exponent = ball.mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


def _sample(problem: FitProblem, t: arb) -> tuple[arb, arb]:
    """The target, and the reciprocal of the error allowed at t."""
    for precision in (256, 1024, 4096):
        with ctx.workprec(precision):
            value, scale = problem.target(t)
            weight = 1 / (abs(arb(scale)) * problem.tolerance)
            if (value * weight).rad() < 2.0**-60 and weight.rel_accuracy_bits() > 60:
                return value.mid(), weight.mid()
    raise ArithmeticError(f"the target cannot be evaluated accurately at {t}")


class _Samples:
    """A problem at Chebyshev nodes, each row divided by the error allowed there."""

    def __init__(self, problem: FitProblem) -> None:
        low, high = map(arb, problem.span)
        self.problem = problem
        self.first_free = int(problem.constant_term is not None)
        self.powers: list[list[arb]] = []
        self.values: list[arb] = []
        for node in range(NODES):
            t = ((low + high) / 2 + (high - low) / 2 * (arb(2 * node + 1) / (2 * NODES)).cos_pi()).mid()
            value, weight = _sample(problem, t)
            self.values.append(((value - (problem.constant_term or 0)) * weight).mid())
            self.powers.append([(weight * (t - problem.centre) ** k).mid() for k in range(self.first_free, MAX_TERMS)])

    def fit(self, terms: int) -> list[float] | None:
        """Coefficients that meet the tolerance, if there are any."""
        basis = arb_mat([row[:terms] for row in self.powers])
        weights = [arb(1)] * NODES
        for _ in range(LAWSON_ROUNDS):  # least squares, reweighted toward the nodes that fit worst
            weighted = arb_mat([[w * p for p in row[:terms]] for w, row in zip(weights, self.powers, strict=True)])
            gram = (weighted.transpose() * basis).tolist()
            moments = (weighted.transpose() * _column(self.values)).entries()
            errors = self._errors(basis, _solve(gram, moments))
            products = [(w * error).mid() for w, error in zip(weights, errors, strict=True)]
            if sum(products) > sum(weights):  # the mean error is already too large
                return None
            weights = products
        if max(errors) > 1:
            return None
        format = FORMATS[self.problem.dtype]
        rounded: list[float] = []
        for _ in range(terms):  # round one coefficient at a time, and let the rest make up for it
            rounded.append(format.round(as_fraction(_solve(gram, moments)[0])))
            moments = [moment - row[0] * rounded[-1] for moment, row in zip(moments[1:], gram[1:], strict=True)]
            gram = [row[1:] for row in gram[1:]]
        # Where the first term is all there is, nothing can make up for its rounding.
        allowed = 1 + 2.0**-format.precision / self.problem.tolerance
        return rounded if max(self._errors(basis, rounded)) <= allowed else None

    def _errors(self, basis: arb_mat, coefficients: list[arb] | list[float]) -> list[arb]:
        return [abs(error).mid() for error in (basis * _column(coefficients) - _column(self.values)).entries()]


def _column(entries: list[arb] | list[float]) -> arb_mat:
    return arb_mat([[entry] for entry in entries])


def _solve(matrix: list[list[arb]], right: list[arb]) -> list[arb]:
    return arb_mat(matrix).solve(_column(right), algorithm="approx").mid().entries()


def shortest_fit(problem: FitProblem) -> list[float]:
    """The fewest coefficients that meet the tolerance, lowest degree first."""
    with ctx.workprec(WORKING_BITS):
        samples = _Samples(problem)
        for terms in range(1, MAX_TERMS):
            if coefficients := samples.fit(terms):
                return coefficients if problem.constant_term is None else [problem.constant_term, *coefficients]
    raise ArithmeticError(f"{MAX_TERMS} terms do not meet the tolerance")
