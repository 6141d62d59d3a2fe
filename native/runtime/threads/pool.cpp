// Each worker watches a slot of its own, to which the caller posts a job. A job's tasks are cut into one
// share for each thread. A share is run by whoever claims it: as a rule its worker, but the caller if that
// worker is late or asleep. So a job never waits for a thread to start, and its cost grows only linearly with
// the threads.
#include "runtime/threads/pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "runtime/cpu/cpu.h"

namespace xrt {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(300);
constexpr int kPatience = 128;  // pauses, before the caller looks whether a worker has begun at all

using Ticket = std::uint32_t;  // numbers a slot's jobs

// Each group has a cache line of its own, which as a rule only one thread writes.
struct Slot {
  alignas(128) std::atomic<Ticket> posted{0};
  int threads = 0;
  Job job{};
  alignas(128) std::atomic<Ticket> claimed{0};  // by the worker, or by a caller that is tired of waiting
  alignas(128) std::atomic<Ticket> finished{0};
  alignas(128) std::atomic<int> asleep{0};   // an int, which the system can wait on
  alignas(128) std::atomic<Index> taken{0};  // of its share, in a job that balances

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
    threads = spawn(threads);
    post(job, threads);
    work(own, job, threads, 0, 0);
    each_shared_line(job, fetch_to_write);  // or the next call would wait to write them
    collect(job, own, threads);
    const std::exception_ptr error = failed_ ? std::exchange(error_, nullptr) : nullptr;
    if (error) failed_ = false;
    taken_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  enum class Posting : std::uint8_t { left_asleep, to_be_woken, spinning };

  // The tasks of one share, and in a job that balances then what is left of a few others.
  class Share final : public Tasks {
   public:
    Share(Pool& pool, const Job& job, int threads, int own)
        : pool_(pool), job_(job), threads_(threads), own_(own) {}

    bool next(Index& task) override {
      const int visits = shares_visited(threads_, job_.balances);
      for (; visit_ < visits && !pool_.failed_.load(std::memory_order_relaxed); ++visit_) {
        const int share = visit_ == 0 ? own_ : visited_share(own_, visit_, threads_);
        const Index first = start(share);
        const Index length = start(share + 1) - first;
        std::atomic<Index>& taken = pool_.slots_[share].taken;
        // Reading leaves the line with its owner, so a share that is done costs no write.
        if (visit_ > 0 && taken.load(std::memory_order_relaxed) >= length) continue;
        task = first + (job_.balances ? taken.fetch_add(1, std::memory_order_relaxed) : done_++);
        if (task < first + length) return true;
      }
      return false;
    }

   private:
    [[nodiscard]] Index start(int share) const {
      return (Index{job_.count} * share + threads_ - 1) / threads_;
    }

    Pool& pool_;
    const Job& job_;
    int threads_, own_, visit_ = 0;
    Index done_ = 0;
  };

  int spawn(int threads) {
    try {
      for (; spawned_ < threads; ++spawned_)
        std::thread([this, thread = spawned_.load()] { serve(thread); }).detach();
    } catch (const std::system_error&) {
      return spawned_;  // the system has no more threads to give
    }
    return threads;
  }

  // From the last worker to the first, so that a worker who sees its job can wake those after it.
  void post(const Job& job, int threads) {
    for (int t = 0; job.balances && t < threads; ++t) slots_[t].taken.store(0, std::memory_order_relaxed);
    std::optional<bool> wakes = job.wakes ? std::optional(true) : std::nullopt;
    for (int t = threads - 1; t > 0; --t) {
      Slot& slot = slots_[t];
      const bool is_asleep = slot.asleep.load(std::memory_order_relaxed) != 0;
      if (is_asleep && !wakes) wakes = short_jobs_come_in_a_stream();
      postings_[t] = !is_asleep ? Posting::spinning : *wakes ? Posting::to_be_woken : Posting::left_asleep;
      if (postings_[t] == Posting::left_asleep) continue;
      slot.job = job;
      slot.threads = threads;
      // Without a fence a worker may fall asleep unseen, and the caller then runs its share. A short job can
      // afford that better than the fence.
      if (job.wakes && t == 1) {
        slot.posted.store(++tickets_[t]);
      } else {
        slot.posted.store(++tickets_[t], std::memory_order_release);
      }
    }
    if (wakes.value_or(false)) wake_children(0, threads);
  }

  // Waking a worker takes longer than a short job, so it pays only if more are likely to follow.
  bool short_jobs_come_in_a_stream() {
    const auto now = std::chrono::steady_clock::now();
    return now - std::exchange(last_alone_, now) <= kSpinTime;
  }

  // Each wake is a system call, so threads share them out as a binary tree.
  void wake_children(int thread, int threads) {
    for (int child = 2 * thread + 1; child < std::min(2 * thread + 3, threads); ++child) {
      Slot& slot = slots_[child];
      if (slot.asleep != 0 && slot.posted != slot.claimed && slot.asleep.exchange(0) != 0)
        slot.asleep.notify_one();
    }
  }

  // Waits for the shares that workers have begun, and runs the others.
  void collect(const Job& job, Routine own, int threads) {
    for (int t = 2; t < threads; ++t) __builtin_prefetch(&slots_[t].finished);
    int patience = job.balances ? 0 : kPatience;
    for (int t = 1; t < threads; ++t) {
      const auto is_done = [&] { return slots_[t].finished.load(std::memory_order_acquire) == tickets_[t]; };
      for (; postings_[t] == Posting::spinning && patience > 0 && !is_done(); --patience) spin_pause();
      if (postings_[t] != Posting::left_asleep && is_done()) continue;
      if (postings_[t] == Posting::left_asleep || slots_[t].claim(tickets_[t])) {
        work(own, job, threads, t, 0);
      } else {
        while (!spin_until(is_done, kSpinTime)) std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
  }

  void work(Routine routine, const Job& job, int threads, int first, int thread) {
    try {
      Share share(*this, job, threads, first);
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
    Slot& slot = slots_[thread];
    for (Ticket seen = 0;;) {
      if (!spin_until([&] { return slot.posted.load(std::memory_order_relaxed) != seen; }, kSpinTime)) {
        slot.asleep = 1;
        if (slot.posted == seen) slot.asleep.wait(1);
        slot.asleep = 0;
      }
      seen = slot.posted.load(std::memory_order_acquire);
      wake_children(thread, spawned_.load(std::memory_order_relaxed));
      if (!slot.claim(seen)) continue;
      each_shared_line(slot.job, [](const void* line) { __builtin_prefetch(line); });
      work(slot.job.helper, slot.job, slot.threads, thread, thread);
      slot.finished.store(seen, std::memory_order_release);
    }
  }

  Slot slots_[kMostThreads];
  alignas(128) std::atomic<int> spawned_{1};
  alignas(128) std::atomic<bool> taken_{false};
  Ticket tickets_[kMostThreads]{};
  Posting postings_[kMostThreads]{};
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
