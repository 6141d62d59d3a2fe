// How attention is cut into tasks. It is a pure function of sizes, and no choice here changes a result's
// bits.
#pragma once

#include "matmul/kernel.h"
#include "runtime/call/memory.h"
#include "runtime/cpu/cpu_info.h"
#include "runtime/threads/team.h"

namespace xrt {

// Keys are cut at multiples of this, whatever the other sizes and the CPU, so that they cannot change a
// result's bits.
inline constexpr Index kKeyBlock = 512;

// Only `keys` and `key_width` may be 0.
struct AttentionProblem {
  Index heads, queries, keys, key_width, value_width;
  Index sharing = 1;  // how many neighbouring heads read the same keys
};

struct AttentionTask {
  Index head, first_query, queries;
  Index first_key_block, end_key_block;
};

struct AttentionPlan {
  [[nodiscard]] Index query_tasks() const { return heads * query_blocks; }
  [[nodiscard]] Index tasks() const { return query_tasks() * (splits_keys ? key_blocks : 1); }
  // With all its keys.
  [[nodiscard]] AttentionTask query_task(Index number) const {
    const Index first = number % query_blocks * block_queries;
    return {number / query_blocks, first, std::min(block_queries, queries - first), 0, key_blocks};
  }
  // Tasks that pack the same keys are neighbours, so that a thread does that once. Others go head by head, or
  // one thread would get all the short last blocks.
  [[nodiscard]] AttentionTask task(Index number) const {
    if (!splits_keys) return query_task(number);
    AttentionTask part = query_task(packs_keys ? number % query_tasks() : number / key_blocks);
    part.first_key_block = packs_keys ? number / query_tasks() : number % key_blocks;
    part.end_key_block = part.first_key_block + 1;
    return part;
  }

  Index heads, queries;
  double nanoseconds;  // in all, roughly
  int threads;
  Index block_queries, query_blocks, key_blocks;
  bool splits_keys;  // each block of keys is a task of its own, and a second pass merges their results
  bool packs_keys, packs_values;
};

AttentionPlan plan_attention(const AttentionProblem& problem, const KernelTraits& kernel, const CpuInfo& cpu,
                             const Team& team);

}  // namespace xrt
