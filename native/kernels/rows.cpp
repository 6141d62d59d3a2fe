// Softmax and normalisation along rows.
#include "kernels/math/exponential.h"
#include "kernels/row_passes.h"

namespace xrt::XRT_ISA {
namespace {

// What one pass leaves for the next, for each row of a group.
template <class T>
struct Notes {
  T of_reading[kLanes<T>];                                  // the largest, or a mean
  T factors[kLanes<T>], lows[kLanes<T>], means[kLanes<T>];  // for writing
  T sums[kLanes<T>];                                        // of a softmax
};

template <class T, int kVectors, bool kAdds>
struct RowKernel {
  XRT_INLINE RowKernel(const RowJob& job, Notes<T>* notes) : job(job), notes(notes), span(job.length) {}

  // `input(spot)` gives a vector of the row, and leaves it in `kept`.
  XRT_INLINE auto input(Index row, T* kept, T padding) const {
    const T* in = row_of<T>(job.in, row);
    const T* addend = row_of<T>(job.addend, row);
    return [=, this, scale = Vec<T>(read<T>(&job.scale))](auto spot) XRT_FLAT {
      Vec<T> value = span.get(in, spot) * scale;
      if constexpr (kAdds) value += span.get(addend, spot);
      value = span.padded(value, padding, spot);
      write(kept + spot.at, value);
      return value;
    };
  }

  // `fetch(spot)` prefetches the inputs of a later row, if the job asks for that.
  XRT_INLINE auto fetcher(Index row) const {
    const T* in = job.fetches_ahead ? row_of<T>(job.in, row) : nullptr;
    const T* addend = row_of<T>(job.addend, row);
    return [=](auto spot) XRT_FLAT {
      if (kVectors > 0 || in == nullptr) [[likely]]
        return;
      __builtin_prefetch(in + spot.at);
      if constexpr (kAdds) __builtin_prefetch(addend + spot.at);
    };
  }

  // A pass that writes each `value(spot)`.
  XRT_INLINE auto output(Index row, auto value) const {
    T* out = row_of<T>(job.out, row);
    return Visiting{[=, this, uncached = job.uncached && is_aligned(out)](auto spot)
                        XRT_FLAT { span.put(out, spot, value(spot), uncached); }};
  }

  const RowJob& job;
  Notes<T>* notes;
  Span<T, kVectors> span;
};

template <class T, int kVectors, bool kAdds>
struct Softmax : RowKernel<T, kVectors, kAdds> {
  using RowKernel<T, kVectors, kAdds>::RowKernel;

  [[nodiscard]] XRT_INLINE bool is_part() const {
    return kVectors == 0 && this->job.statistics.data != nullptr;
  }

  XRT_INLINE auto reading(RowPosition<T> place, Vec<T>& largest) const {
    return Totalling(largest, Larger<T>{},
                     [score = this->input(place.row, place.kept, Larger<T>::kIdentity)](Vec<T> top, auto spot)
                         XRT_FLAT { return Larger<T>{}(top, score(spot)); });
  }
  XRT_INLINE void after_reading(const Partials<T>& largest, Index rows) {
    const Vec<T> top = largest.totals(rows, Larger<T>{});
    // A part that is all -inf has a sum of 0, where a whole row has NaN.
    write(this->notes->of_reading, is_part() ? math::at_least(top, std::numeric_limits<T>::lowest()) : top);
  }

  XRT_INLINE auto middle(RowPosition<T> place, Vec<T>& sums) const {
    if (is_part()) row_of<T>(this->job.statistics, place.row)[0] = this->notes->of_reading[place.member];
    return Totalling(sums, Plus<T>{},
                     [=, top = Vec<T>(this->notes->of_reading[place.member]),
                      fetch = this->fetcher(place.unread)](Vec<T> total, auto spot) XRT_FLAT {
                       fetch(spot);
                       const Vec<T> power = math::exp_nonpositive(read<Vec<T>>(place.kept + spot.at) - top);
                       write(place.kept + spot.at, power);
                       return kVectors == 1 ? power : total + power;
                     });
  }
  XRT_INLINE void after_middle(const Partials<T>& sums, Index rows, T* kept) {
    const Vec<T> totals = sums.totals(rows, Plus<T>{});
    write(this->notes->sums, totals);
    write(this->notes->factors, T(1) / totals);
    for (Index r = 0; (this->job.nan_as_zero || is_part()) && r < rows; ++r) {
      if (this->notes->sums[r] > 0) continue;
      this->notes->factors[r] = 0;
      for (Index at = 0; at < this->span.pitch(); at += kLanes<T>)
        write(kept + r * this->span.pitch() + at, Vec<T>(0));
    }
  }

