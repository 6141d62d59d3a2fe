// Prepares what attention reads: it rotates new rows, and writes them after the rows of a cache.
//
// A step has several parts, such as queries, keys and values, which have nothing in common but a thread. They
// are one step since, for one token, starting a step takes longer than all their work.
#include "kernels/attention/rotary.h"
#include "runtime/call/execution.h"

namespace xrt {
namespace {

// Axes: (..., rows, features), with extents of its own. `xruntime/primitives/heads.py` explains the fields.
struct Part {
  Part(const Record& record, const Backend& backend)
      : shape(record["shape"].as_list<Reg>()),
        held(record["held"].as<Reg>()),
        length(record["length"].as<Reg>()),
        pairs(record["pairs"].as<Reg>()),
        out(record["out"].as<int>()),
        x(record["x"].as<int>()),
        cos(record["cos"].as_or(-1)),
        sin(record["sin"].as_or(-1)),
        past(record["past"].as_or(-1)),
        starts(record["starts"].as_or(-1)),
        interleaved(record["interleaved"].as<bool>()),
        per_feature(record["per_feature"].as<bool>()),
        item(item_size(record["dtype"].as<DType>())),
        copy(backend.copier(item).copy),
        rotate(cos < 0 ? nullptr : backend.kernel<RotaryKernel>("rotary", record["dtype"].as<DType>())) {}

  std::vector<Reg> shape;
  Reg held, length, pairs;
  int out, x, cos, sin, past, starts;  // positions among the operands, or -1
  bool interleaved, per_feature;
  Index item;
  decltype(Copier::copy) copy;
  RotaryKernel rotate;
};

// A part, with the sizes and addresses of one call. Its work is a list of the new rows of all its matrices.
class BoundPart {
 public:
  BoundPart(const Part& part, const LoopNest& nest, const Index* registers)
      : part_(part),
        nest_(nest),
        rows_(axis(nest.rank() - 2, registers)),
        features_(axis(nest.rank() - 1, registers)),
        held_(registers[part.held]),
        length_(registers[part.length]),
        pairs_(registers[part.pairs]) {
    for (int i = 0; i < nest.rank() - 2; ++i) matrices_.push(axis(i, registers));
  }

  [[nodiscard]] Index bytes() const {
    return matrices_.size() * (copies_past() ? length_ : rows_.extent) * features_.extent * part_.item;
  }

  // Does the part's work from `begin / shares` of it to `end / shares`.
  void run(Index begin, Index end, Index shares) const {
    const Index units = std::max<Index>(rows_.extent, 1);  // a cache is written even if nothing is new
    const Index total = features_.extent == 0 || length_ == 0 ? 0 : matrices_.size() * units;
    const auto unit_at = [&](Index share) {
      return total / shares * share + total % shares * share / shares;
    };
    const Index first = unit_at(begin);
    Index left = unit_at(end) - first;
    if (left == 0) return;
    Index matrix[kMaxRank];
    matrices_.unravel(first / units, matrix);
    for (Index row = first % units; left > 0; row = 0, matrices_.advance(matrix)) {
      const Index count = std::min(left, units - row);
      const Index start = start_in(matrix);
      if (row == 0 && part_.past >= 0) write_around(matrix, start);
      if (rows_.extent > 0) write_new(matrix, start, row, count);
      left -= count;
    }
  }

 private:
  [[nodiscard]] Axis axis(int position, const Index* registers) const {
    return {registers[part_.shape[position]], nest_.axis(position).strides};
  }
  [[nodiscard]] Block view(int operand, const Index* matrix, Index row, Index feature = 0) const {
    const Block whole{nest_.data(operand), rows_.strides[operand], features_.strides[operand]};
    return {whole.data + matrices_.offset(matrix, operand) + row * whole.row + feature * whole.col, whole.row,
            whole.col};
  }
  // A stream's cache is already where it belongs.
  [[nodiscard]] bool copies_past() const {
    return part_.past >= 0 && nest_.data(part_.past) != nest_.data(part_.out);
  }

  [[nodiscard]] Index start_in(const Index* matrix) const {
    if (part_.starts < 0) return held_;
    const Index given = *reinterpret_cast<const Index*>(view(part_.starts, matrix, 0).data);
    return std::clamp<Index>(given, 0, length_ - rows_.extent);
  }

  void write_around(const Index* matrix, Index start) const {
    const Index kept = std::min(start, held_);
    if (copies_past() && kept > 0)
      part_.copy(view(part_.out, matrix, 0), view(part_.past, matrix, 0), kept, features_.extent);
    for (const auto& [begin, end] : {std::pair{kept, start}, std::pair{start + rows_.extent, length_}}) {
      Index zero = 0;
      if (begin < end)
        part_.copy(view(part_.out, matrix, begin), {reinterpret_cast<std::byte*>(&zero), 0, 0}, end - begin,
                   features_.extent);
    }
  }

  void write_new(const Index* matrix, Index start, Index row, Index count) const {
    if (pairs_ > 0) {
      part_.rotate({view(part_.out, matrix, start + row), view(part_.x, matrix, row),
                    view(part_.cos, matrix, row), view(part_.sin, matrix, row), count, pairs_,
                    part_.interleaved, part_.per_feature});
    }
    if (const Index done = 2 * pairs_; done < features_.extent)
      part_.copy(view(part_.out, matrix, start + row, done), view(part_.x, matrix, row, done), count,
                 features_.extent - done);
  }

  const Part& part_;
  const LoopNest& nest_;
  Axes matrices_;
  Axis rows_, features_;
  Index held_, length_, pairs_;
};

class HeadsStep final : public Step {
 public:
  HeadsStep(const Record& record, const Linker& linker)
      : Step(record, linker),
        parts_(
            record["options"]["parts"].map([&](const Record& part) { return Part(part, linker.backend); })) {}

  void run(Worker& self) const override {
    constexpr Index kShareBytes = 8 << 10;
    constexpr Index kMostShares = 1 << 20;
    constexpr double kNanosecondsPerByte = 0.08;
    const LoopNest& nest = self.bind(*this);
    const Index* registers = self.registers;
    Index bytes = 0;
    for (const Part& part : parts_) bytes += BoundPart(part, nest, registers).bytes();
    const Index shares = std::min(bytes / kShareBytes + 1, kMostShares);
    self.share_step(shares, kNanosecondsPerByte * static_cast<double>(bytes),
                    [&](Worker&, Index begin, Index end) {
                      for (const Part& part : parts_)
                        BoundPart(part, nest, registers).run(begin, end, shares);
                    });
  }

 private:
  std::vector<Part> parts_;
};

const StepKind<HeadsStep> kind("heads");

}  // namespace
}  // namespace xrt
