// A convolution or a pool whose vectors run along the pixels, with its epilogue. It suits few channels, and
// images that lie with channels first. convolution/planar_plan.h has the method.
//
// Axes (image, channel, spatial axes...); operands: the epilogue's, then the input, and for a convolution its
// weights as (output, K), where K runs over a group's channels and then over the taps.
#include "kernels/convolution/planar.h"

#include "convolution/planar_plan.h"
#include "matmul/epilogue.h"

namespace xrt {
namespace {

// The results of one task.
struct PlanarBlock {
  PlanarBlock(const PlanarPlan& plan, const Windows& windows, Index all_groups, Index task) {
    first_group = task % plan.group_blocks * plan.block_groups;
    groups = std::min(plan.block_groups, all_groups - first_group);
    task /= plan.group_blocks;
    for (int axis = kSpatialAxes - 1; axis >= 0; --axis) {
      start[axis] = task % plan.axes[axis].blocks * plan.axes[axis].block;
      count[axis] = std::min(plan.axes[axis].block, windows.axes[axis].count - start[axis]);
      task /= plan.axes[axis].blocks;
    }
    image = task;
  }

  // Keeps only the columns that are multiples of `every`, and counts in those. Returns where the first was.
  Index keep(Index every) {
    const Index first = std::exchange(start[2], ceil_div(start[2], every));
    count[2] = ceil_div(first + count[2], every) - start[2];
    return start[2] * every - first;
  }

  Index image, first_group, groups;
  Index start[kSpatialAxes]{}, count[kSpatialAxes]{};
};

// For each of a group's channels and taps, where it reads the group's planes.
const Index* tap_offsets(const PlanarPlan& plan, const Windows& windows, Buffer& buffer) {
  Index* const offsets = buffer.reserve<Index>(windows.channels * windows.taps());
  const auto& [depth, height, width] = plan.axes;
  Index* next = offsets;
  for (Index slice = 0; slice < windows.channels * depth.planes; ++slice) {
    for (Index y = 0; y < windows.axes[1].kernel; ++y) {
      const Index first_plane = (slice * height.planes + y % height.planes) * width.planes;
      const Index row = first_plane * plan.plane_size() + y / height.planes * height.shift * width.length;
      for (Index x = 0, phase = 0, shift = 0; x < windows.axes[2].kernel; ++x) {
        *next++ = (row + phase * plan.plane_size() + shift) * windows.item;
        if (++phase < width.planes) continue;
        phase = 0;
        shift += width.shift;
      }
    }
  }
  return offsets;
}

// What is left of a pool once its columns are pooled: a pool along the rows, here at every position. That is
// less work than taking the phases of its stride apart.
Windows along_rows(Windows windows) {
  auto& [depth, height, width] = windows.axes;
  height = {.size = height.count, .pitch = height.pitch, .count = height.count};
  width.count = (width.count - 1) * width.stride + 1;
  width.stride = 1;
  return windows;
}

class PlanarStep final : public Step {
 public:
  PlanarStep(const Record& record, const Linker& linker) : PlanarStep(record, record["options"], linker) {}

  void run(Worker& self) const override {
    const LoopNest& nest = self.bind(*this);
    const int input = epilogue_.operands();
    const Index* registers = self.registers;
    const Windows given = windows_.bind(registers, nest.data(input), self.band);
    if (given.pixels() == 0 || nest.axis(1).extent == 0) return;
    const WindowAxis* columns = pools_columns_first(given) ? &given.axes[1] : nullptr;
    const Windows windows = columns != nullptr ? along_rows(given) : given;
    const Index every = given.axes[2].stride / windows.axes[2].stride;  // of so many results, one is kept
    const Index groups = registers[groups_];
    const Index outputs = nest.axis(1).extent / groups;
    const PlanarPlan plan = plan_planar(
        {windows, groups, outputs, backend_.vector_bytes, epilogue_.nanoseconds()}, this_cpu, self.team);
    const Index item = windows.item;
    const Index spare = kPlanarSpareVectors * backend_.vector_bytes;
    const Index group_bytes = windows.channels * plan.planes() * plan.plane_size() * item;
    const Index row_pitch = plan.axes[2].length * item;
    // An odd number of cache lines, so that the outputs fall into different sets of the cache.
    const Index pitch = round_up(plan.axes[1].block * row_pitch + spare, kCacheLine) | kCacheLine;
    const Block weights{nest.count() > input + 1 ? nest.data(input + 1) : nullptr,
                        registers[weight_strides_[0]], registers[weight_strides_[1]]};

    self.share_step(plan.tasks, plan.nanoseconds, [&](Worker& worker, Index begin, Index end) {
      const Index* offsets = tap_offsets(plan, windows, worker.windows.pointers);
      std::byte* const planes = worker.windows.planes.reserve(plan.block_groups * group_bytes + spare);
      std::byte* const results = worker.sums.reserve(plan.block_groups * outputs * pitch);
      // Stale bytes could be subnormal, which is slow.
      std::fill_n(planes + plan.block_groups * group_bytes, spare, std::byte{});
      for (Index task = begin; task < end; ++task) {
        PlanarBlock block(plan, windows, groups, task);
        copy_planes(planes, plan, windows, columns, block, task == begin || block.first_group == 0);
        for (Index group = 0; group < block.groups; ++group) {
          kernel_(
              {{results + group * outputs * pitch, pitch, item},
               planes + group * group_bytes,
               offsets,
               {weights.data + (block.first_group + group) * outputs * weights.row, weights.row, weights.col},
               outputs,
               windows.channels * windows.taps(),
               (block.count[1] - 1) * plan.axes[2].length + block.count[2]});
        }
        std::byte* const kept = results + block.keep(every) * item;
        epilogue_.run(worker, registers, std::array{block.groups * outputs, block.count[1], block.count[2]},
                      [&](int operand) {
                        return operand == 0 ? Strided<3>{kept, {pitch, row_pitch, every * item}}
                                            : view(nest, operand, block, outputs);
                      });
      }
    });
  }

