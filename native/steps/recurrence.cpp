// A recurrent layer: every time step of every direction. It knows no cell. A time step is one or more phases,
// and a phase multiplies states by the weights of some gates, and then runs an elementwise loop on the sums.
//
// Threads either take whole sequences, and never meet, or share each phase's hidden units, so that each keeps
// its part of the weights in its own cache. A sum's bits are the driver's either way.
#include <array>
#include <stdexcept>

#include "matmul/driver.h"
#include "runtime/call/execution.h"
#include "tiling/untiled.h"

namespace xrt {
namespace {

constexpr int kMostGates = 4;
constexpr Index kMostRows = 96;  // that go through time together
// Whose sums are in cache together. It is a whole number of panels, and of a chain's strips.
constexpr Index kUnitsAtOnce = 128;
constexpr double kNanosecondsPerCachedByte = 0.005;  // of weights in a core's own cache
constexpr double kNanosecondsPerFarByte = 0.008;
constexpr double kNanosecondsPerSharedByte = 0.3;  // of a state that goes from core to core
constexpr double kNanosecondsBetweenInterrupts = 50e6;

struct Product {
  int state, first_gate, gates;
};

// Where a loop's operand is. One of the first three is not -1.
struct Place {
  int access, gate, state;
  bool is_next;
};

struct Phase {
  Phase(const Record& record, const Backend& backend)
      : products(record["products"].map([](const Record& item) {
          return Product{item["state"].as<int>(), item["first_gate"].as<int>(), item["gates"].as<int>()};
        })),
        places(record["places"].map([](const Record& item) {
          return Place{item["access"].as_or(-1), item["gate"].as_or(-1), item["state"].as_or(-1),
                       item["is_next"].as<bool>()};
        })),
        loop(link_loop(record["loop"], backend)) {
    for (const Product& product : products) gates += product.gates;
  }

  std::vector<Product> products;
  std::vector<Place> places;
  Loop loop;
  int gates = 0;  // in all its products
};

struct Direction {
  std::vector<Phase> phases;
  bool is_backward;
};

// Axes: time, direction, row and unit. Operands: the weights, whose last two axes are K and the gates' units;
// the first states; the last states; and those of the loops.
struct RecurrenceOptions {
  RecurrenceOptions(const Record& record, const Backend& backend)
      : backend(backend),
        driver(backend, link_types(record["types"])),
        directions(record["directions"].map([&](const Record& item) {
          return Direction{item["phases"].map([&](const Record& phase) { return Phase(phase, backend); }),
                           item["is_backward"].as<bool>()};
        })),
        gates(record["gates"].as<int>()),
        carried(record["carried"].as<int>()),
        states(record["states"].as<int>()),
        is_packed(record["is_packed"].as<bool>()) {
    if (gates > kMostGates) throw std::invalid_argument("a recurrent layer has at most four gates");
  }

  const Backend& backend;
  MatmulDriver driver;
  std::vector<Direction> directions;
  int gates;
  int carried, states;  // those beyond the carried ones only go from one phase to another
  bool is_packed;
};

// Some rows of one direction.
struct Sequences {
  Index direction, first_row, rows;
  int sharers = 1;  // the threads among which their units are divided
};

// The step, with the sizes and addresses of one call. Other threads read it on every time step, so it shares
// no cache line with the caller's variables.
class alignas(128) BoundRecurrence {
 public:
  BoundRecurrence(const RecurrenceOptions& options, Worker& self, const LoopNest& nest)
      : options_(options),
        kernel_(options.driver.kernel()),
        nest_(nest),
        registers_(self.registers),
        steps_(nest.axis(0).extent),
        directions_(nest.axis(1).extent),
        rows_(nest.axis(2).extent),
        units_(nest.axis(3).extent),
        item_(item_size(kernel_.types.sum)),
        pitch_(round_up(units_ * item_, kCacheLine) | kCacheLine),
        weight_bytes_(kernel_.packed_bytes(units_, options.gates * units_)) {
    const Index state_bytes = 2 * directions_ * options.states * rows_ * pitch_;
    states_ =
        self.execution.shared.reserve(state_bytes + (options.is_packed ? 0 : directions_ * weight_bytes_));
    weights_ = options.is_packed ? nest.data(0) : states_ + state_bytes;
  }

