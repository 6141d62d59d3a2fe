// The matmul driver: computes one block of a result on one thread, with any kernel record.
//
// It goes through K in blocks of kKBlock. For each, it calls the kernel once for every panel of b, with all
// the block's rows of a. The first block of K starts the sums, each later one is summed apart and then added
// to them, and the last applies the post-ops. What gets packed on the way is the planner's choice (plan.h).
#pragma once

#include "matmul/k_axes.h"
#include "matmul/plan.h"
#include "matmul/scratch.h"
#include "runtime/cpu/backend.h"
#include "runtime/program/record.h"

namespace xrt {

// The rows of an a that no strides describe, such as the patches of a convolution.
class RowSource {
 public:
  // Sets the panel's `a` or its `row_pointers`, and its runs, for its `k` values of K from `first_k` on.
  virtual void present(Index first_k, KRun* runs, PanelJob& panel, Buffer& scratch) const = 0;

 protected:
  ~RowSource() = default;
};

struct MatrixA {
  std::byte* data;
  Index row_stride;
  KAxes k;
  const RowSource* source = nullptr;

  static MatrixA from(const RowSource& source, Index k) { return {nullptr, 0, KAxes(k, 0), &source}; }
};

// Strided, from a block's first column on; or else all of a packed matrix, and where in it the block starts.
struct MatrixB {
  Block block;
  Index packed_k = 0, packed_n = 0, first_col = 0;
  std::byte* next_matrix = nullptr;  // packed alike, if the next job takes the same columns of that
  Index spare_bytes = 0;             // if strided: how far beyond its last row memory may be read

  static MatrixB packed(std::byte* data, Index k, Index n, Index first_col = 0) {
    return {{data, 0, 0}, k, n, first_col};
  }
};

// sums = a @ b. With post-ops, `sums` is only scratch.
struct BlockJob {
  Block sums;  // with a row stride of at least `sums_pitch(cols)`
  const MatrixA& a;
  MatrixB b;
  Index rows, cols;
  BlockMethod method;
  const PostOps* post_ops;  // only if `takes_post_ops`
  const ZeroPoints* zeros = nullptr;
  const ColdOperands* cold = nullptr;
};

// Where the operands of a small product lie, if it is one panel of one block of K, with post-ops.
struct SmallProduct {
  Block a, b;
  PostOps ops;
};

inline constexpr double kPackingNanosecondsPerByte = 0.05;

// From a `MatMulTypes` record.
MatmulTypes link_types(const Record& record);

class MatmulDriver {
 public:
  // Throws std::out_of_range if the backend has no kernel for these types.
  MatmulDriver(const Backend& backend, MatmulTypes types)
      : backend_(backend),
        kernel_(backend.matmul_kernel(types)),
        a_item_(item_size(types.a)),
        b_item_(item_size(types.b)),
        sum_item_(item_size(types.sum)) {}

  [[nodiscard]] const MatmulKernel& kernel() const { return kernel_; }
  [[nodiscard]] Index sums_pitch(Index cols) const { return padded_cols(kernel_, cols) * sum_item_; }

  void multiply(const BlockJob& job, MatmulScratch& scratch) const;

  // For `count` products whose operands are evenly spaced, as from `first` to `second`. The kernel must be
  // able to read whole vectors of each b.
  void multiply_stack(SmallProduct first, const SmallProduct& second, Index count, Index m, Index k,
                      Index n) const;

  // A k x n matrix is packed in pieces, which threads may share out: one panel by one block of K.
  [[nodiscard]] Index pieces(Index k, Index n) const {
    return ceil_div(k, kKBlock) * ceil_div(n, kernel_.nr);
  }
  void pack(std::byte* packed, const Block& b, Index k, Index n, Index begin, Index end) const {
    copy_pieces(kernel_.pack, packed, b, k, n, begin, end);
  }
  void pack(std::byte* packed, const Block& b, Index k, Index n) const {
    pack(packed, b, k, n, 0, pieces(k, n));
  }
  void unpack(std::byte* packed, const Block& b, Index k, Index n) const {
    copy_pieces(kernel_.unpack, packed, b, k, n, 0, pieces(k, n));
  }

 private:
  void copy_pieces(decltype(MatmulKernel::pack) copy, std::byte* packed, const Block& b, Index k, Index n,
                   Index begin, Index end) const;
  Block copy_a(const BlockJob& job, Index first_k, Index k, Buffer& scratch) const;
  void find_next_panel(const BlockJob& job, Index first_k, PanelJob& panel) const;
  void find_strided_panel(const BlockJob& job, Index first_k, PanelJob& panel, Buffer& scratch) const;
  Index multiply_in_bands(const BlockJob& job, Index first_k, const PanelJob& whole, Buffer& scratch) const;

  const Backend& backend_;
  const MatmulKernel& kernel_;
  Index a_item_, b_item_, sum_item_;
};

}  // namespace xrt
