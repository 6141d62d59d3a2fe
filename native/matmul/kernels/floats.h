// The matmul kernels whose sums are float32 or float64, for any vector width.
//
// A panel is a few vectors wide. For each value of K, a tile loads one row of the panel, and multiplies it by
// one element from each of its rows of a. A b of 16 bits is widened as it is loaded, so that it gives the
// bits of its float32 form.
#pragma once

#include "kernels/math/half.h"
#include "matmul/kernels/tiles.h"

namespace xrt::XRT_ISA::floats {

inline constexpr int kLoneRowVectors = 8;
// Of one vector: with fewer, each multiply-add would wait for the one before.
inline constexpr int kNarrowTileRows = 10;
// Of a panel of 16 bits, for the same reason: a lone row could not keep up with memory otherwise.
inline constexpr int kShortPanelVectors = 4;

struct BFloat16 {
  std::uint16_t bits;
};

template <class B>
using Widened = std::conditional_t<sizeof(B) == 2, float, B>;

template <class B>
XRT_INLINE Vec<Widened<B>> load_widened(const std::byte* from) {
  if constexpr (sizeof(B) > 2) {
    return read<Vec<B>>(from);
  } else if constexpr (std::is_same_v<B, Half>) {
    return math::from_half(load_low_lanes<kLanes<float>>(reinterpret_cast<const std::uint16_t*>(from)));
  } else {
#if defined(__AVX2__) && !defined(__AVX512F__)
    // One instruction, where widening and shifting are two.
    constexpr Pack<int> kToUpperHalves{0x0100ffff, 0x0302ffff, 0x0504ffff, 0x0706ffff,
                                       0x0908ffff, 0x0b0affff, 0x0d0cffff, 0x0f0effff};
    const __m256i twice = _mm256_broadcastsi128_si256(read<__m128i>(from));
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(twice, std::bit_cast<__m256i>(kToUpperHalves)));
#else
    const auto bits = load_low_lanes<kLanes<float>>(reinterpret_cast<const std::uint16_t*>(from));
    return math::as<float>(math::widen_half<std::uint32_t>(bits) << 16);
#endif
  }
}

// Calls `body` for each part of a short panel that is as wide as a tile.
template <class Item>
XRT_INLINE void for_each_part(const PanelJob& job, auto body) {
  constexpr Index kTileCols = Index{kPanelVectors} * kLanes<float>;
  PanelJob part = job;
  part.upcoming_bytes /= kShortPanelVectors / kPanelVectors;
  for (Index left = job.cols; left > 0; left -= kTileCols) {
    part.cols = lesser(left, kTileCols);
    body(part);
    part.sums.data += kTileCols * sizeof(float);
    part.b.data += kTileCols * sizeof(Item);
    part.first_col += kTileCols;
    part.prefetches_a = false;
    part.upcoming += part.upcoming_bytes;
  }
}

// Many rows share one float32 copy of such a part.
using WidePanel = Vec<float>[kKBlock][kPanelVectors];
inline void run_on_copy(PanelJob job, WidePanel& wide);

template <class B>
struct Kernel {
  using T = Widened<B>;
  static constexpr bool kIsShort = sizeof(B) == 2;
  static constexpr int kCols = (kIsShort ? kShortPanelVectors : kPanelVectors) * kLanes<T>;
  static constexpr Index kMostRowsThatWiden = std::is_same_v<B, Half> ? 12 : 96;  // in their own tiles
  static constexpr int kLeastCols = kIsShort ? kCols : kLanes<T>;

  template <int Rows, int Vectors>
  struct Tile : Sums<T, Rows, Vectors> {
    using Sums<T, Rows, Vectors>::Sums;
    static constexpr int kDepth = 1, kStepBytes = kCols * sizeof(B) > 64 ? 128 : 64;