  void run(Worker& self) const {
    if (rows_ == 0 || units_ == 0) return;
    for (Index direction = 0; direction < directions_ && !options_.is_packed; ++direction) {
      options_.driver.pack(weights_ + direction * weight_bytes_, operand(0, 0, {direction, 0, 0}, 0), units_,
                           options_.gates * units_);
    }
    const Copier& copier = options_.backend.copier(static_cast<int>(item_));
    each_carried([&](int number, const Sequences& all) {
      copier.copy(state(number, 0, all, 0), operand(1 + number, 0, all, 0), rows_, units_);
    });
    run_steps(self);
    each_carried([&](int number, const Sequences& all) {
      copier.copy(operand(1 + options_.carried + number, 0, all, 0), state(number, steps_, all, 0), rows_,
                  units_);
    });
  }

 private:
  void each_carried(auto visit) const {
    for (Index direction = 0; direction < directions_; ++direction) {
      for (int number = 0; number < options_.carried; ++number) visit(number, Sequences{direction, 0, rows_});
    }
  }

  [[nodiscard]] bool stays_cached(int sharers) const {
    return weight_bytes_ / sharers <= this_cpu.l2_bytes * 3 / 4;
  }

  // Of one time step on one thread, if that has only its part of the weights to keep.
  [[nodiscard]] double nanoseconds(Index rows, int sharers) const {
    const auto bytes = static_cast<double>(weight_bytes_);
    const auto results = static_cast<double>(rows * units_);
    const double products = results * static_cast<double>(options_.gates * units_) * kernel_.nanoseconds;
    const double unhidden = rows > kernel_.mr ? 0.5 : 1;  // by prefetching
    double total = stays_cached(sharers) ? std::max(products, bytes * kNanosecondsPerCachedByte)
                                         : products + unhidden * bytes * kNanosecondsPerFarByte;
    for (const Phase& phase : options_.directions[0].phases) total += results * phase.loop.nanoseconds + 100;
    return total;
  }

  void run_steps(Worker& self) const {
    const Index threads = self.team.threads;
    const Index groups = round_up(ceil_div(rows_, kMostRows), ceil_div(threads, directions_));
    const Index group_rows = ceil_div(rows_, groups);
    const Index tasks = directions_ * ceil_div(rows_, group_rows);
    const double each = nanoseconds(group_rows, 1);

    const Team warm{self.team.threads, kNanosecondsPerWarmThread};
    const auto phases = static_cast<double>(options_.directions[0].phases.size());
    const auto sharers = static_cast<int>(
        std::min<Index>(warm.threads_for(nanoseconds(rows_, 1) / phases), units_ / kernel_.nr));
    if (sharers > 1 && rows_ <= kMostRows) {
      const double meeting =
          2 * kHandover + static_cast<double>(rows_ * units_ * item_) * kNanosecondsPerSharedByte;
      const double shared = nanoseconds(rows_, sharers) / sharers + phases * meeting;
      if (shared * static_cast<double>(directions_) < each * static_cast<double>(ceil_div(tasks, threads))) {
        self.team = {sharers, kNanosecondsPerWarmThread};
        return share_units(self, nanoseconds(rows_, 1));
      }
    }
    const double all = each * static_cast<double>(tasks);
    in_stretches(self, each, [&](Index begin, Index end) {
      self.share(tasks, all * static_cast<double>(end - begin), [&](Worker& worker, Index first, Index last) {
        for (Index task = first; task < last; ++task) {
          const Index first_row = task / directions_ * group_rows;
          const Sequences own{task % directions_, first_row, std::min(group_rows, rows_ - first_row)};
          for (Index step = begin; step < end; ++step) {
            for (const Phase& phase : options_.directions[own.direction].phases)
              run_phase(worker, phase, own, step, 0, units_);
          }
        }
      });
    });
  }

