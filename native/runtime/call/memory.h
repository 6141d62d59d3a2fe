// Aligned memory for arenas, scratch and results.
#pragma once

#include <cstddef>
#include <utility>

#include "kernels/elementwise/machine_code.h"

namespace xrt {

inline constexpr Index kCacheLine = 64;

constexpr Index ceil_div(Index a, Index b) { return a <= b ? Index{a > 0} : (a - 1) / b + 1; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// Larger requests are refused at once, where the system would grant them and later kill the process.
void set_memory_limit(Index bytes);
void require_memory(Index bytes);

// At least `bytes`, aligned to a cache line. Throws std::bad_alloc.
std::byte* allocate(Index bytes);
void release(std::byte* data);
Index capacity_of(const std::byte* data);

// Large results come from, and return to, a bounded store of blocks whose pages are already mapped.
// The caller serialises these calls.
std::byte* allocate_result(Index bytes);
void release_result(std::byte* data);
void trim_results();
void keep_results(bool keep);

// Memory that only grows, and forgets what it held when it does.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer&&) = delete;
  ~Buffer() { release(data_); }

  template <class T = std::byte>
  T* reserve(Index count) {
    if (count > size_ / Index{sizeof(T)}) grow(count, sizeof(T));
    return reinterpret_cast<T*>(data_);
  }
  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] Index size() const { return size_; }

 private:
  void grow(Index count, Index item);

  std::byte* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace xrt
