// The float32 and float64 matmul kernels, for any vector width.
//
// A panel is a few vectors wide. For each value of K, a tile loads one row of the panel, and multiplies it by
// one element from each of its rows of a. Packed, b is one panel after another, each with all its rows, and
// each row padded to whole vectors. Only the last panel may be narrow.
#include "kernels/store_through.h"
#include "matmul/kernel.h"

namespace xrt::XRT_ISA {
namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kPanelVectors = 4;  // 32 registers
#else
constexpr int kPanelVectors = 2;
#endif
constexpr int kLoneRowVectors = 8;
constexpr int kTileRows = 6;
constexpr int kNarrowTileRows =
    10;  // of one vector: with fewer, each multiply-add would wait for the one before

// The sums of `Rows` rows from `first` on, in registers.
template <class T, int Rows, int Vectors>
class Tile {
 public:
  XRT_INLINE Tile(const PanelJob& job, Index first) : job_(job), first_(first) {
    const bool resumes = __builtin_expect(job.start == Start::resume, 0);
    each([&](Vec<T>& sum, Index r, Index at)
             XRT_FLAT { sum = resumes ? read<Vec<T>>(row_of<T>(job.sums, r) + at) : Vec<T>(0); });
  }

  // For each value of K, it also prefetches `ahead` bytes from `upcoming` on.
  XRT_INLINE void accumulate(const std::byte*& upcoming, Index ahead) {
    const std::byte* a[Rows];
    a[0] = row_of<std::byte>(job_.a, first_);
    unroll<Rows - 1>([&](Index r) { a[r + 1] = a[r] + job_.a.row; });
    const std::byte* b = job_.b.data;
    const Index pitch = job_.b.row;
    const KRun* run = job_.runs;
    const std::byte* const* pointers = job_.row_pointers != nullptr ? job_.row_pointers + first_ : nullptr;
    do {
      if (pointers != nullptr) {
        unroll<Rows>([&](Index r) { a[r] = pointers[r]; });
        pointers += job_.rows;
      }
      Index at = run->begin;
      const Index end = run->end;
      do {
        if (ahead != 0) {
          __builtin_prefetch(upcoming, 0, 2);
          if constexpr (Vectors * kVectorBytes > 64) __builtin_prefetch(upcoming + 64, 0, 2);
          upcoming += ahead;
        }
        Vec<T> line[Vectors];
        unroll<Vectors>([&](Index v) { line[v] = read<Vec<T>>(b + v * kVectorBytes); });
        unroll<Rows>([&](Index r) {
          const Vec<T> factor(read<T>(a[r] + at));
          unroll<Vectors>([&](Index v) { sums_[r][v] = xsimd::fma(factor, line[v], sums_[r][v]); });
        });
        b += pitch;
        at += sizeof(T);
      } while (at != end);
    } while (++run != job_.runs_end);
  }

  XRT_INLINE void store() {
    const Block sums = job_.sums;
    if (job_.start == Start::add) {
      each([&](Vec<T>& sum, Index r, Index at)
               XRT_FLAT { sum = read<Vec<T>>(row_of<T>(sums, r) + at) + sum; });
    }
    if (job_.post_ops != nullptr)
      return store_through(sums_, *job_.post_ops, {first_, job_.first_col, Rows, job_.cols});
    each([&](Vec<T>& sum, Index r, Index at) XRT_FLAT { write(row_of<T>(sums, r) + at, sum); });
  }

 private:
  // Calls `body(sum, row, first column)` for each vector.
  XRT_INLINE void each(auto body) {
    unroll<Rows>([&](Index r) XRT_FLAT {
      unroll<Vectors>([&](Index v) XRT_FLAT { body(sums_[r][v], first_ + r, v * kLanes<T>); });
    });
  }

