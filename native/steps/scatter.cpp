// Writes rows at the positions that an index gives. Axes (update, ...); operands updates, index, target. The
// target's first stride is for its indexed axis.
#include <optional>

#include "runtime/call/execution.h"

namespace xrt {
namespace {

class ScatterStep final : public Step {
 public:
  ScatterStep(const Record& record, const Linker& linker) : Step(record, linker) {
    const Record options = record["options"];
    dtype_ = options["dtype"].as<DType>();
    if (!options["combine"].is_none()) combine_ = options["combine"].as<Combine>();
    length_ = options["length"].as<Reg>();
    fault_ = options["fault"].as<int>();
  }
  void run(Worker& self) const override;

 private:
  DType dtype_;
  std::optional<Combine> combine_;  // without one, an update replaces the old value
  Reg length_;
  int fault_;
};

template <class T>
T updated(std::optional<Combine> combine, T old, T value) {
  if (combine == Combine::min) return old < value || old != old ? old : value;
  if (combine == Combine::max) return old > value || old != old ? old : value;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if (combine == Combine::sum)
    return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(value));
  if (combine == Combine::prod)
    return static_cast<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(value));
  return value;
}

// Later updates must see earlier ones, so one thread makes them all.
void ScatterStep::run(Worker& self) const {
  const LoopNest& nest = self.bind(*this);
  const Axis updates = nest.axis(0);
  Axes inner = nest.axes(1, nest.rank());
  const Axis cols = inner.pop(nest.unit_axis());
  const Index rows = inner.size();
  const Index length = self.registers[length_];
  for_each_type(Numbers{}, [&]<class T>() {
    if (dtype_of<T> != dtype_) return;
    Index indices[kMaxRank]{};
    for (Index u = 0; u < updates.extent; ++u) {
      const Index wanted = *reinterpret_cast<const Index*>(nest.data(1) + u * updates.strides[1]);
      std::byte* target = nest.data(2) + checked_index(wanted, length, fault_) * updates.strides[2];
      for (Index r = 0; r < rows; ++r, inner.advance(indices)) {
        const std::byte* from = nest.data(0) + u * updates.strides[0] + inner.offset(indices, 0);
        std::byte* to = target + inner.offset(indices, 2);
        for (Index c = 0; c < cols.extent; ++c) {
          T& old = *reinterpret_cast<T*>(to + c * cols.strides[2]);
          old = updated(combine_, old, *reinterpret_cast<const T*>(from + c * cols.strides[0]));
        }
      }
    }
  });
}

const StepKind<ScatterStep> kind("scatter");

}  // namespace
}  // namespace xrt
