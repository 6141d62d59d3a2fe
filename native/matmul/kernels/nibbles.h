// The matmul kernel that multiplies weights of 4 bits by bytes. Each block of a is rounded to those, with a
// scale of its own.
//
// b is as in blocks.h, but without zero points if they are all 8.
#pragma once

#include "kernels/math/resize.h"
#include "matmul/kernels/dots.h"
#include "matmul/kernels/tiles.h"

namespace xrt::XRT_ISA::nibbles {

inline constexpr int kWords = kScaledBlock / 8, kBlockVectors = kScaledBlock / kLanes<float>;
inline constexpr int kCols = kPanelVectors * kLanes<float>;
inline constexpr int kMostRows = 4;

struct Rounded {
  std::int8_t bytes[kScaledBlock];
  float scale;
  std::int32_t start;  // of a short sum, which takes 8 off each weight
  float total;         // of the elements that the bytes stand for
};
using Row = Rounded[kKBlock / kScaledBlock];

XRT_INLINE void round_block(Rounded& to, const Vec<float> (&x)[kBlockVectors]) {
  // The bits order the magnitudes as their values do, and put NaN last, where it spoils the scale.
  Words largest(std::bit_cast<std::int32_t>(0x1p-120F));  // keeps the gain finite
  for (const Vec<float>& part : x)
    largest = xsimd::max(largest, math::as<std::int32_t>(math::magnitude(part)));
  const auto limit =
      std::bit_cast<float>(fold_lanes(largest, [](Words a, Words b) { return xsimd::max(a, b); }));
  const float gain = 127 / limit;
  Words totals(0);
  unroll<kBlockVectors>([&](Index v) XRT_FLAT {
    const Words levels = math::as<std::int32_t>(x[v] * gain + math::kRounder<float>);  // in the low 16 bits
    write(to.bytes + v * kLanes<float>, low_bytes(levels));
    totals += levels;
  });
  const auto total = static_cast<std::int16_t>(fold_lanes(totals, [](Words a, Words b) { return a + b; }));
  const auto half = static_cast<std::uint16_t>(-4 * total);
  to.scale = limit * (1.0F / 127);
  to.start = kHasShortSums ? static_cast<std::int32_t>(half * 0x10001U) : -8 * total;
  to.total = to.scale * static_cast<float>(total);
}

[[gnu::flatten]] inline void pack_a(const PanelJob& job, std::byte* packed) {
  for (Index r = 0, k = job.k; r < job.rows; ++r) {
    Rounded* to = reinterpret_cast<Row*>(packed)[r];
    const auto* from = reinterpret_cast<const float*>(row_of<std::byte>(job.a, r) + job.runs->begin);
    for (Index left = k; left > 0; left -= kScaledBlock, from += kScaledBlock) {
      Vec<float> x[kBlockVectors];
      unroll<kBlockVectors>([&](Index v) XRT_FLAT {
        const Index at = v * kLanes<float>;
        x[v] = left >= kScaledBlock ? read<Vec<float>>(from + at)
               : left > at          ? load_first(from + at, left - at, Vec<float>(0))
                                    : Vec<float>(0);
      });
      round_block(*to++, x);
    }
  }
}

template <int Rows, int Vectors>
class Tile : public Sums<float, Rows, Vectors> {
 public:
  using Sums<float, Rows, Vectors>::Sums;
  static constexpr Index kPitch = kCols * sizeof(float);
  static constexpr int kDepth = kScaledBlock, kStepBytes = (kWords + 2) * kPitch;

  XRT_INLINE void accumulate(const std::byte*& upcoming, Index ahead) {
    const PanelJob& job = this->job_;
    const Row* rows = reinterpret_cast<const Row*>(job.a.data) + this->first_;
    const Index pitch = job.b.row;
    const std::byte* b = job.b.data;
    for (Index block = 0, end = steps_for(job.k, kDepth); block < end; ++block, b += pitch) {
      prefetch_panel<kStepBytes>(upcoming, ahead);
      add_block(rows, block, b, pitch == kStepBytes);
    }
  }

 private:
  XRT_INLINE void add_block(const Row* rows, Index block, const std::byte* b, bool has_zeros) {
    const auto words = [&](Index row, Index v) XRT_FLAT { return b + row * kPitch + v * kVectorBytes; };
    Words sums[Rows][Vectors];
    this->each([&](auto& /*sum*/, Index r, Index v) XRT_FLAT { sums[r][v] = Words(rows[r][block].start); });
    unroll<2 * kWords>([&](Index quad) XRT_FLAT {
      Words line[Vectors];
      unroll<Vectors>([&](Index v) XRT_FLAT {
        const auto both = read<Vec<std::uint32_t>>(words(quad / 2, v));
        line[v] = math::as<std::int32_t>(quad % 2 == 0 ? both : both >> 4) & 0x0f0f0f0f;
      });
      unroll<Rows>([&](Index r) XRT_FLAT {
        const Words bytes(read<std::int32_t>(rows[r][block].bytes + 4 * quad));
        unroll<Vectors>([&](Index v) XRT_FLAT { add_short_dots(sums[r][v], line[v], bytes); });
      });
    });
    this->each([&](Vec<float>& sum, Index r, Index v) XRT_FLAT {
      const Vec<float> products =
          math::convert<float>(joined(sums[r][v])) * read<Vec<float>>(words(kWords, v));
      sum = math::mul_add(products, rows[r][block].scale, sum);
    });
    if (!has_zeros) return;
    this->each([&](Vec<float>& sum, Index r, Index v) XRT_FLAT {
      const Vec<float> offset =
          (8 - read<Vec<float>>(words(kWords + 1, v))) * read<Vec<float>>(words(kWords, v));
      sum = math::mul_add(offset, rows[r][block].total, sum);
    });
  }
};

template <int kRows>
Index rows_for(Index k) {
  return steps_for(k, kScaledBlock) * kRows;
}

[[gnu::noinline]] inline void run_blocks(const PanelJob& job) {
  run_rows<Tile, kMostRows, kPanelVectors>(job);
}

// To the tiles, a row of the panel is a whole block.
template <int kRows>
void run(const PanelJob& job) {
  PanelJob by_blocks = job;
  by_blocks.b.row *= kRows;
  run_blocks(by_blocks);
}

template <bool kHasZeros>
constexpr MatmulKernel record() {
  constexpr int kRows = kWords + (kHasZeros ? 2 : 1);
  using Packing = Panels<std::uint32_t, kCols, kCols, rows_for<kRows>>;
  return {{.types = {DType::float32, DType::uint32, DType::float32,
                     kHasZeros ? Encoding::int4_with_zeros : Encoding::int4},
           .mr = kMostRows,
           .nr = kCols,
           .kr = kScaledBlock,
           .lanes = kCols,
           .reads_unpacked_b = false,
           .nanoseconds = 1 / (12.0 * kLanes<float>),
           .b_rows = kRows},
          Packing::bytes,
          Packing::locate,
          Packing::pack,
          Packing::unpack,
          run<kRows>,
          0,
          pack_a,
          sizeof(Row)};
}

}  // namespace xrt::XRT_ISA::nibbles
