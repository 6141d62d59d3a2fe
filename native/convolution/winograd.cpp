#include "convolution/winograd.h"

#include <functional>

#include "tiling/tile_prefetcher.h"

namespace xrt {
namespace {

constexpr Index kItem = sizeof(float);
constexpr Index kMostTiles = 96;  // in a block

Index tiles_along(Index pixels) { return ceil_div(pixels, kWinogradOutputs); }

// An odd number of cache lines apart, so that the planes fall into different sets of the cache.
Planes planes_in(Buffer& buffer, Index count, Index rows, Index pitch) {
  const Index plane = round_up(rows * pitch, kCacheLine) | kCacheLine;
  return {buffer.reserve(count * plane), plane, pitch};
}

// Each tile as one large window.
Windows tiles_of(Windows windows) {
  for (WindowAxis* axis : {&windows.axes[1], &windows.axes[2]}) {
    // What no real window reads must count as padding, or it would add to the rounding.
    axis->size = std::min(axis->size, axis->position(axis->count, axis->kernel - 1));
    axis->kernel = kWinogradInputs;
    axis->stride = kWinogradOutputs;
    axis->count = tiles_along(axis->count);
  }
  return windows;
}

class Task {
 public:
  Task(const WinogradCall& call, const Windows& tiles, Worker& worker, Index first_tile, Index count)
      : call_(call),
        worker_(worker),
        count_(count),
        outputs_(call.nest.axis(3).extent),
        patches_(tiles, first_tile, count, call.backend, worker.winograd.tiles),
        inputs_(planes_in(worker.winograd.inputs, kWinogradPlanes, count,
                          round_up(tiles.channels * kItem, call.backend.vector_bytes))) {
    call.kernels.input(call.kernels.points, inputs_, patches_.locate(0, kWinogradPlanes), count,
                       tiles.channels);
  }

  // The transforms do too little to hide the wait for memory. So the products prefetch what the results
  // replace or add, and the rows of the input that the `next` tiles are the first to read.
  void prefetch_meanwhile(const Windows& tiles, const Patches& next) {
    const auto add = [&](const std::byte* start, Index pixels, Index pixel_bytes, Index pitch, Index row) {
      if (pitch > 0 && pitch <= 2 * pixel_bytes)
        ahead_.add_region(start, pixels * pitch, row, kWinogradOutputs);
    };
    for (const Patches::Segment& segment : patches_.segments()) {
      for (int operand = 1; operand < call_.epilogue.operands(); ++operand) {
        const auto [data, strides] = pixels_of(operand, segment, 0);
        add(data, segment.length * kWinogradOutputs, outputs_ * strides[2], strides[1], strides[0]);
      }
    }
    constexpr Index kOverlap = kWinogradInputs - kWinogradOutputs;
    const WindowAxis& height = tiles.axes[1];
    const WindowAxis& width = tiles.axes[2];
    for (const Patches::Segment& segment : next.segments()) {
      const Index offset = segment.image * tiles.image_pitch +
                           height.offset(height.position(segment.start[1], kOverlap)) +
                           width.offset(width.position(segment.start[2], 0));
      add(tiles.data + offset, segment.length * kWinogradOutputs + kOverlap, tiles.channels * kItem,
          width.pitch, height.pitch);
    }
    ahead_.set_pace(kWinogradPlanes * outputs_ * kItem);
  }

  void finish(Index first_col, Index cols) {
    const Index pitch = call_.driver.sums_pitch(cols);
    const Planes sums = planes_in(worker_.winograd.sums, kWinogradPlanes, count_, pitch);
    multiply(sums, first_col, cols);
    for (const Patches::Segment& segment : patches_.segments())
      store(segment, {sums.data + segment.row * pitch, sums.plane, pitch}, first_col, cols);
  }

 private:
  [[nodiscard]] Strided<3> pixels_of(int operand, const Patches::Segment& segment, Index first_col) const {
    const auto stride = [&](int axis) { return call_.nest.axis(axis).strides[operand]; };
    const Index tile = segment.start[1] * stride(1) + segment.start[2] * stride(2);
    const Index offset = segment.image * stride(0) + kWinogradOutputs * tile + first_col * stride(3);
    return {call_.nest.data(operand) + offset, {stride(1), stride(2), stride(3)}};
  }

