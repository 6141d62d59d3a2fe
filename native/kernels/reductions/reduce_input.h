// The terms of a reduction, read a vector at a time.
#pragma once

#include "kernels/math/primitives.h"
#include "kernels/prefetch.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {

// One row of terms.
template <class T, Summand kSummand, bool kScalarB>
class InputRow {
 public:
  XRT_INLINE InputRow(const ReduceInput& in, Index row)
      : a_(row_of<T>(in.a, row)), b_(row_of<T>(in.b, row)) {}

  XRT_INLINE Vec<T> operator[](Index at) const {
    return term([&](const T* from) XRT_FLAT { return read<Vec<T>>(from + at); });
  }
  // `count` terms, then the identity.
  XRT_INLINE Vec<T> first(Index at, Index count, Vec<T> identity) const {
    const Vec<T> value = term([&](const T* from) XRT_FLAT { return load_first(from + at, count, identity); });
    if constexpr (kScalarB) return xsimd::select(first_lanes<T>(count), value, identity);
    return value;
  }

  // By default into the second level, since all the rows of a column may fall in one set of the first.
  template <CacheLevel kInto = CacheLevel::second>
  XRT_INLINE void prefetch(Index at, int vectors, Index distance) const {
    for (int line = 0; line < vectors * kVectorBytes; line += 64) {
      prefetch_ahead<kInto>(a_ + at, distance + line);
      if constexpr (kSummand >= Summand::product && !kScalarB)
        prefetch_ahead<kInto>(b_ + at, distance + line);
    }
  }

 private:
  template <class Load>
  XRT_INLINE Vec<T> term(Load load) const {
    Vec<T> value = load(a_);
    if constexpr (kSummand >= Summand::product) {
      const Vec<T> b = kScalarB ? Vec<T>(*b_) : load(b_);
      value = kSummand == Summand::product ? value * b : value - b;
    }
    if constexpr (kSummand == Summand::square || kSummand == Summand::squared_difference)
      return value * value;
    if constexpr (kSummand == Summand::magnitude || kSummand == Summand::absolute_difference)
      return math::magnitude(value);
    return value;
  }

  const T *a_, *b_;
};

XRT_INLINE ReduceInput plain_input(const void* data, Index pitch) {
  return {{static_cast<std::byte*>(const_cast<void*>(data)), pitch, 0}, {}};
}

// Every `step`th row, from `first` on.
XRT_INLINE ReduceInput some_rows(const ReduceInput& in, Index first, Index step) {
  const auto of = [&](const Block& block) -> Block {
    return {block.data + first * block.row, step * block.row, block.col};
  };
  return {of(in.a), of(in.b), in.prefetch_distance};
}

}  // namespace xrt::XRT_ISA
