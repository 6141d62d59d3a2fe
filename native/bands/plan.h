// Whether a group of steps runs by bands, and how high those are. It is a pure function of sizes, and no
// choice here changes a result's bits.
#pragma once

#include <span>

#include "runtime/cpu/cpu_info.h"
#include "runtime/threads/team.h"

namespace xrt {

// The result of one step, which the next step alone reads. Row r of that reads `reach` rows from
// `r * stride - before` on.
struct BandLink {
  Index rows, row_bytes;
  Index reach, stride, before;

  [[nodiscard]] Index rows_for(Index reader_rows) const { return (reader_rows - 1) * stride + reach; }
};

struct BandProblem {
  std::span<const BandLink> links;
  Index images, rows, row_pixels;  // of the last step's result
  Index weight_bytes;
  double nanoseconds;
};

// How many bands each image is cut into, or 0 if the steps should run whole, one after another.
Index plan_bands(const BandProblem& problem, const CpuInfo& cpu, const Team& team);

}  // namespace xrt
