#include "runtime/call/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <new>

namespace xrt {
namespace {

constexpr Index kMappedFrom = 64 << 10;
constexpr Index kHugePage = 2 << 20;
constexpr int kMostSpares = 32;
// Where mapped data starts in its first page. NumPy's large arrays start 16 bytes in. A load that closely
// follows a store to the same place in another page is taken to depend on it, which slows a loop by a
// quarter.
constexpr Index kLead = 2 << 10;

// Stands just before the data.
struct Header {
  void* start;
  Index mapped;  // 0 if from malloc
  Index capacity;
  Index huge;  // how much is advised to be huge pages
};

Header& header_of(const std::byte* data) {
  return reinterpret_cast<Header*>(const_cast<std::byte*>(data))[-1];
}

std::byte* aligned(void* start, Index alignment) {
  return static_cast<std::byte*>(start) + (-reinterpret_cast<std::intptr_t>(start) & (alignment - 1));
}

// Only pages that `bytes` fills, so that they waste nothing.
std::byte* with_huge_pages(std::byte* data, [[maybe_unused]] Index bytes) {
#ifdef MADV_HUGEPAGE
  const Index filled = (bytes + kLead) / kHugePage * kHugePage;
  if (filled > header_of(data).huge) madvise(data - kLead, header_of(data).huge = filled, MADV_HUGEPAGE);
#endif
  return data;
}

std::byte* map_pages(Index bytes, Index capacity) {
  const Index alignment = capacity + kLead >= kHugePage ? kHugePage : kCacheLine;
  const Index mapped = capacity + kLead + alignment;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  std::byte* data = aligned(start, alignment) + kLead;
#ifdef MADV_HUGEPAGE
  // Before the header is written, or the first page would be a small one.
  if (bytes + kLead >= kHugePage) madvise(data - kLead, kHugePage, MADV_HUGEPAGE);
#endif
  header_of(data) = {start, mapped, capacity, 0};
  return with_huge_pages(data, bytes);
}

Index memory_limit = std::numeric_limits<Index>::max() / 4;

struct Spares {
  std::byte* blocks[kMostSpares];  // oldest first
  int count;
  Index bytes;
  bool wanted;

  std::byte* take(int index) {
    std::byte* block = blocks[index];
    std::copy(blocks + index + 1, blocks + count--, blocks + index);
    bytes -= capacity_of(block);
    return block;
  }
} spares;

// The last small result of each power of two, which saves a small call its malloc and free.
std::byte* small_spares[std::bit_width(static_cast<std::uint64_t>(kMappedFrom))];

int size_class(Index bytes) { return std::bit_width(static_cast<std::uint64_t>(bytes)); }

}  // namespace

void set_memory_limit(Index bytes) { memory_limit = bytes; }

void require_memory(Index bytes) {
  if (bytes < 0 || bytes > memory_limit) throw std::bad_alloc();
}

std::byte* allocate(Index bytes) {
  require_memory(bytes);
  if (bytes < kMappedFrom) {
    auto* start = static_cast<std::byte*>(std::malloc(bytes + kCacheLine + sizeof(Header)));
    if (start == nullptr) throw std::bad_alloc();
    std::byte* data = aligned(start + sizeof(Header), kCacheLine);
    header_of(data) = {start, 0, bytes, 0};
    return data;
  }
  // Pages cost nothing until they are touched, so room to grow is free, and saves the next size a new block.
  std::byte* data = map_pages(bytes, bytes + std::min(bytes, (memory_limit - bytes) / 2));
  if (data == nullptr) data = map_pages(bytes, bytes);  // unless the address space is limited
  if (data == nullptr) throw std::bad_alloc();
  return data;
}

void release(std::byte* data) {
  if (data == nullptr) return;
  const Header header = header_of(data);
  if (header.mapped == 0) return std::free(header.start);
  munmap(header.start, header.mapped);
}

Index capacity_of(const std::byte* data) { return header_of(data).capacity; }

std::byte* allocate_result(Index bytes) {
  if (bytes < kMappedFrom) {
    std::byte*& spare = small_spares[size_class(bytes)];
    if (spare != nullptr && capacity_of(spare) >= bytes) return std::exchange(spare, nullptr);
    return allocate(bytes);
  }
  // The newest block is the likeliest to be in a cache. One far too large would pin its pages.
  for (int i = spares.count - 1; i >= 0; --i) {
    const Index capacity = capacity_of(spares.blocks[i]);
    if (bytes <= capacity && bytes >= capacity / 8) return with_huge_pages(spares.take(i), bytes);
  }
  try {
    return allocate(bytes);
  } catch (const std::bad_alloc&) {
    trim_results();
    return allocate(bytes);
  }
}

void release_result(std::byte* data) {
  if (data != nullptr && spares.wanted && header_of(data).mapped == 0) {
    return release(std::exchange(small_spares[size_class(capacity_of(data))], data));
  }
  const Index most = std::min(memory_limit / 8, Index{1} << 30);
  if (data == nullptr || !spares.wanted || capacity_of(data) > most) {
    return release(data);
  }
  while (spares.count == kMostSpares || spares.bytes + capacity_of(data) > most) release(spares.take(0));
  spares.blocks[spares.count++] = data;
  spares.bytes += capacity_of(data);
}

void trim_results() {
  for (std::byte*& spare : small_spares) release(std::exchange(spare, nullptr));
  while (spares.count > 0) release(spares.take(0));
}

void keep_results(bool keep) {
  spares.wanted = keep;
  if (!keep) trim_results();
}

void Buffer::grow(Index count, Index item) {
  if (count > memory_limit / item) throw std::bad_alloc();
  size_ = 0;
  release(std::exchange(data_, nullptr));
  data_ = allocate(count * item);
  size_ = capacity_of(data_);
}

}  // namespace xrt
