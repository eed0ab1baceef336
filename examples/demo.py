"""Values, gradients and timings. `./run demo` sets up and runs this."""

import numpy as np
from tabulate import tabulate

import tvmops
from tvmops.cli import main
from tvmops.ops import OPERATORS, Elementwise

x = np.array([0.5, 2.5, 30.0])
functions = {name: getattr(tvmops, name) for name, op in OPERATORS.items() if isinstance(op, Elementwise)}
rows = [[name, *function(x), *tvmops.grad(function)(x)] for name, function in functions.items()]
headers = ["f", *(f"{form}({point:g})" for form in ("f", "f'") for point in x)]
print("\nValues and derivatives, in float64\n")
print(tabulate(rows, headers, tablefmt="github", floatfmt=".9g"))

a = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
print(f"\ntril(a, k=1)\n{tvmops.tril(a, k=1)}")
print(f"\nIts backward pass, for dy = 0.5\n{tvmops.vjp(tvmops.tril)(a, 0.5, k=1)}")

print("\nTimings, beside the libraries that are installed\n", flush=True)
raise SystemExit(main(["bench", "--dtypes", "float32", "--inputs", "uniform", "--rounds", "3"]))
