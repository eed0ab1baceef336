"""Exports a Rician likelihood to rician.h and librician.so, for fit.c. Needs tvmops[compiler]."""

import tvmops


def nll(x, nu: float, sigma: float):
    """The mean negative log-likelihood of the samples x."""
    z = x * nu / sigma**2
    return tvmops.mean((x - nu) ** 2 / (2 * sigma**2) - tvmops.log(x / sigma**2 * tvmops.i0e(z)))


tvmops.export_c("rician", {"nll": tvmops.value_and_grad(nll, argnums=(1, 2))}, dtypes=["float32"])
