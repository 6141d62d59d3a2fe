// Reductions, all in the one order that kernels.h describes.
//
// `rows` keeps the 32 lanes of one row in a few vectors. `columns` turns that around: a vector holds the same
// lane of several columns. `feed` serves reductions that span many tiles. It keeps a stack of partial results
// like a binary counter: each finished chunk is pushed, and two entries of equally many chunks are joined.
#include "kernels/reductions/combiners.h"
#include "kernels/reductions/reduce_input.h"

namespace xrt::XRT_ISA {
namespace {

template <Combine kHow, class T, Summand kSummand = Summand::plain, bool kScalarB = false>
struct Reduction {
  using Row = InputRow<T, kSummand, kScalarB>;
  using OfPartials = Reduction<kHow, T>;
  static constexpr Combiner<kHow, T> combine{};
  static constexpr T kIdentity = Combiner<kHow, T>::kIdentity;
  // Only bytes have more lanes than kReduceLanes, and for integers the order does not matter.
  static constexpr int kVectors = kLanes<T> < kReduceLanes ? kReduceLanes / kLanes<T> : 1;
  static constexpr Index kStep = kVectors * kLanes<T>;

  struct Lanes {
    Vec<T> part[kVectors];
  };

  XRT_INLINE static Lanes joined(Lanes a, const Lanes& b) {
    unroll<kVectors>([&](Index v) { a.part[v] = combine(a.part[v], b.part[v]); });
    return a;
  }

  XRT_INLINE static Lanes chunk(const Row& row, Index begin, Index count) {
    const Vec<T> identity(kIdentity);
    Lanes total;
    unroll<kVectors>([&](Index v) { total.part[v] = identity; });
    const Index end = begin + (count & -kStep);
    for (Index at = begin; at < end; at += kStep) {
      unroll<kVectors>([&](Index v) { total.part[v] = combine(total.part[v], row[at + v * kLanes<T>]); });
    }
    unroll<kVectors>([&](Index v) {
      const Index left = (count & (kStep - 1)) - v * kLanes<T>;
      if (left > 0) total.part[v] = combine(total.part[v], row.first(end + v * kLanes<T>, left, identity));
    });
    return total;
  }

  template <class Join = Combiner<kHow, T>>
  XRT_INLINE static Vec<T> halved(Lanes lanes, Join join = {}) {
    unroll<std::countr_zero(unsigned{kVectors})>([&]<int Round>(std::integral_constant<int, Round>) {
      constexpr int kHalf = kVectors >> (Round + 1);
      unroll<kHalf>([&](Index v) { lanes.part[v] = join(lanes.part[v], lanes.part[v + kHalf]); });
    });
    return lanes.part[0];
  }

  [[gnu::flatten, gnu::noinline]] static Vec<T> long_row(Row row, Index length) {
    Lanes stack[56];
    int depth = 0;
    Index start = 0;
    for (Index done = 0; start + kReduceChunk < length; start += kReduceChunk, ++done) {
      Lanes total = chunk(row, start, kReduceChunk);
      for (Index carry = done; carry % 2 == 1; carry /= 2) total = joined(stack[--depth], total);
      stack[depth++] = total;
    }
    Lanes total = chunk(row, start, length - start);
    while (depth > 0) total = joined(stack[--depth], total);
    return halved(total);
  }

  // A sum starts from +0, which shows only when every term is -0.
  XRT_INLINE static Vec<T> from_zero(Vec<T> total) {
    return kHow == Combine::sum && std::is_floating_point_v<T> ? total + T(0) : total;
  }

  // Folds the lanes of up to a vector's count of rows, and may overwrite them.
  [[gnu::flatten, gnu::noinline]] static void fold_rows(T* out, Vec<T>* each, Index rows) {
    if constexpr (sizeof(T) >= 4) {
      if (4 * rows > kLanes<T>) {
        for (Index r = rows; r < kLanes<T>; ++r) each[r] = Vec<T>(kIdentity);
        return store_first(out, rows, from_zero(fold_each(each, combine)));
      }
    }
    for (Index r = 0; r < rows; ++r) out[r] = fold_lanes(from_zero(each[r]), combine);
  }

