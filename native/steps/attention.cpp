// Attention, for a few queries and one block of keys at a time, so that their scores stay in cache.
//
// For each such pair it computes the scores, their softmax, and the matmul of that with the values. With one
// block of keys, that is the result. With several, it is a partial result, which comes with the largest score
// and the sum of exponentials of its block. From those, a query's partial results are weighted and added in
// the order of the keys. The blocks are fixed, so the bits are the same whether one thread computes all of a
// query's blocks or many do.
#include <cstring>

#include "attention/operands.h"
#include "runtime/call/execution.h"

namespace xrt {
namespace {

// The keys or the values that a thread has packed, block by block, for as long as its tasks go on reading
// them.
class PackedBlocks {
 public:
  void use(std::byte* memory, Index block_bytes) {
    memory_ = memory;
    block_bytes_ = block_bytes;
  }

  // A task asks for its blocks in order. `origin` is the source of slot 0.
  MatrixB get(const MatmulDriver& driver, const std::byte* origin, Index slot, const Block& source, Index k,
              Index n) {
    if (std::exchange(origin_, origin) != origin || slot < begin_ || slot > end_) begin_ = end_ = slot;
    std::byte* packed = memory_ + slot * block_bytes_;
    if (slot == end_) {
      driver.pack(packed, source, k, n);
      ++end_;
    }
    return MatrixB::packed(packed, k, n);
  }

 private:
  std::byte* memory_ = nullptr;
  const std::byte* origin_ = nullptr;
  Index block_bytes_ = 0, begin_ = 0, end_ = 0;
};

// A partial result is one query's result for one block of keys, followed by the softmax's statistics for that
// block. Those of one query are adjacent.
struct PartialResults {
  PartialResults(const AttentionOptions& options, const BoundAttention& call, const AttentionPlan& plan)
      : result_bytes(options.driver.sums_pitch(call.value_width.extent)),
        block_bytes(round_up(result_bytes + 2 * options.item, kCacheLine)),
        query_bytes(plan.key_blocks * block_bytes) {}

  Index result_bytes, block_bytes, query_bytes;
};

// Runs one thread's tasks.
class TaskRunner {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): `start` sets the rest
  TaskRunner(const AttentionOptions& options, const BoundAttention& call, const AttentionPlan& plan)
      : options_(options), call_(call), plan_(plan), partials_(options, call, plan) {}

  // Of the partial results of all queries, if the plan splits the keys.
  [[nodiscard]] Index shared_bytes() const { return plan_.heads * plan_.queries * partials_.query_bytes; }

  void attend(Worker& worker, Index begin, Index end) {
    if (worker_ == nullptr) reserve_scratch(worker);
    for (Index number = begin; number < end; ++number) {
      start(plan_.task(number));
      load_queries();
      if (options_.bias >= 0) skip_masked_keys();
      if (plan_.key_blocks == 1) {
        attend_to_all_keys();
        continue;
      }
      const Index end_block = std::min(task_.end_key_block, needed_.end_block());
      for (Index block = std::max(task_.first_key_block, needed_.first_block()); block < end_block; ++block)
        attend_to_block(block);
      if (!plan_.splits_keys) merge_blocks();
    }
  }

  // The second pass of a plan that splits the keys.
  void merge(Worker& worker, Index begin, Index end) {
    reserve_scratch(worker);
    for (Index number = begin; number < end; ++number) {
      start(plan_.query_task(number));
      merge_blocks();
    }
  }

 private:
  void reserve_scratch(Worker& worker) {
    worker_ = &worker;
    const MatmulDriver& driver = options_.driver;
    const Index keys = std::min(call_.keys.extent, kKeyBlock);
    const Index slots = plan_.splits_keys ? 1 : plan_.key_blocks;
    const auto packed_bytes = [&](Index k, Index n) {
      return round_up(driver.kernel().packed_bytes(k, n), kCacheLine);
    };
    const Index key_bytes = plan_.packs_keys ? packed_bytes(call_.key_width.extent, keys) : 0;
    const Index value_bytes = plan_.packs_values ? packed_bytes(keys, call_.value_width.extent) : 0;
    std::byte* packed = worker.keys_and_values.reserve(slots * (key_bytes + value_bytes));
    packed_keys_.use(packed, key_bytes);
    packed_values_.use(packed + slots * key_bytes, value_bytes);

    const Index score_pitch = driver.sums_pitch(keys);
    const Index query_pitch = driver.sums_pitch(call_.key_width.extent);
    const Index partial_pitch = slots > 1 ? partials_.query_bytes : 0;
    std::byte* next = worker.sums.reserve(
        plan_.block_queries * (partial_pitch + 2 * score_pitch + partials_.result_bytes + query_pitch) +
        row_scratch_bytes(score_pitch));
    const auto take = [&](Index pitch) {
      return Block{std::exchange(next, next + plan_.block_queries * pitch), pitch, options_.item};
    };
    own_partials_ = take(partial_pitch).data;
    scores_ = take(score_pitch);
    dense_bias_ = take(score_pitch);
    results_ = take(partials_.result_bytes);
    scaled_queries_ = take(query_pitch);
    softmax_scratch_ = next;
  }

