#include "kernels/convolution/winograd.h"

#include "kernels/store_through.h"

namespace xrt::XRT_ISA {
namespace {

using V = Vec<float>;
constexpr int kIn = kWinogradInputs;
constexpr int kOut = kWinogradOutputs;

// Each transform is applied along one side of a tile and then along the other. The positions along a side
// stand for the points 0, a, -a, b, -b and infinity.
struct Transforms {
  XRT_INLINE explicit Transforms(WinogradPoints points)
      : a(points.near),
        b(points.far),
        a2(a * a),
        b2(b * b),
        a3(a2 * a),
        b3(b2 * b),
        product(a2 * b2),
        sum(a2 + b2) {}

  XRT_INLINE void input(auto get, auto put) const {
    const V d1 = get(1), d2 = get(2), d3 = get(3), d4 = get(4);
    put(0, xsimd::fma(product, get(0), xsimd::fnma(sum, d2, d4)));
    put(5, xsimd::fma(product, d1, xsimd::fnma(sum, d3, get(5))));
    const V even_a = xsimd::fnma(b2, d2, d4), odd_a = xsimd::fnma(b2, d1, d3);
    put(1, xsimd::fma(a, odd_a, even_a));
    put(2, xsimd::fnma(a, odd_a, even_a));
    const V even_b = xsimd::fnma(a2, d2, d4), odd_b = xsimd::fnma(a2, d1, d3);
    put(3, xsimd::fma(b, odd_b, even_b));
    put(4, xsimd::fnma(b, odd_b, even_b));
  }

  XRT_INLINE void output(auto get, auto put) const {
    const V m1 = get(1), m2 = get(2), m3 = get(3), m4 = get(4);
    const V even_a = m1 + m2, odd_a = m1 - m2, even_b = m3 + m4, odd_b = m3 - m4;
    put(0, get(0) + even_a + even_b);
    put(1, xsimd::fma(a, odd_a, b * odd_b));
    put(2, xsimd::fma(a2, even_a, b2 * even_b));
    put(3, xsimd::fma(a3, odd_a, xsimd::fma(b3, odd_b, get(5))));
  }

  V a, b, a2, b2, a3, b3, product, sum;
};

template <bool kPartial>
XRT_INLINE void transform_input(const Transforms& transforms, std::byte* to, Index plane,
                                const std::byte* const* pointers, Index tiles, Index channel,
                                Index channels) {
  V half[kIn][kIn];
#pragma GCC unroll 1
  for (int row = 0; row < kIn; ++row, pointers += kIn * tiles) {
    const auto get = [&](int col) XRT_FLAT {
      const float* from = reinterpret_cast<const float*>(pointers[col * tiles]) + channel;
      return kPartial ? load_first(from, channels - channel, V(0)) : read<V>(from);
    };
    transforms.input(get, [&](int col, V value) XRT_FLAT { half[col][row] = value; });
  }
#pragma GCC unroll 1
  for (int col = 0; col < kIn; ++col, to += plane) {
    transforms.input([&](int row) XRT_FLAT { return half[col][row]; },
                     [&](int row, V value) XRT_FLAT { write(to + row * kIn * plane, value); });
  }
}

[[gnu::flatten]] void input(WinogradPoints points, const Planes& given, const std::byte* const* pointers,
                            Index tiles, Index channels) {
  const Transforms transforms(points);
  const Planes to = given;
  for (Index tile = 0; tile < tiles; ++tile) {
    std::byte* row = to.data + tile * to.row;
    Index channel = 0;
    for (; channel + kLanes<float> <= channels; channel += kLanes<float>, row += kVectorBytes)
      transform_input<false>(transforms, row, to.plane, pointers + tile, tiles, channel, channels);
    if (channel < channels)
      transform_input<true>(transforms, row, to.plane, pointers + tile, tiles, channel, channels);
  }
}

[[gnu::flatten]] void output(WinogradPoints points, const WinogradPixels& pixels, const Planes& sums,
                             bool* finite) {
  const Transforms transforms(points);
  const WinogradPixels to = pixels;
  const Planes from = sums;
  for (Index tile = 0; tile * kOut < to.width; ++tile) {
    V nan_unless_finite(0);
    for (Index channel = 0; channel < to.channels; channel += kLanes<float>) {
      V half[kOut][kIn];
      const std::byte* source = from.data + tile * from.row + channel * Index{sizeof(float)};
#pragma GCC unroll 1
      for (int col = 0; col < kIn; ++col, source += from.plane) {
        transforms.output([&](int row) XRT_FLAT { return read<V>(source + row * kIn * from.plane); },
                          [&](int row, V value) XRT_FLAT { half[row][col] = value; });
      }
#pragma GCC unroll 1
      for (int row = 0; row < to.height; ++row) {
        V line[kOut][1];
        transforms.output([&](int col) XRT_FLAT { return half[row][col]; },
                          [&](int col, V value) XRT_FLAT { line[col][0] = value; });
        const V total = (line[0][0] + line[1][0]) + (line[2][0] + line[3][0]);
        nan_unless_finite = nan_unless_finite | (total - total);
        store_through(line, to.rows[row],
                      {tile * kOut, channel, to.width - tile * kOut, to.channels - channel});
      }
    }
    finite[tile] = xsimd::all(nan_unless_finite == V(0));
  }
}

}  // namespace

void add_winograd(Kernels& /*kernels*/, Registry& registry) {
  registry.add_kernel("winograd input", DType::float32, WinogradInput{input});
  registry.add_kernel("winograd output", DType::float32, WinogradOutput{output});
}

}  // namespace xrt::XRT_ISA
