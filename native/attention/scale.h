// Where attention applies the scalar factors and divisors of its scores.
//
// The result must be finite wherever that of `q @ k.mT * factor / divisor` is. So a scale of at most 1 goes
// on the queries, where it also keeps their matmul with the keys in range, and a larger one goes on the
// scores. Factors that cannot be merged into one normal number are applied to the scores in turn, just as
// they were written.
#pragma once

#include <bit>
#include <cmath>
#include <vector>

#include "kernels/kernels.h"
#include "runtime/program/axes.h"

namespace xrt {

class Scale {
 public:
  // The factors are the last operands of `nest`, one for each entry of `divides`.
  Scale(const LoopNest& nest, const std::vector<std::uint8_t>& divides, DType dtype)
      : nest_(nest), divides_(divides), is_double_(dtype == DType::float64) {
    is_double_ ? merge<double, std::uint64_t>() : merge<float, std::uint32_t>();
  }

  // Before the softmax, which multiplies by `on_scores`.
  void apply_unmerged(Block scores, Index rows, Index cols) const {
    if (is_merged_) return;
    is_double_ ? apply_in_turn<double>(scores, rows, cols) : apply_in_turn<float>(scores, rows, cols);
  }

  bool scales_queries = false;
  std::uint64_t on_queries = 0, on_scores = 0;  // as bits
  double growth = INFINITY;  // the most by which a product of scaled queries and keys is then multiplied

 private:
  template <class T>
  [[nodiscard]] T applied(T x, int position) const {
    const int first = nest_.count() - static_cast<int>(divides_.size());
    const T factor = *reinterpret_cast<const T*>(nest_.data(first + position));
    return divides_[position] != 0 ? x / factor : x * factor;
  }

  template <class T, class Bits>
  void merge() {
    T scale = 1;
    for (int i = 0; i < std::ssize(divides_); ++i) {
      scale = applied(scale, i);
      const bool is_exact = i == 0 && divides_[0] == 0 && std::isfinite(scale);
      is_merged_ &= is_exact || std::isnormal(scale);
    }
    scales_queries = is_merged_ && std::abs(scale) < 1;
    on_queries = std::bit_cast<Bits>(scale);
    on_scores = std::bit_cast<Bits>(is_merged_ && !scales_queries ? scale : T(1));
    if (is_merged_) growth = std::max<double>(std::abs(scale), 1);
  }

  template <class T>
  void apply_in_turn(Block scores, Index rows, Index cols) const {
    for (Index r = 0; r < rows; ++r) {
      T* row = reinterpret_cast<T*>(scores.data + r * scores.row);
      for (int i = 0; i < std::ssize(divides_); ++i) {
        for (Index c = 0; c < cols; ++c) row[c] = applied(row[c], i);
      }
    }
  }

  const LoopNest& nest_;
  const std::vector<std::uint8_t>& divides_;
  bool is_double_;
  bool is_merged_ = true;
};

}  // namespace xrt
