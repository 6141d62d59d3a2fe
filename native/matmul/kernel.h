// A matmul kernel, described as data. The driver (driver.h) works with any such record.
//
// A kernel multiplies some rows of a by one panel of b, which is a strip of up to `nr` columns, over at most
// kKBlock values of K. It keeps a tile of `mr` x `nr` sums in registers, and adds each sum's terms in the
// order of K, so that a sum's bits do not depend on the tile that it falls in. Only the kernel knows how a
// packed b is laid out.
//
// Each file in kernels/ is built with its own flags, and defines `matmul_kernels` in the namespace XRT_ISA.
#pragma once

#include "kernels/enums.h"
#include "kernels/post_ops.h"

namespace xrt {

// K is cut at multiples of this, whatever the other sizes and the CPU, so that they cannot change a result's
// bits.
inline constexpr Index kKBlock = 384;

// Adjacent elements of a row of a, as offsets in bytes from the row's start.
struct KRun {
  Index begin, end;
};

enum class Start : std::uint8_t {
  zero,    // sums = a @ b
  add,     // sums += a @ b
  resume,  // each term is added to the sums in turn
};

inline constexpr Index kLikeThisPanel = -1;

// Of integer operands, as int32: one for each row of a, and one for each column of b. If b has none, they are
// the middle of its type's range.
struct ZeroPoints {
  Block a, b;
};

// Arrays in the result's shape that are about to be read or written, and are not likely to be in cache. Each
// tile prefetches its part of them, so that they arrive while it multiplies. Their columns are adjacent.
struct ColdOperands {
  static constexpr int kMost = 6;
  Block blocks[kMost];
  int count = 0;
};

// One call of a kernel.
struct PanelJob {
  Block sums;  // its rows have room for a multiple of `lanes`
  Block a;     // K goes through the runs, one after another; all but the last are a multiple of `kr` long
  Block
      b;  // from `locate`; or, if the kernel reads it unpacked, rows that have room for a multiple of `lanes`
  const KRun *runs, *runs_end;
  Index rows, k, cols;
  Start start;
  bool prefetches_a;
  const std::byte* upcoming;  // the next panel, to be prefetched
  Index upcoming_bytes;       // or 0; or kLikeThisPanel, if its rows lie as those of `b` do
  const PostOps* post_ops;    // if not null, `sums` is not written
  Index first_col;            // of this panel, in the post-ops' operands
  // If not null, it stands for `a`: for each run in turn, where each row starts.
  const std::byte* const* row_pointers;
  const ZeroPoints* zeros = nullptr;
  const ColdOperands* cold = nullptr;
};

// What the elements of b stand for. The exact ones give the bits of a float32 product, and the others may
// round a. The integers have a scale for each block of K, as kernels/blocks.h and kernels/nibbles.h describe.
XRT_ENUM(Encoding, plain, bfloat16, exact_bfloat16, int4, int4_with_zeros, exact_int4, exact_int8)
inline constexpr int kScaledBlock = 32;

struct MatmulTypes {
  DType a, b, sum;
  Encoding encoding = Encoding::plain;
  bool operator==(const MatmulTypes&) const = default;
};

// What a planner needs to know of a kernel.
struct KernelTraits {
  MatmulTypes types;
  int mr, nr, kr;  // its tile, and the values of K that it takes at a time; `kr` is a power of two
  int lanes;       // the columns in one vector: a power of two that divides `nr`
  bool reads_unpacked_b;
  double nanoseconds;  // for one multiply-add
  int b_rows = kr;     // that hold `kr` values of K, before b is packed
};

// Some of a packed matrix of `k` x `n`: the panel that starts at `first_col`, from row `first_k` on. Those
// are multiples of `nr` and of kKBlock.
struct PanelPosition {
  Index k, n, first_k, first_col;
};

struct MatmulKernel : KernelTraits {
  Index (*packed_bytes)(Index k, Index n);
  Block (*locate)(std::byte* packed, const PanelPosition& position);
  // These two copy up to kKBlock rows of one located panel. They may use the copiers of `set`.
  void (*pack)(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols);
  void (*unpack)(const Kernels& set, const Block& panel, const Block& b, Index k, Index cols);
  void (*run)(const PanelJob& job) = nullptr;
  int lone_row_nr = 0;  // the columns that `run` can take at once for one row of a, if b is not packed
  // If not null, `run` reads a only in the form that this gives, whose rows are `packed_a_pitch` apart.
  void (*pack_a)(const PanelJob& job, std::byte* packed) = nullptr;
  Index packed_a_pitch = 0;
};

// The records of one file. They must be constants: no code of that file may run before its CPU check.
struct MatmulKernels {
  const MatmulKernel* records;
  int count;
};

}  // namespace xrt
