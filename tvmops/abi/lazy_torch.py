"""tvm-ffi, loaded without the second and the 200 MB that it would spend on importing PyTorch.

It gets a stand-in for PyTorch, which forwards to the real one from the first use. So its PyTorch support is whole
for any other package that needs it later.
"""

import contextlib
import gc
import importlib
import itertools
import sys
import threading
from importlib import metadata
from typing import Any

from .versions import release

# While it loads, a release up to this one asks PyTorch only for its types, and for a DLPack set-up that PyTorch has
# had built in since 2.10, except on ROCm. With any other, PyTorch is imported as usual.
_NEWEST_KNOWN_FFI = (0, 1, 16)
_OLDEST_COMPLETE_TORCH = (2, 10)


class _NoInstances:
    """Stands for torch.Tensor and torch.dtype while there can be neither."""

    __dlpack_c_exchange_api__ = None  # so that tvm-ffi sees no need to add one


class _Placeholder:
    """Stands for one type, such as torch.float32."""


class _LazyTorch:
    __spec__ = None

    def __init__(self) -> None:
        self._is_loading = True
        self._placeholders: dict[str, _Placeholder] = {}
        self._tables: list[dict[Any, Any]] = []

    def loaded(self) -> None:
        """tvm-ffi has made a table by PyTorch's types, which has no name in Python."""
        self._is_loading = False
        referrers = gc.get_referrers(*self._placeholders.values())
        self._tables = [each for each in referrers if type(each) is dict and each is not self._placeholders]

    def __getattr__(self, name: str) -> Any:
        if self._is_loading or not hasattr(sys.modules.get("torch"), "Tensor"):
            if name.startswith("__"):
                raise AttributeError(name)
            if name in ("Tensor", "dtype"):
                return _NoInstances
        if self._is_loading:
            if name == "cuda":
                raise ImportError("PyTorch's streams need no set-up", name="torch")
            return self._placeholders.setdefault(name, _Placeholder())
        torch = importlib.import_module("torch")
        for table, (dtype, placeholder) in itertools.product(self._tables, self._placeholders.items()):
            if placeholder in table and hasattr(torch, dtype):
                table[getattr(torch, dtype)] = table[placeholder]
        self._tables = []
        return getattr(torch, name)


class _ForThisThread(str):
    """A key of sys.modules that other threads do not find, since they may be importing PyTorch just now."""

    __hash__ = str.__hash__

    def __init__(self, name: str) -> None:
        self.thread: int | None = threading.get_ident()

    def __eq__(self, other: object) -> bool:
        return threading.get_ident() == self.thread and super().__eq__(other)


def _torch_can_wait() -> bool:
    if "torch" in sys.modules or "tvm_ffi" in sys.modules:
        return False
    with contextlib.suppress(metadata.PackageNotFoundError):
        torch, ffi = metadata.version("torch"), metadata.version("apache-tvm-ffi")
        if release(torch) >= _OLDEST_COMPLETE_TORCH and "rocm" not in torch and release(ffi) <= _NEWEST_KNOWN_FFI:
            return True
    try:
        importlib.import_module("torch")
    except Exception as error:
        return not isinstance(error, ImportError)  # a broken PyTorch would take tvm-ffi with it
    return False


def _import_beside_lazy_torch() -> None:
    key, torch = _ForThisThread("torch"), _LazyTorch()
    if sys.modules.setdefault(key, torch) is torch:  # type: ignore[arg-type]
        try:
            importlib.import_module("tvm_ffi")
        finally:
            key.thread = None  # now it equals only itself, and never the real one's key
            del sys.modules[key]
            torch.loaded()


if _torch_can_wait():
    _import_beside_lazy_torch()
tvm_ffi = importlib.import_module("tvm_ffi")