  const PanelJob& job_;
  Index first_;
  Vec<T> sums_[Rows][Vectors];
};

[[gnu::noinline]] void prefetch_rows(const PanelJob& job, Index begin, Index end) {
  for (Index r = begin; r < end; ++r) {
    for (const KRun* run = job.runs; run != job.runs_end; ++run) {
      for (Index at = run->begin; at < run->end; at += 64)
        __builtin_prefetch(row_of<std::byte>(job.a, r) + at, 0, 2);
    }
  }
}

// With a short K, a call for each tile would cost a fifth of the time.
template <class T, int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void run_tiles(const PanelJob& job, Index first, Index end,
                                               const std::byte* upcoming, Index ahead) {
  do {
    if (job.prefetches_a) [[unlikely]]
      prefetch_rows(job, first + Rows, lesser(first + 2 * Rows, job.rows));
    Tile<T, Rows, Vectors> tile(job, first);
    tile.accumulate(upcoming, ahead);
    tile.store();
    first += Rows;
  } while (first != end);
}

template <class T, int Vectors = kPanelVectors>
void run(const PanelJob& job) {
  if (Vectors == kPanelVectors && job.cols > kPanelVectors * kLanes<T>) [[unlikely]]
    return run_tiles<T, 1, kLoneRowVectors>(job, 0, 1, nullptr, 0);
  if constexpr (Vectors > 1) {
    if (job.cols <= (Vectors - 1) * kLanes<T>) return run<T, Vectors - 1>(job);
  }
  if (job.rows == 0) return;
  constexpr Index kMostAhead = kPanelVectors * kVectorBytes > 64 ? 128 : 64;
  constexpr int kRows = Vectors == 1 ? kNarrowTileRows : kTileRows;
  const Index tiles = (job.rows + kRows - 1) / kRows;
  Index ahead = job.upcoming_bytes <= 0 ? 0 : lesser(job.upcoming_bytes / (tiles * job.k) + 1, kMostAhead);
  const std::byte* upcoming = job.upcoming;
  if (job.upcoming_bytes == kLikeThisPanel) {
    ahead = job.b.row;
  } else if (tiles == 1 && ahead != 0) {
    // A lone tile waits for this panel itself, so it prefetches that instead of the next.
    ahead = job.b.row;
    upcoming = job.b.data + 4096;
  }
  // The tiles share the rows evenly, since a tile of one or two rows is slow. The larger ones come first.
  const Index fewer = tiles * kRows - job.rows;
  const Index rows = fewer < tiles ? kRows : kRows - fewer / tiles;
  const Index smaller = tiles * rows - job.rows;
  const Index middle = (tiles - smaller) * rows;
  unroll<kRows>([&]<int Fewer>(std::integral_constant<int, Fewer>) {
    if (rows == kRows - Fewer) run_tiles<T, kRows - Fewer, Vectors>(job, 0, middle, upcoming, ahead);
    if (Fewer > 0 && smaller > 0 && rows == kRows - Fewer + 1)
      run_tiles<T, kRows - Fewer, Vectors>(job, middle, job.rows,
                                           upcoming + (tiles - smaller) * ahead * job.k, ahead);
  });
}

template <class T>
struct Packing {
  static constexpr Index kItem = sizeof(T);
  static constexpr int kCopier = std::countr_zero(sizeof(T));

  static Index bytes(Index k, Index n) { return k * ((n * kItem + kVectorBytes - 1) & -kVectorBytes); }

  static Block locate(std::byte* packed, const PanelPosition& at) {
    const Index pitch = bytes(1, lesser(kPanelVectors * kLanes<T>, at.n - at.first_col));
    return {packed + at.first_col * kItem * at.k + at.first_k * pitch, pitch, kItem};
  }

  static void pack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    // Stale bytes in the padding could be subnormal, which is slow.
    if (panel.row > cols * kItem) __builtin_memset(panel.data, 0, k * panel.row);
    set.copiers[kCopier].copy(panel, b, k, cols);
  }

  static void unpack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    set.copiers[kCopier].copy(b, panel, k, cols);
  }
};

template <class T>
constexpr MatmulKernel kKernel{{.types = {dtype_of<T>, dtype_of<T>, dtype_of<T>},
                                .mr = kTileRows,
                                .nr = kPanelVectors * kLanes<T>,
                                .kr = 1,
                                .lanes = kLanes<T>,
                                .reads_unpacked_b = true,
                                .nanoseconds = 1 / (6.0 * kLanes<T>)},
                               Packing<T>::bytes,
                               Packing<T>::locate,
                               Packing<T>::pack,
                               Packing<T>::unpack,
                               run<T>,
                               kLoneRowVectors * kLanes<T>};

constexpr MatmulKernel kRecords[] = {kKernel<float>, kKernel<double>};

}  // namespace

extern constexpr MatmulKernels matmul_kernels{kRecords, 2};

}  // namespace xrt::XRT_ISA
