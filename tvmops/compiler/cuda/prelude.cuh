// All that a generated kernel needs, so that NVRTC reads no other header. Halves are stored as their bits.
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using uchar = uint8_t;
using ushort = uint16_t;
using uint = uint32_t;

#define __ushort_as_half(bits) (bits)
#define __half_as_ushort(bits) (bits)
#define __bfloat16_as_ushort(bits) (bits)

#ifdef __CUDA_ARCH__
__device__ inline float __half2float(ushort half) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(half));
  return wide;
}

__device__ inline ushort __float2half_rn(float wide) {
  ushort half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(wide));
  return half;
}

#define ESTIMATE(name, type, constraint, instruction)                \
  __device__ inline type name(type x) {                              \
    type r;                                                          \
    asm(instruction " %0, %1;" : "=" constraint(r) : constraint(x)); \
    return r;                                                        \
  }
ESTIMATE(reciprocal_estimate, float, "f", "rcp.approx.ftz.f32")
ESTIMATE(reciprocal_estimate, double, "d", "rcp.approx.ftz.f64")
ESTIMATE(inverse_root_estimate, float, "f", "rsqrt.approx.ftz.f32")
ESTIMATE(inverse_root_estimate, double, "d", "rsqrt.approx.ftz.f64")
#endif

__device__ inline ushort __float2bfloat16_rn(float wide) {
#if __CUDA_ARCH__ >= 800
  ushort half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(wide));
  return half;
#else
  uint bits = __float_as_uint(wide);
  return wide != wide ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// Correctly rounded, with no test and no branch, if operands and result are far from overflow and underflow.
// That rests on the hardware's very estimates. An H100 has checked these steps bit for bit: change none without a GPU.
__device__ inline float div_in_range(float a, float b) {
  float r = reciprocal_estimate(b);
  r = fmaf(r, fmaf(-b, r, 1.f), r);
  float q = a * r;
  return fmaf(fmaf(-b, q, a), r, q);
}

__device__ inline float sqrt_in_range(float x) {
  float r = inverse_root_estimate(x), s = x * r;
  return fmaf(fmaf(-s, s, x), r * .5f, s);
}

__device__ inline double div_in_range(double a, double b) {
  double r = __hiloint2double(__double2hiint(reciprocal_estimate(b)), 1);
  double e = fma(-b, r, 1.);
  r = fma(r, fma(e, e, e), r);
  r = fma(r, fma(-b, r, 1.), r);
  double q = a * r;
  return fma(fma(-b, q, a), r, q);
}

__device__ inline double sqrt_in_range(double x) {
  double r = inverse_root_estimate(x), e = fma(x, -(r * r), 1.);
  r = fma(fma(e, .375, .5), r * e, r);
  double s = x * r, half = __hiloint2double(__double2hiint(r) - 0x100000, __double2loint(r));
  return fma(fma(-s, s, x), half, s);
}

#define load_vector(registers, memory) (*(uint4*)(registers) = *(uint4*)(memory))
#define store_vector(registers, memory) (*(uint4*)(memory) = *(uint4*)(registers))
#define load_vector_past_l1(registers, memory) (*(uint4*)(registers) = __ldcg((uint4*)(memory)))
#define store_vector_past_l1(registers, memory) __stcg((uint4*)(memory), *(uint4*)(registers))

// Other threads may be storing the same entry. These are single accesses, which the compiler does not reason about.
#define load_entry(table, key) __ldca((table) + (key))
#define store_entry(table, key, entry) __stwb((table) + (key), entry)

#define thread_in_block() threadIdx.x

// A fused kernel's addresses are numbers. Unless told, the compiler takes them for any kind of memory, and splits stores.
#ifdef __CUDA_ARCH__
template <class T> __device__ inline T& in_global(int64_t at) { return *(T*)__cvta_global_to_generic(at); }
__device__ inline void store_global(int64_t at, uint4 v) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}
#else
template <class T> T& in_global(int64_t at) { return *(T*)at; }
#endif
template <class T> __device__ inline void store_global(int64_t at, T value) { in_global<T>(at) = value; }
template <class T> __device__ inline void load_global(int64_t at, T& value) { value = in_global<T>(at); }
