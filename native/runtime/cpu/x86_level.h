// Which level of x86-64 the processor and the system support, as in -march=x86-64-v3. The compilers'
// own __builtin_cpu_supports knows the levels, and some of their features, only in recent versions.
#pragma once

#include <cpuid.h>

namespace xrt {

struct X86Features {
  unsigned basic = 0;       // CPUID 1, ECX
  unsigned structured = 0;  // CPUID 7, EBX
  unsigned extended = 0;    // CPUID 0x80000001, ECX
  unsigned saved = 0;       // XCR0: the registers that the system keeps across a switch of threads

  [[nodiscard]] constexpr bool includes(const X86Features& other) const {
    return ((other.basic & ~basic) | (other.structured & ~structured) | (other.extended & ~extended) |
            (other.saved & ~saved)) == 0;
  }
};

inline X86Features x86_features() {
  X86Features found;
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &found.basic, &unused);
  __get_cpuid_count(7, 0, &unused, &found.structured, &unused, &unused);
  __get_cpuid(0x80000001, &unused, &unused, &found.extended, &unused);
  if ((found.basic & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(found.saved), "=d"(unused) : "c"(0));
  return found;
}

// From 1 to 4. A virtual machine may hide any one feature, so none implies another.
constexpr int x86_level(const X86Features& features) {
  constexpr unsigned kSavesYmm = 0x06;
  constexpr unsigned kSavesZmmAndMasks = 0xe0;
  constexpr X86Features kAddedByEachLevel[] = {
      {.basic = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B,
       .extended = bit_LAHF_LM},
      {.basic = bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_XSAVE | bit_OSXSAVE,
       .structured = bit_AVX2 | bit_BMI | bit_BMI2,
       .extended = bit_LZCNT,
       .saved = kSavesYmm},
      {.structured = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL,
       .saved = kSavesZmmAndMasks}};
  int level = 1;
  for (const X86Features& added : kAddedByEachLevel) {
    if (!features.includes(added)) break;
    ++level;
  }
  return level;
}

}  // namespace xrt
