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


_AVX2 = ("AVX", "AVX2", "FMA3", "F16C")

# Best first.
TARGETS = {
    target.name: target
    for target in (
        Target("avx512", "x86_64", (*_AVX2, "AVX512F", "AVX512VL", "AVX512BW", "AVX512DQ"), 64),
        Target("avx2", "x86_64", _AVX2, 32),
        Target("x86-64", "x86_64", (), 16),
        Target("aarch64", "aarch64", (), 16),
        Target("cuda", None, (), 16),
    )
}
CUDA_ARCHITECTURES = ("sm_80", "sm_90")