 private:
  PlanarStep(const Record& record, const Record& options, const Linker& linker)
      : Step(record, linker),
        backend_(linker.backend),
        epilogue_(options, backend_),
        windows_(options["windows"]),
        kernel_(
            backend_.kernel<PlanarKernel>(options["kernel"].text(), options["windows"]["dtype"].as<DType>())),
        pool_columns_(options["kernel"].text().ends_with("pool")
                          ? backend_.kernel<ColumnPoolKernel>(options["kernel"].text() + " of columns",
                                                              options["windows"]["dtype"].as<DType>())
                          : nullptr),
        groups_(options["groups"].as<Reg>()),
        weight_strides_(options["weight_strides"].as_list<Reg>()),
        padding_(options["padding"].as_double()),
        narrow_padding_(static_cast<float>(padding_)) {}

  [[nodiscard]] bool pools_columns_first(const Windows& windows) const {
    const auto& [depth, height, width] = windows.axes;
    return pool_columns_ != nullptr && width.pitch == windows.item && height.kernel > 1 &&
           height.kernel <= kPlanarBlockTaps;
  }

  static Strided<3> view(const LoopNest& nest, int operand, const PlanarBlock& block, Index outputs) {
    const auto stride = [&](int axis) { return nest.axis(axis).strides[operand]; };
    const int last = nest.rank() - 1;
    Index offset = block.image * stride(0) + block.first_group * outputs * stride(1);
    for (int axis = last; axis >= 2; --axis)
      offset += block.start[kSpatialAxes - 1 - (last - axis)] * stride(axis);
    return {nest.data(operand) + offset, {stride(1), last > 2 ? stride(last - 1) : 0, stride(last)}};
  }

  // Blocks of other groups at the same place have the same padding, so only the first `fills` it in. If there
  // are `columns`, the rows are pooled along that axis on the way.
  void copy_planes(std::byte* planes, const PlanarPlan& plan, const Windows& windows,
                   const WindowAxis* columns, const PlanarBlock& block, bool fills) const {
    const auto& [depth, height, width] = windows.axes;
    const Index item = windows.item;
    const Index channels = block.groups * windows.channels;
    const Index plane_bytes = plan.plane_size() * item;
    const Index channel_bytes = plan.planes() * plane_bytes;
    const Index pitch = plan.axes[2].length * item;
    const Copier& copier = backend_.copier(item);
    const void* padding = item == sizeof(float) ? static_cast<const void*>(&narrow_padding_) : &padding_;
    // The positions of a plane that lie inside the input.
    const auto inside = [&](int axis, Index tap) {
      const auto [low, high] = windows.axes[axis].inside(tap);
      const Index first = std::clamp<Index>(low - block.start[axis], 0, plan.axes[axis].length);
      return std::pair{first, std::clamp(high - block.start[axis], first, plan.axes[axis].length)};
    };
    for (Index plane = 0; plane < plan.planes(); ++plane, planes += plane_bytes) {
      const Index x = plane % plan.axes[2].planes;
      const Index y = plane / plan.axes[2].planes % plan.axes[1].planes;
      const Index z = depth.position(block.start[0], plane / plan.axes[2].planes / plan.axes[1].planes);
      const auto [top, bottom] = inside(1, y);
      const auto [left, right] = inside(2, x);
      const Index real = depth.holds(z) ? (bottom - top) * (right - left) : 0;
      if (fills && real < plan.plane_size()) {
        copier.copy({planes, channel_bytes, item},
                    {static_cast<std::byte*>(const_cast<void*>(padding)), 0, 0}, channels, plan.plane_size());
      }
      if (real == 0) continue;
      std::byte* from = const_cast<std::byte*>(windows.data) + block.image * windows.image_pitch +
                        block.first_group * windows.channels * windows.channel_pitch + z * depth.pitch +
                        width.position(block.start[2] + left, x) * width.pitch;
      std::byte* to = planes + top * pitch + left * item;
      if (columns != nullptr) {
        for (Index c = 0; c < channels; ++c) {
          pool_columns_({{to + c * channel_bytes, pitch, item},
                         {from + c * windows.channel_pitch, height.pitch, item},
                         bottom - top,
                         right - left,
                         columns->size,
                         columns->position(block.start[1], 0),
                         columns->stride,
                         columns->kernel,
                         columns->dilation});
        }
        continue;
      }
      from += height.position(block.start[1] + top, y) * height.pitch;
      const Index down = height.stride * height.pitch;
      const Index across = width.stride * width.pitch;
      // With channels last, the copier can transpose a row of pixels with all its channels.
      if (windows.channel_pitch == item && channels * item >= 16) {
        for (Index r = 0; r < bottom - top; ++r)
          copier.copy({to + r * pitch, channel_bytes, item}, {from + r * down, item, across}, channels,
                      right - left);
        continue;
      }
      for (Index c = 0; c < channels; ++c) {
        copier.copy({to + c * channel_bytes, pitch, item}, {from + c * windows.channel_pitch, down, across},
                    bottom - top, right - left);
      }
    }
  }

  const Backend& backend_;
  Epilogue epilogue_;
  WindowRegisters windows_;
  PlanarKernel kernel_;
  ColumnPoolKernel pool_columns_;
  Reg groups_;
  std::vector<Reg> weight_strides_;
  double padding_;
  float narrow_padding_;
};

const StepKind<PlanarStep> kind("planar");

}  // namespace
}  // namespace xrt
