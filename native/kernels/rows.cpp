// Softmax and normalisation along rows. Each pass runs over a group of rows, so that short ones overlap in
// the pipeline, and one vector then holds a total for each.
#include <array>

#include "kernels/combiners.h"
#include "kernels/math/exponential.h"
#include "kernels/math/floating.h"

namespace xrt::XRT_ISA {
namespace {

constexpr std::false_type kWhole{};
constexpr std::true_type kLast{};

// The vectors of a row. Their `kind` tells the last, which may be partial, from the others.
// kVectors is their count, if that is known; else 0.
template <class T, int kVectors>
class Span {
 public:
  static constexpr Index kStep = kLanes<T>;

  XRT_INLINE explicit Span(Index length)
      : last_((length - 1) & -kStep), rest_(length - last_), lanes_(first_lanes<T>(rest_)) {}

  [[nodiscard]] XRT_INLINE Index pitch() const { return last() + kStep; }
  [[nodiscard]] XRT_INLINE Index group() const {
    const Index bytes = pitch() * Index{sizeof(T)};
    return bytes * kStep <= kRowGroupBytes ? kStep : bytes > kRowGroupBytes ? 1 : kRowGroupBytes / bytes;
  }
  XRT_INLINE Vec<T> get(const T* from, bool is_last) const {
    return is_last ? load_first(from, rest_, Vec<T>(0)) : read<Vec<T>>(from);
  }
  XRT_INLINE Vec<T> padded(Vec<T> value, Vec<T> padding, bool is_last) const {
    return is_last ? xsimd::select(lanes_, value, padding) : value;
  }

  // `add(total, at, kind)` takes in one vector. Two chains hide its latency.
  template <class F, class Add>
  XRT_INLINE Vec<T> chain(Index begin, Index end, Vec<T> identity, F combine, const Add& add) const {
    if constexpr (kVectors == 1) return add(identity, 0, kLast);
    Vec<T> even = identity;
    Vec<T> odd = identity;
    const Index whole = lesser(end, last());
    for (; begin + kStep < whole; begin += 2 * kStep) {
      even = add(even, begin, kWhole);
      odd = add(odd, begin + kStep, kWhole);
    }
    if (begin < whole) even = add(even, begin, kWhole);
    if (end > last()) odd = add(odd, last(), kLast);
    return combine(even, odd);
  }

  // Blocks are added with compensation, so long rows do not drift.
  template <class Add>
  XRT_INLINE Vec<T> sum(const Add& add) const {
    constexpr Index kBlock = 32 * kStep;
    Vec<T> total(0);
    Vec<T> excess(0);
    for (Index start = 0;; start += kBlock) {
      const Vec<T> block = chain(start, start + kBlock, Vec<T>(0), Combiner<Combine::sum, T>{}, add);
      if (last() < kBlock) return block;
      const Vec<T> due = block - excess;
      const Vec<T> next = total + due;
      if (start + kBlock > last_) return next;
      excess = math::zero_unless(math::isfinite(next), (next - total) - due);
      total = next;
    }
  }

  // Writes each `value(at, kind)`.
  template <class Value>
  XRT_INLINE void fill(T* out, bool uncached, const Value& value) const {
    if (kVectors == 0 && uncached && is_aligned(out)) {
      const Index whole = rest_ == kStep ? pitch() : last_;
      for (Index at = 0; at < whole; at += kStep)
        store_uncached(out + at, math::as<float>(value(at, kWhole)));
      if (rest_ == kStep) return;
    } else {
      for (Index at = 0; at < last(); at += kStep) write(out + at, value(at, kWhole));
    }
    store_first(out + last(), rest_, value(last(), kLast));
  }

 private:
  [[nodiscard]] XRT_INLINE Index last() const { return kVectors > 0 ? (kVectors - 1) * kStep : last_; }

