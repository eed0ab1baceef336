"""What all commands share."""

import argparse
import json
import os
import subprocess
import sys

import pytest

from tvmops import TvmopsError
from tvmops.cli import build_parser, main, tune, verify
from tvmops.cli._options import count
from tvmops.tooling.output import figure, print_json


def test_lists_tolerate_case_spaces_and_stray_commas():
    args = build_parser().parse_args(["verify", "--ops", " J0, y1,j0,", "--dtypes", "Float32,", "--target", "CPU"])
    assert (args.ops, args.dtypes, args.target, args.json) == (["j0", "y1"], ["float32"], "cpu", False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["verify", "--ops", "j0,j9"], ["j9", "k1e"]),
        (["verify", "--dtypes", "float8"], ["float8", "bfloat16"]),
        (["verify", "--ops", ","], ["at least one"]),
        (["verify", "--samples", "0"], ["positive"]),
        (["bench", "--shapes", "1500"], ["1500x1500"]),
        ([], ["command"]),
    ],
)
def test_bad_arguments_are_explained(arguments, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    message = capsys.readouterr().err
    assert all(word in message for word in words)


def test_one_commands_default_does_not_leak_into_another():
    parser = build_parser()
    assert parser.parse_args(["bench"]).dtypes == ["float32", "float64"]
    assert parser.parse_args(["verify"]).dtypes is None


def test_counts():
    assert [count(text) for text in ("8", "250K", "1.5m", "1E7", "1_000")] == [8, 250_000, 1_500_000, 10**7, 1000]
    assert [count(f"{n / 100}M") for n in range(1, 2000)] == [n * 10_000 for n in range(1, 2000)]
    for text in ("", "k", "-1", "2.5", "inf", "nan", "1.0001k", "1e30", "1e999999999", "9e999999k"):
        with pytest.raises(argparse.ArgumentTypeError):
            count(text)


def test_names_and_choices_ignore_case_but_paths_keep_it(monkeypatch):
    seen = []
    monkeypatch.setattr(tune, "run", seen.append)
    main(["Tune", "--ISA", "AVX2", "--Search=Random", "--Logs=My/Logs"])
    assert (seen[0].isa, seen[0].search, str(seen[0].logs)) == ("avx2", "random", "My/Logs")


@pytest.mark.parametrize(
    "arguments",
    [
        "bench --sizes 1e30",
        "bench --sizes 8,900G",
        "bench --functions --sizes 900G",
        "bench --ops tril --shapes 1Mx1M",
        "bench --ops tril --shapes " + "x".join(["1"] * 99),
        "bench --rounds 1e12",
        "verify --samples 1e15",
        "compare --ops j0 --sizes 1e13",
        "tune --trials 1e18",
    ],
)
def test_absurd_sizes_are_refused_in_one_line(arguments, capsys):
    with pytest.raises(SystemExit, match=r"[12]"):
        sys.exit(main(arguments.split()))
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_a_figure_may_be_zero_or_negative():
    """As what a call adds to its floor is, when the floor is timed in a busy moment."""
    assert list(map(figure, (1234.5, 0.012345, 0.0, -0.25, None))) == ["1234", "0.0123", "0.00", "-0.250", ""]


def test_json_is_strict(capsys):
    print_json({"errors": (float("inf"), float("nan"), 1.5)})
    assert json.loads(capsys.readouterr().out) == {"errors": ["inf", "nan", 1.5]}


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(TvmopsError("no module"), 1, "tvmops verify: error: no module\n"), (KeyboardInterrupt(), 130, "")],
)
def test_failures_leave_no_traceback(error, status, message, monkeypatch, capsys):
    def fail(args):
        raise error

    monkeypatch.setattr(verify, "run", fail)
    assert main(["verify"]) == status
    assert capsys.readouterr() == ("", message)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tvmops", "verify", "--ops", "sqrt"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")
