"""Layers of neural networks and other common graphs, against PyTorch and finite differences."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from te_graphs import arrays, axis, c, check, convolution, matmul, placeholders, with_gradients
from tvm import te, tirx, topi


def pool(kind):
    return lambda X: topi.nn.pool2d(X, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1), kind, count_include_pad=False)


def layer_norm(X, G, B):
    (m, n), k = X.shape, axis(X.shape[1])
    mean = te.compute((m,), lambda i: te.sum(X[i, k] / n.astype(X.dtype), axis=k))
    variance = te.compute((m,), lambda i: te.sum(te.power(X[i, k] - mean[i], 2) / n.astype(X.dtype), axis=k))
    return te.compute((m, n), lambda i, j: (X[i, j] - mean[i]) * te.rsqrt(variance[i] + c(1e-5, X.dtype)) * G[j] + B[j])


def running_sum(X):
    def element(i):
        k = te.reduce_axis((0, i + 1))
        return te.sum(X[k], axis=k)

    return te.compute(X.shape, element)


def masked_minimum(A):
    k = te.reduce_axis((1, A.shape[1]))
    return te.compute(A.shape[:1], lambda i: te.min(A[i, k], axis=k, where=tirx.any(k == 1, A[i, k] > A[i, 0])))


def torch_masked_minimum(a):
    return torch.where((a > a[:, :1]) | (torch.arange(a.shape[1]) == 1), a, np.inf)[:, 1:].amin(1)


def flatten(X):
    a, b, d = X.shape
    return te.compute((a * b * d,), lambda i: te.sin(X[i // (b * d), i % (b * d) // d, i % d]))


def functions(X):
    def element(i):
        x, size = X[i], te.abs(X[i]) + c(0.5)
        return te.tanh(x) * te.cos(x) + te.sigmoid(x) * te.log(size) + te.power(size, x) - te.exp(x)

    return te.compute(X.shape, element)


def torch_functions(x):
    return x.tanh() * x.cos() + x.sigmoid() * (x.abs() + 0.5).log() + (x.abs() + 0.5) ** x - x.exp()


SIZES = {"m": 5, "n": 37, "k": 19, "b": 2, "c": 3, "h": 9, "w": 21, "f": 5, "r": 3, "s": 2}
OTHER_SIZES = {"m": 34, "n": 3, "k": 2, "b": 1, "c": 2, "h": 6, "w": 4, "f": 1, "r": 2, "s": 3}
# name: the inputs' axes, the graph, PyTorch's function, the type of the sizes (None for constants), the highest order
GRAPHS = {
    "matmul": (["mk", "kn"], matmul, torch.matmul, "int64", 2),
    "dense and relu": (
        ["mk", "nk"],
        lambda X, W: topi.nn.relu(topi.nn.dense(X, W)),
        lambda x, w: F.linear(x, w).relu(),
        "int32",
        1,
    ),
    "softmax": (["mn"], topi.nn.softmax, lambda x: x.softmax(-1), "int32", 2),
    "log softmax": (["mn"], topi.nn.log_softmax, lambda x: x.log_softmax(-1), None, 1),
    "convolution": (["bchw", "fcrs"], convolution, lambda x, w: F.conv2d(x, w, None, 2, 2, 3), "int64", 1),
    "topi convolution": (
        ["bchw", "fcrs"],
        lambda X, W: topi.nn.conv2d_nchw(X, W, 1, 1, 1),
        lambda x, w: F.conv2d(x, w, None, 1, 1),
        None,
        2,
    ),
    "max pool": (["bchw"], pool("max"), lambda x: F.max_pool2d(x, 3, 2, 1), None, 1),
    "average pool": (["bchw"], pool("avg"), lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), None, 1),
    "adaptive pool": (
        ["bchw"],
        lambda X: topi.nn.adaptive_pool(X, (4, 5), "avg"),
        lambda x: F.adaptive_avg_pool2d(x, (4, 5)),
        None,
        1,
    ),
    "layer norm": (["mn", "n", "n"], layer_norm, lambda x, g, b: F.layer_norm(x, g.shape, g, b), "int64", 1),
    "running sum": (["n"], running_sum, lambda x: x.cumsum(0), "int32", 2),
    "masked minimum": (["mn"], masked_minimum, torch_masked_minimum, "int64", 1),
    "flatten": (["mnk"], flatten, lambda x: x.flatten().sin(), "int64", 2),
    "reshape": (["mnk"], lambda X: topi.reshape(X, X.shape[::-1]), lambda x: x.reshape(x.shape[::-1]), "int32", 1),
    "concatenate": (
        ["mn", "mk"],
        lambda A, B: topi.concatenate([A, B, A], 1),
        lambda a, b: torch.cat([a, b, a], 1),
        "int64",
        1,
    ),
    "mirror": (
        ["bchw"],
        lambda X: topi.nn.mirror_pad(X, [0, 0, 2, 1], [0, 0, 1, 2], "REFLECT"),
        lambda x: F.pad(x, (1, 2, 2, 1), "reflect"),
        None,
        1,
    ),
    "einsum": (["nn", "nm"], lambda A, B: topi.einsum("ii,ij->j", A, B), lambda a, b: a.diag() @ b, None, 1),
    "functions": (["n"], functions, torch_functions, "int64", 2),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_value_and_gradients(name):
    shapes, graph, function, size_type, order = GRAPHS[name]
    inputs = placeholders(shapes, size_type or SIZES)
    program = with_gradients(graph(*inputs), inputs, order)
    for sizes in [SIZES, *[OTHER_SIZES] * bool(size_type)]:
        values, direction, step = arrays(shapes, sizes), arrays(shapes, sizes, seed=2), 1e-7
        head, (_, *slopes) = check(program, function, values)
        ahead, behind = (
            program(*(x + sign * step * d for x, d in zip(values, direction, strict=True)), head)[0] for sign in (1, -1)
        )
        along = sum(np.vdot(slope, d) for slope, d in zip(slopes, direction, strict=False))
        assert along == pytest.approx(np.vdot(head, ahead - behind) / (2 * step), rel=1e-5, abs=1e-5)
