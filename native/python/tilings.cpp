#include "python/tilings.h"

#include <pybind11/stl.h>

#include "python/call.h"
#include "tiling/untiled.h"

namespace xrt {
namespace {

using namespace py::literals;

template <class Enum>
py::object name_of(Enum value) {
  return py::str(members_of(value)).attr("split")(", ")[py::int_(static_cast<int>(value))];
}

const char* name_of(Mode mode) {
  constexpr const char* kNames[] = {"scalar",   "prefetched", "non_temporal",
                                    "adjacent", "strip",      "spaced_bytes"};
  return kNames[static_cast<int>(mode) - static_cast<int>(Mode::scalar)];
}

// Puts the externals' strides and addresses where a call would. An array that is None is dense and aligned.
void lay_out(Execution& execution, const Program& program, std::vector<py::object> arrays,
             const std::vector<Index>& items) {
  Index* registers = execution.registers.data();
  const std::size_t externals = program.externals.size();
  execution.bases.assign(externals + 2, std::bit_cast<std::byte*>(Access::kCounterOrigin));  // never read
  for (bool settled = false; !settled;) {
    for (std::size_t i = 0; i < externals; ++i) {
      PyArrayObject* array = arrays.at(i).is_none() ? nullptr : as_array(arrays[i]);
      const External& external = program.externals[i];
      if (array != nullptr &&
          (!PyArray_Check(arrays[i].ptr()) || std::cmp_not_equal(PyArray_NDIM(array), external.shape.size())))
        throw py::type_error("expected an array of the planned rank, or None");
      execution.bases[i] =
          array == nullptr ? execution.bases.back() : static_cast<std::byte*>(PyArray_DATA(array));
      set_strides(external, registers, items.at(i), array);
    }
    if (!evaluate(program.stride_code, registers)) throw std::bad_alloc();
    settled = true;
    for (std::size_t i = 0; i < externals; ++i) {
      if (registers[program.externals[i].fits] != 0 || arrays[i].is_none()) continue;
      arrays[i] = py::none();
      settled = false;
    }
  }
}

py::dict describe_operand(const Step& step, const Loop& loop, std::size_t k, const OperandPlan& plan) {
  return py::dict("base"_a = step.accesses[k].base, "role"_a = name_of(loop.operands[k].role),
                  "mode"_a = name_of(plan.mode), "spacing"_a = name_of(plan.spacing),
                  "buffering"_a = name_of(plan.buffering));
}

// None if the step does not take the short path.
py::object describe_untiled(const Step& step, const Loop& loop, const Index* registers, const CpuInfo& cpu) {
  const Index count = count_elements(step, registers);
  py::list operands;
  const auto describe = [&](std::size_t k, Index stride, bool is_buffered) {
    const OperandPlan plan{.mode = stride == 0 && !is_buffered ? Mode::scalar : Mode::adjacent,
                           .buffering = is_buffered ? Buffering::tile : Buffering::none};
    operands.append(describe_operand(step, loop, k, plan));
  };
  if (count > untiled_limit(loop, step.shape.size(), cpu) ||
      !visit_untiled_operands(step, loop, registers, describe))
    return py::none();
  return py::dict("method"_a = "untiled", "width"_a = count, "operands"_a = operands);
}

py::dict describe_plan(const Step& step, const Plan& plan, Team team) {
  py::list operands;
  for (std::size_t k = 0; k < step.accesses.size(); ++k)
    operands.append(describe_operand(step, plan.loop, k, plan.operands[k]));
  const Tile& tile = plan.tile;
  const Grid& grid = plan.grid;
  const Index parts = plan.has_parts() ? plan.parts() : 1;
  const JobPlan job = plan_job(grid.axes.size() * parts, plan.nanoseconds, team, !plan.has_parts());
  py::list grid_extents;
  for (int i = 0; i < grid.axes.rank(); ++i) grid_extents.append(grid.axes[i].extent);
  return py::dict(
      "method"_a = name_of(plan.method), "height"_a = tile.height, "width"_a = tile.width,
      "segments"_a = tile.segments, "transposed"_a = tile.transposed, "packed"_a = !tile.row_by_row,
      "grid"_a = py::tuple(grid_extents), "grain"_a = py::make_tuple(grid.grain.rows, grid.grain.cols),
      "parts"_a = parts, "tasks"_a = job.tasks, "threads"_a = std::min<Index>(job.threads, job.tasks),
      "prefetcher"_a = name_of(plan.prefetch.by), "prefetch_distance"_a = plan.prefetch.distance,
      "family"_a = plan.prefetch.family, "non_temporal"_a = plan.non_temporal, "operands"_a = operands);
}

py::object describe_loop(Worker& worker, const Step& step, const Loop& loop, const CpuInfo& cpu) {
  const LoopNest& nest = worker.bind(step);
  if (is_empty(loop, nest)) return py::dict("method"_a = "empty");
  if (py::object untiled = describe_untiled(step, loop, worker.registers, cpu); !untiled.is_none())
    return untiled;
  return describe_plan(step, plan_loop(loop, nest, cpu, worker.team, false, worker.plan_memory), worker.team);
}

void require_own(const Program& program, const std::vector<Index>& registers) {
  if (registers.size() != program.registers.size())
    throw py::value_error("these are another program's registers");
}

// For each step, the fields of a `Tiling`, or None if it is not a loop.
py::list plan_tilings(const Program& program, std::vector<Index> registers, std::vector<py::object> arrays,
                      const std::vector<Index>& items, int threads, const std::optional<CpuInfo>& cpu) {
  require_own(program, registers);
  Execution execution;
  execution.registers = std::move(registers);
  lay_out(execution, program, std::move(arrays), items);
  const auto worker = std::make_unique<Worker>(execution);
  worker->registers = execution.registers.data();
  worker->bases = execution.bases.data();
  py::list tilings;
  bool was_shared = false;
  for (const auto& step : program.steps) {
    worker->team = {std::clamp(threads, 1, kMostThreads),
                    was_shared ? kNanosecondsPerWarmThread : kNanosecondsPerThread};
    const Loop* loop = step->loop();
    const py::object tiling =
        loop == nullptr ? py::none() : describe_loop(*worker, *step, *loop, cpu.value_or(this_cpu));
    was_shared = loop != nullptr && tiling.attr("get")("threads", 1).cast<int>() > 1;
    tilings.append(tiling);
  }
  return tilings;
}

// For each group of steps that would run by bands: its first step, its steps and its bands.
py::list describe_bands(const Program& program, const std::vector<Index>& registers, int threads,
                        const std::optional<CpuInfo>& cpu) {
  require_own(program, registers);
  py::list groups;
  for (const auto& group : program.band_groups) {
    const Index bands =
        group->bands(registers.data(), cpu.value_or(this_cpu), {std::clamp(threads, 1, kMostThreads)});
    if (bands > 0) groups.append(py::make_tuple(group->first_step(), group->size(), bands));
  }
  return groups;
}

}  // namespace

void bind_tilings(py::module_& module) {
  module.attr("MOST_BAND_STEPS") = BandGroup::kMostSteps;
  module.def("plan_tilings", plan_tilings);
  module.def("plan_bands", describe_bands);
}

}  // namespace xrt
