// Softmax and normalisation along rows, each as the three passes of row_passes.h. The first reads a row into
// scratch and finds its largest element or its mean, the second sums the powers or the squared deviations,
// and the third writes the result.
#include "kernels/math/exponential.h"
#include "kernels/prefetch.h"
#include "kernels/reductions/row_passes.h"

namespace xrt::XRT_ISA {
namespace {

// What one pass leaves for the next, for each row of a group.
template <class T>
struct RowTotals {
  T of_reading[kLanes<T>];                                  // the largest, or a mean
  T factors[kLanes<T>], lows[kLanes<T>], means[kLanes<T>];  // for writing
  T sums[kLanes<T>];                                        // of a softmax
};

template <class T, int kVectors, bool kAdds>
struct RowKernel {
  XRT_INLINE RowKernel(const RowJob& job, RowTotals<T>* totals)
      : job(job), totals(totals), vectors(job.length) {}

  // `input(vector)` gives a vector of the row, and leaves it in `copy`.
  XRT_INLINE auto input(Index row, T* copy, T padding) const {
    const T* in = row_of<T>(job.in, row);
    const T* addend = row_of<T>(job.addend, row);
    return [=, this, scale = Vec<T>(read<T>(&job.scale))](auto vector) XRT_FLAT {
      Vec<T> value = vectors.get(in, vector) * scale;
      if constexpr (kAdds) value += vectors.get(addend, vector);
      value = vectors.padded(value, padding, vector);
      write(copy + vector.at, value);
      return value;
    };
  }

  // `prefetch(vector)` prefetches ahead of that row's inputs. The pass with the most arithmetic calls it.
  XRT_INLINE auto prefetcher(Index row) const {
    const Index distance = job.prefetch_distance;
    const auto ahead = [=](const Block& block) XRT_FLAT {
      return reinterpret_cast<const T*>(row_of<std::byte>(block, row) + (block.row == 0 ? 0 : distance));
    };
    return [in = distance != 0 ? ahead(job.in) : nullptr, addend = ahead(job.addend)](auto vector) XRT_FLAT {
      if (kVectors > 0 || in == nullptr) [[likely]]
        return;
      prefetch_ahead(in, vector.at * Index{sizeof(T)});
      if constexpr (kAdds) prefetch_ahead(addend, vector.at * Index{sizeof(T)});
    };
  }

  // A pass that writes each `value(vector)`.
  XRT_INLINE auto output(Index row, auto value) const {
    T* out = row_of<T>(job.out, row);
    return Visiting{[=, this, non_temporal = job.non_temporal && is_aligned(out)](auto vector)
                        XRT_FLAT { vectors.put(out, vector, value(vector), non_temporal); }};
  }

  const RowJob& job;
  RowTotals<T>* totals;
  RowVectors<T, kVectors> vectors;
};

template <class T, int kVectors, bool kAdds>
struct Softmax : RowKernel<T, kVectors, kAdds> {
  using RowKernel<T, kVectors, kAdds>::RowKernel;

  [[nodiscard]] XRT_INLINE bool is_part() const {
    return kVectors == 0 && this->job.statistics.data != nullptr;
  }

  XRT_INLINE auto reading(RowPosition<T> position, Vec<T>& largest) const {
    return Totalling(largest, Larger<T>{},
                     [score = this->input(position.row, position.copy, Larger<T>::kIdentity)](
                         Vec<T> top, auto vector) XRT_FLAT { return Larger<T>{}(top, score(vector)); });
  }
  XRT_INLINE void after_reading(const Partials<T>& largest, Index rows) {
    const Vec<T> top = largest.totals(rows, Larger<T>{});
    // A part that is all -inf has a sum of 0, where a whole row has NaN.
    write(this->totals->of_reading, is_part() ? math::at_least(top, std::numeric_limits<T>::lowest()) : top);
  }

  XRT_INLINE auto middle(RowPosition<T> position, Vec<T>& sums) const {
    if (is_part())
      row_of<T>(this->job.statistics, position.row)[0] = this->totals->of_reading[position.member];
    return Totalling(sums, Plus<T>{},
                     [=, top = Vec<T>(this->totals->of_reading[position.member]),
                      prefetch = this->prefetcher(position.being_read)](Vec<T> total, auto vector) XRT_FLAT {
                       prefetch(vector);
                       const Vec<T> power =
                           math::exp_nonpositive(read<Vec<T>>(position.copy + vector.at) - top);
                       write(position.copy + vector.at, power);
                       return kVectors == 1 ? power : total + power;
                     });
  }
  XRT_INLINE void after_middle(const Partials<T>& sums, Index rows, T* copy) {
    const Vec<T> each = sums.totals(rows, Plus<T>{});
    write(this->totals->sums, each);
    write(this->totals->factors, T(1) / each);
    for (Index r = 0; (this->job.nan_as_zero || is_part()) && r < rows; ++r) {
      if (this->totals->sums[r] > 0) continue;
      this->totals->factors[r] = 0;
      for (Index at = 0; at < this->vectors.pitch(); at += kLanes<T>)
        write(copy + r * this->vectors.pitch() + at, Vec<T>(0));
    }
  }

