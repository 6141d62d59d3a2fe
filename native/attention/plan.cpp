#include "attention/plan.h"

#include "matmul/plan.h"

namespace xrt {

AttentionPlan plan_attention(const AttentionProblem& problem, const KernelTraits& kernel, const CpuInfo& cpu,
                             const Team& team) {
  constexpr Index kSoftmaxCost = 30;  // of one score, in multiply-adds
  constexpr Index kFewestTiles = 2;
  constexpr Index kEnoughTiles = 6;  // to hide the reading of keys and values
  constexpr Index kMostTiles = 16;
  constexpr Index kMostUnpacked = 8;  // queries, for which keys are quicker to read where they lie
  const auto [heads, queries, keys, key_width, value_width, sharing] = problem;
  // Packing takes about as long as 8 more queries, and starting a row as 8 more keys.
  const double scores = static_cast<double>(heads * (queries + 8)) * static_cast<double>(keys + 8);
  const double nanoseconds =
      scores * static_cast<double>(key_width + value_width + kSoftmaxCost) * kernel.nanoseconds;
  const int threads = team.threads_for(nanoseconds);

  // The scores of a block of queries and a block of keys take up to half of L1, if that leaves enough
  // queries.
  const Index score_bytes =
      padded_cols(kernel, std::clamp<Index>(keys, 1, kKeyBlock)) * item_size(kernel.types.sum);
  Index tiles = std::clamp(cpu.l1_bytes / 2 / (score_bytes * kernel.mr), kEnoughTiles, kMostTiles);
  const auto keeps_threads_busy = [&](Index tasks) { return 20 * tasks >= 17 * round_up(tasks, threads); };
  while (threads > 2 && tiles > kFewestTiles &&
         !keeps_threads_busy(problem.heads * ceil_div(problem.queries, tiles * kernel.mr)))
    --tiles;

  const Index query_blocks = ceil_div(queries, tiles * kernel.mr);
  const Index key_blocks = std::max<Index>(ceil_div(keys, kKeyBlock), 1);
  return {.heads = heads,
          .queries = queries,
          .nanoseconds = nanoseconds,
          .threads = threads,
          .block_queries = std::min(queries, tiles * kernel.mr),
          .query_blocks = query_blocks,
          .key_blocks = key_blocks,
          .splits_keys = key_blocks > 1 && !keeps_threads_busy(heads * query_blocks),
          .packs_keys = queries * sharing > kMostUnpacked,
          .packs_values = repays_packing_b(kernel, queries)};
}

}  // namespace xrt
