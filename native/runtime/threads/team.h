// How many threads a step gets, and how its work is cut into tasks. These are pure functions of an estimate
// of the step's time, so tests can plan for any number of cores.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/elementwise/machine_code.h"

namespace xrt {

// All in nanoseconds. A share shorter than the first costs more to hand over than it saves. Less will do
// right after a shared step, which leaves the workers awake and holding their part of its results.
inline constexpr double kNanosecondsPerThread = 2500;
inline constexpr double kNanosecondsPerWarmThread = 700;
// What the caller spends on each further worker, to post its job and to see it finish.
inline constexpr double kCostOfWorker = 60;
// How much later than the caller a worker starts, and has to end.
inline constexpr double kHandover = 500;
// A job this long is worth waking a sleeping worker for.
inline constexpr double kLongJob = 40e3;
inline constexpr double kShortestTask = 15e3;
inline constexpr double kLongestTask = 100e3;

// The threads that a step may use.
struct Team {
  int threads = 1;
  double least_share = kNanosecondsPerThread;

  // The most threads t whose shares are at least `least_share + kCostOfWorker * (t - 2)`.
  [[nodiscard]] int threads_for(double nanoseconds) const {
    if (nanoseconds < 2 * least_share) return 1;
    if (threads <= 2) return threads;
    const double half = least_share / (2 * kCostOfWorker) - 1;
    const double most = std::sqrt(half * half + nanoseconds / kCostOfWorker) - half;
    return static_cast<int>(std::clamp<double>(most, 2, threads));
  }
};

// `count` units of work, cut into tasks. Each thread starts with an equal run of those tasks.
struct JobPlan {
  Index count = 0, tasks = 1;
  Index lead = 0;  // units that the first task has beyond its part, since the caller starts first
  int threads = 1;
  bool wakes = false;     // sleeping workers
  bool balances = false;  // a thread that is done takes tasks from its neighbours

  [[nodiscard]] Index start(Index task) const {
    const Index rest = count - lead;
    return task == 0 ? 0 : lead + rest / tasks * task + (rest % tasks * task + tasks - 1) / tasks;
  }
};

// With `caller_leads`, the caller has already planned the step, which the workers have yet to do.
inline JobPlan plan_job(Index count, double nanoseconds, Team team, bool caller_leads) {
  JobPlan plan{.count = count,
               .threads = static_cast<int>(std::min<Index>(team.threads_for(nanoseconds), count))};
  const double share = nanoseconds / std::max(plan.threads, 1);
  plan.wakes = nanoseconds >= kLongJob;
  plan.balances = plan.wakes && share >= kLongJob / 2;
  // Even a lone thread works in tasks, between which it can notice an interrupt.
  const double each = std::clamp(share / kLongestTask, std::clamp(share / kShortestTask, 1.0, 16.0), 1e6);
  plan.tasks = std::min(count, (plan.balances ? static_cast<Index>(each) : 1) * plan.threads);
  if (caller_leads && !plan.balances && plan.threads > 1)
    plan.lead = std::min(count - plan.tasks,
                         static_cast<Index>(static_cast<double>(count) * kHandover / nanoseconds));
  return plan;
}

// The shares that a thread works on, in turn: its own, and in a job that balances a few others. Were it to
// look at all of them, a job would cost the square of the threads in contended cache lines.
inline int shares_visited(int threads, bool balances) { return balances ? std::min(threads, 5) : 1; }

// Near shares, whose data a shared cache may hold, and then far ones, so that help spreads.
inline int visited_share(int own, int visit, int threads) {
  const int apart = visit < 3 || threads < 12 ? visit : visit == 3 ? threads / 4 : threads / 2;
  return (own + apart) % threads;
}

}  // namespace xrt
