// Lets g++ compile a generated .cu file as it stands, for the fake driver.
#include "entry.h"

#define __global__
#define __device__
#define __constant__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __ldca(address) *(address)
#define __ldcg(address) *(address)
#define __stcg(address, value) (*(address) = (value))
#define __stwb(address, value) (*(address) = (value))
#define fma __builtin_fma
#define fmaf __builtin_fmaf
#define sqrt __builtin_sqrt
#define sqrtf __builtin_sqrtf
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
static Gpu* gpu;
#define blockIdx gpu->block
#define threadIdx gpu->thread

template <typename T> T min(T a, T b) { return b < a ? b : a; }
template <typename T> T max(T a, T b) { return a < b ? b : a; }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

inline float __half2float(unsigned short half) {
  int exponent = half >> 10 & 31, fraction = half & 1023;
  float size = exponent == 31 ? (fraction ? __builtin_nanf("") : __builtin_inff())
               : exponent     ? __builtin_ldexpf(1024 + fraction, exponent - 25)
                              : __builtin_ldexpf(fraction, -24);
  return half >> 15 ? -size : size;
}

inline unsigned short __float2half_rn(float x) {
  if (x != x) return 0x7fff;
  unsigned bits = __float_as_uint(x), sign = bits >> 16 & 0x8000;
  if (fabsf(x) >= 65520) return sign | 0x7c00;
  int exponent = max(int(bits >> 23 & 255) - 127, -14);
  return sign | ((exponent + 14 << 10) + int(__builtin_rintf(__builtin_ldexpf(fabsf(x), 10 - exponent))));
}

inline int __double2hiint(double x) { return __builtin_bit_cast(unsigned long, x) >> 32; }
inline int __double2loint(double x) { return __builtin_bit_cast(unsigned long, x); }
inline double __hiloint2double(int high, int low) { return __builtin_bit_cast(double, (unsigned long)high << 32 | unsigned(low)); }

// The hardware's estimates, as PTX describes them. Subnormal operands and results count as zero, and a float64 has only
// its upper word. Their last bit is not published; here it is the nearest, which PTX allows.
inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? x * 0 : x; }
inline double upper_word(double x) { return fabs(x) < 0x1p-1022 ? x * 0 : __hiloint2double(__double2hiint(x), 0); }
inline float reciprocal_estimate(float x) { return flushed(1 / flushed(x)); }
inline float inverse_root_estimate(float x) { return 1 / sqrt(flushed(x)); }
inline double reciprocal_estimate(double x) { return upper_word(1 / upper_word(x) * (1 + 0x1p-22)); }
inline double inverse_root_estimate(double x) { return upper_word(1 / sqrt(upper_word(x))); }

#define __syncthreads() gpu->meet(Collective::sync_block, __LINE__, ~0u, 0, 0)
#define __syncwarp(mask) gpu->meet(Collective::sync_warp, __LINE__, mask, 0, 0)
#define __ballot_sync(mask, holds) unsigned(gpu->meet(Collective::ballot, __LINE__, mask, holds, 0))
#define __all_sync(mask, holds) int(__ballot_sync(mask, holds) == ~0u)
#define __shfl_sync(...) shuffled(Collective::shuffle, __LINE__, __VA_ARGS__)
#define __shfl_xor_sync(...) shuffled(Collective::shuffle_xor, __LINE__, __VA_ARGS__)
#define __shfl_down_sync(...) shuffled(Collective::shuffle_down, __LINE__, __VA_ARGS__)

template <typename T> T shuffled(Collective collective, int line, unsigned mask, T value, unsigned lane) {
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = gpu->meet(collective, line, mask, bits, lane);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// `compile` puts this in place of each __shared__ array, so that the driver sees every access.
template <typename T, long length> struct Shared {
  T values[length];
  Cell cells[length];

  struct Element {
    Shared& array;
    long index;
    operator T() { return gpu->touch(array.cells, length, index, false), array.values[index]; }
    void operator=(T value) { gpu->touch(array.cells, length, index, true), array.values[index] = value; }
  };
  Element operator[](long index) { return {*this, index}; }
};

template <typename... Parameters, unsigned long... place>
void call_with(void (*kernel)(Parameters...), void** arguments, Places<place...>) {
  kernel(*static_cast<Parameters*>(arguments[place])...);
}

template <auto kernel, typename... Parameters>
constexpr Entry entry_of(void (*)(Parameters...)) {
  auto run_thread = [](Gpu* own, void** arguments) {
    gpu = own;
    call_with(kernel, arguments, Places<__integer_pack(sizeof...(Parameters))...>{});
  };
  return {run_thread, sizeof...(Parameters), {sizeof(Parameters)...}};
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
