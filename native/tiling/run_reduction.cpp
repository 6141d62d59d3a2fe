// Hands a tile's terms to the reducer's kernel that the plan's method names.
#include "tiling/executor.h"

namespace xrt {
namespace {

struct Terms {
  const Reducer& reducer;
  ReduceInput in;

  // Whether each row starts where the one before ends.
  [[nodiscard]] bool is_dense(Index row_length) const {
    return in.a.row == row_length * in.a.col && in.b.row == row_length * in.b.col;
  }
};

Terms terms_of(const Frame& frame, const Stage& stage) {
  const int b = stage.reads.back();
  const bool is_scalar = frame.operands[b].mode == Mode::scalar;
  return {stage.reducer[is_scalar ? 1 : 0],
          {frame.seen(stage.reads[0], stage.item),
           {frame.operands[b].data, frame.pitch(b, stage.item), is_scalar ? 0 : stage.item},
           frame.plan->prefetch.distance}};
}

void reduce_transposed(const Frame& frame, const Stage& stage, const Terms& terms, std::byte* out) {
  const Index item = stage.item;
  const Index rows = frame.height;
  const Index length = frame.row_length;
  std::byte* transposed = frame.spare();
  std::byte* source = terms.in.a.data;
  if (stage.summand != Summand::plain) {
    // A reduction of columns with one row each just works out the terms.
    source = transposed + rows * length * item;
    terms.reducer.columns(source, {terms.in.a, terms.in.b}, 1, rows * length);
  }
  frame.backend->copier(item).copy({transposed, rows * item, item}, {source, item, length * item}, length,
                                   rows);
  terms.reducer.fold(out, transposed, length, rows);
}

void reduce_rows(Frame& frame, Terms& terms, std::byte* out) {
  ReduceInput& in = terms.in;
  if (!frame.prefetcher.is_active()) return terms.reducer.rows(out, in, frame.height, frame.row_length);
  const Index row_bytes = frame.row_length * in.a.col;
  const auto together =
      static_cast<Index>(std::bit_floor<std::uint64_t>(2 * TilePrefetcher::kPiece / row_bytes | 1));
  for (Index r = 0; r < frame.height; r += together) {
    const Index count = std::min(together, frame.height - r);
    frame.prefetcher.advance(count * row_bytes);
    terms.reducer.rows(out + r * in.a.col, in, count, frame.row_length);
    in.a.data += count * in.a.row;
    in.b.data += count * in.b.row;
  }
}

}  // namespace

// Lanes would fill the first-level cache. Only narrow columns need them, to fill vectors.
bool keeps_only_totals(const Frame& frame, const Stage& stage) {
  return stage.any_order && frame.plan->method == Method::columns &&
         frame.width * stage.item >= 4 * kCacheLine;
}

Index partial_lanes(const Frame& frame, const Stage& stage, Index terms) {
  return std::min(terms, keeps_only_totals(frame, stage) ? 1 : kReduceLanes);
}

void reduce_tile(Frame& frame, const Stage& stage) {
  Terms terms = terms_of(frame, stage);
  std::byte* out = frame.operands[stage.writes[0]].data;
  const Method method = frame.plan->method;
  if (method == Method::short_columns) {
    frame.prefetcher.advance(frame.height * frame.width * stage.item);
    return terms.reducer.columns(out, terms.in, frame.height, frame.width);
  }
  if (method == Method::short_rows && frame.height >= kFewestRowsToTranspose &&
      terms.is_dense(frame.row_length))
    return reduce_transposed(frame, stage, terms, out);
  reduce_rows(frame, terms, out);
}

void feed_reduction(Frame& frame, const Stage& stage, std::byte* stack, Index position) {
  const Terms terms = terms_of(frame, stage);
  const ReduceInput& in = terms.in;
  if (frame.plan->method == Method::columns) {
    frame.prefetcher.advance(frame.height * frame.width * stage.item);
    if (!keeps_only_totals(frame, stage))
      return terms.reducer.feed(stack, position, in, frame.height, frame.width);
    std::byte* const totals = position == 0 ? stack : stack + frame.width * stage.item;
    terms.reducer.columns(totals, in, frame.height, frame.width);
    if (position != 0) terms.reducer.merge(stack, totals, frame.width);
    return;
  }
  // A long row is fed as a single column.
  const Index together = terms.is_dense(frame.width) ? frame.height : 1;
  for (Index r = 0; r < frame.height; r += together) {
    const ReduceInput column{{in.a.data + r * in.a.row, in.a.col, 0},
                             {in.b.data + r * in.b.row, in.b.col, 0},
                             in.prefetch_distance};
    terms.reducer.feed(stack, position + r * frame.width, column, together * frame.width, 1);
  }
}

}  // namespace xrt
