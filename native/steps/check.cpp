// Stops the call if a search found something. Its one operand is a bool, or an int64: the position, or else
// the largest value there is.
#include <limits>

#include "runtime/call/execution.h"

namespace xrt {
namespace {

class CheckStep final : public Step {
 public:
  CheckStep(const Record& record, const Linker& linker)
      : Step(record, linker),
        fault_(record["options"]["fault"].as<int>()),
        has_position_(record["options"]["has_position"].as<bool>()) {}

  void run(Worker& self) const override {
    const std::byte* found = self.address(accesses[0]);
    if (!has_position_) {
      if (*found != std::byte{0}) throw Fault(fault_, 0, 0);
      return;
    }
    const Index position = *reinterpret_cast<const Index*>(found);
    if (position != std::numeric_limits<Index>::max()) throw Fault(fault_, position, 0);
  }

 private:
  int fault_;
  bool has_position_;
};

const StepKind<CheckStep> kind("check");

}  // namespace
}  // namespace xrt
