// The one thread pool of the process.
#pragma once

#include "kernels/machine_code.h"

namespace xrt {

inline constexpr int kMostThreads = 256;

struct Tasks {
  void (*run)(const void* context, int thread, Index task);
  const void* context;
  Index count;
};

// Runs every task, on the caller (thread 0) and up to `threads - 1` workers. Each thread starts on
// its own share, so that it meets the data that it had last time, and then helps the others. The
// caller works alone if the pool is busy. The first exception stops the rest and is rethrown.
void run_tasks(const Tasks& tasks, int threads);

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
