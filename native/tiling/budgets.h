// How many bytes a tile may take, from the sizes of the caches.
#pragma once

#include <bit>

#include "runtime/cpu/cpu_info.h"

namespace xrt {

// Unless it says otherwise, a budget is for the tile of one operand, the widest.
class Budgets {
 public:
  explicit Budgets(const CpuInfo& cpu) : cpu_(cpu) {}

  // The usual tile. Four or more fit the first-level cache.
  [[nodiscard]] Index tile() const {
    return static_cast<Index>(
        std::bit_floor(std::clamp<std::uint64_t>(cpu_.l1_bytes / 4, 4 << 10, 32 << 10)));
  }
  // The largest at which all of a loop's tiles fit the first-level cache together, with room to spare.
  // `spread` is what else passes through that cache for each element, and would push the tiles out.
  [[nodiscard]] Index first_level(int widest, int footprint, Index spread) const {
    const Index share = cpu_.l1_bytes * 3 / 4 * widest / std::max<Index>(footprint + spread, 1);
    return std::clamp(share, spread > 0 ? tile() / 2 : tile(), 4 * tile()) & -(tile() / 2);
  }
  // The next three stop growing with the second-level cache once they hide the cost of starting a tile.
  //
  // A tile that is used where it lies.
  [[nodiscard]] Index unbuffered() const { return std::clamp<Index>(cpu_.l2_bytes / 2, 32 << 10, 256 << 10); }
  // A transposition from memory, whose source and buffer share the second-level cache.
  [[nodiscard]] Index transposed() const { return unbuffered() / 4 * 3; }
  // One row of a column reduction's tile. Its stack has kReduceLanes such rows in each entry.
  [[nodiscard]] Index columns() const { return unbuffered() / 128; }

  // For all operands of a whole loop: what stays in the threads' own caches from call to call.
  [[nodiscard]] Index private_caches(int threads) const { return cpu_.l2_bytes * threads; }

 private:
  const CpuInfo& cpu_;
};

}  // namespace xrt
