"""Runs tensor expressions beside the same function in PyTorch."""

import numpy as np
import torch
from tvm import te, tirx

import tvmops.te


def c(value, dtype="float64"):
    return tirx.const(value, dtype)


def placeholders(shapes, sizes, dtype="float64"):
    """Shapes are strings with a letter for each axis. `sizes` is "int32", "int64", or the value of each letter."""
    letters = {letter for shape in shapes for letter in shape}
    extents = {letter: te.var(letter, sizes) for letter in letters} if isinstance(sizes, str) else sizes
    return [te.placeholder([extents[letter] for letter in shape], dtype, f"in{i}") for i, shape in enumerate(shapes)]


def arrays(shapes, sizes, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.standard_normal([sizes[letter] for letter in shape]), dtype) for shape in shapes]


def axis(extent):
    return te.reduce_axis((0, extent), "k")


def with_gradients(output, inputs, order=1):
    """A program of the inputs and a head. At order 2, the sum of each first gradient's squares is differentiated."""
    head = te.placeholder(output.shape, output.dtype, "head")
    results = [output, *tvmops.te.gradient(output, inputs, head)]
    if order == 2:
        results += [second for first in results[1:] for second in tvmops.te.gradient(first, [*inputs, head], first)]
    return tvmops.te.compile([*inputs, head], results)


def torch_gradients(output, inputs, head, keep=False):
    if not output.requires_grad:
        return [torch.zeros_like(x) for x in inputs]
    return torch.autograd.grad(output, inputs, head, create_graph=keep, retain_graph=True, materialize_grads=True)


def check(program, function, values, tolerance=1e-11):
    """Compares a program from `with_gradients` with PyTorch's autograd."""
    inputs = [torch.tensor(value, requires_grad=True) for value in values]
    output = function(*inputs)
    head = np.asarray(np.random.default_rng(1).standard_normal(output.shape), values[0].dtype)
    actual, weights = program(*values, head), torch.tensor(head, requires_grad=True)
    expected = [output, *torch_gradients(output, inputs, weights, keep=True)]
    if len(actual) > len(expected):
        expected += [x for first in expected[1:] for x in torch_gradients(first, [*inputs, weights], first.detach())]
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        np.testing.assert_allclose(got, wanted.detach(), tolerance, tolerance, err_msg=f"result {number}", strict=True)
    return head, actual


def matmul(A, B):
    k = axis(A.shape[1])
    return te.compute((A.shape[0], B.shape[1]), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k))


def convolution(X, W, stride=2, dilation=3, padding=2):
    """With the padding as a condition of the sum."""
    (n, channels, *sizes), (filters, _, *taps) = X.shape, W.shape
    outputs = [(size + 2 * padding - dilation * (k - 1) - 1) // stride + 1 for size, k in zip(sizes, taps, strict=True)]
    ch, ky, kx = axis(channels), axis(taps[0]), axis(taps[1])

    def element(b, f, y, x):
        row, column = y * stride + ky * dilation - padding, x * stride + kx * dilation - padding
        inside = tirx.all(row >= 0, row < sizes[0], column >= 0, column < sizes[1])
        return te.sum(X[b, ch, row, column] * W[f, ch, ky, kx], axis=[ch, ky, kx], where=inside)

    return te.compute((n, filters, *outputs), element)
