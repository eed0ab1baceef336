"""Every Python example in the README and the docs runs. The blocks of one page share their names, in order."""

import re
import runpy
from pathlib import Path

import pytest
from programs import ROOT, run, run_python

BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
ALL_PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [page for page in ALL_PAGES if BLOCK.search(page.read_text())]


def examples_of(page: Path):
    """The code alone, on the lines that it has in the page, so that a traceback points there."""
    text, code = page.read_text(), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    # In its own process, because an example may register an operator or change a setting.
    program = f"exec(compile({examples_of(page)!r}, {str(page)!r}, 'exec')); print('finished')"
    assert run_python("-c", program, cwd=tmp_path, TVMOPS_HOME=tmp_path / "home").stdout.endswith("finished\n")


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], path


def test_the_page_of_commands_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "write_commands.py"))
    assert script["PAGE"].read_text() == script["page"](), "run python docs/write_commands.py"


def test_the_demo_prints_values_gradients_and_timings_on_about_one_screen(tmp_path):
    printed = run_python(ROOT / "examples" / "demo.py", cwd=tmp_path).stdout
    values, _, timings = printed.partition("ns an element")
    assert "0.938469807" in values  # j0(0.5)
    assert "-0.242268458" in values  # its slope
    assert re.search(r"^\| k1 +\| \d", timings, re.MULTILINE)
    assert len(printed.splitlines()) < 40


def test_the_script_explains_itself():
    done = run(ROOT / "run", check=False)
    assert done.returncode == 2
    assert "./run demo" in done.stderr
