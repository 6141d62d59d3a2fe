// Consecutive steps that can run band by band, so that the wide results between them stay in cache.
//
// A band is some rows of one image of the last step's result. For each band, a thread runs every step on just
// the rows that the band needs. Those between the steps go to its own scratch, not to the arena. Windows
// overlap, so the scratch for a step that has them is a ring of rows, and what one band computed serves the
// next. Threads meet once for the whole group.
#pragma once

#include <span>

#include "bands/plan.h"
#include "runtime/program/step.h"

namespace xrt {

class BandGroup final : public Step {
 public:
  // From a `BandGroupRecord`, and all of the program's steps.
  BandGroup(const Record& record, const Linker& linker, std::span<const std::unique_ptr<Step>> steps);

  [[nodiscard]] std::size_t first_step() const { return first_step_; }
  [[nodiscard]] std::size_t size() const { return steps_.size(); }
  // In all images; or 0, if the steps should run whole.
  [[nodiscard]] Index bands(const Index* registers, const CpuInfo& cpu, const Team& team) const;
  void run(Worker& self) const override;

  static constexpr std::size_t kMostSteps = 4;

 private:
  class Runner;
  struct LinkRegisters {
    Reg rows, row_bytes, reach, stride, before;
  };

  std::size_t first_step_;
  std::span<const std::unique_ptr<Step>> steps_;
  int row_axis_;
  Index weight_bytes_;
  Reg picoseconds_;
  std::vector<LinkRegisters> links_;
};

}  // namespace xrt