  void start(const AttentionTask& task) {
    task_ = task;
    call_.heads.unravel(task.head, head_);
    seen_ = visible(task.queries - 1);
    for (Index r = 0; has_spans() && r < task.queries; ++r) seen_ = seen_.with(visible(r));
    needed_ = seen_;
  }

  // The task's part of an operand.
  [[nodiscard]] Block view(int operand, const Axis& rows, const Axis& cols, Index first_key = 0) const {
    const Index offset = call_.heads.offset(head_, operand) +
                         task_.first_query * call_.queries.strides[operand] +
                         first_key * call_.keys.strides[operand];
    return {call_.nest.data(operand) + offset, rows.strides[operand], cols.strides[operand]};
  }
  [[nodiscard]] bool has_spans() const { return options_.starts >= 0 || options_.ends >= 0; }
  [[nodiscard]] KeySpan visible(Index row) const {
    const Index end = call_.causal_end(task_.first_query + row);
    const auto bound = [&](int operand, Index otherwise) {
      if (operand < 0) return otherwise;
      const Block bounds = view(operand, call_.queries, call_.keys);
      return std::clamp<Index>(*reinterpret_cast<const Index*>(bounds.data + row * bounds.row), 0, end);
    };
    return KeySpan::between(bound(options_.starts, 0), bound(options_.ends, end));
  }
  // Whether each of the task's queries sees the same keys of a block.
  [[nodiscard]] bool is_uniform(Index block) const {
    const KeySpan all = seen_.in_block(block);
    for (Index r = 0; r < (has_spans() ? task_.queries : 1); ++r) {
      if (visible(r).in_block(block).size() != all.size()) return false;
    }
    return true;
  }
  [[nodiscard]] Index keys_in(Index block) const {
    return std::min(kKeyBlock, call_.keys.extent - block * kKeyBlock);
  }
  [[nodiscard]] std::byte* partials() const {
    if (!plan_.splits_keys) return own_partials_;
    return worker_->execution.shared.data() +
           (task_.head * plan_.queries + task_.first_query) * partials_.query_bytes;
  }

  void load_queries() {
    options_.copier.copy(scaled_queries_, view(kQueries, call_.queries, call_.key_width), task_.queries,
                         call_.key_width.extent);
    if (call_.scale.scales_queries)
      options_.scale(scaled_queries_.data, task_.queries * scaled_queries_.row, call_.scale.on_queries);
  }

  // The products leave out the last keys, if the bias gives them weights of exactly 0 for all the task's
  // queries. That takes moderate scores, and finite values to multiply by 0. So it changes no bits.
  void skip_masked_keys() {
    constexpr Index kFewestSkipped = 16;
    const Block bias = view(options_.bias, call_.queries, call_.keys);
    if (!plan_.packs_keys || plan_.splits_keys || bias.col != options_.item) return;
    Index end = 0;
    for (Index r = task_.queries - 1; r >= 0; --r) {
      const KeySpan span = visible(r);
      const Index count = options_.unmasked(bias.data + r * bias.row + span.begin * bias.col, span.size());
      end = std::max(end, span.begin + count);
      if (count == 0 || end + kFewestSkipped > seen_.end) return;
    }
    const Block keys = view(kKeys, call_.keys, call_.key_width);
    const Block values = view(kValues, call_.keys, call_.value_width);
    if (keys.col != options_.item || values.col != options_.item) return;
    if (measured_ != std::pair{keys.data, values.data}) {
      measured_ = {keys.data, values.data};
      keys_norm_ = options_.norm(keys, call_.keys.extent, call_.key_width.extent);
      values_norm_ = options_.norm(values, call_.keys.extent, call_.value_width.extent);
    }
    const double queries_norm = options_.norm(scaled_queries_, task_.queries, call_.key_width.extent);
    const double largest = std::sqrt(queries_norm * keys_norm_) * call_.scale.growth;
    if (largest <= kModerateScore && std::isfinite(values_norm_)) needed_.end = end;
  }

