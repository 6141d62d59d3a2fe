// Kernels that walk an axis in order: running totals, products of floats, the position of an extreme,
// and counts.
#include "kernels/prefetch.h"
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

template <Combine kHow, class V>
XRT_INLINE auto is_further(V value, V best) {
  return kHow == Combine::max ? value > best : value < best;
}

// The first place from `begin` on at which `test` holds, or else `end`.
template <class T>
XRT_INLINE Index find_first(const T* in, Index begin, Index end, auto test) {
  for (; begin + kLanes<T> <= end; begin += kLanes<T>) {
    if (const auto hits = test(read<Vec<T>>(in + begin)).mask(); hits != 0)
      return begin + std::countr_zero(hits);
  }
  if (begin == end) return end;
  const auto hits = test(load_first(in + begin, end - begin, Vec<T>(0))).mask();
  return lesser(begin + std::countr_zero(hits), end);
}

// The first NaN wins, else the first extreme. Finds the best chunk by its extreme, and then looks only there.
// With kTruths, any byte but 0 counts as 1.
template <Combine kHow, class T, bool kTruths>
[[gnu::flatten]] Index find_in_row(const T* in, Index length) {
  if constexpr (kTruths) {
    const Index place =
        find_first(in, 0, length, [](Vec<T> x) { return kHow == Combine::max ? x != T(0) : x == T(0); });
    return place < length ? place : 0;
  }
  constexpr Index kChunk = 64 * kLanes<T>;
  const auto further = [](Vec<T> best, Vec<T> x) XRT_FLAT {
    if constexpr (std::is_integral_v<T>) {
      return Combiner<kHow, T>{}(best, x);
    } else {
      return kHow == Combine::max ? math::at_least(best, x) : math::at_most(best, x);
    }
  };
  T best = Combiner<kHow, T>::kIdentity;
  const Vec<T> identity(best);
  Index place = 0;
  for (Index start = 0; start < length; start += kChunk) {
    const Index end = lesser(start + kChunk, length);
    Vec<T> extremes = identity;
    Vec<T> sums(0);  // which keep a NaN, more cheaply than the extremes could
    Index i = start;
    for (; i + 4 * kLanes<T> <= end; i += 4 * kLanes<T>) {
      Vec<T> x[4];
      unroll<4>([&](Index v) {
        if (v * kVectorBytes % 64 == 0) prefetch_ahead(in + i + v * kLanes<T>, kLeastPrefetchDistance);
        x[v] = read<Vec<T>>(in + i + v * kLanes<T>);
      });
      extremes = further(extremes, further(further(x[0], x[1]), further(x[2], x[3])));
      sums += (x[0] + x[1]) + (x[2] + x[3]);
    }
    for (; i < end; i += kLanes<T>) {
      const Vec<T> x = length < kLanes<T> ? load_first(in, length, identity)
                                          : read<Vec<T>>(in + lesser(i, end - kLanes<T>));
      extremes = further(extremes, x);
      sums += x;
    }
    if (std::is_floating_point_v<T> && xsimd::any(sums != sums)) [[unlikely]] {
      if (const Index nan = find_first(in, start, end, [](Vec<T> x) { return x != x; }); nan < end)
        return nan;
    }
    if (const T extreme = fold_lanes(extremes, further); is_further<kHow>(extreme, best)) {
      best = extreme;
      place = start;
    }
  }
  return find_first(in, place, length, [&](Vec<T> x) { return x == best; });
}

inline constexpr Index kFindWidth = 256;

