#include "runtime/pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

#include "runtime/cpu.h"

namespace xrt {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(300);

enum State : int { kIdle, kAsleep, kPosted, kWorking };

struct alignas(128) Seat {
  std::atomic<int> state{kIdle};
  std::atomic<Index> next{0};
  Index end = 0;
  Tasks tasks{};
  int threads = 0;
};

std::atomic<int> most_threads{kMostThreads};
std::atomic<int> busy_callers{0};
thread_local int own_busy_calls = 0;
int generation = 0;

// Spins until `done()`, and gives up after `patience`.
template <class Done>
bool spin_until(Done done, std::chrono::steady_clock::duration patience) {
  std::chrono::steady_clock::time_point start{};
  for (int round = 0;; ++round) {
    for (int i = 0; i < 256; ++i) {
      if (done()) return true;
      spin_pause();
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) start = now;
    if (now - start > patience) return false;
    if (round > 0) std::this_thread::yield();
  }
}

class Pool {
 public:
  bool try_run(const Tasks& tasks, int threads) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    threads = hire(threads);
    for (int t = 0; t < threads; ++t) {
      Seat& seat = seats_[t];
      seat.next.store(tasks.count * t / threads, std::memory_order_relaxed);
      seat.end = tasks.count * (t + 1) / threads;
      seat.tasks = tasks;
      seat.threads = threads;
    }
    for (int t = 1; t < threads; ++t) {
      if (seats_[t].state.exchange(kPosted) == kAsleep) seats_[t].state.notify_one();
    }
    work(0);
    for (int t = 1; t < threads; ++t) {
      // A worker that has not started yet is told not to.
      std::atomic<int>& state = seats_[t].state;
      int expected = kPosted;
      if (state.compare_exchange_strong(expected, kIdle)) continue;
      while (!spin_until([&] { return state.load(std::memory_order_acquire) != kWorking; }, kSpinTime)) {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
    const std::exception_ptr error = failed_ ? std::exchange(error_, nullptr) : nullptr;
    if (error) failed_ = false;
    taken_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  int hire(int threads) {
    try {
      for (; hired_ < threads; ++hired_) std::thread([this, thread = hired_] { serve(thread); }).detach();
    } catch (const std::system_error&) {
      return hired_;  // the system has no more threads to give
    }
    return threads;
  }

  void work(int thread) {
    const Seat& own = seats_[thread];
    try {
      for (int i = 0; i < own.threads; ++i) {
        Seat& seat = seats_[thread + i < own.threads ? thread + i : thread + i - own.threads];
        while (seat.next.load(std::memory_order_relaxed) < seat.end &&
               !failed_.load(std::memory_order_relaxed)) {
          const Index task = seat.next.fetch_add(1, std::memory_order_relaxed);
          if (task < seat.end) own.tasks.run(own.tasks.context, thread, task);
        }
      }
    } catch (const std::exception&) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  [[noreturn]] void serve(int thread) {
    sigset_t asynchronous;
    sigfillset(&asynchronous);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&asynchronous, fault);
    pthread_sigmask(SIG_BLOCK, &asynchronous, nullptr);
    const DefaultFloatMode mode;
    std::atomic<int>& state = seats_[thread].state;
    for (;;) {
      const bool posted =
          spin_until([&] { return state.load(std::memory_order_relaxed) == kPosted; }, kSpinTime);
      int expected = posted ? kPosted : kIdle;
      if (!state.compare_exchange_strong(expected, posted ? kWorking : kAsleep)) continue;
      if (posted) {
        work(thread);
        state.store(kIdle, std::memory_order_release);
      } else {
        state.wait(kAsleep);
      }
    }
  }

  Seat seats_[kMostThreads];
  alignas(128) std::atomic<bool> taken_{false};
  int hired_ = 1;
  alignas(128) std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

// Never freed, so workers may outlive everything else. A forked child has no workers, and starts anew.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] {
    pool = new (pool) Pool;
    busy_callers = own_busy_calls;
    ++generation;
  });
  return new Pool;
}();

}  // namespace

void run_tasks(const Tasks& tasks, int threads) {
  if (threads > 1) threads -= busy_callers.load(std::memory_order_relaxed) - own_busy_calls;
  threads = static_cast<int>(std::min<Index>(threads, tasks.count));
  if (threads > 1 && pool->try_run(tasks, threads)) return;
  for (Index task = 0; task < tasks.count; ++task) tasks.run(tasks.context, 0, task);
}

void set_thread_limit(int threads) { most_threads = std::clamp(threads, 1, kMostThreads); }
int thread_limit() { return most_threads.load(std::memory_order_relaxed); }
int fork_generation() { return generation; }

BusyCaller::BusyCaller() {
  ++own_busy_calls;
  ++busy_callers;
}

BusyCaller::~BusyCaller() {
  --own_busy_calls;
  --busy_callers;
}

}  // namespace xrt