  void multiply(const Planes& sums, Index first_col, Index cols) {
    const Index channels = call_.windows.channels;
    const Index bytes = call_.driver.kernel().packed_bytes(channels, outputs_);
    const BlockMethod method{.b = BAccess::packed,
                             .packs_a = false,
                             .prefetches_b = kWinogradPlanes * bytes > this_cpu.l2_bytes / 2};
    for (Index plane = 0; plane < kWinogradPlanes; ++plane) {
      const MatrixA a{inputs_.data + plane * inputs_.plane, inputs_.row, KAxes(channels, kItem)};
      MatrixB b = MatrixB::packed(call_.transformed + plane * bytes, channels, outputs_, first_col);
      b.next_matrix = plane + 1 < kWinogradPlanes ? b.block.data + bytes : nullptr;
      const Block block{sums.data + plane * sums.plane, sums.row, kItem};
      ahead_.advance(cols * kItem);
      call_.driver.multiply({block, a, b, count_, cols, method, nullptr}, worker_.matmul);
    }
  }

  void store(const Patches::Segment& segment, const Planes& sums, Index first_col, Index cols) const {
    const Index top = segment.start[1] * kWinogradOutputs;
    const Index left = segment.start[2] * kWinogradOutputs;
    const Index height = std::min<Index>(kWinogradOutputs, call_.windows.axes[1].count - top);
    const Index width = std::min(segment.length * kWinogradOutputs, call_.windows.axes[2].count - left);
    const auto view = [&](int operand) { return pixels_of(operand, segment, first_col); };
    const Planes pixels = planes_in(worker_.sums, height, width, sums.row);
    bool finite[kMostTiles];
    const auto transform = [&](auto post_ops_of_row) {
      PostOps rows[kWinogradOutputs]{};
      for (Index y = 0; y < height; ++y) rows[y] = post_ops_of_row(y);
      call_.kernels.output(call_.kernels.points, {rows, height, width, cols}, sums, finite);
    };
    if (call_.uses_post_ops) {
      transform([&](Index y) {
        return call_.epilogue.post_ops([&](int operand) -> Block {
          const auto [data, strides] = view(operand);
          return {data + y * strides[0], strides[1], strides[2]};
        });
      });
      if (std::all_of(finite, finite + segment.length, std::identity{})) return;
    }
    const auto row_of_pixels = [&](Index y, Index x) {
      return Block{pixels.data + y * pixels.plane + x * pixels.row, pixels.row, kItem};
    };
    transform([&](Index y) { return PostOps::none(row_of_pixels(y, 0)); });
    for (Index x = 0; x < width; x += kWinogradOutputs) {
      for (Index y = 0; y < height && !finite[x / kWinogradOutputs]; ++y) {
        const Index row = segment.image * call_.windows.axes[1].count + top + y;
        sum_directly(row_of_pixels(y, x), row * call_.windows.axes[2].count + left + x,
                     std::min<Index>(kWinogradOutputs, width - x), first_col, cols);
      }
    }
    call_.epilogue.run(worker_, call_.registers, std::array{height, width, cols}, [&](int operand) {
      return operand == 0 ? Strided<3>{pixels.data, {pixels.plane, pixels.row, kItem}} : view(operand);
    });
  }

  void sum_directly(const Block& sums, Index first_pixel, Index rows, Index first_col, Index cols) const {
    const Windows& windows = call_.windows;
    const Index k = windows.taps() * windows.channels;
    Patches::fill_padding(windows, 0, worker_.windows);
    const Patches patches(windows, first_pixel, rows, call_.backend, worker_.windows);
    const MatrixB b = MatrixB::packed(call_.weights, k, outputs_, first_col);
    call_.driver.multiply({sums, MatrixA::from(patches, k), b, rows, cols, {BAccess::packed, false}, nullptr},
                          worker_.matmul);
  }

