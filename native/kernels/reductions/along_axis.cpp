// Kernels that walk an axis in order: running totals, products of floats, the position of an extreme,
// and counts.
#include "kernels/reductions/combiners.h"

namespace xrt::XRT_ISA {
namespace {

template <class T>
XRT_INLINE T& at(const Block& block, Index row, Index col) {
  return *reinterpret_cast<T*>(block.data + row * block.row + col * block.col);
}

// Each result comes from the one before, as NumPy's bits require. Columns run side by side.
template <Combine kHow, class T>
void scan(Block out, Block in, Index length, Index cols) {
  if (length == 0) return;
  using Wide = decltype(T{} + 0U);
  const auto next = [](Wide a, Wide b) { return static_cast<T>(kHow == Combine::sum ? a + b : a * b); };
  if (in.col == sizeof(T) && out.col == sizeof(T) && cols >= 8) {
    for (Index c = 0; c < cols; ++c) row_of<T>(out, 0)[c] = row_of<T>(in, 0)[c];
    for (Index r = 1; r < length; ++r) {
      T* __restrict results = row_of<T>(out, r);
      for (Index c = 0; c < cols; ++c) results[c] = next(row_of<T>(out, r - 1)[c], row_of<T>(in, r)[c]);
    }
    return;
  }
  const auto some = [&]<int Cols>(Index first) {
    T totals[Cols];
    unroll<Cols>([&](Index c) { at<T>(out, 0, first + c) = totals[c] = at<T>(in, 0, first + c); });
    for (Index r = 1; r < length; ++r) {
      unroll<Cols>(
          [&](Index c) { at<T>(out, r, first + c) = totals[c] = next(totals[c], at<T>(in, r, first + c)); });
    }
  };
  Index c = 0;
  for (; c + 3 <= cols; c += 3) some.template operator()<3>(c);
  for (; c < cols; ++c) some.template operator()<1>(c);
}

// In any other order than NumPy's, a partial product could overflow where NumPy's does not. Columns run side
// by side.
template <class T>
void multiply_in_order(Block out, Block in, Index length, Index cols) {
  Index c = 0;
  if (in.col == sizeof(T) && out.col == sizeof(T) && cols >= kLanes<T>) {
    T* __restrict totals = row_of<T>(out, 0);
    for (c = 0; c < cols; ++c) totals[c] = 1;
    for (Index r = 0; r < length; ++r) {
      for (c = 0; c < cols; ++c) totals[c] *= row_of<T>(in, r)[c];
    }
    return;
  }
  const auto some = [&]<int Cols>() {
    for (; c + Cols <= cols; c += Cols) {
      T totals[Cols];
      unroll<Cols>([&](Index k) { totals[k] = 1; });
      for (Index r = 0; r < length; ++r) unroll<Cols>([&](Index k) { totals[k] *= at<T>(in, r, c + k); });
      unroll<Cols>([&](Index k) { at<T>(out, 0, c + k) = totals[k]; });
    }
  };
  some.template operator()<6>();
  some.template operator()<3>();
  some.template operator()<1>();
}

// The first NaN wins, else the first extreme.
template <Combine kHow, class V>
XRT_INLINE auto beats(V value, V best) {
  const auto further = kHow == Combine::max ? value > best : value < best;
  return further | ((value != value) & (best == best));
}

// Finds the best chunk by its extreme, and then looks only there. With kTruths, any byte but 0 counts as 1.
template <Combine kHow, class T, bool kTruths>
[[gnu::flatten]] Index find_in_row(const T* in, Index length) {
  if constexpr (kTruths) {
    for (Index place = 0; place < length; place += kLanes<T>) {
      const Vec<T> values = load_first(in + place, length - place, Vec<T>(kHow == Combine::min));
      const auto hits = (kHow == Combine::max ? values != Vec<T>(0) : values == Vec<T>(0)).mask();
      if (hits != 0) return place + std::countr_zero(hits);
    }
    return 0;
  }
  constexpr Index kChunk = 32 * kLanes<T>;
  constexpr Combiner<kHow, T> combine;
  const Vec<T> identity(combine.kIdentity);
  T best = combine.kIdentity;
  Index place = 0;
  for (Index start = 0; start < length && best == best; start += kChunk) {
    const Index end = lesser(start + kChunk, length);
    Vec<T> parts[4] = {identity, identity, identity, identity};
    Index i = start;
    for (; i + 4 * kLanes<T> <= end; i += 4 * kLanes<T>) {
      unroll<4>([&](Index v) { parts[v] = combine(parts[v], read<Vec<T>>(in + i + v * kLanes<T>)); });
    }
    if (i > start) parts[0] = combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
    for (; i < end; i += kLanes<T>) parts[0] = combine(parts[0], load_first(in + i, end - i, identity));
    const T extreme = fold_lanes(parts[0], combine);
    if (beats<kHow>(extreme, best)) {
      best = extreme;
      place = start;
    }
  }
  for (; place < length; place += kLanes<T>) {
    const Vec<T> values = load_first(in + place, length - place, identity);
    const auto hits = ((values == Vec<T>(best)) | (values != values)).mask();
    if (hits != 0) return place + std::countr_zero(hits);
  }
  return 0;
}

template <Combine kHow, class T, bool kTruths = false>
void find(Block out, Block in, Index length, Index cols) {
  const auto plain = [](T value) { return kTruths ? T(value != 0) : value; };
  if (in.row == sizeof(T) && (length >= 12 || cols < 8)) {
    for (Index c = 0; c < cols; ++c)
      at<Index>(out, 0, c) = find_in_row<kHow, T, kTruths>(&at<T>(in, 0, c), length);
    return;
  }
  constexpr Index kWidth = 256;
  for (Index first = 0; first < cols; first += kWidth) {
    const Index count = lesser(kWidth, cols - first);
    T best[kWidth];
    T gathered[kWidth];
    Index places[kWidth];
    for (Index c = 0; c < count; ++c) {
      best[c] = plain(at<T>(in, 0, first + c));
      places[c] = 0;
    }
    for (Index r = 1; r < length; ++r) {
      const T* values = &at<T>(in, r, first);
      if (in.col != sizeof(T)) {
        for (Index c = 0; c < count; ++c) gathered[c] = at<T>(in, r, first + c);
        values = gathered;
      }
      for (Index c = 0; c < count; ++c) {
        const T value = plain(values[c]);
        const bool wins = beats<kHow>(value, best[c]);
        best[c] = wins ? value : best[c];
        places[c] = wins ? r : places[c];
      }
    }
    for (Index c = 0; c < count; ++c) at<Index>(out, 0, first + c) = places[c];
  }
}

// Of the bytes that are not 0.
void count(Block out, Block in, Index length, Index cols) {
  using Byte = std::uint8_t;
  constexpr Index kChunk = 255;  // vectors, whose counts then fit a byte
  for (Index c = 0; c < cols; ++c) {
    Index total = 0;
    Index i = 0;
    const Byte* bytes = &at<Byte>(in, 0, c);
    for (; in.row == 1 && i + kLanes<Byte> <= length;) {
      Vec<Byte> counts(0);
      for (Index left = lesser(kChunk, (length - i) / kLanes<Byte>); left > 0; --left, i += kLanes<Byte>)
        counts += xsimd::min(read<Vec<Byte>>(bytes + i), Vec<Byte>(1));
      const auto lanes = std::bit_cast<Pack<Byte>>(counts);
      for (int lane = 0; lane < kLanes<Byte>; ++lane) total += lanes[lane];
    }
    for (; i < length; ++i) total += Index{bytes[i * in.row] != 0};
    at<Index>(out, 0, c) = total;
  }
}

}  // namespace

void add_along_axis(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Numbers{}, [&]<class T>() {
    registry.add_kernel("argmax", dtype_of<T>, find<Combine::max, T>);
    registry.add_kernel("argmin", dtype_of<T>, find<Combine::min, T>);
    registry.add_kernel("cumsum", dtype_of<T>, scan<Combine::sum, Wrapping<T>>);
    registry.add_kernel("cumprod", dtype_of<T>, scan<Combine::prod, Wrapping<T>>);
  });
  registry.add_kernel("argmax of truths", DType::uint8, find<Combine::max, std::uint8_t, true>);
  registry.add_kernel("argmin of truths", DType::uint8, find<Combine::min, std::uint8_t, true>);
  registry.add_kernel("count_nonzero of truths", DType::uint8, count);
  for_each_type(Floats{}, [&]<class T>() { registry.add_kernel("prod", dtype_of<T>, multiply_in_order<T>); });
}

}  // namespace xrt::XRT_ISA
