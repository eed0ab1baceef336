"""The examples that run exported functions: from C, and in a Python that has no compiler."""

import pytest
from programs import ROOT, required, run, run_python
from scipy.stats import rice

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    run_python(EXAMPLES / "export_model.py", cwd=folder)
    return folder


def test_the_c_example_fits_with_only_a_c_compiler(tmp_path):
    run_python(EXAMPLES / "c" / "export.py", cwd=tmp_path)
    source = EXAMPLES / "c" / "fit.c"
    options = "-std=c99", "-pedantic", "-Wall", "-Werror", "-I.", source, "-L.", "-lrician", "-Wl,-rpath,$ORIGIN"
    run(required("cc"), *options, "-o", "fit", cwd=tmp_path)
    nu, sigma, loss = map(float, run("env", "-i", tmp_path / "fit").stdout.split()[1::2])
    x = [1.25, 3.5, 2.75, 4.0, 1.75, 2.5, 3.25, 5.0]
    shape, _, scale = rice.fit(x, floc=0)
    assert (nu, sigma) == pytest.approx((shape * scale, scale), rel=1e-3)
    assert loss == pytest.approx(-rice.logpdf(x, shape, 0, scale).mean(), rel=1e-5)


def test_inference_recovers_the_signal_without_the_compiler(folder):
    program = "import sys, runpy; sys.modules.update(tvm=None, torch=None); runpy.run_path(sys.argv[1])"
    printed = run_python("-c", program, EXAMPLES / "inference.py", cwd=folder, TVMOPS_HOME=folder / "home").stdout
    plain, fitted, noise = (float(line.split()[-1]) for line in printed.splitlines())
    assert fitted < 0.07 < 0.2 < plain and noise == pytest.approx(1, abs=0.01)
    assert (folder / "inference.png").stat().st_size > 5000