  // Each phase is a job of the pool, so a thread that is late or asleep holds up nothing.
  void share_units(Worker& self, double each) const {
    for (Index direction = 0; direction < directions_; ++direction) {
      const std::vector<Phase>& phases = options_.directions[direction].phases;
      const Sequences all{direction, 0, rows_, self.team.threads};
      in_stretches(self, each, [&](Index begin, Index end) {
        for (Index step = begin; step < end; ++step) {
          for (const Phase& phase : phases) {
            // A job that is not long keeps its shares whole, and so with the threads that hold their weights.
            self.share(ceil_div(units_, kernel_.nr),
                       std::min(each / static_cast<double>(phases.size()), steady_job(self.team)),
                       [this, &phase, all, step](Worker& worker, Index first, Index last) {
                         run_phase(worker, phase, all, step, first * kernel_.nr,
                                   std::min(last * kernel_.nr, units_));
                       });
          }
        }
      });
    }
  }

  static double steady_job(const Team& team) { return (kLongJob / 2 - 1) * team.threads; }

  // Covers the time steps with ranges, between which a long call can be interrupted.
  void in_stretches(const Worker& self, double each, auto body) const {
    const auto length = static_cast<Index>(kNanosecondsBetweenInterrupts / each) + 1;
    for (Index begin = 0; begin < steps_; begin += length) {
      if (begin > 0 && self.execution.interrupt != nullptr) self.execution.interrupt();
      body(begin, std::min(begin + length, steps_));
    }
  }

  // Odd steps go through the weights backwards, and so start with those that are still in cache.
  void run_phase(Worker& worker, const Phase& phase, const Sequences& own, Index step, Index begin,
                 Index end) const {
    const Index most = units_ % kernel_.nr == 0 ? kUnitsAtOnce : 4 * kUnitsAtOnce;
    const Index pieces = ceil_div(end - begin, most);
    for (Index piece = 0; piece < pieces; ++piece) {
      const Index first = begin + in_turn(piece, pieces, step) * most;
      run_units(worker, phase, own, step, first, std::min(most, end - first));
    }
  }

  static Index in_turn(Index position, Index count, Index step) {
    return step % 2 == 0 ? position : count - 1 - position;
  }

  void run_units(Worker& worker, const Phase& phase, const Sequences& own, Index step, Index first,
                 Index units) const {
    const Index time = options_.directions[own.direction].is_backward ? steps_ - 1 - step : step;
    // A gate's columns may start within a panel, which is then computed from its own start.
    const Index gate_bytes = (padded_cols(kernel_, units) + kernel_.nr) * item_;
    const Index pitch = round_up(options_.gates * gate_bytes, kCacheLine) | kCacheLine;
    std::byte* scratch = worker.sums.reserve(own.rows * pitch);
    std::array<std::byte*, kMostGates> sums{};
    const BlockMethod method{.b = BAccess::packed,
                             .packs_a = false,
                             .prefetches_b = own.rows > kernel_.mr && !stays_cached(own.sharers)};
    const bool prefetches = rows_ * units_ > kUnitsAtOnce;  // the processor follows a short stride itself
    Index gates_done = 0;
    for (const Product& product : phase.products) {
      const Block from = state(product.state, step, own, 0);
      const MatrixA a{from.data, from.row, KAxes(units_, item_)};
      const bool are_joined = units == units_ && units < kUnitsAtOnce;
      const Index together = are_joined ? product.gates : 1;
      const Index count = are_joined ? 1 : product.gates;
      for (Index position = 0; position < count; ++position, gates_done += together) {
        if (prefetches) {
          const Index begin = ceil_div(own.rows * gates_done, phase.gates);
          const Index end = ceil_div(own.rows * (gates_done + together), phase.gates);
          prefetch(phase, time, {own.direction, own.first_row + begin, end - begin}, first, units);
        }
        const Index gate = product.first_gate + in_turn(position, count, step);
        const Index column = gate * units_ + first;
        const Index before = column % kernel_.nr;
        const Block to{scratch + gate * gate_bytes, pitch, item_};
        const MatrixB b = MatrixB::packed(weights_ + own.direction * weight_bytes_, units_,
                                          options_.gates * units_, column - before);
        options_.driver.multiply({to, a, b, own.rows, before + together * units, method, nullptr},
                                 worker.matmul);
        for (Index next = 0; next < together; ++next)
          sums[gate + next] = to.data + (before + next * units) * item_;
      }
    }
    run_loop(worker, phase, own.rows, units, [&](const Place& place) {
      if (place.access >= 0) return operand(place.access, time, own, first);
      if (place.gate >= 0) return Block{sums[place.gate], pitch, item_};
      return state(place.state, step + Index{place.is_next}, own, first);
    });
  }

