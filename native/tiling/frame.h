// One thread's state while it follows a plan: its scratch, and where each operand is in the current tile.
#pragma once

#include "tiling/tile_prefetcher.h"

namespace xrt {

struct Frame {
  // Of one operand.
  struct Addresses {
    std::byte* unit;  // in memory, at the start of the grid's current unit, if that spans tiles
    std::byte* tile;  // in memory, at the start of the current tile
    std::byte* buffer;
    const std::byte* held;  // the tile that the buffer was last filled from, and its size
    Index held_height, held_width;
  };

  // Moves an operand on, while a chain goes row by row.
  struct RowStep {
    std::byte** data;
    Index bytes;
  };

  void open(const Plan& followed, const Index* sizes);
  // For `count` elements without a plan. Each operand starts out as a buffer of that size.
  void open_untiled(const Loop& loop, Index count);

  void set_size(Index rows, Index cols) {
    height = rows;
    width = cols;
    row_length = plan->tile.segments * cols;
    results = count_results(plan->method, rows, cols);
  }

  // The operand as stages see it.
  [[nodiscard]] Block seen(int operand, Index item) const {
    return {operands[operand].data, pitch(operand, item), item};
  }
  [[nodiscard]] Index pitch(int operand, Index item) const {
    const OperandPlan& at = plan->operands[operand];
    return at.buffering >= Buffering::results ? row_length * item : at.pitch;
  }
  [[nodiscard]] Block in_memory(int operand, Index segment = 0) const {
    const OperandPlan& at = plan->operands[operand];
    return {addresses[operand].tile + (segment == 0 ? 0 : plan->offsets[at.offsets + segment]), at.row,
            at.col};
  }
  [[nodiscard]] std::byte* spare() const { return scratch.data() + plan->scratch.spare; }
  [[nodiscard]] std::byte* stack(int reduction) const {
    return spare() + reduction * plan->scratch.stack_bytes;
  }

  const Plan* plan = nullptr;
  const Backend* backend = nullptr;
  const Index* registers = nullptr;
  Index height = 0, width = 0, row_length = 0,
        results = 0;              // of the current tile, which may be a partial one
  std::vector<Operand> operands;  // what chains read and write
  std::vector<Addresses> addresses;
  Buffer scratch;
  TilePrefetcher prefetcher;
  std::vector<Operand> saved_operands;  // these two are working space for run_chain.cpp
  std::vector<RowStep> row_steps;

 private:
  void make_room(const Loop& loop, Index scratch_bytes);
  void open_operand(const OperandSpec& spec, int operand, Index buffer, Mode mode, std::uint8_t byte_stride);
};

}  // namespace xrt
