// What attention does besides matmuls and softmax. `attention/kernels.h` describes each kernel.
#include "attention/kernels.h"
#include "kernels/covering.h"
#include "kernels/math/exponential.h"

namespace xrt::XRT_ISA {
namespace {

template <class T>
void scale(std::byte* data, Index bytes, std::uint64_t factor) {
  const T by = read<T>(&factor);
  for (Index at = 0; at < bytes; at += kVectorBytes) write(data + at, read<Vec<T>>(data + at) * by);
}

// Enough sums for the multiply-adds of a lone query not to wait for each other all the time.
constexpr int kKeyVectors = 2;

// Scores two vectors of keys, which it transposes in registers. Meanwhile it prefetches as many bytes as they
// hold.
template <class T, int Rows>
XRT_INLINE void score_tile(const ScoreJob& job, Index first_row, Index first_key, const std::byte* upcoming) {
  constexpr int kSide = 16 / sizeof(T);
  Vec<T> sums[Rows][kKeyVectors];
  unroll<Rows>([&](Index r)
                   XRT_FLAT { unroll<kKeyVectors>([&](Index v) XRT_FLAT { sums[r][v] = Vec<T>(0); }); });
  const Index pitch = job.keys.row;
  for (Index at = 0; at < job.width; at += kSide) {
    for (Index line = 0; line < kKeyVectors * kLanes<T> * 16; line += 64, upcoming += 64)
      __builtin_prefetch(upcoming);
    unroll<kKeyVectors>([&](Index v) XRT_FLAT {
      Pack<T> lines[kSide];
      read_transposed<T, kLanes<T>>(lines, job.keys.data + (first_key + v * kLanes<T>)*pitch + at * sizeof(T),
                                    pitch);
      unroll<kSide>([&](Index i) XRT_FLAT {
        unroll<Rows>([&](Index r) XRT_FLAT {
          const Vec<T> factor(row_of<T>(job.queries, first_row + r)[at + i]);
          sums[r][v] = xsimd::fma(factor, std::bit_cast<Vec<T>>(lines[i]), sums[r][v]);
        });
      });
    });
  }
  unroll<Rows>([&](Index r) XRT_FLAT {
    T* scores = row_of<T>(job.scores, first_row + r) + first_key;
    unroll<kKeyVectors>([&](Index v) XRT_FLAT { write(scores + v * kLanes<T>, sums[r][v]); });
  });
}

template <class T>
[[gnu::flatten]] bool score(const ScoreJob& job) {
  constexpr Index kKeys = kKeyVectors * kLanes<T>;
  constexpr int kMostRows = 4;
  const Index row_bytes = job.width * Index{sizeof(T)};
  if (job.keys.col != sizeof(T) || row_bytes % 16 != 0 || job.count < kKeys) return false;
  cover(job.count, kKeys, [&](Index key) {
    const std::byte* upcoming =
        key + kKeys < job.count ? row_of<std::byte>(job.keys, key + kKeys) : job.upcoming;
    for (Index row = 0; row < job.rows; row += kMostRows) {
      unroll<kMostRows>([&]<int Less>(std::integral_constant<int, Less>) {
        if (lesser(job.rows - row, kMostRows) == Less + 1) score_tile<T, Less + 1>(job, row, key, upcoming);
      });
    }
  });
  return true;
}

template <class T>
void keep(Block scores, Block kept, Index rows, Index cols) {
  for (Index r = 0; r < rows; ++r) {
    T* __restrict row = row_of<T>(scores, r);
    const auto* __restrict flags = row_of<std::uint8_t>(kept, r);
    const auto pass = [&](Index step) XRT_FLAT {
      for (Index c = 0; c < cols; ++c) {
        const T score = row[c];
        row[c] = flags[c * step] != 0 ? score : T(0);
      }
    };
    kept.col == 1 ? pass(1) : pass(kept.col);
  }
}

template <class T>
Index count_unmasked(const std::byte* bias, Index length) {
  const auto* row = reinterpret_cast<const T*>(bias);
  constexpr auto kMasking = static_cast<T>(kMaskingBias);
  while (length >= kLanes<T> && xsimd::all(read<Vec<T>>(row + length - kLanes<T>) <= kMasking))
    length -= kLanes<T>;
  while (length > 0 && row[length - 1] <= kMasking) --length;
  return length > 0 && row[length - 1] >= -kModerateScore ? length : 0;
}

template <class T>
double squared_norm(Block block, Index rows, Index cols) {
  Vec<T> total(0);
  for (Index r = 0; r < rows; ++r) {
    Vec<T> sum(0);
    for (Index at = 0; at < cols; at += kLanes<T>) {
      const Vec<T> x = load_first(row_of<T>(block, r) + at, cols - at, Vec<T>(0));
      sum = xsimd::fma(x, x, sum);
    }
    total += sum;
  }
  return xsimd::reduce_add(total);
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
    registry.add_kernel("score_keys", dtype_of<T>, ScoreKernel{score<T>});
    registry.add_kernel("keep_scores", dtype_of<T>, KeepKernel{keep<T>});
    registry.add_kernel("count_unmasked", dtype_of<T>, UnmaskedKernel{count_unmasked<T>});
    registry.add_kernel("squared_norm", dtype_of<T>, NormKernel{squared_norm<T>});
    registry.add_kernel("merge_key_blocks", dtype_of<T>, MergeKernel{merge<T>});
  });
}

}  // namespace xrt::XRT_ISA
