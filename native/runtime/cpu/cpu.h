// The processor's state outside its vector registers.
#pragma once

#include <cstdint>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace xrt {

#ifdef __x86_64__
inline void spin_pause() { _mm_pause(); }
inline void fetch_to_write(const void* line) { asm volatile("prefetchw (%0)" ::"r"(line)); }
inline void finish_non_temporal_stores() { _mm_sfence(); }
#else
inline void spin_pause() { asm volatile("isb"); }
inline void fetch_to_write(const void* line) { __builtin_prefetch(line, 1); }
inline void finish_non_temporal_stores() {}
#endif

// While it lives, rounding is to nearest, subnormals count and nothing traps. Afterwards the
// caller's mode and flags are as they were. (<cfenv> takes longer than a small call.)
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
#ifdef __x86_64__
  DefaultFloatMode() : saved_(_mm_getcsr()) {
    if ((saved_ & ~kFlags) != kDefault) _mm_setcsr(kDefault);
  }
  ~DefaultFloatMode() {
    if (_mm_getcsr() != saved_) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kFlags = 0x3f;
  static constexpr unsigned kDefault = 0x1f80;
  unsigned saved_;
#else
  DefaultFloatMode() {
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(control_), "=r"(status_)::"memory");
    if (control_ != 0) asm volatile("msr fpcr, xzr" ::: "memory");
  }
  ~DefaultFloatMode() {
    if (control_ != 0) asm volatile("msr fpcr, %0" ::"r"(control_) : "memory");
    asm volatile("msr fpsr, %0" ::"r"(status_) : "memory");
  }

 private:
  std::uint64_t control_, status_;
#endif
};

}  // namespace xrt
