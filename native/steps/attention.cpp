// Attention for a few queries at a time, so that their scores stay in cache.
#include <cstring>

#include "attention/scale.h"
#include "runtime/execution.h"
#include "runtime/panels.h"

namespace xrt {
namespace {

enum Position : std::uint8_t { kQueries, kKeys, kValues, kOut, kBias };

constexpr Index kScoreBytes = 24 << 10;

// Axes (..., queries, keys, depth, value depth); operands q, k, v, out, perhaps a bias, and the factors.
class AttentionStep final : public Step {
 public:
  AttentionStep(const Record& record, const Linker& linker) : Step(record, linker) {
    const Record options = record["options"];
    options_ = {&linker.backend, item_size(options["dtype"].as<DType>()), options["diagonal"].as_or<Reg>(-1),
                options["nan_as_zero"].as<bool>()};
    divides_ = options["divides"].as_list<std::uint8_t>();
  }
  void run(Worker& self) const override;

 private:
  struct {
    const Backend* backend;
    int item;
    Reg diagonal;  // or -1
    bool nan_as_zero;
  } options_{};
  std::vector<std::uint8_t> divides_;
};

void AttentionStep::run(Worker& self) const {
  const LoopNest& nest = self.bind(*this);
  const Backend& backend = *options_.backend;
  const Index item = options_.item;
  const int rank = nest.rank();
  const bool causal = options_.diagonal >= 0;
  // Heads that share their keys are just more queries, where the strides allow.
  Axes heads = nest.axes(0, causal ? rank - 4 : rank - 3);
  const bool shares_keys =
      heads.rank() > 0 && heads.back().strides[kKeys] == 0 && heads.back().strides[kValues] == 0;
  const Axis queries = causal ? nest.axis(rank - 4) : shares_keys ? heads.pop({}) : nest.unit_axis();
  const Axis keys = nest.axis(rank - 3);
  const Axis depth = nest.axis(rank - 2);
  const Axis width = nest.axis(rank - 1);
  if (heads.size() == 0 || queries.extent == 0 || width.extent == 0) return;

  const Panels panels(backend, item);
  const Scale scale(nest, divides_, item == 4 ? DType::float32 : DType::float64);
  const Copier& copier = backend.copier(item);
  const Index score_pitch = panels.pitch(keys.extent);
  const Index tiles =
      std::clamp<Index>(kScoreBytes / std::max<Index>(score_pitch, 1) / backend.product_rows, 2, 16);
  const Index block_rows = tiles * backend.product_rows;
  const Index blocks = ceil_div(queries.extent, block_rows);
  const double pairs =
      static_cast<double>(heads.size() * (queries.extent + 8)) * static_cast<double>(keys.extent + 8);
  const double nanoseconds =
      panels.nanoseconds(pairs * static_cast<double>(depth.extent + width.extent + 30));

  const std::byte* held[2] = {nullptr, nullptr};  // the keys and values that are packed
  self.share_step(heads.size() * blocks, nanoseconds, [&](Worker& worker, Index begin, Index end) {
    const Index key_bytes = round_up(panels.packed_bytes(depth.extent, keys.extent), kCacheLine);
    const bool pack_values = queries.extent > Index{3} * backend.product_rows;
    std::byte* packed =
        worker.values.reserve(key_bytes + (pack_values ? panels.packed_bytes(keys.extent, width.extent) : 0));
    const Index query_pitch = panels.pitch(depth.extent);
    const Index out_pitch = panels.pitch(width.extent);
    std::byte* scratch = worker.product.reserve(block_rows * (2 * score_pitch + out_pitch + query_pitch) +
                                                row_scratch_bytes(score_pitch));
    const Block scores{scratch, score_pitch, item};
    const Block dense_bias{scratch + block_rows * score_pitch, score_pitch, item};
    const Block result{scratch + 2 * block_rows * score_pitch, out_pitch, item};
    const Block scaled{result.data + block_rows * out_pitch, query_pitch, item};
    std::byte* softmax_scratch = scaled.data + block_rows * query_pitch;

    for (Index task = begin; task < end; ++task) {
      Index indices[kMaxRank];
      heads.unravel(task / blocks, indices);
      const Index first = task % blocks * block_rows;
      const Index rows = std::min(block_rows, queries.extent - first);
      const auto view = [&](int k, const Axis& row, const Axis& col) -> Block {
        return {nest.data(k) + heads.offset(indices, k) + first * queries.strides[k], row.strides[k],
                col.strides[k]};
      };
      const Block k = view(kKeys, depth, keys);
      Panels::Right v{view(kValues, keys, width)};
      if (std::exchange(held[0], k.data) != k.data) panels.pack(packed, k, depth.extent, keys.extent);
      if (pack_values) {
        if (std::exchange(held[1], v.block.data) != v.block.data) {
          panels.pack(packed + key_bytes, v.block, keys.extent, width.extent);
        }
        v = {{packed + key_bytes, 0, 0}, keys.extent, width.extent};
      }
      const auto visible = [&](Index row) {
        return causal ? std::clamp<Index>(first + row + 1 + self.registers[options_.diagonal], 0, keys.extent)
                      : keys.extent;
      };
      const Index seen = visible(rows - 1);
      copier.copy(scaled, view(kQueries, queries, depth), rows, depth.extent);
      if (scale.scales_queries)
        backend.for_floats(item).scale(scaled.data, rows * query_pitch,
                                       reinterpret_cast<const std::byte*>(&scale.on_queries));
      panels.multiply(scores, scaled, {{packed, 0, 0}, depth.extent, keys.extent}, rows, depth.extent, seen,
                      worker.left, worker.right);

      RowJob softmax{scores, scores, rows, seen, softmax_scratch};
      scale.apply_unmerged(scores, rows, seen);
      softmax.scale = scale.on_scores;
      softmax.nan_as_zero = options_.nan_as_zero;
      if (nest.count() - std::ssize(divides_) > kBias) {
        softmax.addend = view(kBias, queries, keys);
        if (softmax.addend.col != item)
          copier.copy(dense_bias, std::exchange(softmax.addend, dense_bias), rows, seen);
      }
      if (!causal) backend.for_floats(item).softmax(softmax);
      for (Index r = 0; causal && r < rows; ++r) {
        RowJob one = softmax;
        one.in.data = one.out.data += r * score_pitch;
        if (one.addend.data != nullptr) one.addend.data += r * one.addend.row;
        one.rows = 1;
        one.length = visible(r);
        backend.for_floats(item).softmax(one);
        std::memset(one.out.data + one.length * item, 0, (seen - one.length) * item);
      }
      const Block out = view(kOut, queries, width);
      const bool is_direct =
          visible(0) > 0 && out.col == item && !panels.goes_in_bands(v, rows, width.extent);
      panels.multiply(result, scores, v, rows, seen, width.extent, worker.left, worker.right,
                      {is_direct ? out : Block{}, {}, nullptr});
      if (is_direct) continue;
      // A query that sees no key has a softmax of NaN, which is all ones in either float.
      for (Index r = 0; r < rows && visible(r) == 0 && keys.extent > 0 && !options_.nan_as_zero; ++r) {
        std::memset(result.data + r * out_pitch, 0xff, out_pitch);
      }
      copier.copy(out, result, rows, width.extent);
    }
  });
}

const StepKind<AttentionStep> kind("attention");

}  // namespace
}  // namespace xrt
