// The matmul kernel for operands of 8 bits with zero points, whose sums are exact.
//
// For each block of K, a panel has a row for each quad (quad_order.h), which holds four signed bytes for each
// column. A row with the columns' totals follows, and then the quads' order. Rows of a are packed too, as the
// bytes that a dot product takes. Each sum is corrected by the product of a's zero point and its column's
// total, and likewise by b's zero point and its row's total.
#pragma once

#include "kernels/math/resize.h"
#include "matmul/kernels/quad_order.h"

namespace xrt::XRT_ISA::bytes {

inline constexpr int kMostRows = kHasShortSums && kPanelVectors == 2 ? 4 : kTileRows;

struct alignas(64) Row {
  std::int32_t minus_zero;  // as a factor
  std::int32_t total;       // of a - zero, if b has zero points
  Factor factors[kKBlock];
  std::int16_t widened[kHasShortSums ? kKBlock : 1];  // the same, for heavy quads
};

// What makes a T, or its zero point, a `To` of the same size.
template <class T, class To>
inline constexpr int kShift = 128 * (int{std::is_signed_v<T>} - int{std::is_signed_v<To>});

template <class A, int kCount = kHasShortSums ? kLanes<std::int16_t> : kVectorBytes>
XRT_INLINE void pack_run(Row& row, Index first, const std::byte* from, Index length) {
  if constexpr (kCount > 1) {
    if (length < kCount) return pack_run<A, kCount == 8 ? 1 : kCount / 2>(row, first, from, length);
  }
  // The last vector may overlap the one before.
  for (Index next = 0; next < length; next += kCount) {
    const Index at = lesser(next, length - kCount);
    const auto factors = read<Pack<Factor, kCount>>(from + at) ^ static_cast<Factor>(kShift<A, Factor>);
    write(row.factors + first + at, factors);
    if constexpr (kHasShortSums && kCount == kLanes<std::int16_t>) {
      write(row.widened + first + at, math::widen_half<std::int16_t>(
                                          load_low_lanes<kCount>(reinterpret_cast<const Factor*>(&factors))));
    } else if constexpr (kHasShortSums) {
      write(row.widened + first + at, __builtin_convertvector(factors, Pack<std::int16_t, kCount>));
    }
  }
}

template <class A>
[[gnu::flatten]] void pack_a(const PanelJob& given, std::byte* packed) {
  const PanelJob job = given;
  const ZeroPoints zeros = *job.zeros;
  Row* const rows = reinterpret_cast<Row*>(packed);
  for_each_run(job, [&](Index r, Index first, const std::byte* from, Index length)
                        XRT_FLAT { pack_run<A>(rows[r], first, from, length); });
  for (Index r = 0; r < job.rows; ++r) {
    Row& row = rows[r];
    row.minus_zero = -*row_of<std::int32_t>(zeros.a, r) - kShift<A, Factor>;
    if (zeros.b.data == nullptr) continue;
    std::int32_t total = 0;
    for (Index i = 0; i < job.k; ++i) total += row.factors[i];
    row.total = total + row.minus_zero * static_cast<std::int32_t>(job.k);
  }
}

template <int Rows, int Vectors>
class Tile : public Sums<std::int32_t, Rows, Vectors> {
 public:
  using Sums<std::int32_t, Rows, Vectors>::Sums;
  static constexpr int kDepth = kQuad, kStepBytes = Vectors * kVectorBytes;