  XRT_INLINE auto writing(RowPosition<T> position) const {
    if (is_part()) row_of<T>(this->job.statistics, position.row)[1] = this->totals->sums[position.member];
    return this->output(position.row,
                        [=, factor = Vec<T>(this->totals->factors[position.member])](auto vector)
                            XRT_FLAT { return read<Vec<T>>(position.copy + vector.at) * factor; });
  }
};

// Division by a square root. With fused multiply-adds, a product by its inverse in two parts is quicker, and
// rounds once less.
template <class T>
struct Root {
  XRT_INLINE static Root of(Vec<T> x) {
    if constexpr (!math::kHasFma) return {xsimd::sqrt(x), x};
    // A little short, so that the low part is positive and a zero keeps its sign.
    const Vec<T> guess = (1 - 4 * std::numeric_limits<T>::epsilon()) / xsimd::sqrt(x);
    auto [root, root_low] = math::exact_product(x, guess);
    const Vec<T> error = math::neg_mul_add(root_low, guess, math::residual(root, guess, T(1)));
    return {guess, math::zero_unless(math::isfinite(error), error * T(0.5) * guess)};
  }
  XRT_INLINE Vec<T> divide(Vec<T> x) const {
    return math::kHasFma ? math::mul_add(x, high, x * low) : x / high;
  }
  Vec<T> high, low;
};

// kAffine is 1 with a gain, 2 with a gain and a bias, and otherwise 0.
template <class T, bool kAdds, bool kCentred, int kAffine>
struct Normalize : RowKernel<T, 0, kAdds> {
  using RowKernel<T, 0, kAdds>::RowKernel;

  XRT_INLINE auto reading(RowPosition<T> position, Vec<T>& sums) const {
    return Totalling(sums, Plus<T>{},
                     [input = this->input(position.row, position.copy, 0)](Vec<T> total, auto vector)
                         XRT_FLAT {
                           const Vec<T> x = input(vector);
                           return kCentred ? total + x : math::mul_add(x, x, total);
                         });
  }
  XRT_INLINE void after_reading(const Partials<T>& sums, Index rows) {
    write(this->totals->of_reading, mean(sums, rows));
  }

  XRT_INLINE auto middle(RowPosition<T> position, Vec<T>& sums) const {
    if constexpr (kCentred) {
      return Totalling(sums, Plus<T>{},
                       [=, this, mean = Vec<T>(this->totals->of_reading[position.member])](
                           Vec<T> total, auto vector) XRT_FLAT {
                         const Vec<T> x = this->vectors.padded(read<Vec<T>>(position.copy + vector.at) - mean,
                                                               T(0), vector);
                         return math::mul_add(x, x, total);
                       });
    } else {
      return Visiting{[](auto /*vector*/) {}};
    }
  }
  XRT_INLINE void after_middle(const Partials<T>& sums, Index rows, T* /*copy*/) {
    auto [high, low] = Root<T>::of((kCentred ? mean(sums, rows) : read<Vec<T>>(this->totals->of_reading)) +
                                   read<T>(&this->job.epsilon));
    write(this->totals->factors, high);
    write(this->totals->lows, low);
    write(this->totals->means, read<Vec<T>>(this->totals->of_reading));
  }

  XRT_INLINE auto writing(RowPosition<T> position) const {
    const T* gain = row_of<T>(this->job.gain, position.row);
    const T* bias = row_of<T>(this->job.bias, position.row);
    const RowTotals<T>& totals = *this->totals;
    const auto* vectors = &this->vectors;
    auto prefetch = this->prefetcher(position.being_read);
    Root<T> root{totals.factors[position.member], totals.lows[position.member]};
    const Vec<T> mean(totals.means[position.member]);
    return this->output(position.row, [=](auto vector) XRT_FLAT {
      prefetch(vector);
      const Vec<T> x = read<Vec<T>>(position.copy + vector.at);
      Vec<T> unit = root.divide(kCentred ? x - mean : x);
      if constexpr (kAffine >= 1) unit *= vectors->get(gain, vector);
      if constexpr (kAffine >= 2) unit += vectors->get(bias, vector);
      return unit;
    });
  }

  XRT_INLINE Vec<T> mean(const Partials<T>& sums, Index rows) const {
    return sums.totals(rows, Plus<T>{}) / static_cast<T>(this->job.length);
  }
};

template <class T, class Kernel>
[[gnu::flatten, gnu::noinline]] void run(const RowJob& job) {
  RowTotals<T> totals;  // apart from the kernel, which can then live in registers
  Kernel kernel(job, &totals);
  run_passes<T>(job, kernel);
}

// Calls `body` with `choice` as a constant.
template <int kChoices>
XRT_INLINE void with_constant(Index choice, auto body) {
  unroll<kChoices>([&](auto constant) {
    if (choice == constant) body(constant);
  });
}

template <class T>
void softmax(const RowJob& job) {
  constexpr int kMostKnown = 4;
  const Index vectors = (job.length + kLanes<T> - 1) / kLanes<T>;
  if (vectors == 0) return;
  with_constant<kMostKnown + 1>(vectors > kMostKnown || job.statistics.data != nullptr ? 0 : vectors,
                                [&]<int kVectors>(std::integral_constant<int, kVectors>) {
                                  job.addend.data != nullptr ? run<T, Softmax<T, kVectors, true>>(job)
                                                             : run<T, Softmax<T, kVectors, false>>(job);
                                });
}

template <class T>
void normalize(const RowJob& job) {
  const int affine = int{job.gain.data != nullptr} + int{job.bias.data != nullptr};
  with_constant<12>(4 * affine + 2 * int{job.centred} + int{job.addend.data != nullptr}, [&](auto kind) {
    run<T, Normalize<T, kind % 2 == 1, kind / 2 % 2 == 1, kind / 4>>(job);
  });
}

}  // namespace

void add_rows(Kernels& kernels, Registry& /*registry*/) {
  for_each_type(Floats{}, [&]<class T>() {
    kernels.floats[sizeof(T) / 8].softmax = softmax<T>;
    kernels.floats[sizeof(T) / 8].normalize = normalize<T>;
  });
}

}  // namespace xrt::XRT_ISA
