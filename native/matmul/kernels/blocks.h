// The float32 matmul kernel for weights of 4 or 8 bits, with a scale and a zero point for each block of K. It
// gives the bits of a product with the dequantised weights.
//
// b comes as words of 32 bits. For each block, a column has its weights, and then those two as floats. A word
// holds four weights in its bytes; or four in their low halves, and the next four in their high halves.
#pragma once

#include "matmul/kernels/floats.h"

namespace xrt::XRT_ISA::floats {

template <int kBits>
struct BlockKernel {
  static constexpr int kWords = kBits, kRowsInBlock = kWords + 2, kInWord = 32 / kBits;
  static constexpr int kCols = kShortPanelVectors * kLanes<float>;
  static constexpr Index kPitch = kCols * sizeof(float);

  // Calls `body(k, vector, weights)` for one block, whose first row of words is at `b`.
  template <int Vectors>
  XRT_INLINE static void dequantize(const std::byte* b, Index count, auto body) {
    const auto at = [&](Index row, Index v) XRT_FLAT { return b + row * kPitch + v * kVectorBytes; };
    for (Index first = 0; first < count; first += kInWord) {
      unroll<kInWord>([&](int i) XRT_FLAT {
        if (first + i >= count) return;
        unroll<Vectors>([&](Index v) XRT_FLAT {
          const auto word = read<Vec<std::uint32_t>>(at(first / kInWord, v));
          const auto level = math::as<std::int32_t>(word >> (i % 4 * 8 + i / 4 * 4)) & ((1 << kBits) - 1);
          const Vec<float> centred = math::convert<float>(level) - read<Vec<float>>(at(kWords + 1, v));
          body(first + i, v, centred * read<Vec<float>>(at(kWords, v)));
        });
      });
    }
  }

  template <int Rows, int Vectors>
  struct Tile : Sums<float, Rows, Vectors> {
    using Sums<float, Rows, Vectors>::Sums;
    static constexpr int kDepth = kScaledBlock, kStepBytes = kRowsInBlock * kPitch;

    XRT_INLINE void accumulate(const std::byte*& upcoming, Index ahead) {
      const PanelJob& job = this->job_;
      const std::byte* b = job.b.data;
      for (Index first = 0; first < job.k; first += kDepth, b += kStepBytes) {
        prefetch_panel<kStepBytes>(upcoming, ahead);
        const std::byte* a = row_of<std::byte>(job.a, this->first_) + job.runs->begin + first * sizeof(float);
        dequantize<Vectors>(b, lesser(job.k - first, kDepth),
                            [&](Index k, Index v, Vec<float> weights) XRT_FLAT {
                              unroll<Rows>([&](Index r) XRT_FLAT {
                                const Vec<float> factor(read<float>(a + r * job.a.row + k * sizeof(float)));
                                this->sums_[r][v] = xsimd::fma(factor, weights, this->sums_[r][v]);
                              });
                            });
      }
    }
  };

  [[gnu::flatten, gnu::noinline]] static void widen(const PanelJob& job, WidePanel& wide) {
    const std::byte* b = job.b.data;
    for (Index first = 0, end = job.k; first < end; first += kScaledBlock, b += kRowsInBlock * kPitch) {
      dequantize<kPanelVectors>(b, kScaledBlock, [&](Index k, Index v, Vec<float> weights) XRT_FLAT {
        wide[first + k][v] = weights;
      });
    }
  }

  static void run(const PanelJob& job) {
    if (job.rows <= 2) return run_rows<Tile, 2, kShortPanelVectors>(job);
    for_each_part<std::uint32_t>(job, [](const PanelJob& part) XRT_FLAT {
      WidePanel wide;
      widen(part, wide);
      run_on_copy(part, wide);
    });
  }

  static Index rows_for(Index k) { return steps_for(k, kScaledBlock) * kRowsInBlock; }

  static constexpr MatmulKernel record(Encoding encoding) {
    using Packing = Panels<std::uint32_t, kCols, kCols, rows_for>;
    return {{.types = {DType::float32, DType::uint32, DType::float32, encoding},
             .mr = kTileRows,
             .nr = kCols,
             .kr = kScaledBlock,
             .lanes = kCols,
             .reads_unpacked_b = false,
             .nanoseconds = 1 / (6.0 * kLanes<float>),
             .b_rows = kRowsInBlock},
            Packing::bytes,
            Packing::locate,
            Packing::pack,
            Packing::unpack,
            run};
  }
};

}  // namespace xrt::XRT_ISA::floats
