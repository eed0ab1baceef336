"""A jitted function follows what it reads from outside, as the plain function does."""

import dataclasses
import functools
import gc
import math
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from graph_helpers import assert_same_bits, compiling_nothing, rician

import tvmops
from tvmops import grad, jit, vmap
from tvmops.api.functions import python_function
from tvmops.api.recording.closed import prove

X = np.array([1.0, 2.0])
SCALE = 0.1


def scaled(x):
    return x * SCALE


@dataclasses.dataclass(slots=True, weakref_slot=True)
class Model:
    options: dict

    @property
    def scale(self):
        return self.options["scale"]

    @jit
    def jitted(self, x):
        return x * self.scale

    def __call__(self, x):
        return x * self.scale


def test_a_new_value_is_seen_by_every_path_and_compiles_nothing_more(monkeypatch):
    cell, model, space, array = 0.1, Model({"scale": 0.1}), SimpleNamespace(a=0.1), np.zeros(10_000)
    inner, items, this = jit(scaled), [0.0] * 300, sys.modules[__name__]

    def defaults(x, a=0.1):
        return x * a

    def named(x, *, a=0.1):
        return x * a

    def attributed(x):
        return x * attributed.T

    partial = functools.partial(named, a=0.1)
    functions = [
        *(inner, model.jitted, *map(jit, (model, defaults, named, attributed, partial))),
        jit(lambda x: x * cell),
        jit(lambda x: (lambda: x * cell)()),
        jit(lambda x: inner(x)),
        jit(lambda x: model.jitted(x)),
        jit(lambda x: x * this.SCALE),
        jit(lambda x: x * globals()["SCALE"]),
        jit(lambda x, given=model.options: x * (given or {}).get("scale")),
        jit(lambda x: x * math.fsum(items)),
        jit(lambda x: x * array.sum()),
        jit(functools.partial(lambda holder, x: x * holder.a, space)),
        functools.partial(jit(lambda f, x: f(x)), scaled),
    ]

    def check(value):
        nonlocal cell
        cell = model.options["scale"] = space.a = items[-1] = array[-1] = attributed.T = partial.keywords["a"] = value
        defaults.__defaults__, named.__kwdefaults__["a"] = (value,), value
        monkeypatch.setitem(globals(), "SCALE", value)
        for f in functions * 20:
            assert_same_bits(f(X), X * value)

    check(0.1)
    with compiling_nothing():
        for value in (0.2, 2, 0.5, 0.0, np.float64(3), np.int64(4) * 1.0, math.inf, 10**20):
            check(value)


def test_a_function_or_a_builtin_may_be_rebound(monkeypatch):
    def helper(x):
        return x + x

    f = jit(lambda x: helper(abs(x)))
    assert f(-X).tolist() == f(-X).tolist() == [2, 4]
    helper.__code__ = (lambda x: x * x).__code__
    assert f(-X).tolist() == [1, 4]
    helper = tvmops.abs
    assert f(-X).tolist() == [1, 2]
    helper = lambda x: x  # noqa: E731
    monkeypatch.setitem(globals(), "abs", helper)
    assert f(-X).tolist() == [-1, -2]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_an_array_may_be_replaced_or_written_to(library):
    array = pytest.importorskip(library).asarray
    x, w = array(X), array(X.copy())
    plain, derived = jit(lambda x: x * w), jit(lambda x: x * (w + 1))
    for turn in range(3):
        assert (plain(x) == x * w).all() and (derived(x) == x * (w + 1)).all() and (grad(plain)(x) == w).all()
        if turn:
            w = w * 3
        else:
            w += 1

    def writing(x):
        before = x * w + w
        w[0] = 0
        return before * w[1] + w

    w = array(X.copy())
    assert jit(writing)(x).tolist() == [4, 14]


