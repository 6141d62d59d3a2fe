// Softmax along rows. Each pass runs over several rows, so that short ones overlap in the pipeline.
#include "kernels/combiners.h"
#include "kernels/math/exponential.h"

namespace xrt::XRT_ISA {
namespace {

template <class T>
constexpr T kMinusInfinity = Combiner<Combine::max, T>::kIdentity;

// Calls `body(start, count)` for each vector of [begin, end); all but the last have a constant count.
template <class T, class Body>
XRT_INLINE void each_vector(Index begin, Index end, Body body) {
  for (; begin + kLanes<T> <= end; begin += kLanes<T>)
    body(begin, std::integral_constant<Index, kLanes<T>>{});
  if (begin < end) body(begin, end - begin);
}

template <class T, class Count>
XRT_INLINE Vec<T> get(const T* from, Count count) {
  return std::is_class_v<Count> ? read<Vec<T>>(from) : load_first(from, count, Vec<T>(0));
}
template <class T, class Count>
XRT_INLINE void put(T* to, Count count, Vec<T> value) {
  std::is_class_v<Count> ? write(to, value) : store_first(to, count, value);
}

template <class T>
XRT_INLINE Mask<T> first_lanes(Index count) {
  Pack<T> places;
  unroll<kLanes<T>>([&](int i) { places[i] = static_cast<T>(i); });
  return std::bit_cast<Vec<T>>(places) < static_cast<T>(count);
}

// Copies a row's scores to whole vectors, and returns the largest. A NaN may be missed: it reaches the sum
// anyway.
template <class T>
XRT_INLINE T gather_scores(T* scores, const SoftmaxRows& job, Index row) {
  const T* in = row_of<T>(job.in, row);
  Vec<T> even(kMinusInfinity<T>);
  Vec<T> odd = even;
  const auto each_score = [&](auto score_at) {
    each_vector<T>(0, job.length, [&](Index at, auto count) {
      Vec<T> score = score_at(at, count);
      if constexpr (!std::is_class_v<decltype(count)>)
        score = xsimd::select(first_lanes<T>(count), score, Vec<T>(kMinusInfinity<T>));
      write(scores + at, score);
      score = xsimd::max(even, score);
      even = odd;
      odd = score;
    });
  };
  const auto plain = [&](Index at, auto count) { return get(in + at, count); };
  if (job.bias.data == nullptr) {
    each_score(plain);
  } else {
    each_score(
        [&](Index at, auto count) { return plain(at, count) + get(row_of<T>(job.bias, row) + at, count); });
  }
  return fold_lanes(xsimd::max(even, odd), [](auto a, auto b) { return xsimd::max(a, b); });
}

// Writes exp(score - top), and returns its sum. Blocks are added with compensation, so long rows do not
// drift.
template <class T>
XRT_INLINE T exponentiate(T* scores, Index length, T top, const std::byte* upcoming) {
  constexpr Index kBlock = 16 * kLanes<T>;
  Vec<T> total(0);
  Vec<T> excess(0);
  for (Index start = 0; start < length; start += kBlock) {
    Vec<T> block = -excess;
    for (Index at = start; at < lesser(start + kBlock, length); at += kLanes<T>) {
      __builtin_prefetch(upcoming + at * sizeof(T), 0, 2);
      const Vec<T> power = math::exp_nonpositive(read<Vec<T>>(scores + at) - top);
      write(scores + at, power);
      block += power;
    }
    const Vec<T> sum = total + block;
    excess = (sum - total) - block;
    total = sum;
  }
  return fold_lanes(total, Combiner<Combine::sum, T>{});
}

template <class T>
[[gnu::flatten]] void softmax(const SoftmaxRows& task) {
  const SoftmaxRows job = task;
  const Index padded = (job.length + kLanes<T> - 1) & -Index{kLanes<T>};
  const Index group = padded * kSoftmaxRows * Index{sizeof(T)} <= kSoftmaxBytes ? kSoftmaxRows : 1;
  T* scores = reinterpret_cast<T*>(job.scratch);
  for (Index first = 0; first < job.rows; first += group) {
    const Index rows = lesser(group, job.rows - first);
    T values[kSoftmaxRows];
    for (Index r = 0; r < rows; ++r) values[r] = gather_scores(scores + r * padded, job, first + r);
    for (Index r = 0; r < rows; ++r) {
      const std::byte* upcoming =
          job.upcoming.data == nullptr ? job.scratch : row_of<std::byte>(job.upcoming, first + r);
      values[r] = 1 / exponentiate(scores + r * padded, job.length, values[r], upcoming);
    }
    for (Index r = 0; r < rows; ++r) {
      T* out = row_of<T>(job.out, first + r);
      const T factor = values[r];
      if (job.nan_as_zero && factor != factor) {
        __builtin_memset(out, 0, job.length * sizeof(T));
        continue;
      }
      each_vector<T>(0, job.length, [&](Index at, auto count) {
        put(out + at, count, read<Vec<T>>(scores + r * padded + at) * factor);
      });
    }
  }
}

}  // namespace

void add_softmax(Kernels& kernels) {
  kernels.floats[0].softmax = softmax<float>;
  kernels.floats[1].softmax = softmax<double>;
}

}  // namespace xrt::XRT_ISA
