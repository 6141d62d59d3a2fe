#include "matmul/plan.h"

#include <bit>
#include <limits>
#include <tuple>

namespace xrt {
namespace {

constexpr Index kMostRows = 192;          // of a block; more would save next to nothing on reading b
constexpr Index kMostRowBytes = 1024;     // of a block's sums
constexpr Index kRowsThatHideReads = 48;  // of b from outside a core's own cache
// Fetching a block's part of b takes about as long as this many more rows, and its part of a as this many
// more columns.
constexpr Index kRowsForReadingB = 8;
constexpr Index kColsForReadingA = 8;

struct BlockSize {
  Index rows, cols;
};

// An operand up to this size is taken to stay in a core's own cache, beside the others.
Index cached_bytes(const CpuInfo& cpu) {
  return std::clamp<Index>(256 << 10, cpu.l2_bytes / 4, cpu.l2_bytes / 2);
}

// The size of equal parts, as many as parts of `most` would be, rounded up to a multiple of `step`.
Index part_size(Index total, Index most, Index step) {
  return round_up(ceil_div(total, ceil_div(total, most)), step);
}

// Each panel passes over a block's rows of a, and each block of K over its sums, so both should stay in L2.
BlockSize largest_block(const MatmulProblem& problem, const KernelTraits& kernel, const CpuInfo& cpu) {
  // The least that any cache allows. This saves a small matmul the divisions below.
  constexpr Index kLeastRows = 24;
  if (problem.m <= kLeastRows && problem.n <= kernel.nr) return {problem.m, kernel.nr};
  const Index rows_that_fit =
      cpu.l2_bytes * 5 / 8 / kKBlock >> std::countr_zero<unsigned>(item_size(kernel.types.a));
  const Index row_bytes = std::clamp(cpu.l2_bytes / 512, kMostRowBytes / 4, kMostRowBytes);
  const Index cols =
      (problem.m <= kernel.mr ? 8 : 1) * row_bytes >> std::countr_zero<unsigned>(item_size(kernel.types.sum));
  return {part_size(problem.m, std::clamp(rows_that_fit, kLeastRows, kMostRows), kernel.mr),
          part_size(problem.n, cols, kernel.nr)};
}

// For two threads: an even number of blocks along the outer axis, which keeps the blocks as large as can be.
BlockSize halved(BlockSize block, const MatmulProblem& problem, const KernelTraits& kernel,
                 bool rows_outermost) {
  const auto even = [](Index total, Index size, Index step) {
    return round_up(ceil_div(total, round_up(ceil_div(total, size), 2)), step);
  };
  if (!rows_outermost) return {block.rows, even(problem.n, block.cols, kernel.nr)};
  return {even(problem.m, block.rows, problem.m > Index{16} * kernel.mr ? kernel.mr : 1), block.cols};
}

// For more threads: tries ever narrower blocks, each with as many blocks of rows as fill a whole number of
// rounds of tasks, and keeps the size with which the last thread ends soonest.
BlockSize balanced(BlockSize largest, const MatmulProblem& problem, const KernelTraits& kernel, Index batches,
                   Index threads) {
  const Index fewest_row_blocks = ceil_div(problem.m, largest.rows);
  BlockSize best = largest;
  Index least_time = std::numeric_limits<Index>::max();
  for (Index panels = largest.cols / kernel.nr; panels > 0; panels -= 1 + panels / 5) {
    const Index cols = panels * kernel.nr;
    const Index strips = batches * ceil_div(problem.n, cols);
    const Index fewest_rounds = ceil_div(strips * fewest_row_blocks, threads);
    for (Index rounds = fewest_rounds; rounds < fewest_rounds + 3; ++rounds) {
      const Index rows = round_up(ceil_div(problem.m, rounds * threads / strips), kernel.mr);
      const Index time = ceil_div(strips * ceil_div(problem.m, rows), threads) *
                         (std::min(rows, problem.m) + kRowsForReadingB) *
                         (std::min(cols, problem.n) + kColsForReadingA);
      if (time < least_time) {
        least_time = time;
        best = {rows, cols};
      }
    }
  }
  return best;
}

double batch_nanoseconds(const MatmulProblem& problem, const KernelTraits& kernel) {
  // With fewer rows than this, the time goes to reading b.
  const auto rows = static_cast<double>(std::max<Index>(problem.m, 4));
  const double terms =
      rows * static_cast<double>(padded_cols(kernel, problem.n)) * static_cast<double>(problem.k);
  const double results = static_cast<double>(problem.m) * static_cast<double>(problem.n);
  return terms * problem.products * kernel.nanoseconds + results * problem.epilogue_nanoseconds + 50;
}

}  // namespace

MatmulPlan plan_matmul(const MatmulProblem& problem, const KernelTraits& kernel, const CpuInfo& cpu,
                       const Team& team) {
  const auto [m, n, k] = std::tuple{problem.m, problem.n, problem.k};
  const double nanoseconds = batch_nanoseconds(problem, kernel);
  const int threads = team.threads_for(nanoseconds * static_cast<double>(problem.batches));
  const Index b_bytes = problem.products * n * k * item_size(kernel.types.b) * kernel.b_rows >>
                        std::countr_zero<unsigned>(kernel.kr);
  // Threads that take rows keep their inputs and results to themselves, but each reads all of b.
  const bool rows_outermost =
      m >= threads * (b_bytes <= cached_bytes(cpu) ? 2 : kRowsThatHideReads) || n <= kernel.nr;
  // Packing b once makes all threads meet twice for each batch, so a batch has to be long.
  const bool may_pack_b_once = !problem.layouts.b_is_packed &&
                               (problem.batches == 1 || nanoseconds > kLongestTask * std::max(threads, 2));

  BlockSize block = largest_block(problem, kernel, cpu);
  if (threads == 2 && problem.batches < 8) block = halved(block, problem, kernel, rows_outermost);
  if (threads > 2) block = balanced(block, problem, kernel, may_pack_b_once ? 1 : problem.batches, threads);
  const Index row_blocks = ceil_div(m, block.rows);
  const bool packs_b_once = may_pack_b_once && row_blocks > 1;

  OperandLayouts layouts = problem.layouts;
  layouts.b_is_packed |= packs_b_once;
  BlockMethod method = choose_method(kernel, std::min(block.rows, m), std::min(block.cols, n), k, layouts);
  // Prefetching what is in the cache already only takes time.
  method.prefetches_a = !method.packs_a && k >= 64 && m * k * item_size(kernel.types.a) > cached_bytes(cpu);
  method.prefetches_b = (layouts.b_is_packed || (method.b == BAccess::bands && m > 2)) &&
                        std::max(problem.weight_bytes, b_bytes) > 3 * cached_bytes(cpu);
  return {.m = m,
          .n = n,
          .nanoseconds = nanoseconds,
          .threads = threads,
          .block_rows = block.rows,
          .block_cols = block.cols,
          .row_blocks = row_blocks,
          .col_blocks = ceil_div(n, block.cols),
          .rows_outermost = rows_outermost,
          .packs_b_once = packs_b_once,
          .uses_post_ops = problem.has_post_ops && takes_post_ops(method, k),
          .uses_leading_ops = problem.has_leading_ops && takes_post_ops(method, k),
          .has_cold_results = problem.batches * m * n * item_size(kernel.types.sum) > cpu.l2_bytes * threads,
          .method = method};
}

}  // namespace xrt
