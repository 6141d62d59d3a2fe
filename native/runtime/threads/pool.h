// The one thread pool of the process.
#pragma once

#include "runtime/threads/team.h"

namespace xrt {

inline constexpr int kMostThreads = 256;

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

// A cache line that another core wrote can take 200 ns to arrive. So a job fits in one line, and lists the
// other lines that a worker will need, which it then fetches all at once.
struct Job {
  Routine helper;
  const void* wanted_soon[2];
  std::int32_t count;
  bool wakes, balances;  // as in JobPlan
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
