// The inner loop of matrix products. Each result adds its terms in order, so its bits do not depend
// on the tile that it falls in.
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kPanelVectors = 4;  // 32 registers
#else
constexpr int kPanelVectors = 2;
#endif
constexpr int kTileRows = 6;

// Fetches `ahead` bytes from `upcoming` on for each step of depth.
template <class T, int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void tile(const PanelProduct& job, Index first, const std::byte* upcoming,
                                          Index ahead) {
  Vec<T> totals[Rows][Vectors];
  const T* a[Rows];
  const bool resume = job.start == Start::resume;
  unroll<Rows>([&](Index r) {
    a[r] = row_of<T>(job.a, first + r);
    unroll<Vectors>([&](Index v) {
      totals[r][v] = resume ? read<Vec<T>>(row_of<T>(job.c, first + r) + v * kLanes<T>) : Vec<T>(0);
    });
  });
  const std::byte* b = job.b.data;
  const Index pitch = job.b.row;
  for (Index k = 0, depth = job.depth; k < depth; ++k, b += pitch, upcoming += ahead) {
    __builtin_prefetch(upcoming, 0, 2);
    if constexpr (Vectors * kVectorBytes > 64) __builtin_prefetch(upcoming + 64, 0, 2);
    Vec<T> line[Vectors];
    unroll<Vectors>([&](Index v) { line[v] = read<Vec<T>>(b + v * kVectorBytes); });
    unroll<Rows>([&](Index r) {
      const Vec<T> factor(a[r][k]);
      unroll<Vectors>([&](Index v) { totals[r][v] = xsimd::fma(factor, line[v], totals[r][v]); });
    });
  }
  const Block c = job.c;
  const bool accumulate = job.start == Start::add;
  unroll<Rows>([&](Index r) {
    unroll<Vectors>([&](Index v) {
      T* out = row_of<T>(c, first + r) + v * kLanes<T>;
      write(out, accumulate ? read<Vec<T>>(out) + totals[r][v] : totals[r][v]);
    });
  });
}

template <class T, int Vectors = kPanelVectors>
void multiply(const PanelProduct& job) {
  if constexpr (Vectors > 1) {
    if (job.cols <= (Vectors - 1) * kLanes<T>) return multiply<T, Vectors - 1>(job);
  }
  constexpr Index kMostAhead = kPanelVectors * kVectorBytes > 64 ? 128 : 64;
  Index tiles = (job.rows + kTileRows - 1) / kTileRows;
  Index ahead =
      job.upcoming_bytes == 0 ? 0 : lesser(job.upcoming_bytes / (tiles * job.depth) + 1, kMostAhead);
  const std::byte* upcoming = ahead == 0 ? job.b.data : job.upcoming;
  if (tiles == 1 && ahead != 0) {
    // One tile has no time to spare for the next panel, and needs this one sooner.
    ahead = job.b.row;
    upcoming = job.b.data + 4096;
  }
  for (Index first = 0; first < job.rows; --tiles, upcoming += ahead * job.depth) {
    // The last tiles share their rows evenly, since one of a row or two would wait on its loads.
    const Index left = job.rows - first;
    const Index rows = tiles > 3    ? kTileRows
                       : tiles == 3 ? (left + 2) / 3
                       : tiles == 2 ? (left + 1) / 2
                                    : left;
    for (Index r = first + rows; job.a_is_cold && r < lesser(first + rows + kTileRows, job.rows); ++r) {
      for (Index k = 0; k < job.depth; k += 64 / sizeof(T)) __builtin_prefetch(row_of<T>(job.a, r) + k, 0, 2);
    }
    unroll<kTileRows>([&]<int Fewer>(std::integral_constant<int, Fewer>) {
      if (rows == kTileRows - Fewer) tile<T, kTileRows - Fewer, Vectors>(job, first, upcoming, ahead);
    });
    first += rows;
  }
}

template <class T>
void scale(std::byte* data, Index bytes, const std::byte* factor) {
  const T by = read<T>(factor);
  for (Index at = 0; at < bytes; at += kVectorBytes) write(data + at, read<Vec<T>>(data + at) * by);
}

}  // namespace

void add_products(Kernels& kernels) {
  kernels.panel_bytes = kPanelVectors * kVectorBytes;
  kernels.product_rows = kTileRows;
  kernels.floats[0].scale = scale<float>;
  kernels.floats[1].scale = scale<double>;
  kernels.floats[0].multiply = multiply<float>;
  kernels.floats[1].multiply = multiply<double>;
}

}  // namespace xrt::XRT_ISA
