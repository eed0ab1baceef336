"""Exports a Rician likelihood to rician.tvmops, for inference.py. Needs tvmops[compiler]."""

import tvmops


def nll(x, nu, sigma):
    z = x * nu / sigma**2
    return (x - nu) ** 2 / (2 * sigma**2) - tvmops.log(x / sigma**2 * tvmops.i0e(z))


def step(x, nu, sigma):
    """One step of Fisher scoring for each row of x, with the information that a Gaussian would have."""
    by_nu, by_sigma = tvmops.grad(lambda nu, sigma: tvmops.mean(nll(x, nu, sigma), -1), (0, 1))(nu, sigma)
    return nu - sigma**2 * by_nu, sigma - sigma**2 / 2 * by_sigma


tvmops.export("rician.tvmops", {"nll": nll, "step": step}, dtypes=["float32"], targets=["cpu"], gradients=False)
