// A matrix product, block by block, with its epilogue run on each block while that is in cache.
#include "runtime/execution.h"
#include "runtime/panels.h"

namespace xrt {
namespace {

constexpr Index kCachedBytes = 256 << 10;
constexpr Index kRowsThatHideReads = 48;
constexpr Index kBlockRows = 192;
constexpr Index kBlockBytes = 1024;  // of a block's row

// As many equal parts as `most` asks for, each a multiple of `step`.
Index part_size(Index total, Index most, Index step) {
  return round_up(ceil_div(total, ceil_div(total, most)), step);
}

// Axes (..., m, n, k); operands: the epilogue's, of which the first is the block of results; then a, b.
class MatMulStep final : public Step {
 public:
  MatMulStep(const Record& record, const Linker& linker)
      : Step(record, linker), epilogue_(link_loop(record["options"]["epilogue"], linker.backend)) {
    const Record post_ops = record["options"]["post_ops"];
    if (!post_ops.is_none())
      shortcut_ = {post_ops["out"].as<int>(), post_ops["addend"].as_or(-1), post_ops["floor"].as_or(-1)};
    weight_bytes_ = record["options"]["weight_bytes"].as<Index>();
  }
  void run(Worker& self) const override;

 private:
  Loop epilogue_;
  struct {
    int out = -1, addend = -1, floor = -1;
  } shortcut_;
  Index weight_bytes_;  // of all the program's matrices in panels, if b is one of them; else 0
};

void MatMulStep::run(Worker& self) const {
  const LoopNest& nest = self.bind(*this);
  const int rank = nest.rank();
  const int a = nest.count() - 2;
  const int b = a + 1;
  const Index item = epilogue_.operands[0].item;
  const Axis n = nest.axis(rank - 2);
  const Axis depth = nest.axis(rank - 1);
  // Batches that share b are just more rows.
  Axes batches = nest.axes(0, rank - 2);
  const Axis m = batches.rank() > 0 && batches.back().strides[b] == 0 ? batches.pop({}) : nest.unit_axis();
  const Index count = batches.size();
  if (count == 0 || m.extent == 0 || n.extent == 0) return;

  const Panels panels(*epilogue_.backend, item,
                      {m.extent * depth.extent * item > kCachedBytes,
                       std::max(weight_bytes_, n.extent * depth.extent * item) > 3 * kCachedBytes});
  const double results = static_cast<double>(m.extent) * static_cast<double>(n.extent);
  // With few rows, the time goes to reading b.
  const Index padded_cols = panels.pitch(n.extent) / item;
  const double rows_cost = static_cast<double>(std::max<Index>(m.extent, 4));
  const double each =
      panels.nanoseconds(rows_cost * static_cast<double>(padded_cols) * static_cast<double>(depth.extent)) +
      results * epilogue_.nanoseconds + 50;
  const int threads = self.team.threads_for(each * static_cast<double>(count));
  const Index tile_rows = epilogue_.backend->product_rows;
  Index block_rows = part_size(m.extent, kBlockRows, tile_rows);
  Index block_cols =
      part_size(n.extent, (m.extent <= tile_rows ? 8 : 1) * kBlockBytes / item, panels.width());
  // Threads that take rows keep their inputs and results to themselves, but each reads all of b.
  const bool b_stays_cached = n.extent * depth.extent * item <= kCachedBytes;
  const bool rows_outermost =
      m.extent >= threads * (b_stays_cached ? 2 : kRowsThatHideReads) || n.extent <= panels.width();
  if (threads > 1 && count < Index{4} * threads) {
    const auto even = [&](Index total, Index block, Index step) {
      return round_up(ceil_div(total, round_up(ceil_div(total, block), threads)), step);
    };
    if (rows_outermost) {
      block_rows = even(m.extent, block_rows, m.extent > Index{8} * threads * tile_rows ? tile_rows : 1);
    } else {
      block_cols = even(n.extent, block_cols, panels.width());
    }
  }
  const Index row_blocks = ceil_div(m.extent, block_rows);
  const Index col_blocks = ceil_div(n.extent, block_cols);

  const auto is_dense = [&](int k) { return k < 0 || n.strides[k] == item; };
  const bool may_finish =
      shortcut_.out >= 0 && depth.extent > 0 && is_dense(shortcut_.out) && is_dense(shortcut_.addend);
  const auto* floor = shortcut_.floor < 0
                          ? nullptr
                          : reinterpret_cast<const std::byte*>(&epilogue_.operands[shortcut_.floor].bits);

  const auto run_block = [&](Worker& worker, Index task, const std::byte* packed) {
    Index indices[kMaxRank];
    batches.unravel(task / (row_blocks * col_blocks), indices);
    const Index within = task % (row_blocks * col_blocks);
    const Index first_row = (rows_outermost ? within / col_blocks : within % row_blocks) * block_rows;
    const Index first_col = (rows_outermost ? within % col_blocks : within / row_blocks) * block_cols;
    const Index rows = std::min(block_rows, m.extent - first_row);
    const Index cols = std::min(block_cols, n.extent - first_col);
    const auto corner = [&](int k) {
      return nest.data(k) + batches.offset(indices, k) + first_row * m.strides[k] + first_col * n.strides[k];
    };
    const Index pitch = panels.pitch(cols);
    const Block product{worker.product.reserve(rows * pitch), pitch, item};
    Panels::Right right{{corner(b), depth.strides[b], n.strides[b]}};
    if (packed != nullptr) {
      right = {{const_cast<std::byte*>(packed) + first_col * item * depth.extent, 0, 0},
               depth.extent,
               n.extent - first_col};
    }
    Finish finish{};
    if (may_finish && !panels.goes_in_bands(right, rows, cols)) {
      const auto view = [&](int k) { return k < 0 ? Block{} : Block{corner(k), m.strides[k], item}; };
      finish = {view(shortcut_.out), view(shortcut_.addend), floor};
    }
    panels.multiply(product, {corner(a), m.strides[a], depth.strides[a]}, right, rows, depth.extent, cols,
                    worker.left, worker.right, finish);
    if (finish.out.data != nullptr) return;

    LoopNest& block = worker.block;
    block.resize(2, a);
    block.extent(0) = rows;
    block.extent(1) = cols;
    for (int k = 0; k < a; ++k) {
      block.data(k) = k == 0 ? product.data : corner(k);
      block.stride(0, k) = k == 0 ? product.row : m.strides[k];
      block.stride(1, k) = k == 0 ? product.col : n.strides[k];
    }
    worker.run_epilogue(epilogue_, block, self.registers);
  };

  // A b that several blocks of rows read is packed once for them all.
  const bool is_packed = weight_bytes_ > 0;
  const bool pack_first = !is_packed && row_blocks > 1 && (count == 1 || each > 200e3);
  const Index together = pack_first ? 1 : count;
  for (Index batch = 0; batch < count; batch += together) {
    std::byte* packed = is_packed ? nest.data(b) : nullptr;
    if (pack_first) {
      Index indices[kMaxRank];
      batches.unravel(batch, indices);
      std::byte* source = nest.data(b) + batches.offset(indices, b);
      packed = self.execution.shared.reserve(panels.packed_bytes(depth.extent, n.extent));
      const double cost = 0.05 * static_cast<double>(panels.packed_bytes(depth.extent, n.extent));
      self.share(panels.parts(depth.extent, n.extent), cost, [&](Worker&, Index begin, Index end) {
        panels.pack(packed, {source, depth.strides[b], n.strides[b]}, depth.extent, n.extent, begin, end);
      });
    }
    const Index blocks = row_blocks * col_blocks;
    const auto run_blocks = [&](Worker& worker, Index begin, Index end) {
      for (Index task = begin; task < end; ++task) run_block(worker, batch * blocks + task, packed);
    };
    if (pack_first) {
      self.share(blocks, each, run_blocks);
    } else {
      self.share_step(count * blocks, each * static_cast<double>(count), run_blocks);
    }
  }
}

const StepKind<MatMulStep> kind("matmul");

}  // namespace
}  // namespace xrt
