// How a loop covers its operands in one call. Strides are known only now, so this is chosen on
// every call, in a few dozen nanoseconds.
#pragma once

#include "runtime/axes.h"
#include "runtime/loop.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

namespace xrt {

inline constexpr Index kTileBytes = 8 << 10;  // several tiles fit the first-level cache

enum class Order : std::uint8_t {
  tiles,       // tiles are independent; with reductions, each holds whole rows
  long_rows,   // each reduction takes many tiles
  by_columns,  // a tile's columns are separate reductions, and its rows are steps of them
};

// How an operand meets its operand.
struct Route {
  static constexpr Index kPacked = -1;
  Index row, col;  // the operand's strides within a tile
  Index pitch;     // between the rows that stages see
  Index buffer;    // its place in scratch
  Index offsets;   // where its list starts, if it is raw or not even
  Mode mode;
  bool buffered;     // copied to or from its buffer
  bool even;         // one stride takes it through all segments
  bool interleaved;  // the tiles of a family read one stretch of it between them
  bool picks;        // its list has every element, and not just the start of each segment
};

class Tiling {
 public:
  // Returns false if there is nothing to do.
  bool plan(const Loop& loop, const LoopNest& nest, Team team, bool in_cache);

  // Whether a store from a buffer has runs long enough to bypass the caches.
  [[nodiscard]] bool streams(int operand) const {
    const Route& route = routes[operand];
    const Index bytes = segments * tile_cols * route.col;
    return uncached && route.even && route.col == loop->operands[operand].item &&
           (bytes >= 4 * kCacheLine || route.row == bytes);
  }

  // Whether one tile holds all of its columns' terms, and they are too few to be worth a stack.
  [[nodiscard]] bool folds_at_once() const {
    return order == Order::by_columns && length <= 3 * kReduceLanes && tile_rows == length;
  }
  // Rows this short fill no vector, so a reduction turns the tile and takes its columns.
  [[nodiscard]] bool transposes_rows() const {
    return order == Order::tiles && length > 0 && length < 8 && loop->row_axes != 0;
  }

  const Loop* loop = nullptr;
  const LoopNest* nest = nullptr;
  Order order = Order::tiles;
  int threads = 1;
  double nanoseconds = 0;

  // A tile is tile_rows x (segments x tile_cols), where the segments are short inner axes.
  Axis rows{}, cols{};
  Index tile_rows = 0, tile_cols = 0, segments = 1;
  // What `outer` counts in. At most one is less than a tile, and it is then the only axis of `outer`.
  Index row_grain = 0, col_grain = 0;
  bool row_by_row = false;  // otherwise stages see a tile as one run of elements
  bool uncached = false;
  bool looks_ahead = false;

  Axes outer;                        // counts tiles, or else whole reductions
  int row_axis = -1, col_axis = -1;  // which of them step over rows and columns
  Index family = 1;                  // how many tiles differ only in the axes after `row_axis`
  Axes reduced;                      // what the tiles of one reduction step over, besides `rows` and `cols`
  Index length = 0;                  // of a reduction

  std::vector<Route> routes;
  std::vector<Index> offsets;  // the routes' lists
  Index scratch_bytes = 0;
  Index stack_bytes = 0;  // for each reduction
  Index spare = 0;        // the place in scratch of those stacks, or of what a stage needs for itself

 private:
  void shape_map(Axes& kept);
  void shape_reduction(Axes& kept);
  [[nodiscard]] bool is_even(int operand) const;
  Index list_offsets(int operand, Index count);
  [[nodiscard]] int crossing_axis(const Axes& axes) const;
  bool choose_routes();
  bool route_by_rows(int k, bool may_have_gaps);
  [[nodiscard]] bool buffers_a_stream() const;
  [[nodiscard]] bool gains_from_lookahead(bool buffered) const;
  void let_loads_fetch();
  [[nodiscard]] Index capacity(bool buffered) const;
  void size_tiles(bool buffered, bool has_outer_axes);
  [[nodiscard]] bool may_cut_columns() const {
    return order == Order::long_rows || (loop->row_axes == 0 && !loop->needs_whole_rows && segments == 1);
  }
  void count_tiles(const Axes& kept);
  void find_families();
  void lay_out_scratch();

  Axes folded_;  // into segments
  bool transposing_ = false;
  double traffic_ = 0;  // bytes
  Index offsets_used_ = 0;
  std::vector<Index> tile_strides_;
};

}  // namespace xrt