  XRT_INLINE void accumulate(const std::byte*& upcoming, Index ahead) {
    const PanelJob& job = this->job_;
    const Index quads = steps_for(job.k, kQuad);
    const std::byte* b = job.b.data;
    const std::byte* const totals = b + quads * kStepBytes;
    // Calls `body(place)` for each `count` quads in a range of places.
    const auto over = [&](Index begin, Index end, auto count, auto body) XRT_FLAT {
      for (Index place = begin; place < end; place += count, b += count * kStepBytes) {
        prefetch_panel<count * kStepBytes>(upcoming, count * ahead);
        body(place);
      }
    };
    constexpr std::integral_constant<int, 1> kOne;
    this->each([&](Words& sum, Index r, Index v)
                   XRT_FLAT { sum = Words(rows_[r].minus_zero) * read<Words>(totals + v * kVectorBytes); });
#ifdef XRT_SHORT_SUMS
    const auto& order = *reinterpret_cast<const QuadOrder*>(totals + kStepBytes);
    const std::uint8_t* numbers = order.numbers;
    const auto k_at = [&](Index place) XRT_FLAT { return kQuad * Index{numbers[place]}; };
    over(0, order.light_end, std::integral_constant<int, 2>{},
         [&](Index place) XRT_FLAT { add_light(b, k_at(place), k_at(place + 1)); });
    over(order.light_end, order.medium_end, kOne, [&](Index place) XRT_FLAT {
      add_products(b, &Row::factors, k_at(place),
                   [](Words& sum, Words x, Words y) XRT_FLAT { add_words(sum, joined(short_dots(x, y))); });
    });
    over(order.medium_end, quads, kOne, [&](Index place) XRT_FLAT {
      unroll<2>([&](Index pair) XRT_FLAT {
        add_products(b + pair * kVectorBytes / 2, &Row::widened, k_at(place) + 2 * pair,
                     [](Words& sum, Words x, Words y) XRT_FLAT { add_words(sum, wide_dots(x, y)); });
      });
    });
#else
    over(0, quads, kOne, [&](Index place) XRT_FLAT {
      add_products(b, &Row::factors, kQuad * place,
                   [](Words& sum, Words x, Words y) XRT_FLAT { add_dots(sum, x, y); });
    });
#endif
    if (job.zeros->b.data == nullptr) [[likely]]
      return;
    this->each([&](Words& sum, Index r, Index v) XRT_FLAT {
      sum -= Words(rows_[r].total) * read<Words>(job.zeros->b.data + v * kVectorBytes);
    });
  }

 private:
  template <class Lane, std::size_t kCount>
  XRT_INLINE Words factors(Index r, Lane (Row::*plane)[kCount], Index k) const {
    return Words(read<std::int32_t>((rows_[r].*plane) + k));
  }

  template <class Lane, std::size_t kCount>
  XRT_INLINE void add_products(const std::byte* b, Lane (Row::*plane)[kCount], Index k, auto add) {
    Words line[Vectors];
    unroll<Vectors>([&](Index v) XRT_FLAT {
      const auto* from = reinterpret_cast<const std::int8_t*>(b) + v * kVectorBytes;
      line[v] = sizeof(Lane) == 1 ? read<Words>(from) : load_widened(from);
    });
    unroll<Rows>([&](Index r) XRT_FLAT {
      const Words x = factors(r, plane, k);
      unroll<Vectors>([&](Index v) XRT_FLAT { add(this->sums_[r][v], x, line[v]); });
    });
  }

  XRT_INLINE static Words load_widened(const std::int8_t* from) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return _mm256_cvtepi8_epi16(read<__m128i>(from));  // GCC would load and widen in two instructions
#else
    return math::as<std::int32_t>(math::widen_half<std::int16_t>(load_low_lanes<kLanes<std::int16_t>>(from)));
#endif
  }

#ifdef XRT_SHORT_SUMS
  XRT_INLINE void add_light(const std::byte* b, Index first, Index second) {
    unroll<Rows>([&](Index r) XRT_FLAT {
      const Words x = factors(r, &Row::factors, first);
      const Words y = factors(r, &Row::factors, second);
      unroll<Vectors>([&](Index v) XRT_FLAT {
        Words both = short_dots(x, read<Words>(b + v * kVectorBytes));
        add_short_dots(both, y, read<Words>(b + kStepBytes + v * kVectorBytes));
        add_words(this->sums_[r][v], joined(both));
      });
    });
  }
#endif

  const Row* rows_ = reinterpret_cast<const Row*>(this->job_.a.data) + this->first_;
};

// The tiles take b's zero points as whole vectors, for the bytes that the panel holds.
template <class B>
void run(const PanelJob& job) {
  const Block& given = job.zeros->b;
  if (given.data == nullptr) return run_panel<Tile, kMostRows>(job);
  std::int32_t dense[kCols] = {};
  for (Index c = 0; c < job.cols; ++c)
    dense[c] = read<std::int32_t>(given.data + (job.first_col + c) * given.col) + kShift<B, std::int8_t>;
  const ZeroPoints zeros{job.zeros->a, {reinterpret_cast<std::byte*>(dense), 0, sizeof dense[0]}};
  PanelJob shifted = job;
  shifted.zeros = &zeros;
  run_panel<Tile, kMostRows>(shifted);
}

