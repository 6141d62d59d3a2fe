// Three passes over each row, as a pipeline. While one group of rows is read, the one before has its middle
// pass and the one before that is written, all in one loop, since they need different units of the processor.
// Between groups, one vector holds a total for each row.
#pragma once

#include "kernels/reductions/combiners.h"

namespace xrt::XRT_ISA {

// Passes take a row in blocks, whose sums are added with compensation so that long rows do not drift.
template <class T>
inline constexpr Index kRowBlock = 32 * kLanes<T>;

// A vector of a row. Even and odd vectors go to separate totals, which hides the latency of addition.
template <bool kIsOdd, bool kIsLast>
struct VectorAt {
  static constexpr bool kOdd = kIsOdd, kLast = kIsLast;
  Index at;
};

// The vectors of a row, of which the last may be partial. kVectors is their count, if that is known; else 0.
template <class T, int kVectors>
class RowVectors {
 public:
  static constexpr Index kStep = kLanes<T>;
  static constexpr bool kMayBeLong = kVectors == 0;

  XRT_INLINE explicit RowVectors(Index length)
      : last_((length - 1) & -kStep), rest_(length - last_), lanes_(first_lanes<T>(rest_)) {}

  [[nodiscard]] XRT_INLINE Index pitch() const { return last() + kStep; }

  XRT_INLINE Vec<T> get(const T* row, auto vector) const {
    return vector.kLast ? load_first(row + vector.at, rest_, Vec<T>(0)) : read<Vec<T>>(row + vector.at);
  }
  XRT_INLINE void put(T* row, auto vector, Vec<T> value, bool non_temporal) const {
    if (kMayBeLong && non_temporal && (!vector.kLast || rest_ == kStep)) [[unlikely]] {
      return store_non_temporal(row + vector.at, math::as<float>(value));
    }
    vector.kLast ? store_first(row + vector.at, rest_, value) : write(row + vector.at, value);
  }
  XRT_INLINE Vec<T> padded(Vec<T> value, Vec<T> padding, auto vector) const {
    return vector.kLast ? xsimd::select(lanes_, value, padding) : value;
  }

  XRT_INLINE void visit(auto... passes) const {
    for (Index block = 0;; block += kRowBlock<T>) {
      const Index whole = lesser(block + kRowBlock<T>, last());
      Index at = block;
      for (; at + kStep < whole; at += 2 * kStep) {
        (passes.step(VectorAt<false, false>{at}), ...);
        (passes.step(VectorAt<true, false>{at + kStep}), ...);
      }
      if (at < whole) (passes.step(VectorAt<false, false>{at}), ...);
      if (whole < block + kRowBlock<T>) {
        (passes.step(VectorAt<true, true>{whole}), ...);
        return (passes.end(block == 0, kVectors == 1), ...);
      }
      (passes.end_block(), ...);
    }
  }

 private:
  [[nodiscard]] XRT_INLINE Index last() const { return kVectors > 0 ? (kVectors - 1) * kStep : last_; }

  Index last_, rest_;  // where the last vector starts, and how full it is
  Mask<T> lanes_;
};

template <class T>
using Plus = Combiner<Combine::sum, T>;

// A quick maximum that may drop a NaN. In softmax the NaN still reaches the sum.
template <class T>
struct Larger : Combiner<Combine::max, T> {
  XRT_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const { return xsimd::max(a, b); }
};

// A pass that leaves a total for each lane. `take(total, vector)` takes in one vector.
template <class T, class How, class Take>
class Totalling {
 public:
  XRT_INLINE Totalling(Vec<T>& result, How /*how*/, Take take) : result_(result), take_(take) {}

