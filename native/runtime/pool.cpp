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
  int threads = 0;
  Job job{};
  alignas(128) std::atomic<Index> taken{0};  // of its share, in a long job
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
  bool try_run(const Job& job, Routine own, int threads) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    threads = hire(threads);
    for (int t = 0; job.is_long && t < threads; ++t) seats_[t].taken.store(0, std::memory_order_relaxed);
    for (int t = 1; t < threads; ++t) post(seats_[t], job, threads);
    work(own, job, threads, 0, 0);
    for (int t = 1; t < threads; ++t) {
      // A worker that has not started yet is told not to.
      std::atomic<int>& state = seats_[t].state;
      int found = state.load(std::memory_order_acquire);
      if (found == kAsleep && seats_[t].threads == 0) work(own, job, threads, t, 0);
      if (found == kPosted && state.compare_exchange_strong(found, kIdle)) work(own, job, threads, t, 0);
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
  // One share, and in a long job then what is left of the others.
  class Share final : public Tasks {
   public:
    Share(Pool& pool, const Job& job, int threads, int first)
        : pool_(pool), job_(job), threads_(threads), seat_(first), seats_left_(job.is_long ? threads : 1) {}

    bool next(Index& task) override {
      for (; seats_left_ > 0 && !pool_.failed_.load(std::memory_order_relaxed); --seats_left_) {
        const Index k =
            job_.is_long ? pool_.seats_[seat_].taken.fetch_add(1, std::memory_order_relaxed) : done_++;
        const auto start = [&](int seat) { return (Index{job_.count} * seat + threads_ - 1) / threads_; };
        task = start(seat_) + k;
        if (task < start(seat_ + 1)) return true;
        seat_ = seat_ + 1 == threads_ ? 0 : seat_ + 1;
      }
      return false;
    }

   private:
    Pool& pool_;
    const Job& job_;
    int threads_, seat_, seats_left_;
    Index done_ = 0;
  };

  int hire(int threads) {
    try {
      for (; hired_ < threads; ++hired_) std::thread([this, thread = hired_] { serve(thread); }).detach();
    } catch (const std::system_error&) {
      return hired_;  // the system has no more threads to give
    }
    return threads;
  }

  // Waking a worker takes longer than a short job, so it pays only when such jobs come in a stream.
  void post(Seat& seat, const Job& job, int threads) {
    seat.job = job;
    seat.threads = threads;
    if (!job.is_long && seat.state.load(std::memory_order_relaxed) == kAsleep) {
      const auto now = std::chrono::steady_clock::now();
      if (now - std::exchange(last_alone_, now) > kSpinTime) {
        seat.threads = 0;
        return;
      }
    }
    if (seat.state.exchange(kPosted) == kAsleep) seat.state.notify_one();
  }

  void work(Routine routine, const Job& job, int threads, int seat, int thread) {
    try {
      Share share(*this, job, threads, seat);
      routine.run(routine.context, thread, share);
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
    Seat& seat = seats_[thread];
    std::atomic<int>& state = seat.state;
    for (;;) {
      const bool posted =
          spin_until([&] { return state.load(std::memory_order_relaxed) == kPosted; }, kSpinTime);
      int expected = posted ? kPosted : kIdle;
      if (!state.compare_exchange_strong(expected, posted ? kWorking : kAsleep)) continue;
      if (posted) {
        __builtin_prefetch(seat.job.helper.context);
        for (const void* start : seat.job.wanted_soon) {
          for (int line = 0; line < 5; ++line)
            __builtin_prefetch(static_cast<const char*>(start) + 64 * line);
        }
        work(seat.job.helper, seat.job, seat.threads, thread, thread);
        state.store(kIdle, std::memory_order_release);
      } else {
        state.wait(kAsleep);
      }
    }
  }

  Seat seats_[kMostThreads];
  alignas(128) std::atomic<bool> taken_{false};
  int hired_ = 1;
  std::chrono::steady_clock::time_point last_alone_;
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

void run_job(const Job& job, Routine own, int threads) {
  if (threads > 1) threads -= busy_callers.load(std::memory_order_relaxed) - own_busy_calls;
  threads = std::min(threads, job.count);
  if (threads > 1 && pool->try_run(job, own, threads)) return;
  struct All final : Tasks {
    bool next(Index& task) override { return (task = done++) < count; }
    Index done = 0, count = 0;
  } all;
  all.count = job.count;
  own.run(own.context, 0, all);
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
