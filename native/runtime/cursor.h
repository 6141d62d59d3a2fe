// One thread's place in a loop, and the running of a tile.
#pragma once

#include "runtime/lookahead.h"
#include "runtime/tiling.h"

namespace xrt {

class Cursor {
 public:
  void open(const Tiling& tiling, const Index* registers);

  // For a loop of runs and casts on one dense tile. The caller points or fills the operands that are in
  // memory.
  Operand* open_plain(const Loop& loop, Index count);
  void run_plain(const Loop& loop, Index count);

  // Order::tiles.
  void run_tiles(Index begin, Index end);

  // The other orders. `select` picks one of the outer count, and returns how many reductions it holds.
  Index select(Index unit);
  // Leaves one partial result of positions [begin, end) at the bottom of each reduction's stack.
  void accumulate(Index begin, Index end);
  [[nodiscard]] std::byte* stack(int reduction) const {
    return scratch_.data() + tiling_->spare + reduction * tiling_->stack_bytes;
  }
  void store_result(const Stage& stage, std::byte* partial) const;

 private:
  struct Spot {
    std::byte* unit;  // the start of the selected reduction
    std::byte* tile;
    const std::byte* next;  // tile, if the loop looks ahead
    std::byte* buffer;
    const std::byte* held;  // what its buffer was last filled from
    Index held_rows, held_cols;
  };

  struct Stride {  // of an operand, while a run goes row by row
    std::byte** data;
    Index bytes;
  };

  void make_room(const Loop& loop, Index scratch_bytes);
  void open_operand(const OperandSpec& spec, int operand, Index place, Mode mode);
  void look_ahead(const Index* indices);
  void run_tile();
  void load(int operand);
  void copy_in(int operand, Block to) const;
  void copy_tile();
  void store(int operand);
  void stream(Block to, Block from, Index item);
  void run(const Stage& stage);
  void run_flat(const Stage& stage, Index bytes);
  [[nodiscard]] Index direct_bytes(const Stage& stage, Index bytes) const;
  [[nodiscard]] bool is_single_op(const Stage& stage) const {
    return stage.single_op.handler != nullptr && operands_[stage.single_op.out].mode != kUncached;
  }
  void run_direct(const Stage& stage, Index begin, Index end);
  void run_span(const Stage& stage, Index direct, Index bytes);
  [[nodiscard]] bool works_in_place(const Stage& stage) const;
  void run_partial(const Stage& stage, Index whole, Index rest);
  void cast(const Stage& stage) const;
  void reduce(const Stage& stage, int reduction);
  void reduce_columns(const Stage& stage, const Reducer& reducer, ReduceInput& in, std::byte* stack);
  void reduce_transposed(const Stage& stage, const Reducer& reducer, const ReduceInput& in,
                         std::byte* out) const;
  void reduce_rows(const Reducer& reducer, ReduceInput& in, std::byte* out);
  [[nodiscard]] std::byte* result_place(const Stage& stage, std::byte* otherwise) const;
  void along_rows(const Stage& stage) const;
  void broadcast(const Stage& stage);
  void gather(const Stage& stage) const;
  void iota(const Stage& stage) const;

  [[nodiscard]] std::byte* buffer(int operand) const { return spots_[operand].buffer; }
  [[nodiscard]] Index pitch(int operand, Index item) const {
    const Index pitch = tiling_->routes[operand].pitch;
    return pitch == Route::kPacked && tiling_->routes[operand].buffered ? width_ * item : pitch;
  }
  [[nodiscard]] Block seen(int operand, Index item) const {
    return {operands_[operand].data, pitch(operand, item), item};
  }
  [[nodiscard]] Block in_memory(int operand, Index segment) const;

  const Tiling* tiling_ = nullptr;
  const Backend* backend_ = nullptr;
  const Index* registers_ = nullptr;
  Buffer scratch_;
  Lookahead lookahead_;
  std::vector<Operand> operands_, parked_;
  std::vector<Spot> spots_;
  std::vector<Stride> strides_;
  Index rows_ = 0, cols_ = 0, width_ = 0;
  Index position_ = 0;  // of the tile within its partial result
};

}  // namespace xrt