  // The inputs and the output of a time step are far from the cache. They arrive during the products.
  void prefetch(const Phase& phase, Index time, const Sequences& part, Index first, Index units) const {
    asm volatile("");  // or GCC, which sees no effect in a prefetch, may drop the call
    for (const Place& place : phase.places) {
      if (place.access < 0 || nest_.axis(0).strides[place.access] == 0) continue;
      const Block block = operand(place.access, time, part, first);
      for (Index row = 0; row < part.rows && block.col == item_; ++row) {
        for (Index at = 0; at < units * item_; at += kCacheLine)
          __builtin_prefetch(block.data + row * block.row + at, 0, 2);
      }
    }
  }

  void run_loop(Worker& worker, const Phase& phase, Index rows, Index units, auto find) const {
    const Loop& loop = phase.loop;
    const auto count = static_cast<int>(phase.places.size());
    bool is_short = rows == 1;
    if (is_short) worker.frame.open_untiled(loop, units);
    for (int k = 0; k < count && is_short; ++k) {
      const Block row = find(phase.places[k]);
      is_short = !needs_buffer(loop.operands[k], row.col);
      bind_untiled(worker.frame, loop, k, row, units, false);
    }
    if (is_short) return run_untiled_stages(worker.frame, loop, units);
    LoopNest& block = worker.block;
    block.resize(2, count);
    block.extent(0) = rows;
    block.extent(1) = units;
    for (int k = 0; k < count; ++k) {
      const Block part = find(phase.places[k]);
      block.data(k) = part.data;
      block.stride(0, k) = part.row;
      block.stride(1, k) = part.col;
    }
    worker.run_epilogue(loop, block, registers_);
  }

  [[nodiscard]] Block operand(int number, Index time, const Sequences& own, Index unit) const {
    const auto stride = [&](int axis) { return nest_.axis(axis).strides[number]; };
    const Index offset =
        time * stride(0) + own.direction * stride(1) + own.first_row * stride(2) + unit * stride(3);
    return {nest_.data(number) + offset, stride(2), stride(3)};
  }

  // As it is before that step. There are two of each, since a step reads all units and writes some.
  [[nodiscard]] Block state(int number, Index step, const Sequences& own, Index unit) const {
    const Index matrix = (own.direction * options_.states + number) * 2 + step % 2;
    return {states_ + (matrix * rows_ + own.first_row) * pitch_ + unit * item_, pitch_, item_};
  }

  const RecurrenceOptions& options_;
  const MatmulKernel& kernel_;
  const LoopNest& nest_;
  const Index* registers_;
  Index steps_, directions_, rows_, units_;
  Index item_, pitch_;
  Index weight_bytes_;  // of one direction
  std::byte *states_ = nullptr, *weights_ = nullptr;
};

class RecurrenceStep final : public Step {
 public:
  RecurrenceStep(const Record& record, const Linker& linker)
      : Step(record, linker), options_(record["options"], linker.backend) {}
  void run(Worker& self) const override { BoundRecurrence(options_, self, self.bind(*this)).run(self); }

 private:
  RecurrenceOptions options_;
};

const StepKind<RecurrenceStep> kind("recurrence");

}  // namespace
}  // namespace xrt
