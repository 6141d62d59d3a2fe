#include "runtime/panels.h"

#include <algorithm>
#include <cstring>

namespace xrt {

void Panels::pack(std::byte* packed, Block b, Index depth, Index cols, Index begin, Index end) const {
  const Index blocks = ceil_div(depth, kDepthBlock);
  for (Index part = begin; part < end; ++part) {
    const Index first = (blocks == 1 ? part : part / blocks) * width_;
    const Index k = (blocks == 1 ? 0 : part % blocks) * kDepthBlock;
    const Index count = std::min(width_, cols - first);
    const Index rows = std::min(kDepthBlock, depth - k);
    std::byte* start = packed + first * item_ * depth + k * pitch(count);
    // Stale bytes in the padding could be subnormal, which is slow.
    if (pitch(count) > count * item_) std::memset(start, 0, packed_bytes(rows, count));
    backend_.copier(item_).copy({start, pitch(count), item_},
                                {b.data + k * b.row + first * b.col, b.row, b.col}, rows, count);
  }
}

// With few rows the time goes to reading b, which is quickest along its rows. Sums resume from band
// to band, so their bits are those of a single pass.
void Panels::multiply_in_bands(const PanelProduct& whole, Block b, Index cols, Buffer& spare) const {
  constexpr Index kBand = 12;
  const Index bytes = cols * item_;
  const Block sums =
      whole.start == Start::add ? Block{spare.reserve(whole.rows * bytes), bytes, item_} : whole.c;
  PanelProduct job = whole;
  job.cols = width_;
  for (Index k = 0; k < whole.depth; k += kBand) {
    job.a.data = whole.a.data + k * item_;
    job.depth = std::min(kBand, whole.depth - k);
    job.start = k == 0 ? Start::zero : Start::resume;
    for (Index at = 0; at < bytes; at += backend_.panel_bytes) {
      job.b = {b.data + k * b.row + at, b.row, item_};
      job.c = {sums.data + at, sums.row, item_};
      backend_.for_floats(item_).multiply(job);
    }
  }
  const Reducer& sum = backend_.reducers[static_cast<int>(Combine::sum)]
                                        [static_cast<int>(item_ == 4 ? DType::float32 : DType::float64)];
  for (Index r = 0; whole.start == Start::add && r < whole.rows; ++r) {
    sum.merge(whole.c.data + r * whole.c.row, sums.data + r * bytes, cols);
  }
}

void Panels::multiply(Block c, Block a, const Right& b, Index rows, Index depth, Index cols, Buffer& left,
                      Buffer& right, const Finish& finish) const {
  if (depth == 0) {
    for (Index r = 0; r < rows; ++r) std::memset(c.data + r * c.row, 0, cols * item_);
  }
  // Rows that lie a large power of two apart would evict each other between one panel and the next.
  const bool pack_left = a.col != item_ || (a.row % 8192 == 0 && rows > 32 && cols > 2 * width_);
  for (Index k = 0; k < depth; k += kDepthBlock) {
    const Index block = std::min(kDepthBlock, depth - k);
    PanelProduct job{c, {a.data + k * a.col, a.row, a.col}, {},    rows,    block,
                     0, k > 0 ? Start::add : Start::zero,   false, nullptr, 0,
                     {}};
    if (pack_left) {
      const Index apart = pitch(block) | kCacheLine;
      const Block compact{left.reserve(rows * apart), apart, item_};
      backend_.copier(item_).copy(compact, job.a, rows, block);
      job.a = compact;
    }
    Index first = 0;
    if (finish.out.data == nullptr && goes_in_bands(b, rows, cols)) {
      first = cols / width_ * width_;
      multiply_in_bands(job, {b.block.data + k * b.block.row, b.block.row, item_}, first, right);
    }
    for (; first < cols; first += width_) {
      job.cols = std::min(width_, cols - first);
      job.c.data = c.data + first * item_;
      if (finish.out.data != nullptr && k + block == depth) {
        job.finish = finish;
        job.finish.out.data += first * item_;
        if (finish.addend.data != nullptr) job.finish.addend.data += first * item_;
      }
      job.a_is_cold = cold_.left && first == 0 && !pack_left && depth >= 64;
      if (b.packed_depth >= 0) {
        const auto start = [&](Index col, Index row) {
          return b.block.data + col * item_ * b.packed_depth +
                 row * pitch(std::min(width_, b.packed_cols - col));
        };
        const bool last = first + width_ >= cols;
        const bool wraps = last && k + block < depth;
        job.b = {start(first, k), pitch(std::min(width_, b.packed_cols - first)), item_};
        const bool more = cold_.right && (wraps || first + width_ < b.packed_cols);
        job.upcoming = !more ? nullptr : wraps ? start(0, k + block) : start(first + width_, last ? 0 : k);
        job.upcoming_bytes = more ? block * backend_.panel_bytes : 0;
      } else {
        job.b = {b.block.data + k * b.block.row + first * b.block.col, b.block.row, b.block.col};
        // A last vector may pass the end of its row, if later rows of b lie there.
        const Index excess = pitch(job.cols) - job.cols * item_;
        if (!are_few(rows) || job.b.col != item_ ||
            (excess > 0 && excess > (depth - k - block) * job.b.row)) {
          std::byte* panel = right.reserve(packed_bytes(block, width_));
          pack(panel, job.b, block, job.cols);
          job.b = {panel, pitch(job.cols), item_};
        }
      }
      backend_.for_floats(item_).multiply(job);
    }
  }
}

}  // namespace xrt
