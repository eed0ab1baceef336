// HAS_ and the name of each feature in abi/targets.py. The bits are those of CPUID in Intel's manual.
#ifdef __x86_64__
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };

static int has(unsigned leaf, int place, int bit) {
  unsigned words[4];
  return __get_cpuid_count(leaf, 0, &words[EAX], &words[EBX], &words[ECX], &words[EDX]) && words[place] >> bit & 1;
}

// Whether the operating system saves these registers when it switches threads.
static int saves(unsigned registers) {
  unsigned enabled = 0, high;
  if (has(1, ECX, 27)) __asm__ volatile("xgetbv" : "=a"(enabled), "=d"(high) : "c"(0));
  return (enabled & registers) == registers;
}

#define HAS_SSE3 has(1, ECX, 0)
#define HAS_SSSE3 has(1, ECX, 9)
#define HAS_FMA3 has(1, ECX, 12)
#define HAS_CX16 has(1, ECX, 13)
#define HAS_SSE41 has(1, ECX, 19)
#define HAS_SSE42 has(1, ECX, 20)
#define HAS_MOVBE has(1, ECX, 22)
#define HAS_POPCNT has(1, ECX, 23)
#define HAS_AVX (has(1, ECX, 28) && saves(0x06))
#define HAS_F16C has(1, ECX, 29)
#define HAS_BMI has(7, EBX, 3)
#define HAS_AVX2 has(7, EBX, 5)
#define HAS_BMI2 has(7, EBX, 8)
#define HAS_AVX512F (has(7, EBX, 16) && saves(0xE6))
#define HAS_AVX512DQ has(7, EBX, 17)
#define HAS_AVX512CD has(7, EBX, 28)
#define HAS_AVX512BW has(7, EBX, 30)
#define HAS_AVX512VL has(7, EBX, 31)
#define HAS_LAHF has(0x80000001, ECX, 0)
#define HAS_LZCNT has(0x80000001, ECX, 5)
#endif