  [[gnu::flatten]] static void rows(std::byte* out, const ReduceInput& terms, Index rows, Index length) {
    const ReduceInput in = terms;
    Vec<T> each[kLanes<T>];
    for (Index first = 0; first < rows; first += kLanes<T>) {
      const Index count = lesser(kLanes<T>, rows - first);
      const auto each_row = [&](auto lanes_of) XRT_FLAT {
        for (Index r = 0; r < count; ++r) each[r] = lanes_of(Row(in, first + r));
      };
      if (length <= kLanes<T>) {
        each_row([&](Row row)
                     XRT_FLAT { return length == 0 ? Vec<T>(kIdentity) : row.first(0, length, kIdentity); });
      } else if (length <= kReduceChunk) {
        each_row([&](Row row) XRT_FLAT { return halved(chunk(row, 0, length)); });
      } else {
        each_row([&](Row row) XRT_FLAT { return long_row(row, length); });
      }
      OfPartials::fold_rows(reinterpret_cast<T*>(out) + first, each, count);
    }
  }

  // Lanes `first`, `first + kApart` and so on below kMost, folded in halves.
  template <int kMost, int kApart, class Lane>
  XRT_INLINE static Vec<T> tree(Index first, Index rows, const Lane& lane) {
    if constexpr (kApart == kMost) {
      return lane(first);
    } else {
      const Vec<T> low = tree<kMost, 2 * kApart>(first, rows, lane);
      return first + kApart < rows ? combine(low, tree<kMost, 2 * kApart>(first + kApart, rows, lane)) : low;
    }
  }

  static void columns(std::byte* out, const ReduceInput& in, Index rows, Index cols) {
    if constexpr (std::is_integral_v<T>) {
      // In any order. A few wide rows at a time, since the processor prefetches only so many.
      const Index together = cols > 4 * kLanes<T> ? 8 : rows;
      Index r = 0;
      do {
        const ReduceInput part{{row_of<std::byte>(in.a, r), in.a.row, 0},
                               {},
                               in.prefetch_distance == 0 ? 0
                               : together < rows         ? together * in.a.row
                                                         : in.prefetch_distance};
        accumulate(reinterpret_cast<T*>(out), r == 0, part, lesser(together, rows - r), cols);
      } while ((r += together) < rows);
    } else {
      ordered_columns(out, in, rows, cols);
    }
  }

  [[gnu::flatten, gnu::noinline]] static void ordered_columns(std::byte* out, const ReduceInput& terms,
                                                              Index rows, Index cols) {
    constexpr int kFew = 4;
    const ReduceInput in = terms;
    T* results = reinterpret_cast<T*>(out);
    Index at = 0;
    const auto whole_vectors = [&]<int kMost>() XRT_FLAT {
      for (; rows <= kMost && in.prefetch_distance == 0 && at + kLanes<T> <= cols; at += kLanes<T>) {
        write(results + at,
              from_zero(tree<kMost, 1>(0, rows, [&](Index r) XRT_FLAT { return Row(in, r)[at]; })));
      }
    };
    whole_vectors.template operator()<kFew>();
    whole_vectors.template operator()<kFew * kFew>();
    const auto any_rows = [&](auto term) XRT_FLAT {
      const auto lane = [&](Index r) XRT_FLAT {
        Vec<T> total = term(r);
        while ((r += kReduceLanes) < rows) [[unlikely]]
          total = combine(total, term(r));
        return total;
      };
      // The tree's first levels are a loop, which keeps the build small.
      Vec<T> quarters[kFew];
      const Index count = lesser(rows, kFew);
#pragma GCC unroll 1
      for (Index q = 0; q < count; ++q) quarters[q] = tree<kReduceLanes, kFew>(q, rows, lane);
      return from_zero(tree<kFew, 1>(0, rows, [&](Index q) XRT_FLAT { return quarters[q]; }));
    };
    for (; at + kLanes<T> <= cols; at += kLanes<T>) {
      write(results + at, any_rows([&](Index r) XRT_FLAT {
              if (in.prefetch_distance != 0) Row(in, r).prefetch(at, 1, in.prefetch_distance);
              return Row(in, r)[at];
            }));
    }
    if (at == cols) return;
    store_first(results + at, cols - at, any_rows([&](Index r) XRT_FLAT {
                  if (in.prefetch_distance != 0) Row(in, r).prefetch(at, 1, in.prefetch_distance);
                  return Row(in, r).first(at, cols - at, kIdentity);
                }));
  }

