"""The instruction sets that modules are built for."""

from typing import NamedTuple


class Target(NamedTuple):
    name: str
    machine: str | None  # as platform.machine() names it; None for a GPU
    features: tuple[str, ...]  # as numpy's __cpu_features__ names them
    vector_bytes: int

    @property
    def device(self) -> str:
        return "cpu" if self.machine else "cuda"

    @property
    def has_masks(self) -> bool:
        """Whether any vector instruction can leave lanes alone, which makes a select nearly free."""
        return self.name == "avx512"


# The levels of the x86-64 psABI, which are what LLVM compiles for. AVX counts as present only with XSAVE.
_V2 = ("CX16", "LAHF", "POPCNT", "SSE3", "SSSE3", "SSE41", "SSE42")
_V3 = ("AVX", "AVX2", "BMI", "BMI2", "F16C", "FMA3", "LZCNT", "MOVBE", *_V2)
_V4 = ("AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL", *_V3)

# Best first.
TARGETS = {
    target.name: target
    for target in (
        Target("avx512", "x86_64", _V4, 64),
        Target("avx2", "x86_64", _V3, 32),
        Target("x86-64", "x86_64", (), 16),
        Target("aarch64", "aarch64", (), 16),
        Target("cuda", None, (), 16),
    )
}
CUDA_ARCHITECTURES = ("sm_80", "sm_90")
PTX = "compute_75"
"""Among architectures, it asks for code that the driver can compile for any GPU from sm_75 on."""
NVRTC = "nvidia-cuda-nvrtc-cu12"


def nvrtc_version() -> str | None:
    """Of the package that compiles for CUDA, or None if it is not installed."""
    import importlib.metadata

    try:
        return importlib.metadata.version(NVRTC)
    except importlib.metadata.PackageNotFoundError:
        return None
