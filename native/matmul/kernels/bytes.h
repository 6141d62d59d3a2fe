// The matmul kernel for operands of 8 bits with zero points, whose sums are exact.
//
// Each step takes as many values of K as one dot product does. A panel holds those side by side for each
// column, as signed bytes. Rows of a are packed too, as the factors that a dot product takes.
//
// Factors of 16 bits have room for a - zero. Bytes do not, so each sum starts at the product of a's zero point
// and its column's total, which follows each block of K in the panel. A zero point of b needs the rows' totals.
#pragma once

#include "kernels/math/resize.h"
#include "matmul/kernels/dots.h"
#include "matmul/kernels/tiles.h"

namespace xrt::XRT_ISA::bytes {

inline constexpr int kStep = 4 / sizeof(Factor);
inline constexpr bool kCentresA = kStep == 2;
inline constexpr int kCols = kPanelVectors * kLanes<std::int32_t>;

struct alignas(64) Row {
  std::int32_t zero;   // as a factor
  std::int32_t total;  // of a - zero, if b has zero points
  Factor factors[kKBlock];
};

// What makes a T, or its zero point, a `To` of the same size.
template <class T, class To>
inline constexpr int kShift = 128 * (int{std::is_signed_v<T>} - int{std::is_signed_v<To>});

template <int kCount, class A>
XRT_INLINE void shift_run(Factor* to, const A* from, Index length, Factor shift) {
  if constexpr (kCount > 1) {
    if (length < kCount) return shift_run<kCount == 8 ? 1 : kCount / 2>(to, from, length, shift);
  }
  // The last vector may overlap the one before.
  for (Index next = 0; next < length; next += kCount) {
    const Index at = lesser(next, length - kCount);
    write(to + at, __builtin_convertvector(read<Pack<A, kCount>>(from + at), Pack<Factor, kCount>) + shift);
  }
}

template <class A>
[[gnu::flatten]] void pack_a(const PanelJob& job, std::byte* packed) {
  for (Index r = 0; r < job.rows; ++r) {
    Row& row = reinterpret_cast<Row*>(packed)[r];
    const std::int32_t zero = *row_of<std::int32_t>(job.zeros->a, r);
    const std::int32_t shift = kCentresA ? -zero : kShift<A, Factor>;
    Index done = 0;
    for (const KRun* run = job.runs; run != job.runs_end; done += run->end - run->begin, ++run) {
      const std::byte* start = job.row_pointers != nullptr ? job.row_pointers[(run - job.runs) * job.rows + r]
                                                           : row_of<std::byte>(job.a, r);
      shift_run<kLanes<Factor>>(row.factors + done, reinterpret_cast<const A*>(start + run->begin),
                                run->end - run->begin, static_cast<Factor>(shift));
    }
    row.zero = zero + shift;
    if (job.zeros->b.data == nullptr) continue;
    std::int32_t total = 0;
    for (Index i = 0; i < done; ++i) total += row.factors[i];
    row.total = total - row.zero * static_cast<std::int32_t>(done);
  }
}

template <int Rows, int Vectors>
struct Tile : Sums<std::int32_t, Rows, Vectors> {
  using Sums<std::int32_t, Rows, Vectors>::Sums;
  static constexpr int kDepth = kStep, kStepBytes = kCols * kStep;

  XRT_INLINE void accumulate(const std::byte*& upcoming, Index ahead) {
    constexpr Index kPitch = Index{Vectors} * kLanes<std::int32_t> * kStep;
    const PanelJob& job = this->job_;
    const Row* rows = reinterpret_cast<const Row*>(job.a.data) + this->first_;
    const std::byte* b = job.b.data;
    Index k = 0;
    do {
      prefetch_panel<kPitch>(upcoming, ahead);
      Words line[Vectors];
      unroll<Vectors>([&](Index v) XRT_FLAT { line[v] = load_factors(b + v * (kPitch / Vectors)); });
      unroll<Rows>([&](Index r) XRT_FLAT {
        const Words factors(read<std::int32_t>(rows[r].factors + k));
        unroll<Vectors>([&](Index v) XRT_FLAT {
          this->sums_[r][v] = math::finished(add_dots(this->sums_[r][v], factors, line[v]));
        });
      });
      b += kPitch;
      k += kStep;
    } while (k < job.k);
    if constexpr (!kCentresA) subtract(rows, &Row::zero, b);
    if (job.zeros->b.data != nullptr) [[unlikely]]
      subtract(rows, &Row::total, job.zeros->b.data);
  }