  XRT_INLINE void step(auto vector) {
    if constexpr (decltype(vector)::kOdd) {
      odd_ = take_(odd_, vector);
    } else {
      even_ = take_(even_, vector);
    }
  }
  XRT_INLINE void end_block() {
    if constexpr (kAdds) {
      const Vec<T> due = (even_ + odd_) - excess_;
      const Vec<T> next = total_ + due;
      excess_ = math::zero_unless(math::isfinite(next), (next - total_) - due);
      total_ = next;
      even_ = odd_ = Vec<T>(0);
    }
  }
  XRT_INLINE void end(bool is_one_block, bool is_one_vector) {
    const Vec<T> block = is_one_vector ? odd_ : How{}(even_, odd_);
    result_ = is_one_block || !kAdds ? block : total_ + (block - excess_);
  }

 private:
  static constexpr bool kAdds = std::is_same_v<How, Plus<T>>;

  Vec<T>& result_;
  Take take_;
  Vec<T> even_{How::kIdentity}, odd_{How::kIdentity}, total_{T(0)}, excess_{T(0)};
};

// A pass without totals.
template <class Visit>
struct Visiting {
  XRT_INLINE void end_block() const {}
  XRT_INLINE void end(bool /*is_one_block*/, bool /*is_one_vector*/) const {}
  Visit step;
};
template <class Visit>
Visiting(Visit) -> Visiting<Visit>;

// A vector for each row of a group.
template <class T>
struct Partials {
  XRT_INLINE explicit Partials(Index rows) {
    if (rows > 1) unroll<kLanes<T>>([&](Index r) { each[r] = Vec<T>(1); });
  }
  // Lane r is the total of row r.
  XRT_INLINE Vec<T> totals(Index rows, auto how) const {
    return rows == 1 ? Vec<T>(fold_lanes(each[0], how)) : fold_each(each, how);
  }
  Vec<T> each[kLanes<T>];
};

template <class T>
struct RowPosition {
  Index row, member;  // within the job, and within its group
  T* copy;            // the row's copy in scratch
  Index being_read;   // the row that the first pass has reached meanwhile
};

// The kernel gives the three passes over a row (`reading`, `middle` and `writing`). After a group's first and
// second pass, it gets the group's totals.
template <class T, class Kernel>
XRT_INLINE void run_passes(const RowJob& job, Kernel& kernel) {
  const auto& vectors = kernel.vectors;
  const Index bytes = vectors.pitch() * Index{sizeof(T)};
  const Index group = !vectors.kMayBeLong ? kLanes<T> : lesser(kLanes<T>, kRowGroupBytes / bytes + 1);
  T* even = reinterpret_cast<T*>(job.scratch);
  T* odd = even + group * vectors.pitch();
  Partials<T> of_reading(job.rows);
  Partials<T> of_middle(job.rows);
  Index middle = 0;
  for (Index first = 0, writing = 0; first < job.rows + 2 * group; first += group, std::swap(even, odd)) {
    const Index reading = first < job.rows ? lesser(group, job.rows - first) : 0;
    const auto position = [&](Index r, Index lag, T* copy) XRT_FLAT {
      const Index row = first - lag * group + r;
      return RowPosition<T>{row, r, copy + r * vectors.pitch(), row + lesser(job.rows - 1, lag * group)};
    };
    const auto read_row = [&](Index r)
                              XRT_FLAT { return kernel.reading(position(r, 0, even), of_reading.each[r]); };
    const auto middle_row = [&](Index r)
                                XRT_FLAT { return kernel.middle(position(r, 1, odd), of_middle.each[r]); };
    const auto write_row = [&](Index r) XRT_FLAT { return kernel.writing(position(r, 2, even)); };
    const Index together = lesser(reading, writing);
    for (Index r = 0; r < together; ++r) vectors.visit(write_row(r), read_row(r), middle_row(r));
    for (Index r = together; r < middle; ++r) vectors.visit(middle_row(r));
    for (Index r = together; r < writing; ++r) vectors.visit(write_row(r));
    for (Index r = together; r < reading; ++r) vectors.visit(read_row(r));
    if (middle > 0) kernel.after_middle(of_middle, middle, odd);
    if (reading > 0) kernel.after_reading(of_reading, reading);
    writing = std::exchange(middle, reading);
  }
}

}  // namespace xrt::XRT_ISA