  Index last_, rest_;  // where the last vector starts, and how full it is
  Mask<T> lanes_;
};

// A vector for each row of a group.
template <class T>
struct Partials {
  XRT_INLINE explicit Partials(Index rows) {
    if (rows > 1) unroll<kLanes<T>>([&](Index r) { each[r] = Vec<T>(1); });
  }
  // Lane r is the total of row r.
  template <class F>
  XRT_INLINE Vec<T> totals(Index rows, F combine) const {
    return rows == 1 ? Vec<T>(fold_lanes(each[0], combine)) : fold_each(each, combine);
  }
  Vec<T> each[kLanes<T>];
};

// Calls `body(input)`, where `input(at, kind)` gives a vector of the row and leaves it in `kept`.
template <class T, int kVectors, class Body>
XRT_INLINE Vec<T> gather(const RowJob& job, const Span<T, kVectors>& span, Index row, T* kept, Vec<T> padding,
                         const Body& body) {
  const T* in = row_of<T>(job.in, row);
  const T* addend = row_of<T>(job.addend, row);
  const Vec<T> scale(read<T>(&job.scale));
  const auto through = [&](auto adds) XRT_FLAT {
    return body([&](Index at, auto kind) XRT_FLAT {
      Vec<T> value = span.get(in + at, kind) * scale;
      if constexpr (decltype(adds)::value) value += span.get(addend + at, kind);
      value = span.padded(value, padding, kind);
      write(kept + at, value);
      return value;
    });
  };
  return addend == nullptr ? through(std::false_type{}) : through(std::true_type{});
}

// A row of the inputs that a later group will read, if the job asks to fetch them.
template <class T>
struct Upcoming {
  XRT_INLINE Upcoming(const RowJob& job, Index row)
      : in(job.fetches_ahead ? row_of<T>(job.in, row) : nullptr),
        addend(job.addend.row != 0 ? row_of<T>(job.addend, row) : in) {}
  XRT_INLINE void fetch(Index at) const {
    if (in == nullptr) return;
    __builtin_prefetch(in + at);
    __builtin_prefetch(addend + at);
  }
  const T *in, *addend;
};

// While one group is exponentiated, the last is written and the next is read, which need other units.
template <class T, int kVectors>
[[gnu::flatten, gnu::noinline]] void softmax_rows(const RowJob& job) {
  Span<T, kVectors> span(job.length);
  const Vec<T> lowest(Combiner<Combine::max, T>::kIdentity);
  // A NaN may be missed: it reaches the sum anyway.
  const auto larger = [](Vec<T> a, Vec<T> b) XRT_FLAT { return xsimd::max(a, b); };
  const Index group = span.group();
  T* even = reinterpret_cast<T*>(job.scratch);
  T* odd = even + group * span.pitch();
  T tops[kLanes<T>];
  T factors[kLanes<T>];
  Partials<T> largest(job.rows);
  Partials<T> sums(job.rows);
  for (Index first = -group; first < job.rows + group; first += group, std::swap(even, odd)) {
    const auto count = [&](Index start) XRT_FLAT { return start < 0 ? 0 : lesser(group, job.rows - start); };
    const Index done = count(first - group);
    const Index current = count(first);
    const Index next = count(first + group);
    for (Index r = 0; r < done || r < current || r < next; ++r) {
      T* kept = odd + r * span.pitch();
      if (r < done) {
        T* out = row_of<T>(job.out, first - group + r);
        const Vec<T> factor(factors[r]);
        if (job.nan_as_zero && factors[r] != factors[r]) [[unlikely]] {
          __builtin_memset(out, 0, job.length * sizeof(T));
        } else {
          span.fill(out, job.uncached,
                    [&](Index at, auto /*kind*/) XRT_FLAT { return read<Vec<T>>(kept + at) * factor; });
        }
      }
      if (r < next) {
        largest.each[r] = gather(job, span, first + group + r, kept, lowest, [&](auto score) XRT_FLAT {
          return span.chain(0, span.pitch(), lowest, larger, [&](Vec<T> top, Index at, auto kind) XRT_FLAT {
            return larger(top, score(at, kind));
          });
        });
      }
      if (r < current) {
        const Vec<T> top(tops[r]);
        T* scores = even + r * span.pitch();
        Upcoming<T> upcoming(job, first + 2 * group + r);
        sums.each[r] = span.sum([&](Vec<T> total, Index at, auto /*kind*/) XRT_FLAT {
          if constexpr (kVectors == 0) upcoming.fetch(at);
          const Vec<T> power = math::exp_nonpositive(read<Vec<T>>(scores + at) - top);
          write(scores + at, power);
          return total + power;
        });
      }
    }
    if (next > 0) write(tops, largest.totals(next, larger));
    if (current > 0) write(factors, T(1) / sums.totals(current, Combiner<Combine::sum, T>{}));
  }
}

template <class T>
void softmax(const RowJob& job) {
  static constexpr std::array kByVectors{softmax_rows<T, 1>, softmax_rows<T, 2>, softmax_rows<T, 3>,
                                         softmax_rows<T, 4>, softmax_rows<T, 0>};
  if (job.length > 0) kByVectors[lesser((job.length - 1) / kLanes<T>, std::ssize(kByVectors) - 1)](job);
}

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

template <class T>
[[gnu::flatten]] void normalize(const RowJob& job) {
  Span<T, 0> span(job.length);
  const Vec<T> zero(0);
  constexpr Combiner<Combine::sum, T> kAdd;
  const auto add_square = [](Vec<T> total, Vec<T> x) XRT_FLAT { return math::mul_add(x, x, total); };
  T* const scratch = reinterpret_cast<T*>(job.scratch);
  Partials<T> sums(job.rows);
  for (Index first = 0, group = span.group(); first < job.rows; first += group) {
    const Index rows = lesser(group, job.rows - first);
    const auto mean_of = [&](auto of_row) XRT_FLAT {
      for (Index r = 0; r < rows; ++r) sums.each[r] = of_row(r);
      return sums.totals(rows, kAdd) / static_cast<T>(job.length);
    };
    const auto mean_of_input = [&](auto add) XRT_FLAT {
      return mean_of([&](Index r) XRT_FLAT {
        return gather(job, span, first + r, scratch + r * span.pitch(), zero, [&](auto input) XRT_FLAT {
          return span.sum([&](Vec<T> total, Index at, auto kind)
                              XRT_FLAT { return add(total, input(at, kind)); });
        });
      });
    };
    T means[kLanes<T>];
    T highs[kLanes<T>];
    T lows[kLanes<T>];
    write(means, job.centred ? mean_of_input(kAdd) : zero);
    const auto spread = [&](Index r) XRT_FLAT {
      const Vec<T> mean(means[r]);
      const T* values = scratch + r * span.pitch();
      return span.sum([&](Vec<T> total, Index at, auto kind) XRT_FLAT {
        return add_square(total, span.padded(read<Vec<T>>(values + at) - mean, zero, kind));
      });
    };
    auto [high, low] =
        Root<T>::of((job.centred ? mean_of(spread) : mean_of_input(add_square)) + read<T>(&job.epsilon));
    write(highs, high);
    write(lows, low);
    for (Index r = 0; r < rows; ++r) {
      const Vec<T> mean(means[r]);
      Root<T> root{highs[r], lows[r]};
      const T* values = scratch + r * span.pitch();
      const T* gain = row_of<T>(job.gain, first + r);
      const T* bias = row_of<T>(job.bias, first + r);
      Upcoming<T> upcoming(job, first + group + r);
      const auto finish = [&](auto has_gain, auto has_bias) XRT_FLAT {
        span.fill(row_of<T>(job.out, first + r), job.uncached, [&](Index at, auto kind) XRT_FLAT {
          upcoming.fetch(at);
          Vec<T> unit = root.divide(read<Vec<T>>(values + at) - mean);
          if constexpr (decltype(has_gain)::value) unit *= span.get(gain + at, kind);
          if constexpr (decltype(has_bias)::value) unit += span.get(bias + at, kind);
          return unit;
        });
      };
      constexpr std::true_type kYes;
      constexpr std::false_type kNo;
      bias != nullptr ? finish(kYes, kYes) : gain != nullptr ? finish(kYes, kNo) : finish(kNo, kNo);
    }
  }
}

}  // namespace

void add_row_kernels(Kernels& kernels) {
  for_each_type(Floats{}, [&]<class T>() {
    kernels.floats[sizeof(T) / 8].softmax = softmax<T>;
    kernels.floats[sizeof(T) / 8].normalize = normalize<T>;
  });
}

}  // namespace xrt::XRT_ISA
