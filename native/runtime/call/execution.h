// Runs a program's steps in turn. The program is immutable and shared, so all that changes from call to call
// is in an execution: the registers, the arrays' addresses, the arena, and scratch for each thread.
#pragma once

#include <chrono>
#include <memory>

#include "bands/band.h"
#include "convolution/scratch.h"
#include "matmul/scratch.h"
#include "runtime/program/program.h"
#include "runtime/threads/pool.h"
#include "tiling/executor.h"
#include "tiling/planners.h"

namespace xrt {

class Execution;

// One thread's view of a run, and its scratch.
class alignas(128) Worker {
 public:
  explicit Worker(Execution& execution) : execution(execution) {}

  // The step's shape and accesses, evaluated.
  const LoopNest& bind(const Step& step);
  [[nodiscard]] std::byte* address(const Access& access) const {
    return (access.base < 0 ? access.fixed : bases[access.base]) + registers[access.offset];
  }

  // Calls `body(worker, begin, end)` on ranges that cover [0, count), which take `nanoseconds` in all.
  template <class Body>
  void share(Index count, double nanoseconds, Body body);
  // The same, for a step that does nothing else. Each thread then runs the step from its start, since
  // working out a plan is quicker than fetching it from another core.
  template <class Body>
  void share_step(Index count, double nanoseconds, Body body);

  // Runs part of the program's step of that number, on this thread alone.
  void run_band(const Step& step, const Band& part, std::size_t number);

  // Runs an elementwise loop on this thread alone, over a block that is in cache. `sizes` are the registers.
  void run_epilogue(const Loop& loop, const LoopNest& nest, const Index* sizes) {
    if (is_empty(loop, nest)) return;
    const Plan plan = plan_loop(loop, nest, this_cpu, {}, true, plan_memory);
    frame.open(plan, sizes);
    run_units(frame, 0, plan.grid.axes.size());
  }

  Execution& execution;
  const Index* registers = nullptr;
  std::byte* const* bases = nullptr;
  Team team;
  const Band* band = nullptr;  // to which `bind` narrows a step
  Frame frame;
  PlanMemory plan_memory;
  LoopNest block;
  MatmulScratch matmul;
  WindowScratch windows;
  WinogradScratch winograd;
  Buffer sums, keys_and_values, band_rows;

 private:
  friend class Execution;

  template <class Body>
  void divide(Index count, double nanoseconds, bool reruns, Body body);

  LoopNest nest_;
  Tasks* tasks_ = nullptr;  // while it helps with a step
};

class Execution {
 public:
  void run(const Program& program);

  std::vector<Index> registers;
  std::vector<std::byte*> bases;  // the externals, the arena, the registers
  Buffer arena;
  Buffer shared;  // scratch that all threads of a step see
  int threads = 1;
  void (*interrupt)() = nullptr;           // called now and then in a long run; it throws to stop it
  std::vector<double>* timings = nullptr;  // receives each step's seconds

 private:
  friend class Worker;

  // All that another thread needs to run the current step.
  struct alignas(128) JobContext {
    const Step* step;
    const Index* registers;
    std::byte* const* bases;
    const std::unique_ptr<Worker>* workers;
    Team team;
  };

  static void help(const void* context, int thread, Tasks& tasks);
  void run_step(const Step& step, Worker& worker);
  void run_group(const BandGroup& group, Worker& worker);
  void poll();

  std::vector<std::unique_ptr<Worker>> workers_;
  std::chrono::steady_clock::time_point next_poll_;
  const Step* step_ = nullptr;
  bool was_shared_ = false;
  JobContext job_context_{};
};

template <class Body>
void Worker::share(Index count, double nanoseconds, Body body) {
  divide(count, nanoseconds, false, body);
}

template <class Body>
void Worker::share_step(Index count, double nanoseconds, Body body) {
  divide(count, nanoseconds, true, body);
}

template <class Body>
void Worker::divide(Index count, double nanoseconds, bool reruns, Body body) {
  if (count == 0) return;
  if (count == 1 || band != nullptr || (nanoseconds < kLongestTask && team.threads_for(nanoseconds) == 1))
    return body(*this, Index{0}, count);
  const JobPlan plan = plan_job(count, nanoseconds, team, reruns);
  const auto drain = [&, plan](Worker& worker, Tasks& tasks, bool polls) {
    for (Index task = 0; tasks.next(task);) {
      if (polls) worker.execution.poll();
      body(worker, plan.start(task), plan.start(task + 1));
    }
  };
  if (tasks_ != nullptr) return drain(*this, *tasks_, false);

  const auto any_thread = [&](int thread, Tasks& tasks) {
    drain(*execution.workers_[thread], tasks, thread == 0 && execution.interrupt != nullptr);
  };
  const Routine own{[](const void* context, int thread, Tasks& tasks) {
                      (*static_cast<decltype(any_thread)*>(context))(thread, tasks);
                    },
                    &any_thread};
  execution.job_context_ = {execution.step_, registers, bases, execution.workers_.data(), team};
  const Routine helper = reruns ? Routine{Execution::help, &execution.job_context_} : own;
  run_job({helper,
           {registers, static_cast<const void*>(bases)},
           static_cast<std::int32_t>(plan.tasks),
           plan.wakes,
           plan.balances},
          own, plan.threads);
  execution.was_shared_ = plan.threads > 1;
}

}  // namespace xrt
