#include "kernels/stencil.h"

#include "kernels/combiners.h"

namespace xrt::XRT_ISA {
namespace {

constexpr int kTileRows = 6;

// `Rows` pixels by `Vectors` vectors of channels stay in registers through all the taps. With kPartial, the
// one vector stops at the last channel.
template <class T, Combine kHow, bool kWeighted, int Rows, int Vectors, bool kPartial>
XRT_INLINE void run_tile(const StencilJob& job, Index first, Index channel) {
  const Vec<T> identity(Combiner<kHow, T>::kIdentity);
  const auto load = [&](const std::byte* row, Index v) XRT_FLAT {
    const T* from = reinterpret_cast<const T*>(row) + channel + v * kLanes<T>;
    return kPartial ? load_first(from, job.channels - channel, Vec<T>(0)) : read<Vec<T>>(from);
  };
  Vec<T> totals[Rows][Vectors];
  unroll<Rows>([&](Index r)
                   XRT_FLAT { unroll<Vectors>([&](Index v) XRT_FLAT { totals[r][v] = identity; }); });
  const std::byte* const* pointers = job.pointers + first;
  const std::byte* weights = job.weights.data;
  for (Index tap = job.taps; tap > 0; --tap, pointers += job.rows) {
    Vec<T> factors[Vectors];
    if constexpr (kWeighted) {
      unroll<Vectors>([&](Index v) XRT_FLAT { factors[v] = load(weights, v); });
      weights += job.weights.row;
    }
    unroll<Rows>([&](Index r) XRT_FLAT {
      unroll<Vectors>([&](Index v) XRT_FLAT {
        if constexpr (kWeighted) {
          totals[r][v] = xsimd::fma(load(pointers[r], v), factors[v], totals[r][v]);
        } else {
          totals[r][v] = Combiner<kHow, T>{}(totals[r][v], load(pointers[r], v));
        }
      });
    });
  }
  unroll<Rows>([&](Index r) XRT_FLAT {
    unroll<Vectors>([&](Index v) XRT_FLAT {
      write(row_of<T>(job.out, first + r) + channel + v * kLanes<T>, totals[r][v]);
    });
  });
}

template <class T, Combine kHow, bool kWeighted, int Rows>
[[gnu::flatten, gnu::noinline]] void run_rows(const StencilJob& given, Index first) {
  constexpr int kVectors = Rows == 1 ? 8 : 2;
  const StencilJob job = given;
  Index channel = 0;
  for (; channel + kVectors * kLanes<T> <= job.channels; channel += kVectors * kLanes<T>)
    run_tile<T, kHow, kWeighted, Rows, kVectors, false>(job, first, channel);
  for (; channel + kLanes<T> <= job.channels; channel += kLanes<T>)
    run_tile<T, kHow, kWeighted, Rows, 1, false>(job, first, channel);
  if (channel < job.channels) run_tile<T, kHow, kWeighted, Rows, 1, true>(job, first, channel);
}

template <class T, Combine kHow, bool kWeighted>
void run(const StencilJob& job) {
  Index first = 0;
  for (; first + kTileRows <= job.rows; first += kTileRows)
    run_rows<T, kHow, kWeighted, kTileRows>(job, first);
  for (; first < job.rows; ++first) run_rows<T, kHow, kWeighted, 1>(job, first);
}

}  // namespace

void add_stencil(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Floats{}, [&]<class T>() {
    registry.add_kernel("depthwise", dtype_of<T>, StencilKernel{run<T, Combine::sum, true>});
    registry.add_kernel("sum pool", dtype_of<T>, StencilKernel{run<T, Combine::sum, false>});
    registry.add_kernel("max pool", dtype_of<T>, StencilKernel{run<T, Combine::max, false>});
  });
}

}  // namespace xrt::XRT_ISA
