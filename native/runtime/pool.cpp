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
constexpr int kPatience = 128;  // pauses, before the caller looks whether a worker has begun at all

using Ticket = std::uint32_t;  // numbers a seat's jobs

// Each group has a line of its own, which as a rule only one thread writes.
struct Seat {
  alignas(128) std::atomic<Ticket> posted{0};
  int threads = 0;
  Job job{};
  alignas(128) std::atomic<Ticket> claimed{0};  // by the worker, or by a caller that is tired of waiting
  alignas(128) std::atomic<Ticket> finished{0};
  alignas(128) std::atomic<int> asleep{0};   // an int, which the system can wait on
  alignas(128) std::atomic<Index> taken{0};  // of its share, in a long job

  bool claim(Ticket ticket) {
    Ticket before = ticket - 1;
    return claimed.load(std::memory_order_relaxed) == before &&
           claimed.compare_exchange_strong(before, ticket);
  }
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

template <class Visit>
void each_shared_line(const Job& job, Visit visit) {
  visit(job.helper.context);
  for (const void* start : job.wanted_soon) {
    for (int line = 0; line < 5; ++line) visit(static_cast<const char*>(start) + 64 * line);
  }
}

class Pool {
 public:
  bool try_run(const Job& job, Routine own, int threads) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    threads = hire(threads);
    for (int t = 0; job.is_long && t < threads; ++t) seats_[t].taken.store(0, std::memory_order_relaxed);
    for (int t = 1; t < threads; ++t) calls_[t] = post(t, job, threads);
    work(own, job, threads, 0, 0);
    each_shared_line(job, fetch_to_write);  // or the next call would wait to write them
    int patience = job.is_long ? 0 : kPatience;
    for (int t = 1; t < threads; ++t) {
      const auto is_done = [&] { return seats_[t].finished.load(std::memory_order_acquire) == tickets_[t]; };
      for (; calls_[t] == Call::spinning && patience > 0 && !is_done(); --patience) spin_pause();
      if (calls_[t] != Call::left_asleep && is_done()) continue;
      if (calls_[t] == Call::left_asleep || seats_[t].claim(tickets_[t])) {
        work(own, job, threads, t, 0);
      } else {
        while (!spin_until(is_done, kSpinTime)) std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
    const std::exception_ptr error = failed_ ? std::exchange(error_, nullptr) : nullptr;
    if (error) failed_ = false;
    taken_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  enum class Call : std::uint8_t { left_asleep, woken, spinning };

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
  Call post(int thread, const Job& job, int threads) {
    Seat& seat = seats_[thread];
    if (!job.is_long && seat.asleep.load(std::memory_order_relaxed) != 0) {
      const auto now = std::chrono::steady_clock::now();
      if (now - std::exchange(last_alone_, now) > kSpinTime) return Call::left_asleep;
    }
    seat.job = job;
    seat.threads = threads;
    // A fence would wait for the line. Without one a worker may doze off unseen, which a short job can
    // afford.
    if (job.is_long) {
      seat.posted.store(++tickets_[thread]);
    } else {
      seat.posted.store(++tickets_[thread], std::memory_order_release);
    }
    if (seat.asleep == 0 || seat.asleep.exchange(0) == 0) return Call::spinning;
    seat.asleep.notify_one();
    return Call::woken;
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
    for (Ticket seen = 0;;) {
      if (!spin_until([&] { return seat.posted.load(std::memory_order_relaxed) != seen; }, kSpinTime)) {
        seat.asleep = 1;
        if (seat.posted == seen) seat.asleep.wait(1);
        seat.asleep = 0;
      }
      seen = seat.posted.load(std::memory_order_acquire);
      if (!seat.claim(seen)) continue;
      each_shared_line(seat.job, [](const void* line) { __builtin_prefetch(line); });
      work(seat.job.helper, seat.job, seat.threads, thread, thread);
      seat.finished.store(seen, std::memory_order_release);
    }
  }

  Seat seats_[kMostThreads];
  alignas(128) std::atomic<bool> taken_{false};
  int hired_ = 1;
  Ticket tickets_[kMostThreads]{};
  Call calls_[kMostThreads]{};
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