// The same down each of up to kFindWidth columns. Places are counted in lanes as narrow as the values, from
// the start of a run of rows. Within a run, a few rows at a time go through registers.
template <Combine kHow, class T, bool kTruths>
[[gnu::flatten]] void find_in_columns(Block out, Block in, Index length, Index cols) {
  using Step = math::Bits<T>;
  constexpr Index kRun = sizeof(T) == 1 ? 255 : 65535;
  const Index together = cols > kLanes<T> ? 8 : kRun;
  const Index vectors = (cols + kLanes<T> - 1) / kLanes<T>;
  // A load may take in what follows its row, as long as it ends before the last row does.
  const Index overhang = (vectors * kLanes<T> - cols) * Index{sizeof(T)};
  const Index whole_rows = in.row <= 0 ? 0 : length - (overhang + in.row - 1) / in.row;
  const auto load = [&](Index r, Index v) XRT_FLAT {
    const T* from = &at<T>(in, r, v * kLanes<T>);
    const Index count = cols - v * kLanes<T>;
    Vec<T> x;
    if (in.col != sizeof(T)) [[unlikely]] {
      Pack<T> gathered{};
      for (Index c = 0; c < lesser(count, kLanes<T>); ++c) gathered[c] = at<T>(in, r, v * kLanes<T> + c);
      x = std::bit_cast<Vec<T>>(gathered);
    } else {
      x = r < whole_rows || count >= kLanes<T> ? read<Vec<T>>(from) : load_first(from, count, Vec<T>(0));
    }
    return kTruths ? xsimd::min(x, Vec<T>(1)) : x;
  };
  Vec<T> bests[kFindWidth / kLanes<T>];
  Step steps[kFindWidth];
  for (Index v = 0; v < vectors; ++v) bests[v] = load(0, v);
  for (Index c = 0; c < cols; ++c) at<Index>(out, 0, c) = 0;
  for (Index start = 0; start + 1 < length; start += kRun) {
    const Index end = lesser(start + 1 + kRun, length);
    for (Index first = start + 1; first < end; first += together) {
      for (Index v = 0; v < vectors; ++v) {
        Vec<T> best = bests[v];
        Vec<Step> found = first == start + 1 ? Vec<Step>(0) : read<Vec<Step>>(steps + v * kLanes<T>);
        Vec<Step> step(static_cast<Step>(first - start));
        for (Index r = first; r < lesser(first + together, end); ++r, step += Step{1}) {
          prefetch_ahead<CacheLevel::second>(&at<T>(in, r, v * kLanes<T>), together * in.row);
          const Vec<T> x = load(r, v);
          Mask<T> wins = is_further<kHow>(x, best);
          if constexpr (std::is_floating_point_v<T>) wins = wins | ((x != x) & (best == best));
          best = std::is_integral_v<T> ? Combiner<kHow, T>{}(best, x) : xsimd::select(wins, x, best);
          found = xsimd::select(xsimd::batch_bool_cast<Step>(wins), step, found);
        }
        bests[v] = best;
        write(steps + v * kLanes<T>, found);
      }
    }
    for (Index c = 0; c < cols; ++c) {
      Index& place = at<Index>(out, 0, c);
      const Index later = (start + static_cast<Index>(steps[c])) & -Index{steps[c] != 0};
      place = later > place ? later : place;
    }
  }
}

template <Combine kHow, class T, bool kTruths = false>
void find(Block out, Block in, Index length, Index cols) {
  if (in.row == sizeof(T) && (length >= 12 || cols < 8)) {
    for (Index c = 0; c < cols; ++c)
      at<Index>(out, 0, c) = find_in_row<kHow, T, kTruths>(&at<T>(in, 0, c), length);
    return;
  }
  for (Index c = 0; c < cols; c += kFindWidth) {
    find_in_columns<kHow, T, kTruths>({out.data + c * out.col, out.row, out.col},
                                      {in.data + c * in.col, in.row, in.col}, length,
                                      lesser(kFindWidth, cols - c));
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
  for (const DType dtype : {DType::int8, DType::uint8}) registry.add_kernel("count_nonzero", dtype, count);
  for_each_type(Floats{}, [&]<class T>() { registry.add_kernel("prod", dtype_of<T>, multiply_in_order<T>); });
}

}  // namespace xrt::XRT_ISA
