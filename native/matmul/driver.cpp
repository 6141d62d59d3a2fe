#include "matmul/driver.h"

#include <array>
#include <cstring>

namespace xrt {

MatmulTypes link_types(const Record& record) {
  return {record["a"].as<DType>(), record["b"].as<DType>(), record["sum"].as<DType>(),
          record["encoding"].as<Encoding>()};
}

void MatmulDriver::multiply(const BlockJob& job, MatmulScratch& scratch) const {
  const Index total_k = job.a.k.size();
  for (Index r = 0; total_k == 0 && r < job.rows; ++r) {
    std::memset(job.sums.data + r * job.sums.row, 0, job.cols * sum_item_);
  }
  KRun runs[kKBlock];
  for (Index first_k = 0; first_k < total_k; first_k += kKBlock) {
    const Index k = std::min(kKBlock, total_k - first_k);
    Block a{job.a.data, job.a.row_stride, a_item_};
    KRun* runs_end = runs;
    const auto add_run = [&](Index offset, Index length) {
      *runs_end++ = {offset, offset + length * a_item_};
    };
    if (job.method.packs_a) {
      a = copy_a(job, first_k, k, scratch.a);
      add_run(0, k);
    } else if (job.a.source == nullptr) {
      job.a.k.for_each_run(first_k, k, add_run);
    }
    PanelJob panel{.sums = job.sums,
                   .a = a,
                   .b = {},
                   .runs = runs,
                   .runs_end = runs_end,
                   .rows = job.rows,
                   .k = k,
                   .cols = 0,
                   .start = first_k == 0 ? Start::zero : Start::add,
                   .prefetches_a = job.method.prefetches_a,
                   .upcoming = nullptr,
                   .upcoming_bytes = 0,
                   .post_ops = first_k + k == total_k ? job.post_ops : nullptr,
                   .first_col = 0,
                   .row_pointers = nullptr,
                   .zeros = job.zeros,
                   .cold = first_k + k == total_k ? job.cold : nullptr};
    if (job.a.source != nullptr) job.a.source->present(first_k, runs, panel, scratch.a);
    if (kernel_.pack_a != nullptr) {
      std::byte* packed = scratch.packed_a.reserve(job.rows * kernel_.packed_a_pitch);
      kernel_.pack_a(panel, packed);
      panel.a = {packed, kernel_.packed_a_pitch, 0};
      panel.prefetches_a = false;
    }
    if (job.method.b == BAccess::bands) panel.first_col = multiply_in_bands(job, first_k, panel, scratch.b);
    for (; panel.first_col < job.cols; panel.first_col += kernel_.nr) {
      panel.cols = std::min<Index>(kernel_.nr, job.cols - panel.first_col);
      panel.sums.data = job.sums.data + panel.first_col * sum_item_;
      if (job.method.b == BAccess::packed) {
        panel.b = kernel_.locate(
            job.b.block.data, {job.b.packed_k, job.b.packed_n, first_k, job.b.first_col + panel.first_col});
      } else {
        find_strided_panel(job, first_k, panel, scratch.b);
      }
      if (job.method.prefetches_b && job.method.b == BAccess::packed) find_next_panel(job, first_k, panel);
      kernel_.run(panel);
      panel.prefetches_a = false;  // the first panel has brought it in
    }
  }
}

void MatmulDriver::multiply_stack(SmallProduct first, const SmallProduct& second, Index count, Index m,
                                  Index k, Index n) const {
  const KRun run{0, k * a_item_};
  PanelJob panel{.sums = {},
                 .a = first.a,
                 .b = first.b,
                 .runs = &run,
                 .runs_end = &run + 1,
                 .rows = m,
                 .k = k,
                 .cols = n,
                 .start = Start::zero,
                 .prefetches_a = false,
                 .upcoming = nullptr,
                 .upcoming_bytes = 0,
                 .post_ops = &first.ops,
                 .first_col = 0,
                 .row_pointers = nullptr};
  const auto blocks_of = [](auto& a, auto& b, auto& ops) {
    return std::array{&a, &b, &ops.out, &ops.scale, &ops.addends[0], &ops.addends[1]};
  };
  const auto moving = blocks_of(panel.a, panel.b, first.ops);
  const auto next = blocks_of(second.a, second.b, second.ops);
  std::array<Index, 6> steps{};
  for (std::size_t i = 0; i < steps.size(); ++i) steps[i] = next[i]->data - moving[i]->data;
  for (; count > 0; --count) {
    kernel_.run(panel);
    for (std::size_t i = 0; i < steps.size(); ++i) moving[i]->data += steps[i];
  }
}

Block MatmulDriver::copy_a(const BlockJob& job, Index first_k, Index k, Buffer& scratch) const {
  // An odd number of cache lines, so that the rows fall into different sets of the cache.
  const Index pitch = round_up(k * a_item_, kCacheLine) | kCacheLine;
  const Block dense{scratch.reserve(job.rows * pitch), pitch, a_item_};
  const Copier& copier = backend_.copier(a_item_);
  const KAxes& axes = job.a.k;
  Index done = 0;
  if (axes.run_length() >= std::min(kShortestRun, axes.size())) {
    axes.for_each_run(first_k, k, [&](Index offset, Index length) {
      copier.copy({dense.data + done * a_item_, pitch, a_item_},
                  {job.a.data + offset, job.a.row_stride, axes.stride()}, job.rows, length);
      done += length;
    });
    return dense;
  }
  Index offsets[kKBlock];
  axes.for_each_run(first_k, k, [&](Index offset, Index length) {
    for (Index i = 0; i < length; ++i) offsets[done++] = offset + i * axes.stride();
  });
  copier.gather(dense, {job.a.data, job.a.row_stride, 0}, offsets, job.rows, k);
  return dense;
}

// The next is this block's next panel; or its first, for the next block of K; or the next job's first.
void MatmulDriver::find_next_panel(const BlockJob& job, Index first_k, PanelJob& panel) const {
  const MatrixB& b = job.b;
  PanelPosition next{b.packed_k, b.packed_n, first_k, b.first_col + panel.first_col + kernel_.nr};
  std::byte* matrix = b.block.data;
  if (panel.first_col + kernel_.nr >= job.cols) {
    const bool has_more_k = first_k + panel.k < job.a.k.size();
    next.first_k = has_more_k ? first_k + panel.k : 0;
    if (has_more_k || b.next_matrix != nullptr) next.first_col = b.first_col;
    if (!has_more_k && b.next_matrix != nullptr) matrix = b.next_matrix;
  }
  const bool exists = next.first_col < b.packed_n;
  panel.upcoming = exists ? kernel_.locate(matrix, next).data : nullptr;
  panel.upcoming_bytes = exists ? kernel_.packed_bytes(panel.k, kernel_.nr) : 0;
}

void MatmulDriver::find_strided_panel(const BlockJob& job, Index first_k, PanelJob& panel,
                                      Buffer& scratch) const {
  const Block& b = job.b.block;
  const Block strided{b.data + first_k * b.row + panel.first_col * b.col, b.row, b.col};
  // The kernel reads whole vectors. They may pass the end of a row only as far as later rows or matrices
  // reach.
  const Index excess = (padded_cols(kernel_, panel.cols) - panel.cols) * b_item_;
  const bool stays_inside =
      excess == 0 || excess <= (job.a.k.size() - first_k - panel.k) * b.row + job.b.spare_bytes;
  if (job.method.b != BAccess::per_panel && stays_inside) {
    panel.b = strided;
    return;
  }
  panel.b =
      kernel_.locate(scratch.reserve(kernel_.packed_bytes(panel.k, panel.cols)), {panel.k, panel.cols, 0, 0});
  kernel_.pack(backend_, panel.b, strided, panel.k, panel.cols);
}

// With few rows the time goes to reading b, which is quickest along its rows. So this takes a few rows of b
// across all the whole panels, and then the next few. Sums resume from band to band, so their bits are those
// of a single pass. Returns the number of columns done.
Index MatmulDriver::multiply_in_bands(const BlockJob& job, Index first_k, const PanelJob& whole,
                                      Buffer& scratch) const {
  const Index band_rows = round_up(12, kernel_.kr);
  const Index cols = job.cols / kernel_.nr * kernel_.nr;
  const bool adds = whole.start == Start::add;
  const Block sums =
      adds ? Block{scratch.reserve(job.rows * cols * sum_item_), cols * sum_item_, sum_item_} : job.sums;
  const Block& b = job.b.block;
  KRun run{};
  PanelJob band = whole;
  band.runs = &run;
  band.runs_end = &run + 1;
  const Index widest = job.rows == 1 ? kernel_.lone_row_nr : kernel_.nr;
  band.prefetches_a = false;
  band.upcoming_bytes = job.method.prefetches_b ? kLikeThisPanel : 0;
  band.sums = sums;
  band.b = b;
  for (Index k = 0; k < whole.k; k += band_rows) {
    band.k = std::min(band_rows, whole.k - k);
    band.start = k == 0 ? Start::zero : Start::resume;
    run.begin = whole.runs->begin + k * a_item_;
    run.end = run.begin + band.k * a_item_;
    band.b.data = b.data + (first_k + k) * b.row;
    band.sums.data = sums.data;
    for (Index col = 0; col < cols; col += band.cols) {
      band.cols = col + widest <= cols ? widest : kernel_.nr;
      band.upcoming = band.b.data + band_rows * b.row;
      kernel_.run(band);
      band.b.data += band.cols * b_item_;
      band.sums.data += band.cols * sum_item_;
    }
  }
  const Reducer& sum = backend_.reducers[static_cast<int>(Combine::sum)][static_cast<int>(kernel_.types.sum)];
  for (Index r = 0; adds && r < job.rows; ++r)
    sum.merge(job.sums.data + r * job.sums.row, sums.data + r * sums.row, cols);
  return cols;
}

void MatmulDriver::copy_pieces(decltype(MatmulKernel::pack) copy, std::byte* packed, const Block& b, Index k,
                               Index n, Index begin, Index end) const {
  const Index k_blocks = ceil_div(k, kKBlock);
  for (Index piece = begin; piece < end; ++piece) {
    const Index first_col = (k_blocks == 1 ? piece : piece / k_blocks) * kernel_.nr;
    const Index first_k = (k_blocks == 1 ? 0 : piece % k_blocks) * kKBlock;
    copy(backend_, kernel_.locate(packed, {k, n, first_k, first_col}),
         {b.data + first_k / kernel_.kr * kernel_.b_rows * b.row + first_col * b.col, b.row, b.col},
         std::min(kKBlock, k - first_k), std::min<Index>(kernel_.nr, n - first_col));
  }
}

}  // namespace xrt
