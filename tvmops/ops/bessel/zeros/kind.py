"""Which of J, Y, J' and Y' has the zeros."""

from typing import NamedTuple


class Kind(NamedTuple):
    is_y: bool
    is_derivative: bool

    @property
    def starts_at_origin(self) -> bool:
        """Whether the first zero tends to 0 with the order, as that of J' does. At order 0 it is not counted."""
        return self.is_derivative and not self.is_y

    @property
    def fitted_below(self) -> float:
        """Below this order the first zero is a fit: it is too small for the errors of J and Y to stay within 4 ULP."""
        return 3.0 if self.starts_at_origin else 2.0

    @property
    def name(self) -> str:
        return f"{'y' if self.is_y else 'j'}n{'p' * self.is_derivative}_zero"

    @property
    def lag(self) -> float:
        """The phase at a zero is pi times its index less this."""
        return 0.25 if self.is_y == self.is_derivative else 0.75

    @property
    def correction(self) -> tuple[float, float]:
        """a and b, where the phase has a / w + b v^2 / w^3 added."""
        return (3 / 8, 7 / 24) if self.is_derivative else (-1 / 8, -5 / 24)
