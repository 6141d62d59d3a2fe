// What all matmul kernels share: a tile of sums in registers, and the way that tiles cover a panel's rows.
//
// A kernel is a class template over a tile's rows and vectors. It derives from `Sums`, and adds
// `accumulate(upcoming, ahead)`. That goes through K in steps of `kDepth`, and each reads a row of the panel.
#pragma once

#include "kernels/store_through.h"
#include "matmul/kernel.h"

namespace xrt::XRT_ISA {

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kPanelVectors = 4;  // 32 registers
#else
inline constexpr int kPanelVectors = 2;
#endif
inline constexpr int kTileRows = 6;

XRT_INLINE constexpr Index steps_for(Index count, Index step) { return (count + step - 1) / step; }

// The sums of `Rows` rows from `first` on.
template <class T, int Rows, int Vectors>
class Sums {
 public:
  static constexpr int kRows = Rows;

  XRT_INLINE Sums(const PanelJob& job, Index first) : job_(job), first_(first) {
    const bool resumes = __builtin_expect(job.start == Start::resume, 0);
    each([&](Vec<T>& sum, Index r, Index v)
             XRT_FLAT { sum = resumes ? read<Vec<T>>(in_memory(job.sums, r, v)) : Vec<T>(0); });
  }

  XRT_INLINE void store() {
    const Block sums = job_.sums;
    if (job_.start == Start::add)
      each([&](Vec<T>& sum, Index r, Index v) XRT_FLAT { sum = read<Vec<T>>(in_memory(sums, r, v)) + sum; });
    if (job_.post_ops != nullptr)
      return store_through(sums_, *job_.post_ops, {first_, job_.first_col, Rows, job_.cols});
    each([&](Vec<T>& sum, Index r, Index v) XRT_FLAT { write(in_memory(sums, r, v), sum); });
  }

 protected:
  // Calls `body(sum, row, vector)` for each vector of the tile.
  XRT_INLINE void each(auto body) {
    unroll<Rows>([&](Index r)
                     XRT_FLAT { unroll<Vectors>([&](Index v) XRT_FLAT { body(sums_[r][v], r, v); }); });
  }

  const PanelJob& job_;
  Index first_;
  Vec<T> sums_[Rows][Vectors];

