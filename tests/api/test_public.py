"""The public objects: one for each operator, with names, help and pickling."""

import ast
import builtins
import copy
import inspect
import pickle
import pydoc
import tomllib
from pathlib import Path

import numpy as np
import pytest
from runtime_helpers import assert_same_bits, by_kernel, run_python, sample

import tvmops
from tvmops import grad, j0, tril, vjp
from tvmops.abi.kernels import modes_of
from tvmops.api import reference
from tvmops.api.operators import function
from tvmops.ops import OPERATORS


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_is_public_and_documented(name):
    op = getattr(tvmops, name)
    assert name in dir(tvmops) and name in tvmops.__doc__
    assert (name in tvmops.__all__) != hasattr(builtins, name)
    for mode in modes_of(name):
        assert function(name, mode).__name__ == (name if mode == "value" else f"{mode}({name})")
    assert OPERATORS[name].summary in pydoc.render_doc(op)


@pytest.mark.parametrize("name", OPERATORS)
def test_pickling_and_copying_give_the_same_object(name):
    for f in (function(name, mode) for mode in modes_of(name)):
        assert pickle.loads(pickle.dumps(f)) is f
        assert copy.deepcopy(f) is f


def test_a_pickle_loads_in_a_fresh_process():
    code = f"import pickle; print(pickle.loads({pickle.dumps(vjp(j0))!r})(2.0, 3.0))"
    assert float(run_python(code)) == vjp(j0)(2.0, 3.0)


@pytest.mark.parametrize("name", [name for name in OPERATORS if "vjp" in modes_of(name) and "grad2" in modes_of(name)])
def test_each_name_runs_its_own_kernels(name):
    op, x, dy = getattr(tvmops, name), sample(37), sample(37, seed=1)
    assert_same_bits(op(x), by_kernel(name, "value", x))
    assert_same_bits(grad(op, argnums=0)(x), by_kernel(name, "grad", x))
    assert_same_bits(vjp(op)(x, dy), by_kernel(name, "vjp", x, dy))


def test_the_stub_and_the_reference_page_are_current():
    for path, text in reference.files().items():
        assert path.read_text() == text, "run `python -m tvmops.api.reference`"


def test_the_stub_has_the_real_parameters():
    declared = {node.name: node.args for node in ast.parse(reference.stub()).body if isinstance(node, ast.FunctionDef)}
    assert declared.keys() == OPERATORS.keys()
    for name, arguments in declared.items():
        names = [argument.arg for argument in (*arguments.args, arguments.vararg, *arguments.kwonlyargs) if argument]
        assert names == list(inspect.signature(getattr(tvmops, name)).parameters)


def test_signatures():
    assert list(inspect.signature(tvmops.iv).parameters) == ["v", "x", "out"]
    names = [list(inspect.signature(f).parameters) for f in (j0, grad(j0), vjp(j0), tril, vjp(tril))]
    assert names == [["x", "out"], ["x", "out"], ["x", "dy", "out"], ["a", "k", "out"], ["a", "dy", "k", "out"]]
    assert tril.__doc__.startswith("tril(a, k=0, *, out=None)")


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda: grad(np.ones(3)), TypeError, "takes a function"),
        (lambda: grad(tril, argnums=1), ValueError, "argnums must be below 1"),
    ],
)
def test_what_cannot_be_differentiated_says_so(call, error, named):
    with pytest.raises(error, match=named):
        call()


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert tvmops.__version__ == project["version"]