  static void fold(std::byte* out, std::byte* partial, Index lanes, Index cols) {
    const ReduceInput in = plain_input(partial, cols * Index{sizeof(T)});
    cols == 1 ? rows(out, in, 1, lanes) : columns(out, in, lanes, cols);
  }

  // Combines `rows` rows of `count` terms into `total`.
  XRT_INLINE static void accumulate(T* total, bool fresh, const ReduceInput& in, Index rows, Index count) {
    (in.prefetch_distance != 0 ? accumulate_rows<true> : accumulate_rows<false>)(total, fresh, in, rows,
                                                                                 count);
  }

  template <bool kPrefetches>
  [[gnu::flatten, gnu::noinline]] static void accumulate_rows(T* total, bool fresh, const ReduceInput& terms,
                                                              Index rows, Index count) {
    const ReduceInput in = terms;
    const Vec<T> identity(kIdentity);
    Index at = 0;
    for (; at + 2 * kLanes<T> <= count; at += 2 * kLanes<T>) {
      Vec<T> low = fresh ? identity : read<Vec<T>>(total + at);
      Vec<T> high = fresh ? identity : read<Vec<T>>(total + at + kLanes<T>);
      for (Index r = 0; r < rows; ++r) {
        if constexpr (kPrefetches)
          Row(in, r).template prefetch<CacheLevel::first>(at, 2, in.prefetch_distance);
        low = combine(low, Row(in, r)[at]);
        high = combine(high, Row(in, r)[at + kLanes<T>]);
      }
      write(total + at, low);
      write(total + at + kLanes<T>, high);
    }
    for (; at < count; at += kLanes<T>) {
      Vec<T> rest = fresh ? identity : load_first(total + at, count - at, identity);
#pragma GCC unroll 1
      for (Index r = 0; r < rows; ++r) rest = combine(rest, Row(in, r).first(at, count - at, identity));
      store_first(total + at, count - at, rest);
    }
  }

  static void merge(std::byte* into, const std::byte* from, Index count) {
    accumulate(reinterpret_cast<T*>(into), false, plain_input(from, 0), 1, count);
  }

  // An extreme of floats keeps NaN at twice the cost. So sums look for one, and only then is that paid.
  XRT_INLINE static Lanes whole_chunk(const Row& row, Index begin, Index prefetch_distance) {
    constexpr bool kHopeful = std::is_floating_point_v<T> && (kHow == Combine::max || kHow == Combine::min);
    Lanes total;
    unroll<kVectors>([&](Index v) { total.part[v] = Vec<T>(kIdentity); });
    Vec<T> probe(0);
#pragma GCC unroll 1
    for (Index at = begin; at < begin + kReduceChunk; at += kStep) {
      if (prefetch_distance != 0) row.template prefetch<CacheLevel::first>(at, kVectors, prefetch_distance);
      Lanes terms;
      unroll<kVectors>([&](Index v) {
        const Vec<T> term = terms.part[v] = math::finished(row[at + v * kLanes<T>]);
        Vec<T>& part = total.part[v];
        if constexpr (kHopeful) {
          part = kHow == Combine::max ? math::at_least(term, part) : math::at_most(term, part);
        } else {
          part = combine(part, term);
        }
      });
      if constexpr (kHopeful) probe += halved(terms, [](Vec<T> a, Vec<T> b) XRT_FLAT { return a + b; });
    }
    return kHopeful && xsimd::any(probe != probe) ? chunk(row, begin, kReduceChunk) : total;
  }