  XRT_INLINE auto writing(RowPosition<T> place) const {
    if (is_part()) row_of<T>(this->job.statistics, place.row)[1] = this->notes->sums[place.member];
    return this->output(place.row, [=, factor = Vec<T>(this->notes->factors[place.member])](auto spot)
                                       XRT_FLAT { return read<Vec<T>>(place.kept + spot.at) * factor; });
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

// kAffine counts how many it has of a gain and a bias.
template <class T, bool kAdds, bool kCentred, int kAffine>
struct Normalize : RowKernel<T, 0, kAdds> {
  using RowKernel<T, 0, kAdds>::RowKernel;

  XRT_INLINE auto reading(RowPosition<T> place, Vec<T>& sums) const {
    return Totalling(sums, Plus<T>{},
                     [input = this->input(place.row, place.kept, 0)](Vec<T> total, auto spot) XRT_FLAT {
                       const Vec<T> x = input(spot);
                       return kCentred ? total + x : math::mul_add(x, x, total);
                     });
  }
  XRT_INLINE void after_reading(const Partials<T>& sums, Index rows) {
    write(this->notes->of_reading, mean(sums, rows));
  }

  XRT_INLINE auto middle(RowPosition<T> place, Vec<T>& sums) const {
    if constexpr (kCentred) {
      return Totalling(
          sums, Plus<T>{},
          [=, this, mean = Vec<T>(this->notes->of_reading[place.member])](Vec<T> total, auto spot) XRT_FLAT {
            const Vec<T> x = this->span.padded(read<Vec<T>>(place.kept + spot.at) - mean, T(0), spot);
            return math::mul_add(x, x, total);
          });
    } else {
      return Visiting{[](auto /*spot*/) {}};
    }
  }
  XRT_INLINE void after_middle(const Partials<T>& sums, Index rows, T* /*kept*/) {
    auto [high, low] = Root<T>::of((kCentred ? mean(sums, rows) : read<Vec<T>>(this->notes->of_reading)) +
                                   read<T>(&this->job.epsilon));
    write(this->notes->factors, high);
    write(this->notes->lows, low);
    write(this->notes->means, read<Vec<T>>(this->notes->of_reading));
  }

  XRT_INLINE auto writing(RowPosition<T> place) const {
    const T* gain = row_of<T>(this->job.gain, place.row);
    const T* bias = row_of<T>(this->job.bias, place.row);
    const Notes<T>& notes = *this->notes;
    const auto* span = &this->span;
    auto fetch = this->fetcher(place.unread);
    Root<T> root{notes.factors[place.member], notes.lows[place.member]};
    const Vec<T> mean(notes.means[place.member]);
    return this->output(place.row, [=](auto spot) XRT_FLAT {
      fetch(spot);
      const Vec<T> x = read<Vec<T>>(place.kept + spot.at);
      Vec<T> unit = root.divide(kCentred ? x - mean : x);
      if constexpr (kAffine >= 1) unit *= span->get(gain, spot);
      if constexpr (kAffine >= 2) unit += span->get(bias, spot);
      return unit;
    });
  }

  XRT_INLINE Vec<T> mean(const Partials<T>& sums, Index rows) const {
    return sums.totals(rows, Plus<T>{}) / static_cast<T>(this->job.length);
  }
};

template <class T, class Kernel>
[[gnu::flatten, gnu::noinline]] void run(const RowJob& job) {
  Notes<T> notes;  // apart from the kernel, which can then live in registers
  Kernel kernel(job, &notes);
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
