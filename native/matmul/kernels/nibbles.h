// The matmul kernel for weights of 4 bits, with a scale for each block of 32 values of K.
//
// b comes as words of 32 bits. For each block, a column has four words of weights, its scale as a float, and
// perhaps `scale * (8 - zero point)` as another. Word j holds weights 8j to 8j + 3 in the low halves of its
// bytes, and the next four in the high halves.
//
// Each block of a is rounded to signed bytes with a scale of its own. What rounding leaves can be rounded
// again in the same way: three such digits are as exact as the float32 of the block's largest element.
#pragma once

#include "kernels/math/resize.h"
#include "matmul/kernels/dots.h"
#include "matmul/kernels/tiles.h"

namespace xrt::XRT_ISA::nibbles {

inline constexpr int kBlock = 32, kWords = kBlock / 8, kBlockVectors = kBlock / kLanes<float>;
inline constexpr int kCols = kPanelVectors * kLanes<float>;
inline constexpr int kMostRows = 4;
inline constexpr int kFineDigits = 3;

struct Digits {
  std::int8_t bytes[kBlock];
  float scale;
  std::int32_t start;  // of a small sum, which takes 8 off each weight
  float total;         // of the elements that the bytes stand for
};

template <int kDigits>
XRT_INLINE void round_block(Digits* to, Vec<float> (&x)[kBlockVectors]) {
  // The bits order the magnitudes as their values do, and put NaN last, where it spoils the scale.
  Words largest(std::bit_cast<std::int32_t>(0x1p-100F));
  for (const Vec<float>& part : x)
    largest = xsimd::max(largest, math::as<std::int32_t>(math::magnitude(part)));
  const auto limit =
      std::bit_cast<float>(fold_lanes(largest, [](Words a, Words b) { return xsimd::max(a, b); }));
  float scale = limit * (1.0F / 127);
  float gain = 127 / limit;
  for (Digits* digits = to; digits != to + kDigits; ++digits, gain = 254, scale *= 1.0F / 254) {
    Words totals(0);
    unroll<kBlockVectors>([&](Index v) XRT_FLAT {
      const Vec<float> scaled = x[v] * gain;
      const Vec<float> shifted = scaled + math::kRounder<float>;  // whose low bits are the nearest integer
      x[v] = scaled - (shifted - math::kRounder<float>);
      write(digits->bytes + v * kLanes<float>, low_bytes(math::as<std::int32_t>(shifted)));
      totals += math::as<std::int32_t>(shifted);
    });
    // The rounder's own bits fall away.
    const auto total = static_cast<std::int16_t>(fold_lanes(totals, [](Words a, Words b) { return a + b; }));
    const auto half = static_cast<std::uint16_t>(-4 * total);
    digits->scale = scale;
    digits->start = kHasShortSums ? static_cast<std::int32_t>(half * 0x10001U) : -8 * total;
    digits->total = scale * static_cast<float>(total);
  }
}

template <int kDigits>
[[gnu::flatten]] void pack_a(const PanelJob& job, std::byte* packed) {
  auto* const digits = reinterpret_cast<Digits*>(packed);
  for (Index r = 0; r < job.rows; ++r) {
    Digits* to = digits + r * (kKBlock / kBlock * kDigits);
    for (const KRun* run = job.runs; run != job.runs_end; ++run) {
      const auto* from = reinterpret_cast<const float*>(row_of<std::byte>(job.a, r) + run->begin);
      for (Index left = (run->end - run->begin) / Index{sizeof(float)}; left > 0; left -= kBlock) {
        Vec<float> x[kBlockVectors];
        unroll<kBlockVectors>([&](Index v) XRT_FLAT {
          const Index at = v * kLanes<float>;
          x[v] = left >= kBlock ? read<Vec<float>>(from + at)
                 : left > at    ? load_first(from + at, left - at, Vec<float>(0))
                                : Vec<float>(0);
        });
        round_block<kDigits>(to, x);
        from += kBlock;
        to += kDigits;
      }
    }
  }
}

template <int Rows, int Vectors>
struct Tile : Sums<float, Rows, Vectors> {
  using Sums<float, Rows, Vectors>::Sums;
  static constexpr Index kPitch = kCols * sizeof(float);
  static constexpr int kDepth = kBlock, kStepBytes = (kWords + 2) * kPitch;

