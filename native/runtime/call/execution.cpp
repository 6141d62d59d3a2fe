#include "runtime/call/execution.h"

#include <numeric>

#include "runtime/cpu/cpu.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace xrt {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Under ASan, a step can touch only its own buffers of the arena.
class ArenaFence {
 public:
#ifdef __SANITIZE_ADDRESS__
  ArenaFence(const Execution& execution, const Step& step) : arena_(execution.arena) {
    ASAN_POISON_MEMORY_REGION(arena_.data(), arena_.size());
    for (const auto& [offset, bytes] : step.in_arena) {
      ASAN_UNPOISON_MEMORY_REGION(arena_.data() + execution.registers[offset], execution.registers[bytes]);
    }
  }
  ~ArenaFence() { ASAN_UNPOISON_MEMORY_REGION(arena_.data(), arena_.size()); }

 private:
  const Buffer& arena_;
#else
  ArenaFence(const Execution& /*execution*/, const Step& /*step*/) {}
#endif
};

}  // namespace

void Execution::run(const Program& program) {
  const DefaultFloatMode mode;
  while (std::ssize(workers_) < threads) workers_.push_back(std::make_unique<Worker>(*this));
  const std::size_t externals = program.externals.size();
  bases[externals] = arena.reserve(registers[program.arena_bytes]);
  bases[externals + 1] = reinterpret_cast<std::byte*>(registers.data());
  next_poll_ = {};
  Worker& worker = *workers_[0];
  worker.registers = registers.data();
  worker.bases = bases.data();
  was_shared_ = false;
  auto group = program.band_groups.begin();
  for (std::size_t number = 0; number < program.steps.size();) {
    worker.team = {threads,
                   std::exchange(was_shared_, false) ? kNanosecondsPerWarmThread : kNanosecondsPerThread};
    const BandGroup* starting =
        group != program.band_groups.end() && (*group)->first_step() == number ? (group++)->get() : nullptr;
    if (starting != nullptr && starting->bands(worker.registers, this_cpu, worker.team) > 0) {
      run_group(*starting, worker);
      number += starting->size();
    } else {
      run_step(*program.steps[number++], worker);
    }
    if (interrupt != nullptr) poll();
  }
}

void Execution::run_step(const Step& step, Worker& worker) {
  const ArenaFence fence(*this, step);
  const auto start = timings != nullptr ? Clock::now() : Clock::time_point{};
  step_ = &step;
  step.run(worker);
  if (timings != nullptr) timings->push_back(seconds_since(start));
}

void Execution::run_group(const BandGroup& group, Worker& worker) {
  const ArenaFence fence(*this, group);
  step_ = &group;
  if (timings == nullptr) return group.run(worker);
  // The steps share the group's time as they shared the caller's.
  timings->resize(group.first_step() + group.size(), 1e-9);
  const auto start = Clock::now();
  group.run(worker);
  const std::span own = std::span(*timings).subspan(group.first_step());
  const double factor = seconds_since(start) / std::accumulate(own.begin(), own.end(), 0.0);
  for (double& seconds : own) seconds *= factor;
}

void Worker::run_band(const Step& step, const Band& part, std::size_t number) {
  struct Restore {
    Worker& worker;
    Team team;
    ~Restore() {
      worker.team = team;
      worker.band = nullptr;
    }
  };
  const Restore restore{*this, std::exchange(team, Team{})};
  band = &part;
  const bool is_timed = tasks_ == nullptr && execution.timings != nullptr;
  const auto start = is_timed ? Clock::now() : Clock::time_point{};
  step.run(*this);
  if (is_timed) (*execution.timings)[number] += seconds_since(start);
}

void Execution::help(const void* context, int thread, Tasks& tasks) {
  const JobContext& job = *static_cast<const JobContext*>(context);
  Worker& worker = *job.workers[thread];
  worker.registers = job.registers;
  worker.bases = job.bases;
  worker.team = job.team;
  worker.tasks_ = &tasks;
  job.step->run(worker);
}

const LoopNest& Worker::bind(const Step& step) {
  const auto rank = static_cast<int>(step.shape.size());
  const auto count = static_cast<int>(step.accesses.size());
  nest_.resize(rank, count);
  for (int axis = 0; axis < rank; ++axis) nest_.extent(axis) = registers[step.shape[axis]];
  for (int k = 0; k < count; ++k) {
    const Access& access = step.accesses[k];
    nest_.data(k) = address(access);
    for (int axis = 0; axis < rank; ++axis) nest_.stride(axis, k) = registers[access.strides[axis]];
  }
  if (band != nullptr) [[unlikely]]
    band->narrow(nest_);
  return nest_;
}

void Execution::poll() {
  const auto now = Clock::now();
  if (now < next_poll_) return;
  if (next_poll_ != Clock::time_point{}) interrupt();
  next_poll_ = now + std::chrono::milliseconds(50);
}

}  // namespace xrt
