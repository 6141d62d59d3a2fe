// Stores a tile of results through post-ops.
#pragma once

#include "kernels/elementwise/low_lanes.h"
#include "kernels/math/resize.h"
#include "kernels/post_ops.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {

// Where a tile lies in the post-ops' operands, and how much of it is there.
struct TilePlace {
  Index row, col, rows, cols;
};

// With kPartial, the tile is one vector wide, and stops at the place's last column. The post-ops for
// quantised results are there only with kQuantized.
template <bool kPartial, bool kQuantized = false, class T, int Rows, int Vectors>
XRT_INLINE void store_vectors(Vec<T> (&tile)[Rows][Vectors], const PostOps& ops, const TilePlace place) {
  const auto each = [&](auto body) XRT_FLAT {
    unroll<Rows>([&](Index r) XRT_FLAT { unroll<Vectors>([&](Index v) XRT_FLAT { body(tile[r][v], v); }); });
  };
  // Calls `body(vector, address)` for the rows that are there.
  const auto along = [&]<class Item = T>(const Block& block, auto body, Item /*type*/ = {}) XRT_FLAT {
    const Index pitch = block.row;
    std::byte* row = block.data + place.row * pitch + place.col * Index{sizeof(Item)};
    [&]<int... R>(std::integer_sequence<int, R...>) XRT_FLAT {
      const auto take = [&](Index r) XRT_FLAT {
        unroll<Vectors>([&](Index v)
                            XRT_FLAT { body(tile[r][v], reinterpret_cast<Item*>(row) + v * kLanes<T>); });
        row += pitch;
        return r + 1 < place.rows;
      };
      (void)(take(R) && ...);
    }(std::make_integer_sequence<int, Rows>{});
  };
  const auto load = [&](const T* from) XRT_FLAT {
    return kPartial ? load_first(from, place.cols, Vec<T>(0)) : read<Vec<T>>(from);
  };
  if (ops.scale.data != nullptr) [[unlikely]] {
    const T* scale = row_of<T>(ops.scale, 0);
    each([&](Vec<T>& x, Index v) XRT_FLAT {
      x *= ops.scale.col == 0 ? Vec<T>(*scale) : load(scale + place.col + v * kLanes<T>);
    });
  }
  if (kQuantized && ops.row_scale.data != nullptr) {
    unroll<Rows * Vectors>([&](Index i) XRT_FLAT {
      tile[i / Vectors][i % Vectors] *=
          *row_of<T>(ops.row_scale, place.row + lesser(i / Vectors, place.rows - 1));
    });
  }
  unroll<2>([&](Index k) XRT_FLAT {
    if (ops.addends[k].data != nullptr)
      along(ops.addends[k], [&](Vec<T>& x, T* at) XRT_FLAT { x += load(at); });
  });
  if (ops.low != nullptr) {
    const Vec<T> low(read<T>(ops.low));
    const Vec<T> zero = low & Vec<T>(T(-0.0));  // adding +0 turns -0 into +0, and adding -0 changes nothing
    each([&](Vec<T>& x, Index /*v*/) XRT_FLAT { x = math::at_least(x, low); });
    if (!kQuantized || ops.zero_point == nullptr) each([&](Vec<T>& x, Index /*v*/) XRT_FLAT { x += zero; });
  }
  if (ops.high != nullptr) {
    const Vec<T> high(read<T>(ops.high));
    each([&](Vec<T>& x, Index /*v*/) XRT_FLAT { x = math::at_most(x, high); });
  }
  if constexpr (kQuantized) {
    if (ops.rounds) each([&](Vec<T>& x, Index /*v*/) XRT_FLAT { x = xsimd::nearbyint(x); });
    if (ops.sum != nullptr) {
      const QuantizedSum sum = *ops.sum;
      const auto add = [&](Vec<T>& x, const std::uint8_t* at) XRT_FLAT {
        std::uint8_t part[kLanes<T>] = {};
        if (kPartial && place.cols < kLanes<T>) {
          copy_in_pieces<1, kLanes<T> / 2>(part, at, place.cols);
          at = part;
        }
        const Vec<T> levels = math::convert<T>(from_bytes(at) ^ sum.flip) - sum.zero;
        x = xsimd::nearbyint(math::clamp<T>(x * sum.gain + levels * sum.residual_gain, sum.low, sum.high));
      };
      along(ops.residual, add, std::uint8_t{});
    }
    if (ops.zero_point != nullptr) {
      const Vec<T> zero_point(read<T>(ops.zero_point));
      const auto store = [&](Vec<T> x, std::uint8_t* at) XRT_FLAT {
        const auto bytes = low_bytes(xsimd::batch_cast<std::int32_t>(x + zero_point));
        if (kPartial && place.cols < kLanes<T>)
          return copy_in_pieces<1, kLanes<T> / 2>(at, &bytes, place.cols);
        write(at, bytes);
      };
      return along(ops.out, store, std::uint8_t{});
    }
  }
  along(ops.out, [&](Vec<T> x, T* at) XRT_FLAT { kPartial ? store_first(at, place.cols, x) : write(at, x); });
}

// The same for a tile in memory, whose rows are `vectors` long.
template <bool kQuantized, class T>
[[gnu::flatten, gnu::noinline]] void store_partial_tile(const Vec<T>* tile, Index vectors,
                                                        const PostOps& given, const TilePlace place) {
  constexpr Index kRows = 6;
  const PostOps ops = given;
  for (Index v = 0; v < vectors && v * kLanes<T> < place.cols; ++v) {
    for (Index first = 0; first < place.rows; first += kRows) {
      Vec<T> column[kRows][1];
      unroll<kRows>([&](Index r)
                        XRT_FLAT { column[r][0] = tile[lesser(first + r, place.rows - 1) * vectors + v]; });
      const Index skipped = v * kLanes<T>;
      store_vectors<true, kQuantized>(
          column, ops, {place.row + first, place.col + skipped, place.rows - first, place.cols - skipped});
    }
  }
}

// The operands may be a caller's arrays, so nothing beyond the place is touched. It has a row at least.
template <bool kQuantized = false, class T, int Rows, int Vectors>
XRT_INLINE void store_through(Vec<T> (&tile)[Rows][Vectors], const PostOps& ops, const TilePlace place) {
  if (place.cols >= Vectors * kLanes<T>) [[likely]]
    return store_vectors<false, kQuantized>(tile, ops, place);
  Vec<T> copy[Rows * Vectors];  // so that the tile itself can stay in registers
  unroll<Rows * Vectors>([&](Index i) XRT_FLAT { copy[i] = tile[i / Vectors][i % Vectors]; });
  store_partial_tile<kQuantized>(copy, Vectors, ops,
                                 {place.row, place.col, lesser(place.rows, Rows), place.cols});
}

template <int Rows, int Vectors>
XRT_INLINE void store_through(Vec<std::int32_t> (&sums)[Rows][Vectors], const PostOps& ops,
                              const TilePlace place) {
  Vec<float> tile[Rows][Vectors];
  unroll<Rows * Vectors>([&](Index i) XRT_FLAT {
    tile[i / Vectors][i % Vectors] = math::convert<float>(sums[i / Vectors][i % Vectors]);
  });
  store_through<true>(tile, ops, place);
}

}  // namespace xrt::XRT_ISA