  XRT_INLINE void accumulate(const std::byte*& upcoming, Index ahead) {
    const PanelJob& job = this->job_;
    const std::byte* a = row_of<std::byte>(job.a, this->first_);
    const Index block_bytes = job.a.row / (kKBlock / kBlock);
    const std::byte* const a_end = a + block_bytes * steps_for(job.k, kBlock);
    const bool has_zeros = job.b.row == kStepBytes;
    for (const std::byte* b = job.b.data; a != a_end; b += job.b.row) {
      prefetch_panel<kStepBytes>(upcoming, ahead);
      for (const std::byte* const next = a + block_bytes; a != next; a += sizeof(Digits))
        add_block(a, job.a.row, b, has_zeros);
    }
  }

 private:
  XRT_INLINE void add_block(const std::byte* a, Index a_pitch, const std::byte* b, bool has_zeros) {
    const auto of_row = [&](Index r) XRT_FLAT { return reinterpret_cast<const Digits*>(a + r * a_pitch); };
    const auto words = [&](Index row, Index v) XRT_FLAT { return b + row * kPitch + v * kVectorBytes; };
    Words small[Rows][Vectors];
    this->each([&](auto& /*sum*/, Index r, Index v) XRT_FLAT { small[r][v] = Words(of_row(r)->start); });
    unroll<2 * kWords>([&](Index quad) XRT_FLAT {
      Words line[Vectors];
      unroll<Vectors>([&](Index v) XRT_FLAT {
        const auto both = read<Vec<std::uint32_t>>(words(quad / 2, v));
        line[v] = math::as<std::int32_t>(quad % 2 == 0 ? both : both >> 4) & 0x0f0f0f0f;
      });
      unroll<Rows>([&](Index r) XRT_FLAT {
        const Words bytes(read<std::int32_t>(of_row(r)->bytes + 4 * quad));
        unroll<Vectors>([&](Index v) XRT_FLAT { add_short_dots(small[r][v], line[v], bytes); });
      });
    });
    this->each([&](Vec<float>& sum, Index r, Index v) XRT_FLAT {
      const Vec<float> products =
          math::convert<float>(joined(small[r][v])) * read<Vec<float>>(words(kWords, v));
      sum = math::mul_add(products, of_row(r)->scale, sum);
    });
    if (!has_zeros) return;
    this->each([&](Vec<float>& sum, Index r, Index v) XRT_FLAT {
      sum = math::mul_add(read<Vec<float>>(words(kWords + 1, v)), of_row(r)->total, sum);
    });
  }
};

template <int kRows>
Index rows_for(Index k) {
  return steps_for(k, kBlock) * kRows;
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

template <Encoding kEncoding>
constexpr MatmulKernel record() {
  using enum Encoding;
  constexpr int kDigits = kEncoding == int4 || kEncoding == int4_with_zeros ? 1 : kFineDigits;
  constexpr int kRows = kWords + (kEncoding == int4 || kEncoding == fine_int4 ? 1 : 2);
  using Packing = Panels<std::uint32_t, kCols, kCols, rows_for<kRows>>;
  return {{.types = {DType::float32, DType::uint32, DType::float32, kEncoding},
           .mr = kMostRows,
           .nr = kCols,
           .kr = kBlock,
           .lanes = kCols,
           .reads_unpacked_b = false,
           .nanoseconds = kDigits / (16.0 * kLanes<float>),
           .b_rows = kRows},
          Packing::bytes,
          Packing::locate,
          Packing::pack,
          Packing::unpack,
          run<kRows>,
          0,
          pack_a<kDigits>,
          kKBlock / kBlock * kDigits * sizeof(Digits)};
}

}  // namespace xrt::XRT_ISA::nibbles
