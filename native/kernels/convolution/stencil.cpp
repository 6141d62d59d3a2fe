#include "kernels/convolution/stencil.h"

#include <iterator>

#include "kernels/reductions/combiners.h"
#include "kernels/store_through.h"

namespace xrt::XRT_ISA {
namespace {

constexpr int kTileVectors = kStencilRows;

template <class T>
struct OwnLane {
  static constexpr math::Bits<T> get(std::size_t lane, std::size_t /*lanes*/) { return lane; }
};

template <class T, Combine kHow, bool kWeighted>
struct Stencil {
  // `Rows` pixels by `Vectors` vectors of channels stay in registers through all the lines. With kPartial,
  // there are fewer channels than lanes.
  template <int Rows, int Vectors, Line kLine, bool kPartial>
  XRT_INLINE static void run_tile(const StencilJob& job, Index first, Index channel) {
    Vec<T> totals[Rows][Vectors];
    unroll<Rows * Vectors>([&](Index i)
                               XRT_FLAT { totals[i / Vectors][i % Vectors] = Combiner<kHow, T>::kIdentity; });
    const std::byte* weights = job.weights.data;
    Index round = 0;
    do {
      add_taps<Rows, Vectors, kLine, kPartial>(totals, job, first, channel ^ (round & -kLanes<T>), weights);
      if (!kWeighted || Vectors > 1 || job.rounds == 1) break;
      const Index next = (round + 1) & (job.rounds - 1);
      const auto lanes =
          xsimd::make_batch_constant<math::Bits<T>, OwnLane<T>, xsimd::default_arch>().as_batch() ^
          static_cast<math::Bits<T>>((round ^ next) & (kLanes<T> - 1));
      unroll<Rows>([&](Index r) XRT_FLAT { totals[r][0] = xsimd::swizzle(totals[r][0], lanes); });
      round = next;
    } while (round > 0);
    store_vectors<kPartial, std::is_same_v<T, float>>(
        totals, *job.ops, {job.first_row + first, channel, job.rows - first, job.channels});
  }

  template <int Rows, int Vectors, Line kLine, bool kPartial>
  XRT_INLINE static void add_taps(Vec<T> (&totals)[Rows][Vectors], const StencilJob& job, Index first,
                                  Index channel, const std::byte*& weights) {
    const auto load = [&](const std::byte* pixel, Index v) XRT_FLAT {
      const T* from = reinterpret_cast<const T*>(pixel) + channel + v * kLanes<T>;
      return kPartial ? load_first(from, job.channels, Vec<T>(0)) : read<Vec<T>>(from);
    };
    const std::byte* const* pointers = job.pointers + first * kLine.stride;
    Index lines = job.lines;
    do {
      unroll<Vectors>([&](Index v) XRT_FLAT {
        Vec<T> factors[kLine.taps];
        if constexpr (kWeighted)
          unroll<kLine.taps>([&](Index t) XRT_FLAT { factors[t] = load(weights + t * job.weights.row, v); });
        unroll<(Rows - 1) * kLine.stride + kLine.taps>([&](Index pixel) XRT_FLAT {
          const Vec<T> x =
              kLine.taps > 1 ? math::finished(load(pointers[pixel], v)) : load(pointers[pixel], v);
          unroll<kLine.taps>([&](Index t) XRT_FLAT {
            const Index row = (pixel - t) / kLine.stride;
            if (pixel < t || row >= Rows || row * kLine.stride + t != pixel) return;
            Vec<T>& total = totals[row][v];
            total = kWeighted ? xsimd::fma(x, factors[t], total) : Combiner<kHow, T>{}(total, x);
          });
        });
      });
      pointers += job.line_pitch;
      weights += kLine.taps * job.weights.row;
    } while (--lines > 0);
  }

  template <int Rows, Line kLine, bool kPartial = false>
  [[gnu::flatten, gnu::noinline]] static void run_tiles(const StencilJob& given) {
    constexpr int kVectors = kTileVectors / Rows;
    constexpr Index kChannels = kVectors * kLanes<T>;
    const StencilJob job = given;
    for (Index first = 0; first < job.rows; first += Rows) {
      // The last vector overlaps the one before it.
      for (Index next = 0; next < job.channels; next += kChannels)
        run_tile<Rows, kVectors, kLine, kPartial>(job, first,
                                                  kPartial ? 0 : lesser(next, job.channels - kChannels));
    }
  }

  static void run(const StencilJob& job) {
    if (job.channels < kLanes<T>) return run_tiles<kTileVectors, Line{}, true>(job);
    if (job.line.taps == 1) {
      const bool is_wide =
          job.rounds == 1 && job.rows < kTileVectors - 2 && job.channels >= kTileVectors * kLanes<T>;
      return is_wide ? run_tiles<1, Line{}>(job) : run_tiles<kTileVectors, Line{}>(job);
    }
    unroll<kWeighted ? std::size(kSlidingLines) : 0>([&](auto index) {
      constexpr Line kLine = kSlidingLines[index];
      if (job.line.taps == kLine.taps && job.line.stride == kLine.stride) run_tiles<kTileVectors, kLine>(job);
    });
  }
};

}  // namespace

void add_stencil(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Floats{}, [&]<class T>() {
    registry.add_kernel("depthwise", dtype_of<T>, StencilKernel{Stencil<T, Combine::sum, true>::run});
    registry.add_kernel("sum pool", dtype_of<T>, StencilKernel{Stencil<T, Combine::sum, false>::run});
    registry.add_kernel("max pool", dtype_of<T>, StencilKernel{Stencil<T, Combine::max, false>::run});
    registry.add_kernel("min pool", dtype_of<T>, StencilKernel{Stencil<T, Combine::min, false>::run});
  });
}

}  // namespace xrt::XRT_ISA