 private:
  XRT_INLINE static Words load_factors(const std::byte* from) {
    if constexpr (kStep == 4) return read<Words>(from);
    const auto* bytes = reinterpret_cast<const std::int8_t*>(from);
    return math::as<std::int32_t>(math::widen_half<std::int16_t>(load_low_lanes<kLanes<std::int16_t>>(bytes)));
  }

  XRT_INLINE void subtract(const Row* rows, std::int32_t Row::* of_row, const std::byte* of_columns) {
    this->each([&](Words& sum, Index r, Index v) XRT_FLAT {
      sum -= Words(rows[r].*of_row) * read<Words>(of_columns + v * kVectorBytes);
    });
  }
};

template <int Vectors = kPanelVectors>
void run_panel(const PanelJob& job) {
  if constexpr (Vectors > 1) {
    if (job.cols <= (Vectors - 1) * kLanes<std::int32_t>) return run_panel<Vectors - 1>(job);
  }
  run_rows<Tile, kTileRows, Vectors>(job);
}

// The tiles take b's zero points as whole vectors, for the bytes that the panel holds.
template <class B>
void run(const PanelJob& job) {
  const Block& given = job.zeros->b;
  if (given.data == nullptr) return run_panel(job);
  std::int32_t dense[kCols] = {};
  for (Index c = 0; c < job.cols; ++c)
    dense[c] = read<std::int32_t>(given.data + (job.first_col + c) * given.col) + kShift<B, std::int8_t>;
  const ZeroPoints zeros{job.zeros->a, {reinterpret_cast<std::byte*>(dense), 0, sizeof dense[0]}};
  PanelJob shifted = job;
  shifted.zeros = &zeros;
  run_panel(shifted);
}

inline Index rows_for(Index k) { return steps_for(k, kStep) + (kCentresA ? 0 : steps_for(k, kKBlock)); }

template <class B>
struct Packing : Panels<math::UnsignedOfSize<kStep>, kCols, kLanes<std::int32_t>, rows_for> {
  using Dense = std::int8_t[kKBlock][kCols];
  static constexpr std::int8_t kFlip = std::is_signed_v<B> ? 0 : -128;

  static Block block_of(Dense& dense) { return {reinterpret_cast<std::byte*>(dense), kCols, 1}; }

  static void pack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    alignas(kVectorBytes) Dense dense;
    const Index steps = steps_for(k, kStep);
    __builtin_memset(dense, kFlip, steps * kStep * kCols);
    set.copiers[0].copy(block_of(dense), b, k, cols);
    std::int32_t totals[kCols] = {};
    for (Index step = 0; step < steps; ++step) {
      std::int8_t line[kCols][kStep];
      for (Index c = 0; c < kCols; ++c) {
        unroll<kStep>([&](Index i) XRT_FLAT {
          line[c][i] = static_cast<std::int8_t>(dense[step * kStep + i][c] ^ kFlip);
          totals[c] += line[c][i];
        });
      }
      copy_line(row_of<std::byte>(panel, step), line, panel.row);
    }
    if constexpr (!kCentresA) copy_line(row_of<std::byte>(panel, steps), totals, panel.row);
  }

  static void unpack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    alignas(kVectorBytes) Dense dense;
    for (Index i = 0; i < k; ++i) {
      const auto* line = row_of<std::int8_t>(panel, i / kStep) + i % kStep;
      for (Index c = 0; c < cols; ++c) dense[i][c] = static_cast<std::int8_t>(line[c * kStep] ^ kFlip);
    }
    set.copiers[0].copy(b, block_of(dense), k, cols);
  }

  XRT_INLINE static void copy_line(std::byte* to, const void* from, Index bytes) {
    constexpr Index kPart = Index{kLanes<std::int32_t>} * kStep;
    unroll<kPanelVectors>([&](Index v) XRT_FLAT {
      if (v * kPart < bytes) __builtin_memcpy(to + v * kPart, static_cast<const std::byte*>(from) + v * kPart, kPart);
    });
  }
};

template <class A, class B>
inline constexpr MatmulKernel kKernel{{.types = {dtype_of<A>, dtype_of<B>, DType::int32},
                                       .mr = kTileRows,
                                       .nr = kCols,
                                       .kr = kStep,
                                       .lanes = kLanes<std::int32_t>,
                                       .reads_unpacked_b = false,
                                       .nanoseconds = 1 / (6.0 * kStep * kLanes<std::int32_t>)},
                                      Packing<B>::bytes,
                                      Packing<B>::locate,
                                      Packing<B>::pack,
                                      Packing<B>::unpack,
                                      run<B>,
                                      0,
                                      pack_a<A>,
                                      sizeof(Row)};

}  // namespace xrt::XRT_ISA::bytes