 private:
  XRT_INLINE T* in_memory(const Block& sums, Index r, Index v) const {
    return row_of<T>(sums, first_ + r) + v * kLanes<T>;
  }
};

// For one step of a tile, which reads `kBytes` of its own panel.
template <int kBytes>
XRT_INLINE void prefetch_panel(const std::byte*& upcoming, Index ahead) {
  if (ahead == 0) return;
  unroll<steps_for(kBytes, 64)>([&](Index line) XRT_FLAT { __builtin_prefetch(upcoming + 64 * line, 0, 2); });
  upcoming += ahead;
}

// GCC takes a function that only prefetches to have no effect, and would drop its calls.
XRT_INLINE void keep_calls() { asm volatile(""); }

[[gnu::noinline]] inline void prefetch_rows(const PanelJob& job, Index begin, Index end) {
  keep_calls();
  for (Index r = begin; r < end; ++r) {
    for (const KRun* run = job.runs; run != job.runs_end; ++run) {
      for (Index at = run->begin; at < run->end; at += 64)
        __builtin_prefetch(row_of<std::byte>(job.a, r) + at, 0, 2);
    }
  }
}

[[gnu::noinline]] inline void prefetch_cold(const PanelJob& job, Index first, Index rows) {
  keep_calls();
  for (int i = 0; i < job.cold->count; ++i) {
    const Block& block = job.cold->blocks[i];
    const std::byte* row = row_of<std::byte>(block, first) + job.first_col * block.col;
    const Index bytes = job.cols * block.col;
    for (Index r = 0; r < rows; ++r, row += block.row) {
      for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(row + at, 0, 2);
    }
  }
}

// With a short K, a call for each tile would cost a fifth of the time.
template <class Tile>
[[gnu::flatten, gnu::noinline]] void run_tiles(const PanelJob& job, Index first, Index end,
                                               const std::byte* upcoming, Index ahead) {
  do {
    if (job.prefetches_a) [[unlikely]]
      prefetch_rows(job, first + Tile::kRows, lesser(first + 2 * Tile::kRows, job.rows));
    if (job.cold != nullptr) [[unlikely]]
      prefetch_cold(job, first, Tile::kRows);
    Tile tile(job, first);
    tile.accumulate(upcoming, ahead);
    tile.store();
    first += Tile::kRows;
  } while (first != end);
}

// Covers all the job's rows with tiles of up to `kRows`.
template <template <int, int> class Tile, int kRows, int Vectors>
XRT_INLINE void run_rows(const PanelJob& job) {
  if (job.rows == 0) return;
  constexpr Index kMostAhead = 64 * steps_for(Tile<1, Vectors>::kStepBytes, 64);
  const Index tiles = steps_for(job.rows, kRows);
  const Index steps = steps_for(job.k, Tile<1, Vectors>::kDepth);
  Index ahead = job.upcoming_bytes <= 0 ? 0 : lesser(job.upcoming_bytes / (tiles * steps) + 1, kMostAhead);
  const std::byte* const upcoming = job.upcoming;
  if (job.upcoming_bytes == kLikeThisPanel) ahead = job.b.row;
  // The tiles share the rows evenly, since a tile of one or two rows is slow. The larger ones come first.
  const Index fewer = tiles * kRows - job.rows;
  const Index rows = fewer < tiles ? kRows : kRows - fewer / tiles;
  const Index smaller = tiles * rows - job.rows;
  const Index middle = (tiles - smaller) * rows;
  unroll<kRows>([&]<int Fewer>(std::integral_constant<int, Fewer>) {
    using Chosen = Tile<kRows - Fewer, Vectors>;
    if (rows == kRows - Fewer) run_tiles<Chosen>(job, 0, middle, upcoming, ahead);
    if (Fewer > 0 && smaller > 0 && rows == kRows - Fewer + 1)
      run_tiles<Chosen>(job, middle, job.rows, upcoming + (tiles - smaller) * ahead * steps, ahead);
  });
}

// The same, with tiles just wide enough for the job's columns. Their sums have 32 bits.
template <template <int, int> class Tile, int kRows, int Vectors = kPanelVectors>
void run_panel(const PanelJob& job) {
  if constexpr (Vectors > 1) {
    if (job.cols <= (Vectors - 1) * kLanes<float>) return run_panel<Tile, kRows, Vectors - 1>(job);
  }
  run_rows<Tile, kRows, Vectors>(job);
}

// For a kernel that packs a: calls `body(row, bytes of the row before it, address, bytes)` for each run of
// each row. Each row gets its runs in order.
XRT_INLINE void for_each_run(const PanelJob& job, auto body) {
  const std::byte* const* pointers = job.row_pointers;
  Index done = 0;
  for (const KRun* next = job.runs; next != job.runs_end; ++next) {
    const KRun run = *next;
    for (Index r = 0; r < job.rows; ++r)
      body(r, done, (pointers != nullptr ? *pointers++ : row_of<std::byte>(job.a, r)) + run.begin,
           run.end - run.begin);
    done += run.end - run.begin;
  }
}

// A packed b, in the order in which the driver reads it: for each block of K, one panel after another. Rows
// are padded to a multiple of `kLeast` columns, so only the last panel may be narrower than `kCols`.
// `rows_for(k)` counts them.
template <class Item, Index kCols, Index kLeast, Index (*rows_for)(Index)>
struct Panels {
  static constexpr Index kItem = sizeof(Item);
  static constexpr int kCopier = std::countr_zero(sizeof(Item));

  static Index pitch(Index cols) { return ((cols + kLeast - 1) & -kLeast) * kItem; }
  static Index bytes(Index k, Index n) { return rows_for(k) * pitch(n); }

  static Block locate(std::byte* packed, const PanelPosition& at) {
    const Index row = pitch(lesser(kCols, at.n - at.first_col));
    const Index rows = rows_for(lesser(kKBlock, at.k - at.first_k));
    return {packed + bytes(at.first_k, at.n) + at.first_col * kItem * rows, row, kItem};
  }

  // These two are for a b that has such rows already.
  static void pack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    // Stale bytes in the padding could be subnormal, which is slow.
    if (panel.row > cols * kItem) __builtin_memset(panel.data, 0, rows_for(k) * panel.row);
    set.copiers[kCopier].copy(panel, b, rows_for(k), cols);
  }

  static void unpack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    set.copiers[kCopier].copy(b, panel, rows_for(k), cols);
  }
};

}  // namespace xrt::XRT_ISA
