"""Compile modules: by default for this CPU, and for CUDA if NVRTC is installed.

They are written to TVMOPS_HOME/modules, where they come before those in the package. Only what changed is compiled,
and a build of some kernels adds to the module that is there. It needs the extra tvmops[compiler].
"""

import argparse
import importlib.util
import shutil
import sys
from pathlib import Path
from typing import Any

from ..abi.errors import TvmopsError, compiler_missing
from ..abi.kernels import catalogue
from ..abi.manifest import home, user_modules
from ..abi.targets import CUDA_ARCHITECTURES, TARGETS, Target, nvrtc_version
from ..runtime.host import this_host
from ..runtime.modules import best_target
from ..tooling.output import print_json, table
from ._options import list_of, names_from

_COMPILER_MODULES = ("tvm", "filelock", "flint")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", choices=("cpu", "cuda"), help="default: both, or cpu if NVRTC is not installed")
    parser.add_argument(
        "--isa", type=names_from(TARGETS), metavar="A,B", help=f"exactly these targets, of {', '.join(TARGETS)}"
    )
    parser.add_argument(
        "--portable", action="store_true", help="every instruction set of this CPU's family, not only the best it runs"
    )
    parser.add_argument(
        "--arch",
        type=list_of(str),
        metavar="A,B",
        help=f"CUDA architectures; by default {','.join(CUDA_ARCHITECTURES)}",
    )
    parser.add_argument(
        "--output", type=Path, metavar="FOLDER", help="where to write them; by default TVMOPS_HOME/modules"
    )
    parser.add_argument(
        "--compress", action="store_true", help="store the cuda and x86-64 libraries compressed, as a wheel does"
    )


def run(args: argparse.Namespace) -> int:
    if missing := [name for name in _COMPILER_MODULES if importlib.util.find_spec(name) is None]:
        raise compiler_missing(", ".join(missing))
    kernels, targets = catalogue(args.ops, args.dtypes), _targets(args)
    if not kernels:
        raise TvmopsError("none of these operators has a kernel of these types")

    from ..tuning.build import build

    root = (args.output or user_modules()).absolute()
    modules: list[dict[str, Any]] = [
        {
            "target": built.manifest.target,
            "architectures": built.manifest.architectures,
            "kernels": len(built.manifest.kernels),
            "compiled": built.compiled,
            "reused": built.reused,
            "folder": str(built.folder),
        }
        for built in build(targets, kernels, root, args.arch or CUDA_ARCHITECTURES, args.compress)
    ]
    references = _install_reference_table(root)
    if args.json:
        print_json({"modules": modules, "references": str(references)})
    else:
        rows = [[" ".join([target, *gpus]), *rest] for target, gpus, *rest in map(dict.values, modules)]
        print(table(rows, ["module", "kernels", "files compiled", "files reused", "folder"]))
    return 0


def _targets(args: argparse.Namespace) -> list[Target]:
    from ..compiler.cuda import nvrtc

    if args.isa:
        targets = [TARGETS[name] for name in args.isa]
        if others := [target.name for target in targets if args.target not in (None, target.device)]:
            raise TvmopsError(f"--isa {','.join(others)} contradicts --target {args.target}")
    else:
        targets = [] if args.target == "cuda" else _cpu_targets(args.portable)
        if args.target == "cuda" or (args.target is None and (args.arch or nvrtc_version())):
            nvrtc.require()
            targets.append(TARGETS["cuda"])
        elif args.target is None:
            print("tvmops build: the extra tvmops[cuda] is not installed, so this build is CPU only", file=sys.stderr)
    if args.arch and TARGETS["cuda"] not in targets:
        raise TvmopsError("--arch is for CUDA, which this build leaves out")
    return targets


def _cpu_targets(portable: bool) -> list[Target]:
    from ..tuning.build import native_targets

    host, family = this_host(), native_targets()
    if not family:
        raise TvmopsError(f"there is no CPU target for {host.machine}")
    return family if portable else [best_target("cpu")]


def _install_reference_table(folder: Path) -> Path:
    """It is made in the object cache, so that builds into different folders compute it once."""
    from ..accuracy.table import write_reference_table

    cached = write_reference_table(home() / "objects")
    return shutil.copyfile(cached, folder / cached.name)
