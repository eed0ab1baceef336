"""Renews the shipped logs of this machine's CPU: measures what is missing, and then drops what is stale.

It covers the kernels that most calls run: values and first derivatives.
"""

from ..ops import OPERATORS
from . import records, store
from .history import why_stale
from .tuner import tune
from .upkeep import remove_lines

_TRIALS = 4


def main() -> None:
    of_an_order = [name for name, operator in OPERATORS.items() if operator.signature.orders]
    tune(modes="value,vjp", trials=_TRIALS, logs=store.SHIPPED_LOGS)
    result = tune(ops=of_an_order, modes="grad,grad_order", trials=_TRIALS, logs=store.SHIPPED_LOGS)
    device = records.Device(**result["device"])
    for file in records.files_of(store.SHIPPED_LOGS / store.folder_name(device)):
        remove_lines(file, {record.line() for record in records.read(file).records if why_stale(record)})


if __name__ == "__main__":
    main()
