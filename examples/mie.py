"""Fits an absorbing sphere's refractive index to its Mie spectrum by gradient descent.

Needs tvmops[compiler,torch,plot].
"""

import math

import matplotlib.pyplot as plt
import torch

import tvmops

RADIUS, TRUE_INDEX = 0.5, 1.55 + 0.03j  # in micrometres; a positive imaginary part absorbs


@tvmops.jit
def series(m, x, n, inside, inside_below, j, j_below, y, y_below):
    """One fused kernel sums over the orders n (Bohren and Huffman, 4.61, 4.62 and 4.88)."""
    ratio, extinction, scattering = inside_below / inside, 0.0, 0.0
    for factor in (ratio / m + n / x * (1 - 1 / (m * m)), ratio * m):  # electric and magnetic
        regular = factor * j - j_below
        coefficient = regular / (regular + 1j * (factor * y - y_below))
        extinction += coefficient.real
        scattering += coefficient.real**2 + coefficient.imag**2
    return [tvmops.sum((4 * n + 2) / x**2 * each, axis=0) for each in (extinction, scattering)]


def efficiencies(m, x, xp=torch):
    """Of extinction and of scattering, at the size parameters x. `xp` may be numpy."""
    count = int(x.max() + 4.05 * x.max() ** (1 / 3)) + 3
    inside = tvmops.all_orders(tvmops.spherical_jn, count)(m * x)
    j, y = (tvmops.all_orders(f, count)(x) for f in (tvmops.spherical_jn, tvmops.spherical_yn))
    n = xp.arange(1, count, dtype=x.dtype)[:, None]
    return series(m, x, n, inside[1:], inside[:-1], j[1:], j[:-1], y[1:], y[:-1])


if __name__ == "__main__":
    torch.manual_seed(0)
    wavelengths = torch.linspace(0.4, 1.0, 200, dtype=torch.float64)
    sizes = 2 * math.pi * RADIUS / wavelengths
    measured = torch.stack(efficiencies(TRUE_INDEX, sizes)) + 0.01 * torch.randn(2, 200)

    index = torch.tensor(1.45 + 0.1j, dtype=torch.complex128, requires_grad=True)
    optimiser = torch.optim.Adam([index], lr=0.005, betas=(0.7, 0.999))
    for _ in range(120):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(torch.stack(efficiencies(index, sizes)), measured).backward()
        optimiser.step()
    found = index.item()
    print(f"real part: true {TRUE_INDEX.real:.4f}, found {found.real:.4f}")
    print(f"imaginary part: true {TRUE_INDEX.imag:.4f}, found {found.imag:.4f}")

    for name, points, curve in zip(["extinction", "scattering"], measured, efficiencies(found, sizes), strict=True):
        plt.plot(wavelengths, points, ".", color="lightgrey")
        plt.plot(wavelengths, curve, label=name)
    plt.xlabel("Wavelength (µm)")
    plt.ylabel("Efficiency")
    plt.legend()
    plt.savefig("mie.png")