    XRT_INLINE void accumulate(const std::byte*& upcoming, Index ahead) {
      const PanelJob& job = this->job_;
      const std::byte* a[Rows];
      a[0] = row_of<std::byte>(job.a, this->first_);
      unroll<Rows - 1>([&](Index r) { a[r + 1] = a[r] + job.a.row; });
      const std::byte* b = job.b.data;
      const Index pitch = job.b.row;
      const KRun* run = job.runs;
      const std::byte* const* pointers =
          job.row_pointers != nullptr ? job.row_pointers + this->first_ : nullptr;
      do {
        if (pointers != nullptr) {
          unroll<Rows>([&](Index r) { a[r] = pointers[r]; });
          pointers += job.rows;
        }
        Index at = run->begin;
        const Index end = run->end;
        do {
          prefetch_panel<(Vectors * kLanes<T> * sizeof(B) > 64 ? 128 : 64)>(upcoming, ahead);
          Vec<T> line[Vectors];
          unroll<Vectors>([&](Index v) { line[v] = load_widened<B>(b + v * kLanes<T> * sizeof(B)); });
          unroll<Rows>([&](Index r) {
            const Vec<T> factor(read<T>(a[r] + at));
            unroll<Vectors>(
                [&](Index v) { this->sums_[r][v] = xsimd::fma(factor, line[v], this->sums_[r][v]); });
          });
          b += pitch;
          at += sizeof(T);
        } while (at != end);
      } while (++run != job.runs_end);
    }
  };

  template <int Vectors = kPanelVectors>
  static void run(const PanelJob& job) {
    if (Vectors == kPanelVectors && job.cols > kCols) [[unlikely]]
      return run_tiles<Tile<1, kLoneRowVectors>>(job, 0, 1, nullptr, 0);
    if constexpr (Vectors > 1) {
      if (job.cols <= (Vectors - 1) * kLanes<T>) return run<Vectors - 1>(job);
    }
    run_rows<Tile, Vectors == 1 ? kNarrowTileRows : kTileRows, Vectors>(job);
  }

  [[gnu::noinline]] static void run_widened(const PanelJob& job) {
    WidePanel wide;
    for (Index k = 0; k < job.k; ++k) {
      unroll<kPanelVectors>([&](Index v) XRT_FLAT {
        wide[k][v] = load_widened<B>(job.b.data + k * job.b.row + v * kLanes<T> * sizeof(B));
      });
    }
    run_on_copy(job, wide);
  }

  // Where registers are few, only two rows take the whole panel at once.
  static void run_short(const PanelJob& job) {
    if (kPanelVectors < kShortPanelVectors && job.rows <= 2)
      return run_rows<Tile, 2, kShortPanelVectors>(job);
    for_each_part<B>(job, [](const PanelJob& part) XRT_FLAT {
      part.rows > kMostRowsThatWiden ? run_widened(part) : run_rows<Tile, kTileRows, kPanelVectors>(part);
    });
  }

  static Index rows_for(Index k) { return k; }

  static constexpr MatmulKernel record(DType b, Encoding encoding = Encoding::plain) {
    using Packing = Panels<B, kCols, kLeastCols, rows_for>;
    MatmulKernel kernel{{.types = {dtype_of<T>, b, dtype_of<T>, encoding},
                         .mr = kTileRows,
                         .nr = kCols,
                         .kr = 1,
                         .lanes = kLeastCols,
                         .reads_unpacked_b = !kIsShort,
                         .nanoseconds = 1 / (6.0 * kLanes<T>)},
                        Packing::bytes,
                        Packing::locate,
                        Packing::pack,
                        Packing::unpack};
    if constexpr (kIsShort) {
      kernel.run = run_short;
    } else {
      kernel.run = run<>;
      kernel.lone_row_nr = kLoneRowVectors * kLanes<T>;
    }
    return kernel;
  }
};

inline void run_on_copy(PanelJob job, WidePanel& wide) {
  job.b = {reinterpret_cast<std::byte*>(wide), sizeof wide[0], sizeof(float)};
  Kernel<float>::run(job);
}

}  // namespace xrt::XRT_ISA::floats