  // Four whole chunks of one row at a time, which are joined as the stack would join them.
  [[gnu::flatten, gnu::noinline]] static void feed_chunks(T* stack, std::uint64_t done, Row row, Index count,
                                                          Index prefetch_distance) {
    for (Index start = 0; start < count; start += 4 * kReduceChunk, done += 4) {
      Lanes chunks[4];
#pragma GCC unroll 1
      for (Index c = 0; c < 4; ++c) chunks[c] = whole_chunk(row, start + c * kReduceChunk, prefetch_distance);
      Lanes total = joined(joined(chunks[0], chunks[1]), joined(chunks[2], chunks[3]));
      if constexpr (kStep > kReduceLanes) {
        const auto lanes = std::bit_cast<Pack<T>>(total.part[0]);
        total.part[0] =
            combine(total.part[0],
                    std::bit_cast<Vec<T>>(shuffle(lanes, lanes, [](int i) { return i ^ kReduceLanes; })));
      }
      T* top = stack + std::popcount(done) * kReduceLanes;
      __builtin_memcpy(top, &total, kReduceLanes * sizeof(T));
      for (std::uint64_t carry = done / 4; carry % 2 == 1; carry /= 2, top -= kReduceLanes) {
        unroll<kVectors>([&](Index v) {
          T* below = top - kReduceLanes + v * kLanes<T>;
          const auto part = [&](const T* from) { return load_first(from, kReduceLanes, Vec<T>(kIdentity)); };
          store_first(below, kReduceLanes, combine(part(below), part(below + kReduceLanes)));
        });
      }
    }
  }

  static void feed(std::byte* stack, Index position, const ReduceInput& in, Index rows, Index cols) {
    const Index entry = kReduceLanes * cols;
    const Index pitch = cols * Index{sizeof(T)};
    const bool is_dense =
        in.a.row == pitch && (kSummand < Summand::product || in.b.row == (kScalarB ? 0 : pitch));
    for (Index r = 0; r < rows;) {
      auto done = static_cast<std::uint64_t>(position + r) / kReduceChunk;
      if (cols == 1 && is_dense && (position + r) % (4 * kReduceChunk) == 0 && rows - r >= 4 * kReduceChunk) {
        const Index count = (rows - r) & -(4 * kReduceChunk);
        feed_chunks(reinterpret_cast<T*>(stack), done, Row(in, r), count, in.prefetch_distance);
        r += count;
        continue;
      }
      const Index within = (position + r) & (kReduceChunk - 1);
      const Index lane = within & (kReduceLanes - 1);
      const Index room = lesser(rows - r, kReduceChunk - within);
      const Index lanes = lesser(room, kReduceLanes - lane);
      const Index repeats = lanes == kReduceLanes ? room / kReduceLanes : 1;
      T* top = reinterpret_cast<T*>(stack) + std::popcount(done) * entry;
      const Index together = is_dense ? lanes : 1;
      for (Index l = 0; l < lanes; l += together) {
        accumulate(top + (lane + l) * cols, within < kReduceLanes, some_rows(in, r + l, kReduceLanes),
                   repeats, together * cols);
      }
      r += lanes * repeats;
      if ((position + r) % kReduceChunk != 0) continue;
      for (; done % 2 == 1; done /= 2, top -= entry) {
        OfPartials::merge(reinterpret_cast<std::byte*>(top - entry), reinterpret_cast<std::byte*>(top),
                          entry);
      }
    }
  }

  static constexpr Reducer kReducer{rows, columns, feed, OfPartials::merge, OfPartials::fold};
};

template <Combine kHow, class T>
void add(Kernels& kernels) {
  kernels.reducers[static_cast<int>(kHow)][static_cast<int>(dtype_of<T>)] =
      Reduction<kHow, std::conditional_t<(kHow < Combine::max), Wrapping<T>, T>>::kReducer;
}

}  // namespace

void add_reducers(Kernels& kernels, Registry& /*registry*/) {
  for_each_type(Numbers{}, [&]<class T>() {
    add<Combine::sum, T>(kernels);
    if constexpr (std::is_integral_v<T>) add<Combine::prod, T>(kernels);
    add<Combine::max, T>(kernels);
    add<Combine::min, T>(kernels);
  });
  for_each_type(Floats{}, [&]<class T>() {
    add<Combine::fmax, T>(kernels);
    add<Combine::fmin, T>(kernels);
    unroll<kSummands>([&](auto index) {
      constexpr auto kSummand = static_cast<Summand>(+index);
      Reducer* pair = kernels.floats[sizeof(T) / 8].sums[index];
      pair[0] = Reduction<Combine::sum, T, kSummand>::kReducer;
      pair[1] = Reduction<Combine::sum, T, kSummand, kSummand >= Summand::product>::kReducer;
    });
  });
}

}  // namespace xrt::XRT_ISA
