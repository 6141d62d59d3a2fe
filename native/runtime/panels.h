// Matrix products by panels: strips of b's columns, as wide as the kernel's registers.
#pragma once

#include "runtime/backend.h"
#include "runtime/memory.h"

namespace xrt {

class Panels {
 public:
  // Depth is cut at multiples of this, whatever the other sizes, so that they cannot change a result's bits.
  static constexpr Index kDepthBlock = 384;

  Panels(const Backend& backend, Index item)
      : backend_(backend), item_(item), width_(backend.panel_bytes / item) {}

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
  void pack(std::byte* packed, Block b, Index depth, Index cols) const;

  // A right operand, with at least `cols` columns from `block.data` on.
  struct Right {
    Block block;
    Index packed_depth = -1;  // if it is packed, its depth then
    Index packed_cols = 0;
  };

  // c = a @ b. The rows of c have room for whole vectors.
  void multiply(Block c, Block a, const Right& b, Index rows, Index depth, Index cols, Buffer& left,
                Buffer& right) const;

 private:
  void multiply_in_bands(const PanelProduct& whole, Block b, Index cols, Buffer& spare) const;

  const Backend& backend_;
  Index item_, width_;
};

}  // namespace xrt
