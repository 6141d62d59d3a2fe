// Attention's options, and its sizes and addresses in one call.
#pragma once

#include "attention/kernels.h"
#include "attention/plan.h"
#include "attention/scale.h"
#include "matmul/driver.h"

namespace xrt {

// Axes: (..., queries, keys, key width, value width). Operands: these; then those whose positions are
// options; then the factors.
enum AttentionOperand : std::uint8_t { kQueries, kKeys, kValues, kOut };

struct AttentionOptions {
  AttentionOptions(const Record& record, const Backend& backend)
      : dtype(record["dtype"].as<DType>()),
        item(item_size(dtype)),
        diagonal(record["diagonal"].as_or<Reg>(-1)),
        bias(record["bias"].as_or(-1)),
        kept(record["kept"].as_or(-1)),
        starts(record["starts"].as_or(-1)),
        ends(record["ends"].as_or(-1)),
        nan_as_zero(record["nan_as_zero"].as<bool>()),
        divides(record["divides"].as_list<std::uint8_t>()),
        driver(backend, {dtype, dtype, dtype}),
        copier(backend.copier(item)),
        softmax(backend.for_floats(item).softmax),
        scale(backend.kernel<ScaleKernel>("scale_queries", dtype)),
        score(backend.kernel<ScoreKernel>("score_keys", dtype)),
        keep(backend.kernel<KeepKernel>("keep_scores", dtype)),
        unmasked(backend.kernel<UnmaskedKernel>("count_unmasked", dtype)),
        norm(backend.kernel<NormKernel>("squared_norm", dtype)),
        merge(backend.kernel<MergeKernel>("merge_key_blocks", dtype)) {}

  DType dtype;
  Index item;
  Reg diagonal;                  // or -1, if it is not causal
  int bias, kept, starts, ends;  // positions among the operands, or -1
  bool nan_as_zero;
  std::vector<std::uint8_t> divides;
  MatmulDriver driver;
  const Copier& copier;
  void (*softmax)(const RowJob& job);
  ScaleKernel scale;
  ScoreKernel score;
  KeepKernel keep;
  UnmaskedKernel unmasked;
  NormKernel norm;
  MergeKernel merge;
};

// Some adjacent keys. If there are none, both ends are 0.
struct KeySpan {
  static KeySpan between(Index begin, Index end) { return begin < end ? KeySpan{begin, end} : KeySpan{}; }

  [[nodiscard]] Index size() const { return end - begin; }
  [[nodiscard]] Index first_block() const { return begin / kKeyBlock; }
  [[nodiscard]] Index end_block() const { return ceil_div(end, kKeyBlock); }
  // Counted from that block's first key.
  [[nodiscard]] KeySpan in_block(Index block) const {
    const Index first = block * kKeyBlock;
    return between(std::max<Index>(begin - first, 0), std::min(end - first, kKeyBlock));
  }
  [[nodiscard]] KeySpan with(KeySpan other) const {
    if (end == 0 || other.end == 0) return end == 0 ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }

  Index begin = 0, end = 0;
};

struct BoundAttention {
  BoundAttention(const AttentionOptions& options, const LoopNest& nest, const Index* registers)
      : nest(nest),
        is_causal(options.diagonal >= 0 && nest.axis(nest.rank() - 4).extent > 1),
        keys(nest.axis(nest.rank() - 3)),
        first_end(options.diagonal >= 0 ? registers[options.diagonal] + 1 : keys.extent),
        heads(nest.axes(0, nest.rank() - (is_causal ? 4 : 3))),
        queries(is_causal ? nest.axis(nest.rank() - 4) : take_queries()),
        key_width(nest.axis(nest.rank() - 2)),
        value_width(nest.axis(nest.rank() - 1)),
        scale(nest, options.divides, options.dtype) {}

  // Unless each query sees a key more, heads that share their keys are just more queries, where the strides
  // allow.
  Axis take_queries() { return shares_keys() ? heads.pop({}) : nest.unit_axis(); }

  // Whether neighbouring heads do.
  [[nodiscard]] bool shares_keys() const {
    return heads.rank() > 0 && heads.back().strides[kKeys] == 0 && heads.back().strides[kValues] == 0;
  }

  // How many keys the causal mask leaves a query.
  [[nodiscard]] Index causal_end(Index query) const {
    return std::clamp<Index>(first_end + (is_causal ? query : 0), 0, keys.extent);
  }

  const LoopNest& nest;
  bool is_causal;  // and there are several queries
  Axis keys;
  Index first_end;
  Axes heads;
  Axis queries, key_width, value_width;
  Scale scale;
};

}  // namespace xrt
