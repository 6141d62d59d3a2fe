// The one thread pool of the process.
#pragma once

#include <algorithm>

#include "kernels/machine_code.h"

namespace xrt {

inline constexpr int kMostThreads = 256;

// Below this, waking another thread costs more than it saves.
inline constexpr double kNanosecondsPerThread = 2500;
inline constexpr double kLongJob = 40e3;
inline constexpr double kShortestTask = 15e3;
inline constexpr double kLongestTask = 100e3;

// How much later than the caller a worker starts, and has to end.
inline constexpr double kHandover = 500;

// Less will do after a shared step, which leaves the workers awake and holding their part of its results.
inline constexpr double kNanosecondsPerWarmThread = 700;

// The threads that a step may use.
struct Team {
  int threads = 1;
  double least_share = kNanosecondsPerThread;

  [[nodiscard]] int threads_for(double nanoseconds) const {
    return nanoseconds < 2 * least_share
               ? 1
               : static_cast<int>(std::min<double>(nanoseconds / least_share, threads));
  }
};

inline Index tasks_per_thread(double nanoseconds, int threads) {
  if (nanoseconds < kLongJob) return 1;
  const double share = nanoseconds / threads;
  return static_cast<Index>(
      std::clamp(share / kLongestTask, std::clamp(share / kShortestTask, 1.0, 16.0), 1e6));
}

// Hands one thread its tasks.
class Tasks {
 public:
  virtual bool next(Index& task) = 0;

 protected:
  ~Tasks() = default;
};

struct Routine {
  void (*run)(const void* context, int thread, Tasks& tasks);
  const void* context;
};

// A line that another core wrote can take 200 ns to arrive, so a job is one line, and names the
// others that a worker will need, to be fetched side by side.
struct Job {
  Routine helper;
  const void* wanted_soon[2];
  std::int32_t count;
  bool is_long;  // worth waking a worker for, and worth moving tasks to a thread that is done
};

// Runs every task, by `own` on the caller (thread 0) and by the job's helper on up to `threads - 1`
// workers. Each has the same share as last time, whose data it still has in its cache. The caller
// works alone if the pool is busy. The first exception stops the rest and is rethrown.
void run_job(const Job& job, Routine own, int threads);

// A ceiling over every runtime's own thread count.
void set_thread_limit(int threads);
int thread_limit();

// Counts the forks that led to this process.
int fork_generation();

// While it lives, its thread counts as taking a core, which the pool then leaves to it.
class BusyCaller {
 public:
  BusyCaller();
  BusyCaller(const BusyCaller&) = delete;
  BusyCaller& operator=(const BusyCaller&) = delete;
  ~BusyCaller();
};

}  // namespace xrt
