"""Builds the modules that ship inside the package: `tvmops build`, for every CPU of this family and in place."""

import sys

from ..abi.manifest import SHIPPED_MODULES
from ..cli import main

if __name__ == "__main__":
    raise SystemExit(main(["build", "--portable", "--output", str(SHIPPED_MODULES), *sys.argv[1:]]))
