"""Scatters a plane wave off a sound-soft cylinder by boundary elements, and checks that against the exact series.

Points of the plane are complex numbers, and the cylinder is the unit circle. Needs tvmops[compiler,plot].
"""

import matplotlib.pyplot as plt
import numpy as np

import tvmops

ELEMENTS, WAVENUMBER = 400, 6 + 0.05j  # the imaginary part makes the medium absorb


@tvmops.jit
def green(x, y, k):
    """Helmholtz's kernel: the field at x of a point source at y."""
    return 0.25j * tvmops.hankel1(0, k * abs(x - y))


def incident(x):
    return np.exp(1j * WAVENUMBER * x.real)


def scattered_by_series(x):
    n = np.arange(-30, 31)
    weights = -(1j**n) * tvmops.jv(n, WAVENUMBER) / tvmops.hankel1(n, WAVENUMBER)
    return (tvmops.hankel1(n, WAVENUMBER * abs(x[:, None])) * np.exp(1j * n * np.angle(x[:, None]))) @ weights


# Find the sources on the boundary that cancel the incident wave there.
length = 2 * np.pi / ELEMENTS
boundary = np.exp(1j * length * np.arange(ELEMENTS))
matrix = green(boundary[:, None], boundary, WAVENUMBER)
# The kernel is infinite on the diagonal. Taking it at this distance there corrects the sum for its logarithm.
np.fill_diagonal(matrix, 0.25j * tvmops.hankel1(0, WAVENUMBER * length / (2 * np.pi)))
sources = np.linalg.solve(matrix, -incident(boundary))

axis = np.linspace(-4, 4, 100)
grid = axis + 1j * axis[:, None]
outside = abs(grid) > 1 + 2 * length  # any closer, the single sources would show
points = grid[outside]
scattered = green(points[:, None], boundary, WAVENUMBER) @ sources
errors = abs(scattered - scattered_by_series(points))
print(f"{ELEMENTS} elements, largest error {errors.max():.1e}")

field, error = np.full((2, *grid.shape), np.nan)
field[outside], error[outside] = (incident(points) + scattered).real, errors
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
figure.colorbar(left.pcolormesh(axis, axis, field, cmap="RdBu_r", vmin=-2, vmax=2))
figure.colorbar(right.pcolormesh(axis, axis, error, norm="log"))
for panel, title in ((left, "Total field, of a wave from the left"), (right, "Error against the series")):
    panel.add_patch(plt.Circle((0, 0), 1, color="grey"))
    panel.set(title=title, aspect="equal")
figure.savefig("cylinder.png")
