"""The calls that take either a device and the names of operators, or a function and example arguments."""

from typing import Any

from . import comparison, jitted, tuner


def _is_function(args: tuple[Any, ...]) -> bool:
    return bool(args) and callable(args[0])


def tune(*args: Any, **options: Any) -> dict[str, Any]:
    """Search for faster schedules on this machine. Later calls use the winners, and results never change.

        tune(f, *example_arguments, kwargs=None, dtypes=None, target=None, trials=64)
        tune(target="cpu", ops=None, dtypes=None, trials=64, *, modes=None, fleet=None, device=None)

    The first is for a function from `tvmops.jit`, `grad` and the like, and is measured where its arguments are.
    With none, it gets typical arrays of each of `dtypes`, or of float32. The second is for operators.
    Both take `sample`, your own data to time on: an array or a .npy file, or a tuple with one for each argument.
    They also take `isa`, `seed`, `search`, `timeout` and `logs`, which docs/reference/tuning.md describes.
    """
    return (jitted.tune_function if _is_function(args) else tuner.tune_operators)(*args, **options)


def compare(*args: Any, **options: Any) -> dict[str, Any]:
    """Time the naive, default and tuned schedules side by side, with the winners in `logs` and one's own `schedules`.

        compare(f, *example_arguments, kwargs=None, dtypes=None, target=None)
        compare(target="cpu", ops=None, dtypes=None, *, modes="value")

    The two forms are those of `tune`. Both take `sample`, `isa`, `logs`, `schedules`, `elements`, `rounds`, `timeout`
    and `recorded`, which docs/reference/tuning.md describes.
    """
    return (jitted.compare_function if _is_function(args) else comparison.compare_operators)(*args, **options)


def listings(show: str, *args: Any, **options: Any) -> list[dict[str, Any]]:
    """The "trace" or the "source" (CUDA, or a CPU's assembly) of each schedule that `compare` would time."""
    return (jitted.list_function if _is_function(args) else comparison.list_operators)(show, *args, **options)
