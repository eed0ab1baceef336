"""Builds the modules that ship inside the package. The wheel's build hook runs this."""

import argparse
import sys
from pathlib import Path

from ..kernels import catalogue
from ..manifest import SHIPPED_MODULES
from ..targets import TARGETS
from .build import build, native_targets
from .toolchain import find_nvcc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isa", type=lambda text: [TARGETS[name] for name in text.split(",")])
    parser.add_argument("--output", type=Path, default=SHIPPED_MODULES)
    args = parser.parse_args()
    targets = args.isa or native_targets() + [TARGETS["cuda"]] * bool(find_nvcc())
    if not args.isa and not find_nvcc():
        print("tvmops: nvcc was not found, so this build is CPU only", file=sys.stderr)
    for built in build(targets, catalogue(), args.output):
        print(f"tvmops: {built.manifest.target}: {built.compiled} compiled, {built.reused} reused", file=sys.stderr)


if __name__ == "__main__":
    main()