def test_effects_and_random_numbers_happen_at_every_call():
    calls, rngs = [], [np.random.default_rng(0) for _ in range(2)]

    def noisy(rng, x):
        calls.append(x.dtype)
        return x * rng.normal() + rng.normal(size=2)

    f = jit(functools.partial(noisy, rngs[0]))
    for _ in range(3):
        assert_same_bits(f(X), noisy(rngs[1], X))
    assert calls == [X.dtype] * 6


def looped(x, sizes=(1, 2), *, order=None):
    terms = [tvmops.where(x > n, x, -x) ** 2 for n in sizes if order is None]
    total = sum(term * math.sqrt(i + np.pi) for i, term in enumerate(terms))
    total += grad(tvmops.j0)(x).astype(np.float32).mean()
    return {"total": total}


@pytest.mark.parametrize("f", [rician, scaled, looped, vmap(grad(jit(rician))), functools.partial(rician, 1.0)])
def test_closed_functions_are_proved_so(f):
    proof = prove(f)
    assert proof.holds() and not proof.has_arrays


def counting(x):
    global SCALE
    SCALE += 1


def importing(x):
    import random

    return x * random.random()


def catching(x):
    try:
        return float(x)
    except TypeError:
        return x


@pytest.mark.parametrize(
    "f",
    [
        *(counting, importing, catching, Model({}), Model({}).__call__),
        lambda x: x * np.random.random(),
        lambda x: x * tvmops.get_num_threads(),
        lambda x: x * scaled.__globals__["SCALE"],
        lambda x: x * (n for n in ()).gi_frame.f_globals["SCALE"],
        lambda x: x * eval("SCALE"),
        lambda x: [print(x) for _ in range(2)],
        lambda x, s: x * ((s > 0) is True),
        lambda x, items=([],): x * len(items[0]),
        lambda x: tvmops.j0(X, out=X) * x,
    ],
)
def test_any_other_function_is_not(f):
    assert prove(f) is None


def test_a_closed_function_is_recorded_once_for_each_signature(monkeypatch):
    f = jit(lambda x, a, axis, flag: tvmops.sum(scaled(x) * (a * a), axis, flag), static_argnums=2)
    calls = [
        (x, 2.0, axis, flag) for x in (np.eye(2) + X, np.eye(3)[1:]) for axis in (0, (1,)) for flag in (True, False)
    ]
    for args in calls[:4]:
        f(*args)
    monkeypatch.setattr(python_function, "Recording", None)
    for x, _, *rest in calls * 2:
        assert_same_bits(f(x, 0.3, *rest), f.__wrapped__(x, 0.3, *rest))


def test_nothing_keeps_a_dropped_object_alive():
    weights = X.copy()
    model, f, g = Model({"scale": weights}), jit(lambda h, x: h(x)), jit(lambda x: x * weights)
    references = [weakref.ref(model), weakref.ref(weights)]
    for call in (model.jitted, functools.partial(f, model), grad(model), g) * 2:
        call(X)
    call = model = weights = None
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_module_trains_after_a_validation_pass():
    torch = pytest.importorskip("torch")

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.log_k = torch.nn.Parameter(torch.zeros(()))

        def forward(self, x):
            return tvmops.j0(x * self.log_k.exp()) * (2 if self.training else 1)

    net, x = torch.nn.Sequential(Layer()), torch.ones(3)
    f = jit(net)
    for is_training in (False, True, False, True):
        net.train(is_training)[0].log_k.data.add_(0.25)
        with torch.set_grad_enabled(is_training):
            found, expected = f(x), net(x)
        assert torch.equal(found, expected) and found.requires_grad == is_training
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), net[0].log_k) for y in (found, expected)))


def test_a_change_of_grad_mode_inside_is_followed_or_refused():
    torch = pytest.importorskip("torch")
    frozen, x = torch.no_grad()(lambda x: x * x), torch.ones(2, requires_grad=True)
    assert not jit(frozen)(x).requires_grad
    assert jit(lambda x: frozen(x) * x)(x.detach()).tolist() == [1, 1]
    with pytest.raises(TypeError, match="no_grad"):
        jit(lambda x: frozen(x) * x)(x)