  void attend_to_all_keys() {
    find_weights(0, {});
    const Block out = view(kOut, call_.queries, call_.value_width);
    const PostOps store{out, {}, {}, nullptr, nullptr};
    const bool all_see_keys = has_spans() ? seen_.size() > 0 && is_uniform(0) : visible(0).size() > 0;
    if (!weigh_values(0, results_, all_see_keys && out.col == options_.item ? &store : nullptr))
      store_results();
  }

  void attend_to_block(Index block) {
    std::byte* first = partials() + block * partials_.block_bytes;
    find_weights(block, {first + partials_.result_bytes, partials_.query_bytes, options_.item});
    weigh_values(block, {first, partials_.query_bytes, options_.item}, nullptr);
  }

  // The first `count` keys of a block.
  void find_scores(Index block, Index count) {
    const Index width = call_.key_width.extent;
    const Index first_key = block * kKeyBlock;
    MatrixB keys{view(kKeys, call_.key_width, call_.keys, first_key)};
    if (plan_.packs_keys) {
      keys = packed(packed_keys_, kKeys, block, keys.block, width, keys_in(block));
    } else if (width <= kKBlock &&
               options_.score({scores_, scaled_queries_, view(kKeys, call_.keys, call_.key_width, first_key),
                               task_.queries, count, width,
                               view(kValues, call_.keys, call_.value_width, first_key).data})) {
      return;
    }
    const MatrixA queries{scaled_queries_.data, scaled_queries_.row, {width, options_.item}};
    options_.driver.multiply({scores_, queries, keys, task_.queries, count,
                              method(queries, keys, count, plan_.packs_keys), nullptr},
                             worker_->matmul);
  }

  // Leaves the softmax of a block's scores in `scores_`, as far as any of the task's queries sees.
  void find_weights(Index block, const Block& statistics) {
    const Index rows = task_.queries;
    const Index item = options_.item;
    const Index seen = seen_.in_block(block).end;
    const Index needed = needed_.in_block(block).end;
    const auto clear = [&](Index row, Index begin, Index end) {
      if (begin < end) std::memset(scores_.data + row * scores_.row + begin * item, 0, (end - begin) * item);
    };
    find_scores(block, needed);
    call_.scale.apply_unmerged(scores_, rows, needed);
    if (options_.kept >= 0)
      options_.keep(scores_, view(options_.kept, call_.queries, call_.keys, block * kKeyBlock), rows, needed);
    for (Index r = 0; needed < seen && r < rows; ++r) clear(r, needed, seen);

    RowJob softmax{scores_, scores_, rows, seen, softmax_scratch_, call_.scale.on_scores};
    softmax.nan_as_zero = options_.nan_as_zero;
    softmax.statistics = statistics;
    if (options_.bias >= 0) {
      softmax.addend = view(options_.bias, call_.queries, call_.keys, block * kKeyBlock);
      if (softmax.addend.col != item)
        options_.copier.copy(dense_bias_, std::exchange(softmax.addend, dense_bias_), rows, seen);
    }
    if (seen_.in_block(block).begin == 0 && is_uniform(block)) return options_.softmax(softmax);
    const Block addend = softmax.addend;
    softmax.rows = 1;
    for (Index r = 0; r < rows; ++r, softmax.statistics.data += statistics.row) {
      const KeySpan span = visible(r).in_block(block);
      softmax.length = span.size();
      softmax.in.data = softmax.out.data = scores_.data + r * scores_.row + span.begin * item;
      if (options_.bias >= 0) softmax.addend.data = addend.data + r * addend.row + span.begin * item;
      options_.softmax(softmax);
      clear(r, 0, span.begin);
      clear(r, span.end, seen);
    }
  }

  // sums = weights @ values. Returns whether it used the post-ops instead of `sums`.
  bool weigh_values(Index block, const Block& sums, const PostOps* post_ops) {
    const Index width = call_.value_width.extent;
    const MatrixA weights{scores_.data, scores_.row, {needed_.in_block(block).end, options_.item}};
    MatrixB values{view(kValues, call_.keys, call_.value_width, block * kKeyBlock)};
    if (plan_.packs_values)
      values = packed(packed_values_, kValues, block, values.block, keys_in(block), width);
    BlockMethod how = method(weights, values, width, plan_.packs_values);
    how.prefetches_b = how.b == BAccess::bands;
    if (!takes_post_ops(how, weights.k.size())) post_ops = nullptr;
    options_.driver.multiply({sums, weights, values, task_.queries, width, how, post_ops}, worker_->matmul);
    return post_ops != nullptr;
  }

