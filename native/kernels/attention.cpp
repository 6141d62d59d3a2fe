// The scaling of attention's queries, and the merging of its blocks of keys.
#include "attention/kernels.h"
#include "kernels/math/exponential.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

template <class T>
void scale(std::byte* data, Index bytes, std::uint64_t factor) {
  const T by = read<T>(&factor);
  for (Index at = 0; at < bytes; at += kVectorBytes) write(data + at, read<Vec<T>>(data + at) * by);
}

// Replaces each block's sum by its share of the whole softmax. A lone block's share is exactly 1.
template <class T>
XRT_INLINE void find_shares(const MergeJob& job) {
  const auto largest = [&](Index block) { return row_of<T>(job.statistics, block)[0]; };
  const auto share = [&](Index block) -> T& { return row_of<T>(job.statistics, block)[1]; };
  T top = std::numeric_limits<T>::lowest();
  for (Index block = 0; block < job.blocks; ++block) top = largest(block) > top ? largest(block) : top;
  double total = 0;
  for (Index block = 0; block < job.blocks; ++block) {
    share(block) *= math::exp_nonpositive(Vec<T>(largest(block) - top)).first();
    total += share(block);
  }
  const bool is_zero = job.nan_as_zero && !(total > 0);
  for (Index block = 0; block < job.blocks; ++block) {
    share(block) = is_zero ? 0 : static_cast<T>(share(block) / total);
  }
}

template <class T>
[[gnu::flatten]] void merge(const MergeJob& job) {
  find_shares<T>(job);
  for (Index at = 0; at < job.width; at += kLanes<T>) {
    Vec<T> sum(0);
    for (Index block = 0; block < job.blocks; ++block) {
      const Vec<T> share(row_of<T>(job.statistics, block)[1]);
      sum = xsimd::fma(share, read<Vec<T>>(row_of<T>(job.results, block) + at), sum);
    }
    write(reinterpret_cast<T*>(job.out) + at, sum);
  }
}

}  // namespace

void add_attention(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Floats{}, [&]<class T>() {
    registry.add_kernel("scale_queries", dtype_of<T>, ScaleKernel{scale<T>});
    registry.add_kernel("merge_key_blocks", dtype_of<T>, MergeKernel{merge<T>});
  });
}

}  // namespace xrt::XRT_ISA
