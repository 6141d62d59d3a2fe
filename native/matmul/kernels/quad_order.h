// The order in which the kernel for bytes takes the quads of a panel. A quad is four values of K.
//
// Where dot products are exact, that is the order of K. Where their sums have 16 bits, the weights decide how
// a quad can be multiplied without saturating, whatever a holds:
//
//   light   two quads share their short sums      5 instructions for the two
//   medium  a quad has short sums of its own      3
//   heavy   its bytes are widened first           4
//
// A panel holds its quads in that order, and then says which each one is. Integer sums do not depend on it.
#pragma once

#include "matmul/kernels/dots.h"
#include "matmul/kernels/tiles.h"

namespace xrt::XRT_ISA::bytes {

inline constexpr int kQuad = 4, kMostQuads = kKBlock / kQuad;
inline constexpr int kCols = kPanelVectors * kLanes<std::int32_t>;

using Quad = std::int8_t[kCols][kQuad];

struct QuadOrder {
  std::uint8_t light_end, medium_end;
  std::uint8_t numbers[kMostQuads];

  static constexpr Index bytes(Index quads) { return kHasShortSums ? 2 + quads : 0; }
  [[nodiscard]] XRT_INLINE Index number(Index place) const { return kHasShortSums ? numbers[place] : place; }
  [[nodiscard]] XRT_INLINE bool is_heavy(Index place) const { return kHasShortSums && place >= medium_end; }
};

// A heavy quad is stored as two pairs for each vector of columns. This gives the position of a column's byte.
XRT_INLINE constexpr Index position(Index col, Index i, bool is_heavy) {
  constexpr Index kWidth = kLanes<std::int32_t>;
  return is_heavy ? (col / kWidth * 2 + i / 2) * 2 * kWidth + col % kWidth * 2 + i % 2 : col * kQuad + i;
}

#ifdef XRT_SHORT_SUMS
// Whether 255 times the weights of one sign fits each short sum, over all these quads.
XRT_INLINE bool fit_short_sums(const auto&... quads) {
  using Halves = Vec<std::int16_t>;
  const Vec<std::int8_t> zero(0);
  Halves worst(0);
  for (Index v = 0; v < kPanelVectors; ++v) {
    const auto total = [&](auto part) {
      const auto pairs = [&](const Quad& quad) {
        const auto weights = part(read<Vec<std::int8_t>>(quad[v * kLanes<std::int32_t>]), zero);
        return math::as<std::int16_t>(short_dots(Words(0x01010101), math::as<std::int32_t>(weights)));
      };
      return (pairs(quads) + ...);
    };
    worst = xsimd::max(worst, total([](auto a, auto b) { return xsimd::max(a, b); }));
    worst = xsimd::max(worst, -total([](auto a, auto b) { return xsimd::min(a, b); }));
  }
  return xsimd::all(worst <= Halves(128));
}

inline QuadOrder order_quads(const Quad* quads, int count) {
  constexpr int kMostTries = 4;  // to find a partner for a quad
  QuadOrder order{};
  std::uint8_t medium[kMostQuads];
  int light = 0;
  int waiting = 0;
  int heavy = count;
  for (int number = 0; number < count; ++number) {
    if (!fit_short_sums(quads[number])) {
      order.numbers[--heavy] = number;
      continue;
    }
    int tries = 1;
    const int most = static_cast<int>(lesser(waiting, kMostTries));
    while (tries <= most && !fit_short_sums(quads[number], quads[medium[waiting - tries]])) ++tries;
    if (tries > most) {
      medium[waiting++] = number;
      continue;
    }
    order.numbers[light++] = medium[waiting - tries];
    order.numbers[light++] = number;
    medium[waiting - tries] = medium[waiting - 1];
    --waiting;
  }
  __builtin_memcpy(order.numbers + light, medium, waiting);
  order.light_end = light;
  order.medium_end = heavy;
  return order;
}
#else
XRT_INLINE QuadOrder order_quads(const Quad* /*quads*/, int /*count*/) { return {}; }
#endif

}  // namespace xrt::XRT_ISA::bytes
