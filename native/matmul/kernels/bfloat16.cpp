// The matmul kernel for AVX-512's products of bfloat16 pairs. It rounds a to bfloat16, and its sums are
// float32.
//
// A row of the panel holds two values of K for each column. If K is odd, both operands end with a zero.
#include "matmul/kernels/dots.h"
#include "matmul/kernels/tiles.h"

namespace xrt::XRT_ISA {
namespace {

constexpr int kCols = kPanelVectors * kLanes<float>;
// An odd number of cache lines, with room for the whole vector that ends a run.
using Row = std::uint16_t[kKBlock + 2 * kLanes<float>];

[[gnu::flatten]] void pack_a(const PanelJob& given, std::byte* packed) {
  const PanelJob job = given;
  for_each_run(job, [&](Index r, Index first, const std::byte* start, Index bytes) XRT_FLAT {
    std::uint16_t* to = &reinterpret_cast<Row*>(packed)[r][first / Index{sizeof(float)}];
    const auto* from = reinterpret_cast<const float*>(start);
    Index left = bytes / Index{sizeof(float)};
    for (; left >= 2 * kLanes<float>;
         left -= 2 * kLanes<float>, from += 2 * kLanes<float>, to += 2 * kLanes<float>)
      write(to, _mm512_cvtne2ps_pbh(read<Vec<float>>(from + kLanes<float>), read<Vec<float>>(from)));
    for (; left > 0; left -= kLanes<float>, from += kLanes<float>, to += kLanes<float>)
      write(to, _mm512_cvtneps_pbh(load_first(from, left, Vec<float>(0))));
  });
  for (Index r = 0; job.k % 2 != 0 && r < job.rows; ++r) reinterpret_cast<Row*>(packed)[r][job.k] = 0;
}

template <int Rows, int Vectors>
struct Tile : Sums<float, Rows, Vectors> {
  using Sums<float, Rows, Vectors>::Sums;
  static constexpr int kDepth = 2, kStepBytes = Vectors * kVectorBytes;

  XRT_INLINE void accumulate(const std::byte*& upcoming, Index ahead) {
    const PanelJob& job = this->job_;
    const Row* rows = reinterpret_cast<const Row*>(job.a.data) + this->first_;
    const std::byte* b = job.b.data;
    for (Index k = 0, end = job.k; k < end; k += kDepth, b += kStepBytes) {
      prefetch_panel<kStepBytes>(upcoming, ahead);
      Words line[Vectors];
      unroll<Vectors>([&](Index v) XRT_FLAT { line[v] = read<Words>(b + v * kVectorBytes); });
      unroll<Rows>([&](Index r) XRT_FLAT {
        const Words pair(read<std::int32_t>(rows[r] + k));
        unroll<Vectors>([&](Index v) XRT_FLAT { add_products(this->sums_[r][v], pair, line[v]); });
      });
    }
  }

  XRT_INLINE static void add_products(Vec<float>& sums, Words a, Words b) {
    XRT_ACCUMULATE("vdpbf16ps", sums, a, b);
  }
};

Index rows_for(Index k) { return steps_for(k, 2); }

struct Packing : Panels<std::uint32_t, kCols, kLanes<float>, rows_for> {
  using Dense = std::uint16_t[kKBlock][kCols];

  static Block block_of(Dense& dense) { return {reinterpret_cast<std::byte*>(dense), sizeof dense[0], 2}; }

  static void pack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    alignas(kVectorBytes) Dense dense;
    __builtin_memset(dense, 0, 2 * rows_for(k) * sizeof dense[0]);
    set.copiers[1].copy(block_of(dense), b, k, cols);
    for (Index row = 0, padded = panel.row / kItem; row < rows_for(k); ++row) {
      auto* pairs = row_of<std::uint32_t>(panel, row);
      for (Index c = 0; c < padded; ++c)
        pairs[c] = dense[2 * row][c] | std::uint32_t{dense[2 * row + 1][c]} << 16;
    }
  }

  static void unpack(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols) {
    for (Index half = 0; half < 2; ++half) {
      set.copiers[1].copy({b.data + half * b.row, 2 * b.row, b.col},
                          {panel.data + 2 * half, panel.row, kItem}, rows_for(k - half), cols);
    }
  }
};

constexpr MatmulKernel kRecord{{.types = {DType::float32, DType::uint16, DType::float32, Encoding::bfloat16},
                                .mr = kTileRows,
                                .nr = kCols,
                                .kr = 2,
                                .lanes = kLanes<float>,
                                .reads_unpacked_b = false,
                                .nanoseconds = 1 / (12.0 * kLanes<float>)},
                               Packing::bytes,
                               Packing::locate,
                               Packing::pack,
                               Packing::unpack,
                               run_panel<Tile, kTileRows>,
                               0,
                               pack_a,
                               sizeof(Row)};

}  // namespace

extern constexpr MatmulKernels matmul_kernels{&kRecord, 1};

}  // namespace xrt::XRT_ISA
