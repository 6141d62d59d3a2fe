#include "bands/plan.h"

#include <numeric>
#include <ranges>

#include "runtime/call/memory.h"

namespace xrt {
namespace {

constexpr Index kFewestPixels = 48;  // of a band, which reads all the weights

struct Footprint {
  Index bytes = 0;  // of the intermediates
  Index rows;       // of the first of them
};

Footprint footprint(std::span<const BandLink> links, Index rows) {
  Footprint total{0, rows};
  for (const BandLink& link : std::views::reverse(links)) {
    total.rows = std::min(link.rows_for(total.rows), link.rows);
    total.bytes += total.rows * link.row_bytes;
  }
  return total;
}

}  // namespace

Index plan_bands(const BandProblem& problem, const CpuInfo& cpu, const Team& team) {
  const auto& [links, images, rows, row_pixels, weight_bytes, nanoseconds] = problem;
  if (images == 0 || rows == 0 || row_pixels == 0 || weight_bytes > cpu.l2_bytes * 3 / 4) return 0;
  if (std::ranges::any_of(links, [](const BandLink& link) { return link.rows * link.row_bytes == 0; }))
    return 0;
  const Index threads = team.threads_for(nanoseconds);
  const Footprint whole = footprint(links, rows);
  const Index budget = cpu.l2_bytes / 2;
  // Where two threads' shares meet, their windows have rows in common. Whole steps would pass those from core
  // to core, which takes longer than for both to compute them, if they are few.
  const Index share = ceil_div(images * rows, threads);
  const bool shares_rows =
      share < rows && std::ranges::any_of(links, [](const BandLink& link) { return link.reach > 1; });
  if (shares_rows && 4 * footprint(links, share).rows * rows > 5 * share * whole.rows + 4 * rows) return 0;
  if (!shares_rows && images * whole.bytes <= threads * budget) return 0;
  if (std::min(share, rows) * row_pixels < kFewestPixels / (shares_rows ? 2 : 1)) return 0;

  const Footprint one = footprint(links, 1);
  const Index per_row = std::max<Index>(footprint(links, 2).bytes - one.bytes, 1);
  const Index height = std::max(1 + (budget - one.bytes) / per_row, ceil_div(kFewestPixels, row_pixels));
  const Index bands = ceil_div(rows, height);
  // With few bands, one more for some of the threads would keep the others waiting.
  const bool is_even = images * bands % threads == 0 || images * bands >= 16 * threads;
  return is_even ? bands : std::min(round_up(bands, threads / std::gcd(threads, images)), rows);
}

}  // namespace xrt