  const WinogradCall& call_;
  Worker& worker_;
  Index count_, outputs_;
  Patches patches_;
  Planes inputs_;
  TilePrefetcher ahead_;
};

}  // namespace

bool gains_from_winograd(Index height, Index width) {
  // Its weights are four times as large, so a few tiles would only wait for them. And the transforms are not
  // free.
  constexpr Index kFewestTiles = 8;
  const Index tiles = tiles_along(height) * tiles_along(width);
  return tiles >= kFewestTiles && 2 * kWinogradPlanes * tiles <= 9 * height * width;
}

WinogradPlan plan_winograd(Index tiles, Index inputs, Index outputs, const KernelTraits& kernel,
                           const CpuInfo& cpu, const Team& team) {
  constexpr Index kChunkCols = 64;
  constexpr Index kTransformCost = 12;  // of one number, in multiply-adds
  const Index chunk_cols = round_up(std::min(kChunkCols, outputs), kernel.nr);
  const Index per_tile = kWinogradPlanes * (inputs * outputs + kTransformCost * (inputs + outputs));
  const double nanoseconds = static_cast<double>(tiles) * static_cast<double>(per_tile) * kernel.nanoseconds;
  const Index threads = team.threads_for(nanoseconds);
  // A block's transformed inputs and sums should stay in the second-level cache. But each block reads all the
  // weights, so it needs a few tiles of rows at least.
  const Index fitting = cpu.l2_bytes * 3 / 4 / (kWinogradPlanes * kItem * (inputs + chunk_cols));
  const Index most = std::clamp<Index>(fitting / kernel.mr, 4, kMostTiles / kernel.mr) * kernel.mr;
  Index row_blocks = ceil_div(tiles, most);
  // Threads share out the tiles. With too few of those they share the channels, and each transforms the same
  // input.
  const Index col_parts = std::min(threads / std::min(row_blocks, threads), ceil_div(outputs, kernel.nr));
  if (col_parts == 1) row_blocks = round_up(row_blocks, threads);
  const Index block_tiles = round_up(ceil_div(tiles, row_blocks), tiles > 4 * most ? kernel.mr : 1);
  const Index block_cols = round_up(ceil_div(outputs, col_parts), kernel.nr);
  const Index pixel_bytes = tiles * kWinogradOutputs * kWinogradOutputs * (inputs + outputs) * kItem;
  return {.tiles = tiles,
          .block_tiles = block_tiles,
          .row_blocks = ceil_div(tiles, block_tiles),
          .block_cols = block_cols,
          .col_blocks = ceil_div(outputs, block_cols),
          .chunk_cols = chunk_cols,
          .prefetches = col_parts == 1 && pixel_bytes > threads * cpu.l2_bytes,
          .nanoseconds = nanoseconds};
}

void run_winograd(const WinogradCall& call, Worker& self) {
  const Windows tiles = tiles_of(call.windows);
  const Index outputs = call.nest.axis(3).extent;
  const WinogradPlan plan =
      plan_winograd(tiles.pixels(), tiles.channels, outputs, call.driver.kernel(), this_cpu, self.team);
  self.share_step(
      plan.row_blocks * plan.col_blocks, plan.nanoseconds, [&](Worker& worker, Index begin, Index end) {
        Patches::fill_padding(tiles, 0, worker.winograd.tiles);
        for (Index number = begin; number < end; ++number) {
          const Index first_tile = number / plan.col_blocks * plan.block_tiles;
          const Index first_col = number % plan.col_blocks * plan.block_cols;
          const Index end_col = std::min(first_col + plan.block_cols, outputs);
          const auto count_from = [&](Index tile) { return std::min(plan.block_tiles, plan.tiles - tile); };
          Task task(call, tiles, worker, first_tile, count_from(first_tile));
          if (const Index next = first_tile + count_from(first_tile); plan.prefetches)
            task.prefetch_meanwhile(tiles,
                                    Patches(tiles, next, count_from(next), call.backend, worker.windows));
          for (Index col = first_col; col < end_col; col += plan.chunk_cols)
            task.finish(col, std::min(plan.chunk_cols, end_col - col));
        }
      });
}

}  // namespace xrt
