// A program is immutable and shared. Everything that changes from call to call is in an execution.
#pragma once

#include <chrono>
#include <memory>

#include "runtime/cursor.h"
#include "runtime/pool.h"
#include "runtime/step.h"

namespace xrt {

// An input or an output.
struct External {
  std::vector<Reg> shape;
  Reg strides;  // the first of as many
  Reg fits;     // 0 if the program cannot step through those strides, and needs a dense copy
};

// An input's element that decides a size.
struct Element {
  Reg out;
  int input;
  Index position;
};

struct Program {
  int inputs = 0;
  std::vector<External> externals;  // the inputs, then the outputs
  std::vector<Element> elements;
  std::vector<Index> registers;              // their first values
  std::vector<SizeInstruction> shape_code;   // guards, sizes and the arena's plan
  std::vector<SizeInstruction> stride_code;  // what depends on the arrays' strides too
  Reg arena_bytes = 0;
  Reg picoseconds = 0;          // a rough cost of a call
  bool works_in_place = false;  // its one output may be one of its inputs
  std::vector<std::shared_ptr<Step>> steps;
};

// One thread's scratch.
struct alignas(128) Worker {
  Cursor cursor;
  Tiling tiling;
  Operands operands;
  Buffer left, right, product, values;
};

class Execution {
 public:
  void run(const Program& program);

  Worker& worker(int thread) { return *workers_[thread]; }

  // Calls `body(worker, begin, end)` on ranges that cover [0, count), which take `nanoseconds` in all.
  template <class Body>
  void share(Index count, double nanoseconds, Body body) {
    const int wanted = threads_for(nanoseconds, threads);
    if (count == 0) return;
    if (count == 1 || (wanted == 1 && nanoseconds < kLongestTask)) return body(worker(0), Index{0}, count);
    const auto enough = static_cast<Index>(std::min(nanoseconds / kLongestTask, 1e6)) / wanted + 4;
    const Index tasks = std::min(count, enough * wanted);
    const auto task = [&, count, tasks](int thread, Index number) {
      if (thread == 0 && interrupt) poll();
      const auto bound = [&](Index n) { return count / tasks * n + count % tasks * n / tasks; };
      body(worker(thread), bound(number), bound(number + 1));
    };
    using Task = decltype(task);
    run_tasks({[](const void* context, int thread, Index number) {
                 (*static_cast<const Task*>(context))(thread, number);
               },
               &task, tasks},
              wanted);
  }

  std::vector<Index> registers;
  std::vector<std::byte*> bases;  // the externals, the arena, the registers
  Buffer arena;
  Buffer shared;  // scratch that all threads of a step see
  int threads = 1;
  void (*interrupt)() = nullptr;           // called now and then in a long run; it throws to stop it
  std::vector<double>* timings = nullptr;  // receives each step's seconds

 private:
  static constexpr double kLongestTask = 100e3;

  void poll();
  void bind(const Step& step);

  Operands operands_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::chrono::steady_clock::time_point next_poll_;
};

}  // namespace xrt
