// A step's results as rows of pixels and columns of channels. Its axes are (image, spatial axes..., channel).
#pragma once

#include <array>

#include "kernels/kernels.h"
#include "runtime/program/axes.h"

namespace xrt {

// The rows are as many of the innermost axes as every operand steps through evenly: as a rule, all of them.
class Pixels {
 public:
  explicit Pixels(const LoopNest& nest)
      : nest_(nest),
        outer_(nest.axes(0, nest.rank() - 1)),
        rows_(outer_.pop(nest.unit_axis())),
        cols_(nest.axis(nest.rank() - 1)) {}

  [[nodiscard]] Index batches() const { return outer_.size(); }
  [[nodiscard]] const Axis& rows() const { return rows_; }
  [[nodiscard]] const Axis& cols() const { return cols_; }

  // A function that gives each operand's block from that position on.
  [[nodiscard]] auto view(Index batch, Index row, Index col) const {
    std::array<Index, kMaxRank> indices;
    outer_.unravel(batch, indices.data());
    return [this, indices, row, col](int operand) -> Block {
      const Index down = rows_.strides[operand];
      const Index across = cols_.strides[operand];
      return {nest_.data(operand) + outer_.offset(indices.data(), operand) + row * down + col * across, down,
              across};
    };
  }

 private:
  const LoopNest& nest_;
  Axes outer_;
  Axis rows_, cols_;
};

}  // namespace xrt