  MatrixB packed(PackedBlocks& blocks, int operand, Index block, const Block& source, Index k,
                 Index n) const {
    const Index slot = block - task_.first_key_block;
    const std::byte* origin = source.data - slot * kKeyBlock * call_.keys.strides[operand];
    return blocks.get(options_.driver, origin, slot, source, k, n);
  }

  [[nodiscard]] BlockMethod method(const MatrixA& a, const MatrixB& b, Index cols, bool b_is_packed) const {
    return choose_method(options_.driver.kernel(), task_.queries, cols, a.k.size(),
                         {a.row_stride, a.k.stride(), a.k.run_length(), b.block.col, b_is_packed});
  }

  void merge_blocks() {
    for (Index r = 0; r < task_.queries; ++r) {
      const KeySpan span = KeySpan::between(visible(r).begin, std::min(visible(r).end, needed_.end));
      std::byte* first = partials() + r * partials_.query_bytes + span.first_block() * partials_.block_bytes;
      options_.merge({results_.data + r * results_.row,
                      {first, partials_.block_bytes, options_.item},
                      {first + partials_.result_bytes, partials_.block_bytes, options_.item},
                      span.end_block() - span.first_block(),
                      call_.value_width.extent,
                      options_.nan_as_zero});
    }
    store_results();
  }

  void store_results() {
    // A query that sees no key has a softmax of NaN, which is all ones in either float.
    const bool gives_nan = call_.keys.extent > 0 && !options_.nan_as_zero;
    for (Index r = 0; r < task_.queries; ++r) {
      if (visible(r).size() == 0)
        std::memset(results_.data + r * results_.row, gives_nan ? 0xff : 0, results_.row);
    }
    options_.copier.copy(view(kOut, call_.queries, call_.value_width), results_, task_.queries,
                         call_.value_width.extent);
  }

  const AttentionOptions& options_;
  const BoundAttention& call_;
  const AttentionPlan& plan_;
  PartialResults partials_;
  Worker* worker_ = nullptr;
  PackedBlocks packed_keys_, packed_values_;
  Block scaled_queries_, scores_, dense_bias_, results_;
  std::byte *own_partials_, *softmax_scratch_;
  AttentionTask task_;
  KeySpan seen_, needed_;  // the keys that any of the task's queries sees, and those that may have a weight
  std::pair<std::byte*, std::byte*> measured_;  // the keys and values that have these squared norms
  double keys_norm_ = 0, values_norm_ = 0;
  Index head_[kMaxRank];  // the task's position along the axes of the heads
};

class AttentionStep final : public Step {
 public:
  AttentionStep(const Record& record, const Linker& linker)
      : Step(record, linker), options_(record["options"], linker.backend) {}

  void run(Worker& self) const override {
    const BoundAttention call(options_, self.bind(*this), self.registers);
    const AttentionProblem problem{
        call.heads.size(),     call.queries.extent,     call.keys.extent,
        call.key_width.extent, call.value_width.extent, call.shares_keys() ? call.heads.back().extent : 1};
    if (problem.heads == 0 || problem.queries == 0 || problem.value_width == 0) return;
    const AttentionPlan plan = plan_attention(problem, options_.driver.kernel(), this_cpu, self.team);
    TaskRunner own(options_, call, plan);
    if (!plan.splits_keys) {
      // Each thread runs the step from its start, and so has a runner of its own.
      return self.share_step(plan.tasks(), plan.nanoseconds,
                             [&](Worker& worker, Index begin, Index end) { own.attend(worker, begin, end); });
    }
    self.execution.shared.reserve(own.shared_bytes());
    self.share(plan.tasks(), plan.nanoseconds, [&](Worker& worker, Index begin, Index end) {
      TaskRunner(options_, call, plan).attend(worker, begin, end);
    });
    constexpr double kNanosecondsPerByte = 0.05;
    self.share(plan.query_tasks(), kNanosecondsPerByte * static_cast<double>(own.shared_bytes()),
               [&](Worker& worker, Index begin, Index end) {
                 TaskRunner(options_, call, plan).merge(worker, begin, end);
               });
  }

 private:
  AttentionOptions options_;
};

const StepKind<AttentionStep> kind("attention");

}  // namespace
}  // namespace xrt
