// Stops the call if a search found something. Its one operand is an int64: the position, or else the largest
// value there is.
#include <limits>

#include "runtime/execution.h"

namespace xrt {
namespace {

class CheckStep final : public Step {
 public:
  CheckStep(const Record& record, const Linker& linker)
      : Step(record, linker), fault_(record["options"]["fault"].as<int>()) {}

  void run(Worker& self) const override {
    const Index position = *reinterpret_cast<const Index*>(self.address(accesses[0]));
    if (position != std::numeric_limits<Index>::max()) throw Fault(fault_, position, 0);
  }

 private:
  int fault_;
};

const StepKind<CheckStep> kind("check");

}  // namespace
}  // namespace xrt
