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
XRT_INLINE Vec<T> get(const T* from, Count count, T fill) {
  return std::is_class_v<Count> ? read<Vec<T>>(from) : load_first(from, count, Vec<T>(fill));
}
template <class T, class Count>
XRT_INLINE void put(T* to, Count count, Vec<T> value) {
  std::is_class_v<Count> ? write(to, value) : store_first(to, count, value);
}

// A NaN may be missed here: it reaches the sum anyway.
template <class T>
XRT_INLINE T largest(const T* in, Index length) {
  Vec<T> even(kMinusInfinity<T>);
  Vec<T> odd = even;
  each_vector<T>(0, length, [&](Index at, auto count) {
    const Vec<T> latest = xsimd::max(even, get(in + at, count, kMinusInfinity<T>));
    even = odd;
    odd = latest;
  });
  return fold_lanes(xsimd::max(even, odd), [](auto a, auto b) { return xsimd::max(a, b); });
}

// Writes exp(in - top), and returns its sum. Blocks are added with compensation, so long rows do not drift.
template <class T>
XRT_INLINE T exponentiate(T* out, const T* in, Index length, T top) {
  constexpr Index kBlock = 16 * kLanes<T>;
  Vec<T> total(0);
  Vec<T> excess(0);
  for (Index start = 0; start < length; start += kBlock) {
    Vec<T> block = -excess;
    each_vector<T>(start, lesser(start + kBlock, length), [&](Index at, auto count) {
      const Vec<T> power = math::exp_nonpositive(get(in + at, count, kMinusInfinity<T>) - top);
      put(out + at, count, power);
      block += power;
    });
    const Vec<T> sum = total + block;
    excess = (sum - total) - block;
    total = sum;
  }
  return fold_lanes(total, Combiner<Combine::sum, T>{});
}

template <class T>
[[gnu::flatten]] void softmax(const SoftmaxRows& task) {
  const SoftmaxRows job = task;
  constexpr Index kMostRows = 16;
  const Index group = job.length > 256 ? 2 : kMostRows;
  const Block& source = job.scale != nullptr ? job.out : job.in;
  for (Index first = 0; first < job.rows; first += group) {
    const Index rows = lesser(group, job.rows - first);
    T values[kMostRows];
    for (Index r = first; job.scale != nullptr && r < first + rows; ++r) {
      const T scale = read<T>(job.scale);
      each_vector<T>(0, job.length, [&](Index at, auto count) {
        Vec<T> score = get(row_of<T>(job.in, r) + at, count, T{0}) * scale;
        if (job.bias.data != nullptr) score += get(row_of<T>(job.bias, r) + at, count, T{0});
        put(row_of<T>(job.out, r) + at, count, score);
      });
    }
    for (Index r = 0; r < rows; ++r) values[r] = largest(row_of<T>(source, first + r), job.length);
    for (Index r = 0; r < rows; ++r) {
      values[r] = 1 / exponentiate(row_of<T>(job.out, first + r), row_of<T>(source, first + r), job.length,
                                   values[r]);
    }
    for (Index r = 0; r < rows; ++r) {
      T* out = row_of<T>(job.out, first + r);
      const T factor = values[r];
      if (job.nan_as_zero && factor != factor) {
        __builtin_memset(out, 0, job.length * sizeof(T));
      } else {
        each_vector<T>(0, job.length, [&](Index at, auto count) {
          put(out + at, count, get(out + at, count, T{0}) * factor);
        });
      }
    }
  }
}

}  // namespace

void add_softmax(Kernels& kernels) {
  kernels.floats[0].softmax = softmax<float>;
  kernels.floats[1].softmax = softmax<double>;
}

}  // namespace xrt::XRT_ISA
