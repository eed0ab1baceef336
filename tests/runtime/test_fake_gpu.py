"""The fake GPU's warps and shared memory: right code runs, and what a real GPU may get wrong ends the process."""

import fake_gpu
import pytest
from programs import run

# Each lane passes its number to its neighbour. The argument breaks one thing.
KERNEL = r"""
#include "prelude.cuh"
extern "C" __global__ void __launch_bounds__(64) pass(int fault, int* out);
extern "C" __global__ void __launch_bounds__(64) pass(int fault, int* out) {
  __shared__ alignas(8) int queue[64];
  int own = threadIdx.x;
  if (fault == 1 && own == 7) return;
  if (fault != 2 || own != 7) queue[own + (fault == 3)] = own;
  if (fault == 4 && own == 7) __ballot_sync(~0u, true);
  else out[own] = __popc(__ballot_sync(fault == 5 ? 1 : ~0u, own % 4 == 0));
  if (fault != 6) __syncwarp(~0u);
  int passed = queue[own ^ (fault == 7 ? 32 : 1)];
  if (fault != 8) __syncwarp(~0u);
  queue[own] = passed;
  __syncthreads();
  out[own] += 100 * queue[63 - own] + 10000 * __shfl_xor_sync(~0u, own, 2);
}
extern "C" __global__ void __launch_bounds__(64) divide(int, int* out);
extern "C" __global__ void __launch_bounds__(64) divide(int, int* out) {
  for (unsigned bits = 0x3f800000 + threadIdx.x; bits < 0x40800000; bits += 64) {
    float x = __builtin_bit_cast(float, bits);
    out[threadIdx.x] += (sqrt_in_range(x) != sqrtf(x)) + (div_in_range(1.f, x) != 1 / x);
    double y = bits % 2 ? x * 1.2345678901234567 : __builtin_nextafter(x, 0);
    out[threadIdx.x] += (sqrt_in_range(y) != sqrt(y)) + (div_in_range(1., y) != 1 / y);
  }
  float tiny = 0x1p-130f, huge = 0x1p127f;
  out[threadIdx.x] += (sqrt_in_range(tiny) == sqrtf(tiny)) + (div_in_range(huge, huge) == 1);
}
"""
LAUNCHER = r"""
#include <dlfcn.h>
#include "entry.h"
#include "threads.h"
int main(int, char** words) {
  int fault = atoi(words[3]), out[64] = {}, *address = out;
  void* arguments[] = {&fault, &address};
  threads::run((Entry*)dlsym(dlopen(words[1], RTLD_NOW), words[2]), 1, 64, arguments);
  for (int each : out) printf("%d ", each);
}
"""


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("threads")
    source, library, launcher = (folder / name for name in ("kernel.cu", "kernel.so", "launcher"))
    source.write_text(KERNEL)
    launcher.with_suffix(".cc").write_text(LAUNCHER)
    run("sh", fake_gpu.HERE / "compile", FAKE_GPU_SOURCE=source, FAKE_GPU_LIBRARY=library)
    run("g++", "-std=c++17", f"-I{fake_gpu.HERE}", launcher.with_suffix(".cc"), "-o", launcher, "-ldl")
    return lambda kernel, fault=0: run(launcher, library, f"{kernel}_entry", fault, check=False)


def test_votes_shuffles_and_barriers_work(launch):
    expected = [8 + 100 * ((63 - own) ^ 1) + 10000 * (own ^ 2) for own in range(64)]
    assert list(map(int, launch("pass").stdout.split())) == expected


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, "misses a collective"),
        (2, "read before it is written"),
        (3, "out of bounds"),
        (4, "misses a collective"),
        (5, "leaves lanes out"),
        (6, "no barrier between"),
        (7, "read before it is written"),
        (8, "no barrier between"),
    ],
)
def test_a_fault_ends_the_process(launch, fault, message):
    done = launch("pass", fault)
    assert done.returncode
    assert message in done.stderr


def test_the_unchecked_division_and_root_are_exact_in_range_and_wrong_outside_it(launch):
    assert launch("divide").stdout.split() == ["0"] * 64
