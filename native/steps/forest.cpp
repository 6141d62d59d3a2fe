// Walks each row down each decision tree, and combines the votes of the leaves in the order of the trees.
// Axes (row, column); operands in, out, and the four tables that xruntime/primitives/forest.py describes.
#include <algorithm>
#include <array>
#include <limits>

#include "runtime/call/execution.h"

namespace xrt {
namespace {

// A walk is a chain of dependent loads, so this many go together: rows in one tree, or trees for one row.
constexpr Index kWalks = 8;
using Places = std::array<std::uint32_t, kWalks>;

template <class T>
struct Column {
  T sign;
  std::uint32_t feature;
};

template <class T>
struct Node {
  T limit;
  std::uint32_t column, next;
  std::int32_t vote;
};

template <class T>
struct Vote {
  T weight;
  std::int32_t target;
};

template <class T, Combine combine>
struct Forest {
  const Column<T>* columns;
  const Node<T>* nodes;
  const Vote<T>* votes;
  const std::int64_t* depths;
  Index column_count, trees, targets;

  // With `rows` of 1, all walks read the same row.
  template <Index rows>
  [[gnu::always_inline]] void walk(Places& places, const T* x, Index depth) const {
    constexpr Index kLevelsBeforeLooking = 8;
    for (Index level = 0; level < depth; ++level) {
      if (level >= kLevelsBeforeLooking && level % 2 == 0) {
        std::int32_t signs = 0;
        for (const std::uint32_t place : places) signs |= nodes[place].vote;
        if (signs >= 0) return;
      }
#pragma GCC unroll 8
      for (Index k = 0; k < kWalks; ++k) {
        const Node<T>& node = nodes[places[k]];
        places[k] = node.next + static_cast<std::uint32_t>(x[node.column * rows + k % rows] <= node.limit);
      }
    }
  }

  static void count(T& total, T weight) {
    if constexpr (combine == Combine::sum) total += weight;
    if constexpr (combine == Combine::min) total = std::min(total, weight);
    if constexpr (combine == Combine::max) total = std::max(total, weight);
  }

  void count_leaf(T* totals, std::uint32_t place) const {
    const Vote<T>* vote = votes + nodes[place].vote;
    for (; vote->target < 0; ++vote) count(totals[~vote->target], vote->weight);
    count(totals[vote->target], vote->weight);
  }

  // `x` is (groups, columns, kWalks).
  void run_groups(const T* x, T* totals, Index groups) const {
    for (Index tree = 0; tree < trees; ++tree) {
      for (Index group = 0; group < groups; ++group) {
        Places places;
        places.fill(static_cast<std::uint32_t>(tree));
        walk<kWalks>(places, x + group * column_count * kWalks, depths[tree]);
        for (Index k = 0; k < kWalks; ++k) count_leaf(totals + (group * kWalks + k) * targets, places[k]);
      }
    }
  }

  void run_row(const T* x, T* totals) const {
    for (Index first = 0; first < trees; first += kWalks) {
      const Index end = std::min(first + kWalks, trees);
      Places places;
      for (Index k = 0; k < kWalks; ++k) places[k] = static_cast<std::uint32_t>(std::min(first + k, end - 1));
      walk<1>(places, x, *std::max_element(depths + first, depths + end));
      for (Index k = 0; k < end - first; ++k) count_leaf(totals, places[k]);
    }
  }

  void run(Buffer& scratch, Block in, Block out, Index rows) const {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    constexpr T kNoVote = combine == Combine::sum ? T{0} : combine == Combine::min ? kInfinity : -kInfinity;
    T* const x = scratch.reserve<T>(rows * (column_count + targets));
    T* const totals = x + rows * column_count;
    std::fill_n(totals, rows * targets, kNoVote);
    const auto gather = [&](Index row, T* to, Index stride) {
      const auto [data, row_stride, column_stride] = in;
      for (Index c = 0; c < column_count; ++c) {
        const std::byte* from = data + row * row_stride + columns[c].feature * column_stride;
        to[c * stride] = columns[c].sign * *reinterpret_cast<const T*>(from);
      }
    };
    const Index grouped = rows / kWalks * kWalks;
    for (Index row = 0; row < grouped; ++row)
      gather(row, x + row / kWalks * kWalks * column_count + row % kWalks, kWalks);
    if (grouped > 0) run_groups(x, totals, grouped / kWalks);
    for (Index row = grouped; row < rows; ++row) {
      gather(row, x, 1);
      run_row(x, totals + row * targets);
    }
    const auto [data, row_stride, column_stride] = out;
    for (Index row = 0; row < rows; ++row) {
      for (Index c = 0; c < targets; ++c)
        *reinterpret_cast<T*>(data + row * row_stride + c * column_stride) = totals[row * targets + c];
    }
  }
};

class ForestStep final : public Step {
 public:
  ForestStep(const Record& record, const Linker& linker) : Step(record, linker) {
    const Record options = record["options"];
    dtype_ = options["dtype"].as<DType>();
    combine_ = options["combine"].as<Combine>();
    columns_ = options["columns"].as<Index>();
    trees_ = options["trees"].as<Index>();
    nanoseconds_ = options["nanoseconds"].as<double>();
  }

  void run(Worker& self) const override {
    if (dtype_ == dtype_of<float>) return run_typed<float>(self);
    run_typed<double>(self);
  }

 private:
  template <class T>
  void run_typed(Worker& self) const {
    if (combine_ == Combine::min) return run_forest<T, Combine::min>(self);
    if (combine_ == Combine::max) return run_forest<T, Combine::max>(self);
    run_forest<T, Combine::sum>(self);
  }

  template <class T, Combine combine>
  void run_forest(Worker& self) const {
    // A task's rows stay in cache while the trees pass over them.
    constexpr Index kTaskElements = 16384;
    constexpr Index kMostRows = 256;
    constexpr Index kFewestTasks = 8;
    const LoopNest& nest = self.bind(*this);
    const Axis rows = nest.axis(0);
    const Axis cols = nest.axis(1);
    const Forest<T, combine> forest{reinterpret_cast<const Column<T>*>(nest.data(2)),
                                    reinterpret_cast<const Node<T>*>(nest.data(3)),
                                    reinterpret_cast<const Vote<T>*>(nest.data(4)),
                                    reinterpret_cast<const std::int64_t*>(nest.data(5)),
                                    columns_,
                                    trees_,
                                    cols.extent};
    const Index fitting = std::min(kTaskElements / (columns_ + cols.extent), rows.extent / kFewestTasks);
    const Index task_rows = std::clamp(fitting, kWalks, kMostRows) / kWalks * kWalks;
    const auto run_tasks = [&](Worker& worker, Index begin, Index end) {
      for (Index first = begin * task_rows; first < end * task_rows; first += task_rows) {
        const auto block = [&](int k) -> Block {
          return {nest.data(k) + first * rows.strides[k], rows.strides[k], cols.strides[k]};
        };
        forest.run(worker.sums, block(0), block(1), std::min(task_rows, rows.extent - first));
      }
    };
    self.share_step(ceil_div(rows.extent, task_rows), nanoseconds_ * static_cast<double>(rows.extent),
                    run_tasks);
  }

  DType dtype_;
  Combine combine_;
  Index columns_, trees_;
  double nanoseconds_;  // for a row
};

const StepKind<ForestStep> kind("forest");

}  // namespace
}  // namespace xrt
