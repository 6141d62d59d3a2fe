// Matrix products by panels: strips of b's columns, as wide as the kernel's registers.
#pragma once

#include "runtime/backend.h"
#include "runtime/memory.h"

namespace xrt {

class Panels {
 public:
  // Depth is cut at multiples of this, whatever the other sizes, so that they cannot change a result's bits.
  static constexpr Index kDepthBlock = 384;

  // Which operands are too large to be in the second-level cache. Fetching others ahead only takes time.
  struct Cold {
    bool left, right;
  };

  Panels(const Backend& backend, Index item, Cold cold = {})
      : backend_(backend), cold_(cold), item_(item), width_(backend.panel_bytes / item) {}

  [[nodiscard]] Index width() const { return width_; }
  // A row of `cols` elements, padded to whole vectors.
  [[nodiscard]] Index pitch(Index cols) const {
    return (cols * item_ + backend_.vector_bytes - 1) & -Index{backend_.vector_bytes};
  }
  [[nodiscard]] Index packed_bytes(Index depth, Index cols) const { return depth * pitch(cols); }
  [[nodiscard]] double nanoseconds(double multiply_adds) const {
    return multiply_adds * static_cast<double>(item_) / (6.0 * backend_.vector_bytes);
  }

  // Packed, a matrix is one panel after another, each with all its rows. Only the last may be narrow.
  void pack(std::byte* packed, Block b, Index depth, Index cols) const {
    pack(packed, b, depth, cols, 0, parts(depth, cols));
  }
  // The same for a range of its `parts`.
  void pack(std::byte* packed, Block b, Index depth, Index cols, Index begin, Index end) const;
  [[nodiscard]] Index parts(Index depth, Index cols) const {
    return ceil_div(depth, kDepthBlock) * ceil_div(cols, width_);
  }

  // A right operand, with at least `cols` columns from `block.data` on.
  struct Right {
    Block block;
    Index packed_depth = -1;  // if it is packed, its depth then
    Index packed_cols = 0;
  };

  // Then a product is best left without a `finish`.
  [[nodiscard]] bool goes_in_bands(const Right& b, Index rows, Index cols) const {
    return b.packed_depth < 0 && are_few(rows) && b.block.col == item_ && cols >= 4 * width_;
  }

  // c = a @ b. The rows of c have room for whole vectors. With a `finish`, which needs a depth, c is only
  // scratch.
  void multiply(Block c, Block a, const Right& b, Index rows, Index depth, Index cols, Buffer& left,
                Buffer& right, const Finish& finish = {}) const;

 private:
  [[nodiscard]] bool are_few(Index rows) const { return rows <= Index{3} * backend_.product_rows; }
  void multiply_in_bands(const PanelProduct& whole, Block b, Index cols, Buffer& spare) const;

  const Backend& backend_;
  Cold cold_;
  Index item_, width_;
};

}  // namespace xrt
