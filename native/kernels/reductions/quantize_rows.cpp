#include "kernels/reductions/quantize_rows.h"

#include "kernels/elementwise/low_lanes.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

constexpr Index kStep = kLanes<float>;

struct Range {
  float low, high;
};

// With 0. As unsigned integers the most negative float is the largest, and either order puts a NaN last.
XRT_INLINE Range range_of(const float* row, Index cols) {
  Vec<std::uint32_t> low(std::bit_cast<std::uint32_t>(-0.0F));
  Vec<std::int32_t> high(0);
  const auto take = [&](Vec<float> x) XRT_FLAT {
    low = xsimd::max(low, math::as<std::uint32_t>(x));
    high = xsimd::max(high, math::as<std::int32_t>(x));
  };
  Index at = 0;
  for (; at + kStep <= cols; at += kStep) take(read<Vec<float>>(row + at));
  if (at < cols) take(load_first(row + at, cols - at, Vec<float>(0)));
  const auto larger = [](auto a, auto b) { return xsimd::max(a, b); };
  return {std::bit_cast<float>(fold_lanes(low, larger)), std::bit_cast<float>(fold_lanes(high, larger))};
}

XRT_INLINE void round_row(std::uint8_t* to, const float* row, Index cols, float gain, float shift) {
  const auto rounded = [&](Vec<float> x) XRT_FLAT {
    const Vec<float> level = x * gain + shift;
    return low_bytes(
        xsimd::batch_cast<std::int32_t>(math::zero_unless(level > 0, math::at_most(level, 255.0F))));
  };
  Index at = 0;
  for (; at + kStep <= cols; at += kStep) write(to + at, rounded(read<Vec<float>>(row + at)));
  if (at == cols) return;
  const auto last = rounded(load_first(row + at, cols - at, Vec<float>(0)));
  copy_in_pieces<1, kStep / 2>(to + at, &last, cols - at);
}

// A few rows go through each pass together, so that their divisions overlap.
[[gnu::flatten]] void quantize_rows(Block levels, Block scales, Block zeros, Block in, Index rows,
                                    Index cols) {
  constexpr Index kGroup = 4;
  constexpr float kTiny = std::numeric_limits<float>::min();
  for (Index first = 0; first < rows; first += kGroup) {
    const Index count = lesser(kGroup, rows - first);
    float gains[kGroup];
    float shifts[kGroup];
    for (Index r = 0; r < count; ++r) {
      const auto [low, high] = range_of(row_of<float>(in, first + r), cols);
      const float below = low * (-1.0F / 255);
      const float sum = below + high * (1.0F / 255);
      const float scale = sum < kTiny ? kTiny : sum;
      const float zero = __builtin_rintf(below / scale * 255);
      *row_of<float>(scales, first + r) = scale;
      *row_of<std::int32_t>(zeros, first + r) = zero > 0 ? static_cast<std::int32_t>(zero) : 0;
      gains[r] = 1 / scale;
      shifts[r] = zero + 0.5F;
    }
    for (Index r = 0; r < count; ++r)
      round_row(row_of<std::uint8_t>(levels, first + r), row_of<float>(in, first + r), cols, gains[r],
                shifts[r]);
  }
}

}  // namespace

void add_quantize_rows(Kernels& /*kernels*/, Registry& registry) {
  registry.add_kernel("quantize_rows", DType::float32, QuantizeRows{quantize_rows});
}

}  // namespace xrt::XRT_ISA
