#include "bands/group.h"

#include <stdexcept>

#include "runtime/call/execution.h"

namespace xrt {

// One thread's view of one call.
class BandGroup::Runner {
 public:
  Runner(const BandGroup& group, const Index* registers, const CpuInfo& cpu, const Team& team)
      : group_(group), count_(group.links_.size()) {
    for (std::size_t i = 0; i < count_; ++i) {
      const auto [rows, row_bytes, reach, stride, before] = group.links_[i];
      links_[i] = {registers[rows], registers[row_bytes], registers[reach], registers[stride],
                   registers[before]};
    }
    problem_ = {{links_, count_},          registers[group.shape[0]],
                registers[group.shape[1]], registers[group.shape[2]],
                group.weight_bytes_,       1e-3 * static_cast<double>(registers[group.picoseconds_])};
    bands_ = plan_bands(problem_, cpu, team);
  }
  Runner(const Runner&) = delete;

  [[nodiscard]] Index tasks() const { return problem_.images * bands_; }
  [[nodiscard]] double nanoseconds() const { return problem_.nanoseconds; }

  void run(Worker& worker, Index begin, Index end) {
    if (next_task_ < 0) lay_out_scratch(worker);
    for (Index task = begin; task < end; ++task) {
      if (task != next_task_ || task % bands_ == 0) std::fill_n(done_, kMostSteps, 0);
      next_task_ = task + 1;
      const auto row = [&](Index band) { return problem_.rows * band / bands_; };
      run_band(worker, task / bands_, row(task % bands_), row(task % bands_ + 1));
    }
  }

 private:
  void lay_out_scratch(Worker& worker) {
    Index offsets[kMostSteps];
    Index bytes = 0;
    Index rows = ceil_div(problem_.rows, bands_);
    for (std::size_t i = count_; i-- > 0;) {
      rows = std::min(links_[i].rows_for(rows), links_[i].rows);
      buffers_[i] = {worker.address(group_.accesses[i]), nullptr, 0, links_[i].reach > 1 ? rows : 0};
      offsets[i] = std::exchange(bytes, bytes + round_up(rows * links_[i].row_bytes, kCacheLine));
    }
    std::byte* scratch = worker.band_rows.reserve(bytes);
    for (std::size_t i = 0; i < count_; ++i) buffers_[i].scratch = scratch + offsets[i];
  }

  void run_band(Worker& worker, Index image, Index first_row, Index end_row) {
    // The rows that each step has yet to compute, from the last step back.
    std::pair<Index, Index> due[kMostSteps];
    due[count_] = {first_row, end_row};
    for (std::size_t i = count_; i-- > 0;) {
      const BandLink& link = links_[i];
      const auto [first, end] = due[i + 1];
      const Index top = first * link.stride - link.before;
      const Index low = std::clamp(top, buffers_[i].ring_rows > 0 ? done_[i] : 0, link.rows);
      due[i] = {low, first == end ? low : std::clamp(top + link.rows_for(end - first), low, link.rows)};
      if (first != end) done_[i] = due[i].second;
      buffers_[i].first_row = buffers_[i].ring_rows > 0 ? 0 : low;
    }
    for (std::size_t i = 0; i <= count_; ++i) {
      Band band{group_.row_axis_, image, due[i].first, 0, i > 0 ? buffers_[i - 1] : Band::Redirect{},
                buffers_[i]};
      const Index ring_rows = band.result.ring_rows;
      for (; band.first_row < due[i].second; band.first_row += band.rows) {
        band.rows = due[i].second - band.first_row;
        if (ring_rows > 0) {
          band.result.first_row = band.first_row / ring_rows * ring_rows;
          band.rows = std::min(band.rows, band.result.first_row + ring_rows - band.first_row);
        }
        worker.run_band(*group_.steps_[i], band, group_.first_step_ + i);
      }
    }
  }

  const BandGroup& group_;
  std::size_t count_;  // of links
  BandLink links_[kMostSteps]{};
  BandProblem problem_{};
  Index bands_;
  Band::Redirect buffers_[kMostSteps];
  Index done_[kMostSteps]{};  // the end of the rows that each ring holds
  Index next_task_ = -1;
};

BandGroup::BandGroup(const Record& record, const Linker& linker, std::span<const std::unique_ptr<Step>> steps)
    : Step(record, linker),
      first_step_(record["first_step"].as<int>()),
      row_axis_(record["row_axis"].as<int>()),
      weight_bytes_(record["weight_bytes"].as<Index>()),
      picoseconds_(record["picoseconds"].as<Reg>()),
      links_(record["links"].map([](const Record& link) {
        const auto field = [&](const char* name) { return link[name].as<Reg>(); };
        return LinkRegisters{field("rows"), field("row_bytes"), field("reach"), field("stride"),
                             field("before")};
      })) {
  if (links_.size() >= kMostSteps || first_step_ + links_.size() >= steps.size())
    throw std::invalid_argument("a group has too many steps");
  steps_ = steps.subspan(first_step_, links_.size() + 1);
}

Index BandGroup::bands(const Index* registers, const CpuInfo& cpu, const Team& team) const {
  return Runner(*this, registers, cpu, team).tasks();
}

void BandGroup::run(Worker& self) const {
  // Each thread runs the group from its start, and so has a runner of its own.
  Runner own(*this, self.registers, this_cpu, self.team);
  self.share_step(own.tasks(), own.nanoseconds(),
                  [&](Worker& worker, Index begin, Index end) { own.run(worker, begin, end); });
}

}  // namespace xrt