// The narrowest panel has one vector in a row.
inline Index rows_for(Index k) {
  const auto of_block = [](Index quads) {
    return quads == 0 ? 0 : quads + 1 + steps_for(QuadOrder::bytes(quads), kVectorBytes);
  };
  return k / kKBlock * of_block(kMostQuads) + of_block(steps_for(k % kKBlock, kQuad));
}

template <class B>
struct Packing : Panels<std::uint32_t, kCols, kLanes<std::int32_t>, rows_for> {
  using Dense = std::int8_t[kKBlock][kCols];
  static constexpr std::int8_t kFlip = std::is_signed_v<B> ? 0 : -128;

  static Block block_of(Dense& dense) { return {reinterpret_cast<std::byte*>(dense), kCols, 1}; }

  static void pack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    alignas(kVectorBytes) Dense dense;
    alignas(kVectorBytes) Quad quads[kMostQuads];
    std::int32_t totals[kCols] = {};
    const Index count = steps_for(k, kQuad);
    __builtin_memset(dense, kFlip, count * sizeof(Quad));
    set.copiers[0].copy(block_of(dense), b, k, cols);
    for (Index number = 0; number < count; ++number) {
      for (Index c = 0; c < kCols; ++c) {
        unroll<kQuad>([&](Index i) XRT_FLAT {
          quads[number][c][i] = static_cast<std::int8_t>(dense[number * kQuad + i][c] ^ kFlip);
          totals[c] += quads[number][c][i];
        });
      }
    }
    const QuadOrder order = order_quads(quads, static_cast<int>(count));
    for (Index place = 0; place < count; ++place)
      store_row(panel, place, quads[order.number(place)], order.is_heavy(place));
    store_row(panel, count, totals, false);
    __builtin_memset(row_of<std::byte>(panel, count + 1), 0, (rows_for(k) - count - 1) * panel.row);
    __builtin_memcpy(row_of<std::byte>(panel, count + 1), &order, QuadOrder::bytes(count));
  }

  static void unpack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    alignas(kVectorBytes) Dense dense;
    const Index count = steps_for(k, kQuad);
    const auto& order = *row_of<QuadOrder>(panel, count + 1);
    for (Index place = 0; place < count; ++place) {
      for (Index i = 0; i < kQuad * cols; ++i) {
        const std::int8_t byte =
            row_of<std::int8_t>(panel, place)[position(i / kQuad, i % kQuad, order.is_heavy(place))];
        dense[order.number(place) * kQuad + i % kQuad][i / kQuad] = static_cast<std::int8_t>(byte ^ kFlip);
      }
    }
    set.copiers[0].copy(b, block_of(dense), k, cols);
  }

  XRT_INLINE static void store_row(const Block& panel, Index row, const void* from, bool is_heavy) {
    for (Index at = 0; at < panel.row; at += kVectorBytes) {
      const auto pairs = read<Pack<std::int16_t>>(static_cast<const std::byte*>(from) + at);
      const auto apart = [](int i) { return i % kLanes<std::int32_t> * 2 + i / kLanes<std::int32_t>; };
      write(row_of<std::byte>(panel, row) + at, is_heavy ? shuffle(pairs, pairs, apart) : pairs);
    }
  }
};

template <class A, class B>
inline constexpr MatmulKernel kKernel{
    {.types = {dtype_of<A>, dtype_of<B>, DType::int32},
     .mr = kMostRows,
     .nr = kCols,
     .kr = kQuad,
     .lanes = kLanes<std::int32_t>,
     .reads_unpacked_b = false,
     .nanoseconds = (kHasShortSums ? 2 : 1) / (24.0 * kLanes<std::int32_t>)},
    Packing<B>::bytes,
    Packing<B>::locate,
    Packing<B>::pack,
    Packing<B>::unpack,
    run<B>,
    0,
    pack_a<A>,
    sizeof(Row)};

}  // namespace xrt::XRT_ISA::bytes
