"""Functions of one matrix, each beside the same in PyTorch's own operators, whose derivatives are the reference."""

import pytest

import tvmops

torch = pytest.importorskip("torch")


@tvmops.jit
def radial(x, k, scale):
    return {"wave": tvmops.i0e(x * k) * scale, "energy": tvmops.sum(x * x, 0)}


TWINS = {
    "operator": (lambda x: tvmops.i0e(x * x), lambda x: torch.special.i0e(x * x)),
    "triangle": (lambda x: tvmops.triu(x * x, 1) * x, lambda x: torch.triu(x * x, 1) * x),
    "broadcast": (lambda x: tvmops.vjp(tvmops.tril)(x, x[0] ** 3), lambda x: torch.tril((x[0] ** 3).expand_as(x))),
    "order": (lambda x: tvmops.spherical_jn(0, x * x), lambda x: torch.sin(x * x) / (x * x)),
    "jitted": (
        lambda x: sum(radial(x, x[0], 0.1).values()),
        lambda x: torch.special.i0e(x * x[0]) * 0.1 + (x * x).sum(0),
    ),
}


def positive(*shape, seed=0, dtype=torch.float64):
    return (0.5 + 2 * torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)).to(dtype)


def tensors_of(case, mode="value"):
    """The operator's last array requires a gradient, as does any dy."""
    first = len(case.signature.arrays) - 1
    return [torch.tensor(array, requires_grad=at >= first) for at, array in enumerate(case.arrays(mode))]


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-11)
