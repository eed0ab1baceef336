"""The PyTorch examples recover the parameters that made their data."""

import re
import runpy

import pytest
from programs import ROOT

pytest.importorskip("torch")
plt = pytest.importorskip("matplotlib.pyplot")


@pytest.mark.parametrize(("example", "parameters"), [("rician_noise", 2), ("radial_basis", 6), ("mie", 2)])
def test_the_example_recovers_its_parameters(example, parameters, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / f"{example}.py"), run_name="__main__")
    plt.close("all")
    pairs = re.findall(r"true (\S+), found (\S+)", capsys.readouterr().out)
    assert len(pairs) == parameters
    assert [float(found) for _, found in pairs] == pytest.approx([float(true) for true, _ in pairs], rel=0.015)
    assert (tmp_path / f"{example}.png").read_bytes().startswith(b"\x89PNG")
