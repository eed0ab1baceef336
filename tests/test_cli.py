"""What all commands share."""

import argparse
import json
import os
import subprocess
import sys

import pytest

from tvmops import TvmopsError
from tvmops.cli import build_parser, main, verify
from tvmops.cli._options import count
from tvmops.cli._output import print_json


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
    assert [count(text) for text in ("8", "250k", "1.5M", "1e7")] == [8, 250_000, 1_500_000, 10**7]
    for text in ("", "k", "-1", "2.5", "inf", "nan"):
        with pytest.raises(argparse.ArgumentTypeError):
            count(text)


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
