// The inner loop of matrix products. Each result adds its terms in order, so its bits do not depend
// on the tile that it falls in.
#include "kernels/math/floating.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kPanelVectors = 4;  // 32 registers
#else
constexpr int kPanelVectors = 2;
#endif
constexpr int kTileRows = 6;
constexpr int kNarrowTileRows = 10;  // of one vector: fewer sums would wait on each other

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
    if (ahead != 0) {
      __builtin_prefetch(upcoming, 0, 2);
      if constexpr (Vectors * kVectorBytes > 64) __builtin_prefetch(upcoming + 64, 0, 2);
    }
    Vec<T> line[Vectors];
    unroll<Vectors>([&](Index v) { line[v] = read<Vec<T>>(b + v * kVectorBytes); });
    unroll<Rows>([&](Index r) {
      const Vec<T> factor(a[r][k]);
      unroll<Vectors>([&](Index v) { totals[r][v] = xsimd::fma(factor, line[v], totals[r][v]); });
    });
  }
  const auto each = [&](auto body) XRT_FLAT {
    unroll<Rows>([&](Index r) XRT_FLAT {
      unroll<Vectors>([&](Index v) XRT_FLAT { body(totals[r][v], first + r, v * kLanes<T>); });
    });
  };
  const Block c = job.c;
  if (job.start == Start::add) {
    each([&](Vec<T>& total, Index r, Index at)
             XRT_FLAT { total = read<Vec<T>>(row_of<T>(c, r) + at) + total; });
  }
  const Block out = job.finish.out;
  if (out.data == nullptr) {
    return each([&](Vec<T>& total, Index r, Index at) XRT_FLAT { write(row_of<T>(c, r) + at, total); });
  }
  constexpr Index kLast = (Vectors - 1) * kLanes<T>;
  const Index rest = job.cols - kLast;
  if (const Block addend = job.finish.addend; addend.data != nullptr) {
    each([&](Vec<T>& total, Index r, Index at) XRT_FLAT {
      const T* from = row_of<T>(addend, r) + at;
      total += at == kLast ? load_first(from, rest, Vec<T>(0)) : read<Vec<T>>(from);
    });
  }
  if (job.finish.floor != nullptr) {
    const Vec<T> floor(read<T>(job.finish.floor));
    each([&](Vec<T>& total, Index /*r*/, Index /*at*/) XRT_FLAT { total = math::maximum(total, floor); });
  }
  each([&](Vec<T>& total, Index r, Index at) XRT_FLAT {
    at == kLast ? store_first(row_of<T>(out, r) + at, rest, total) : write(row_of<T>(out, r) + at, total);
  });
}

template <class T, int Vectors = kPanelVectors>
void multiply(const PanelProduct& job) {
  if constexpr (Vectors > 1) {
    if (job.cols <= (Vectors - 1) * kLanes<T>) return multiply<T, Vectors - 1>(job);
  }
  constexpr Index kMostAhead = kPanelVectors * kVectorBytes > 64 ? 128 : 64;
  constexpr int kRows = Vectors == 1 ? kNarrowTileRows : kTileRows;
  Index tiles = (job.rows + kRows - 1) / kRows;
  Index ahead =
      job.upcoming_bytes == 0 ? 0 : lesser(job.upcoming_bytes / (tiles * job.depth) + 1, kMostAhead);
  const std::byte* upcoming = job.upcoming;
  if (tiles == 1 && ahead != 0) {
    // One tile has no time to spare for the next panel, and needs this one sooner.
    ahead = job.b.row;
    upcoming = job.b.data + 4096;
  }
  for (Index first = 0; first < job.rows; --tiles, upcoming += ahead * job.depth) {
    // The last tiles share their rows evenly, since one of a row or two would wait on its loads.
    const Index left = job.rows - first;
    const Index rows = tiles > 3 ? kRows : tiles == 3 ? (left + 2) / 3 : tiles == 2 ? (left + 1) / 2 : left;
    for (Index r = first + rows; job.a_is_cold && r < lesser(first + rows + kRows, job.rows); ++r) {
      for (Index k = 0; k < job.depth; k += 64 / sizeof(T)) __builtin_prefetch(row_of<T>(job.a, r) + k, 0, 2);
    }
    unroll<kRows>([&]<int Fewer>(std::integral_constant<int, Fewer>) {
      if (rows == kRows - Fewer) tile<T, kRows - Fewer, Vectors>(job, first, upcoming, ahead);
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

void add_products(Kernels& kernels, Registry& /*registry*/) {
  kernels.panel_bytes = kPanelVectors * kVectorBytes;
  kernels.product_rows = kTileRows;
  kernels.floats[0].scale = scale<float>;
  kernels.floats[1].scale = scale<double>;
  kernels.floats[0].multiply = multiply<float>;
  kernels.floats[1].multiply = multiply<double>;
}

}  // namespace xrt::XRT_ISA
