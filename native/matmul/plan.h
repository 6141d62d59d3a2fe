// How a matmul is cut into tasks, and how each task reads its operands. These are pure functions of sizes, so
// that tests can plan for any kernel, CPU and thread count. No choice here changes a result's bits.
//
// The result is cut into blocks of rows and columns, and a task is one block of one batch, over all of K.
#pragma once

#include "kernels/enums.h"
#include "matmul/kernel.h"
#include "runtime/call/memory.h"
#include "runtime/cpu/cpu_info.h"
#include "runtime/threads/team.h"

namespace xrt {

XRT_ENUM(BAccess,
         packed,     // all of b is packed already
         per_panel,  // each panel is packed just before its use
         in_place,   // too few rows use a panel to repay packing it
         bands  // in place too, but across all panels for a few rows of b at a time, as it lies in memory
)

// The kernel would spend longer between shorter runs of K than a copy takes.
inline constexpr Index kShortestRun = 8;

// Strides are in bytes.
struct OperandLayouts {
  Index a_row_stride, a_k_stride;
  Index a_run;  // the length of a's innermost K axis
  Index b_col_stride;
  bool b_is_packed;
};

// How the driver works through one block.
struct BlockMethod {
  BAccess b;
  bool packs_a;  // into dense rows, for one block of K at a time
  bool prefetches_a = false, prefetches_b = false;
};

inline bool repays_packing_b(const KernelTraits& kernel, Index rows) {
  return rows > Index{3} * kernel.mr || !kernel.reads_unpacked_b;
}

[[gnu::always_inline]] inline BlockMethod choose_method(const KernelTraits& kernel, Index rows, Index cols,
                                                        Index k, const OperandLayouts& layouts) {
  const bool reads_in_place =
      !repays_packing_b(kernel, rows) && layouts.b_col_stride == item_size(kernel.types.b);
  const BAccess b = layouts.b_is_packed           ? BAccess::packed
                    : !reads_in_place             ? BAccess::per_panel
                    : cols < Index{4} * kernel.nr ? BAccess::in_place
                                                  : BAccess::bands;
  const bool has_awkward_runs = layouts.a_run < k && (layouts.a_run < kShortestRun ||
                                                      layouts.a_run % kernel.kr != 0 || b == BAccess::bands);
  // Rows that lie a large power of two apart would evict each other between one panel and the next.
  const bool rows_collide = layouts.a_row_stride % 8192 == 0 && rows > 32 && cols > Index{2} * kernel.nr;
  return {b, layouts.a_k_stride != item_size(kernel.types.a) || has_awkward_runs || rows_collide};
}

// Post-ops are applied by the kernel call that ends a panel's sums. In bands, the sums end in memory instead.
inline bool takes_post_ops(const BlockMethod& method, Index k) { return k > 0 && method.b != BAccess::bands; }

// Rounded up to whole vectors of the kernel.
inline Index padded_cols(const KernelTraits& kernel, Index cols) {
  return (cols + kernel.lanes - 1) & -Index{kernel.lanes};
}

// `batches` matmuls of m x k by k x n. Only k may be 0.
struct MatmulProblem {
  Index m, n, k, batches;
  OperandLayouts layouts;
  Index weight_bytes;            // of all the packed matrices that compete with b for the cache
  double epilogue_nanoseconds;   // for each result
  bool has_post_ops;             // that can stand for the epilogue
  bool has_leading_ops = false;  // that can stand for its start
  int products = 1;              // that each block computes, with as many b
};

struct BlockPosition {
  Index batch, first_row, first_col, rows, cols;
};

struct MatmulPlan {
  [[nodiscard]] Index blocks() const { return row_blocks * col_blocks; }
  [[nodiscard]] BlockPosition position(Index task) const {
    if (blocks() == 1) return {task, 0, 0, m, n};
    const Index within = task % blocks();
    const Index row = (rows_outermost ? within / col_blocks : within % row_blocks) * block_rows;
    const Index col = (rows_outermost ? within % col_blocks : within / row_blocks) * block_cols;
    return {task / blocks(), row, col, std::min(block_rows, m - row), std::min(block_cols, n - col)};
  }

  Index m, n;
  double nanoseconds;  // for one batch, roughly
  int threads;
  Index block_rows, block_cols, row_blocks, col_blocks;
  bool rows_outermost;  // in the order of tasks, of which each thread takes a range
  bool packs_b_once;    // before the blocks of each batch; batches then run one after another
  bool uses_post_ops;   // else each block's sums are stored, for the epilogue to read
  bool uses_leading_ops;
  bool has_cold_results;
  BlockMethod method;
};

MatmulPlan plan_matmul(const MatmulProblem& problem, const KernelTraits& kernel, const CpuInfo& cpu,
                       const Team& team);

}  // namespace xrt
