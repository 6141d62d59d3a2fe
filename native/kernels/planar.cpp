#include "kernels/planar.h"

#include "kernels/combiners.h"

namespace xrt::XRT_ISA {
namespace {

constexpr Index kBlockTaps = 32;

template <class T, Combine kHow, bool kWeighted, int Outputs>
[[gnu::flatten, gnu::noinline]] void run_outputs(const PlanarJob& given, Index first_output) {
  constexpr int kVectors = Outputs == 1 ? kPlanarSpareVectors : 3;
  constexpr int kTile = Outputs * kVectors;
  constexpr Combiner<kHow, T> combine{};
  const PlanarJob job = given;
  Vec<T> stack[32][kTile];  // of sums of blocks, like a binary counter
  for (Index at = 0; at < job.length; at += kVectors * kLanes<T>) {
    const std::byte* in = job.in + at * Index{sizeof(T)};
    Vec<T> totals[kTile];
    int depth = 0;
    const auto take_from_stack = [&](int level) XRT_FLAT {
      unroll<kTile>([&](Index i) XRT_FLAT { totals[i] = combine(stack[level][i], totals[i]); });
    };
    for (Index tap = 0;;) {
      unroll<kTile>([&](Index i) XRT_FLAT { totals[i] = combine.kIdentity; });
      const Index end = lesser(tap + kBlockTaps, job.taps);
      for (; tap < end; ++tap) {
        const std::byte* pixels = in + job.offsets[tap];
        Vec<T> x[kVectors];
        unroll<Outputs>([&](Index o) XRT_FLAT {
          const Vec<T> factor(
              kWeighted ? read<T>(row_of<std::byte>(job.weights, first_output + o) + tap * job.weights.col)
                        : 0);
          unroll<kVectors>([&](Index v) XRT_FLAT {
            if (o == 0) x[v] = read<Vec<T>>(pixels + v * kVectorBytes);
            if (o == 0 && Outputs > 1) x[v] = math::finished(x[v]);
            Vec<T>& total = totals[o * kVectors + v];
            total = kWeighted ? xsimd::fma(x[v], factor, total) : combine(total, x[v]);
          });
        });
      }
      if (tap == job.taps) break;
      for (Index carry = tap / kBlockTaps; carry % 2 == 0; carry /= 2) take_from_stack(--depth);
      unroll<kTile>([&](Index i) XRT_FLAT { stack[depth][i] = totals[i]; });
      ++depth;
    }
    while (depth > 0) take_from_stack(--depth);
    unroll<kTile>([&](Index i) XRT_FLAT {
      write(row_of<T>(job.out, first_output + i / kVectors) + at + i % kVectors * kLanes<T>, totals[i]);
    });
  }
}

template <class T, Combine kHow, bool kWeighted>
void run(const PlanarJob& job) {
  Index first = 0;
  if constexpr (kWeighted) {
    for (; first + kPlanarOutputs <= job.outputs; first += kPlanarOutputs)
      run_outputs<T, kHow, kWeighted, kPlanarOutputs>(job, first);
  }
  for (; first < job.outputs; ++first) run_outputs<T, kHow, kWeighted, 1>(job, first);
}

}  // namespace

void add_planar(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Floats{}, [&]<class T>() {
    registry.add_kernel("planar convolution", dtype_of<T>, PlanarKernel{run<T, Combine::sum, true>});
    registry.add_kernel("planar sum pool", dtype_of<T>, PlanarKernel{run<T, Combine::sum, false>});
    registry.add_kernel("planar max pool", dtype_of<T>, PlanarKernel{run<T, Combine::max, false>});
    registry.add_kernel("planar min pool", dtype_of<T>, PlanarKernel{run<T, Combine::min, false>});
  });
}

}  // namespace xrt::XRT_ISA
