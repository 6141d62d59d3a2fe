#include "kernels/convolution/planar.h"

#include "kernels/covering.h"
#include "kernels/reductions/combiners.h"

namespace xrt::XRT_ISA {
namespace {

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
      const Index end = lesser(tap + kPlanarBlockTaps, job.taps);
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
      for (Index carry = tap / kPlanarBlockTaps; carry % 2 == 0; carry /= 2) take_from_stack(--depth);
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

template <class T, Combine kHow>
[[gnu::flatten]] void pool_columns(const ColumnPoolJob& given) {
  constexpr Combiner<kHow, T> combine{};
  const ColumnPoolJob job = given;
  const Index apart = job.dilation * job.in.row;
  for (Index r = 0; r < job.rows; ++r) {
    Index first = job.first + r * job.stride;
    Index taps = job.taps;
    for (; taps > 0 && first < 0; first += job.dilation) --taps;
    while (taps > 0 && first + (taps - 1) * job.dilation >= job.in_rows) --taps;
    T* out = row_of<T>(job.out, r);
    const auto pool = [&](Index count, Index at, auto load) XRT_FLAT {
      if (count == 0) return Vec<T>(combine.kIdentity);
      const Block window{row_of<std::byte>(job.in, first), apart, 0};
      Vec<T> total = load(row_of<T>(window, 0) + at);
      for (Index tap = 1; tap < count; ++tap) total = combine(total, load(row_of<T>(window, tap) + at));
      return total;
    };
    const auto whole_vectors = [&](Index count) XRT_FLAT {
      cover(job.cols, kLanes<T>, [&](Index at) XRT_FLAT {
        write(out + at, pool(count, at, [](const T* from) XRT_FLAT { return read<Vec<T>>(from); }));
      });
    };
    if (job.cols < kLanes<T>) {
      const auto load = [&](const T* from) XRT_FLAT { return load_first(from, job.cols, Vec<T>(0)); };
      store_first(out, job.cols, pool(taps, 0, load));
    } else {
      // The usual windows get loops of their own.
      taps == 2 ? whole_vectors(2) : taps == 3 ? whole_vectors(3) : whole_vectors(taps);
    }
  }
}

template <class T, Combine kHow>
void add_pool(Registry& registry, const char* name, const char* name_for_columns) {
  registry.add_kernel(name, dtype_of<T>, PlanarKernel{run<T, kHow, false>});
  registry.add_kernel(name_for_columns, dtype_of<T>, ColumnPoolKernel{pool_columns<T, kHow>});
}

}  // namespace

void add_planar(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Floats{}, [&]<class T>() {
    registry.add_kernel("planar convolution", dtype_of<T>, PlanarKernel{run<T, Combine::sum, true>});
    add_pool<T, Combine::sum>(registry, "planar sum pool", "planar sum pool of columns");
    add_pool<T, Combine::max>(registry, "planar max pool", "planar max pool of columns");
    add_pool<T, Combine::min>(registry, "planar min pool", "planar min pool of columns");
  });
}

}  // namespace xrt::XRT_ISA
