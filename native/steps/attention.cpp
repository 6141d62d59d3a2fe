// Attention, for a few queries and one block of keys at a time, so that their scores stay in cache.
//
// For each such pair it computes the scores, their softmax, and the matmul of that with the values. With one
// block of keys, that is the result. With several, it is a partial result, which comes with the largest score
// and the sum of exponentials of its block. From those, a query's partial results are weighted and added in
// the order of the keys. The blocks are fixed, so the bits are the same whether one thread computes all of a
// query's blocks or many do.
#include <cstring>

#include "attention/kernels.h"
#include "attention/plan.h"
#include "attention/scale.h"
#include "matmul/driver.h"
#include "runtime/execution.h"

namespace xrt {
namespace {

// Axes: (..., queries, keys, key width, value width). Operands: these, of which the bias is optional; then
// the factors.
enum Position : std::uint8_t { kQueries, kKeys, kValues, kOut, kBias };

struct AttentionOptions {
  AttentionOptions(const Record& record, const Backend& backend)
      : dtype(record["dtype"].as<DType>()),
        item(item_size(dtype)),
        diagonal(record["diagonal"].as_or<Reg>(-1)),
        nan_as_zero(record["nan_as_zero"].as<bool>()),
        divides(record["divides"].as_list<std::uint8_t>()),
        driver(backend, {dtype, dtype, dtype}),
        copier(backend.copier(item)),
        softmax(backend.for_floats(item).softmax),
        scale(backend.kernel<ScaleKernel>("scale_queries", dtype)),
        merge(backend.kernel<MergeKernel>("merge_key_blocks", dtype)) {}

  DType dtype;
  Index item;
  Reg diagonal;  // or -1, if it is not causal
  bool nan_as_zero;
  std::vector<std::uint8_t> divides;
  MatmulDriver driver;
  const Copier& copier;
  void (*softmax)(const RowJob& job);
  ScaleKernel scale;
  MergeKernel merge;
};

// The sizes and addresses of one call.
struct BoundAttention {
  BoundAttention(const AttentionOptions& options, const LoopNest& nest, const Index* registers)
      : nest(nest),
        is_causal(options.diagonal >= 0),
        diagonal(is_causal ? registers[options.diagonal] : 0),
        has_bias(nest.count() - std::ssize(options.divides) > kBias),
        heads(nest.axes(0, nest.rank() - (is_causal ? 4 : 3))),
        queries(is_causal ? nest.axis(nest.rank() - 4) : take_queries()),
        keys(nest.axis(nest.rank() - 3)),
        key_width(nest.axis(nest.rank() - 2)),
        value_width(nest.axis(nest.rank() - 1)),
        scale(nest, options.divides, options.dtype) {}

  // Without a causal mask, heads that share their keys are just more queries, where the strides allow.
  Axis take_queries() {
    const bool shares_keys =
        heads.rank() > 0 && heads.back().strides[kKeys] == 0 && heads.back().strides[kValues] == 0;
    return shares_keys ? heads.pop({}) : nest.unit_axis();
  }

  // How many keys a query sees.
  [[nodiscard]] Index visible(Index query) const {
    return is_causal ? std::clamp<Index>(query + 1 + diagonal, 0, keys.extent) : keys.extent;
  }

  const LoopNest& nest;
  bool is_causal;
  Index diagonal;
  bool has_bias;
  Axes heads;
  Axis queries, keys, key_width, value_width;
  Scale scale;
};

// The keys or the values that a thread has packed, block by block, for as long as its tasks go on reading
// them.
class PackedBlocks {
 public:
  void use(std::byte* memory, Index block_bytes) {
    memory_ = memory;
    block_bytes_ = block_bytes;
  }

  // A task asks for its blocks in order, from a `slot` of 0 on.
  MatrixB get(const MatmulDriver& driver, Index slot, const Block& source, Index k, Index n) {
    if (slot == 0 && std::exchange(first_, source.data) != source.data) count_ = 0;
    std::byte* packed = memory_ + slot * block_bytes_;
    if (slot == count_) {
      driver.pack(packed, source, k, n);
      ++count_;
    }
    return MatrixB::packed(packed, k, n);
  }

 private:
  std::byte* memory_ = nullptr;
  const std::byte* first_ = nullptr;
  Index block_bytes_ = 0, count_ = 0;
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
      if (plan_.key_blocks == 1) {
        attend_to_all_keys();
        continue;
      }
      const Index end_block = std::min(task_.end_key_block, ceil_div(visible(task_.queries - 1), kKeyBlock));
      for (Index block = task_.first_key_block; block < end_block; ++block) attend_to_block(block);
      if (!plan_.splits_keys) merge_blocks();
    }
  }

  // The second pass of a plan that splits the keys.
  void merge(Worker& worker, Index begin, Index end) {
    reserve_scratch(worker);
    for (Index number = begin; number < end; ++number) {
      start(plan_.task(number));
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
    const Index key_bytes = packed_bytes(call_.key_width.extent, keys);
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
  }

  // The task's part of an operand.
  [[nodiscard]] Block view(Position operand, const Axis& rows, const Axis& cols, Index first_key = 0) const {
    const Index offset = call_.heads.offset(head_, operand) +
                         task_.first_query * call_.queries.strides[operand] +
                         first_key * call_.keys.strides[operand];
    return {call_.nest.data(operand) + offset, rows.strides[operand], cols.strides[operand]};
  }
  [[nodiscard]] Index visible(Index row) const { return call_.visible(task_.first_query + row); }
  [[nodiscard]] Index visible(Index row, Index block) const {
    return std::clamp<Index>(visible(row) - block * kKeyBlock, 0, kKeyBlock);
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

  void attend_to_all_keys() {
    find_weights(0, {});
    const Block out = view(kOut, call_.queries, call_.value_width);
    const PostOps store{out, {}, {}, nullptr, nullptr};
    if (!weigh_values(0, results_, visible(0) > 0 && out.col == options_.item ? &store : nullptr))
      store_results();
  }

  void attend_to_block(Index block) {
    std::byte* first = partials() + block * partials_.block_bytes;
    find_weights(block, {first + partials_.result_bytes, partials_.query_bytes, options_.item});
    weigh_values(block, {first, partials_.query_bytes, options_.item}, nullptr);
  }

  // Leaves the softmax of a block's scores in `scores_`, as far as the task's last query sees.
  void find_weights(Index block, const Block& statistics) {
    const Index rows = task_.queries;
    const Index seen = visible(rows - 1, block);
    const Index width = call_.key_width.extent;
    const MatrixB keys =
        packed_keys_.get(options_.driver, block - task_.first_key_block,
                         view(kKeys, call_.key_width, call_.keys, block * kKeyBlock), width, keys_in(block));
    const MatrixA queries{scaled_queries_.data, scaled_queries_.row, {width, options_.item}};
    options_.driver.multiply({scores_, queries, keys, rows, seen, method(queries, keys, seen, true), nullptr},
                             worker_->matmul);
    call_.scale.apply_unmerged(scores_, rows, seen);

    RowJob softmax{scores_, scores_, rows, seen, softmax_scratch_, call_.scale.on_scores};
    softmax.nan_as_zero = options_.nan_as_zero;
    softmax.statistics = statistics;
    if (call_.has_bias) {
      softmax.addend = view(kBias, call_.queries, call_.keys, block * kKeyBlock);
      if (softmax.addend.col != options_.item)
        options_.copier.copy(dense_bias_, std::exchange(softmax.addend, dense_bias_), rows, seen);
    }
    if (visible(0, block) == seen) return options_.softmax(softmax);
    softmax.rows = 1;
    for (Index r = 0; r < rows; ++r) {
      softmax.length = visible(r, block);
      options_.softmax(softmax);
      std::memset(softmax.out.data + softmax.length * options_.item, 0,
                  (seen - softmax.length) * options_.item);
      for (Block* each : {&softmax.in, &softmax.out, &softmax.addend, &softmax.statistics})
        each->data += each->row;
    }
  }

  // sums = weights @ values. Returns whether it used the post-ops instead of `sums`.
  bool weigh_values(Index block, const Block& sums, const PostOps* post_ops) {
    const Index width = call_.value_width.extent;
    const MatrixA weights{scores_.data, scores_.row, {visible(task_.queries - 1, block), options_.item}};
    MatrixB values{view(kValues, call_.keys, call_.value_width, block * kKeyBlock)};
    if (plan_.packs_values)
      values = packed_values_.get(options_.driver, block - task_.first_key_block, values.block,
                                  keys_in(block), width);
    const BlockMethod how = method(weights, values, width, plan_.packs_values);
    if (!takes_post_ops(how, weights.k.size())) post_ops = nullptr;
    options_.driver.multiply({sums, weights, values, task_.queries, width, how, post_ops}, worker_->matmul);
    return post_ops != nullptr;
  }

  [[nodiscard]] BlockMethod method(const MatrixA& a, const MatrixB& b, Index cols, bool b_is_packed) const {
    return choose_method(options_.driver.kernel(), task_.queries, cols, a.k.size(),
                         {a.row_stride, a.k.stride(), a.k.run_length(), b.block.col, b_is_packed});
  }

  void merge_blocks() {
    for (Index r = 0; r < task_.queries; ++r) {
      std::byte* first = partials() + r * partials_.query_bytes;
      options_.merge({results_.data + r * results_.row,
                      {first, partials_.block_bytes, options_.item},
                      {first + partials_.result_bytes, partials_.block_bytes, options_.item},
                      ceil_div(visible(r), kKeyBlock),
                      call_.value_width.extent,
                      options_.nan_as_zero});
    }
    store_results();
  }

  void store_results() {
    // A query that sees no key has a softmax of NaN, which is all ones in either float.
    const bool gives_nan = call_.keys.extent > 0 && !options_.nan_as_zero;
    for (Index r = 0; gives_nan && r < task_.queries && visible(r) == 0; ++r)
      std::memset(results_.data + r * results_.row, 0xff, results_.row);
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
  Index head_[kMaxRank];  // the task's position along the axes of the heads
};

class AttentionStep final : public Step {
 public:
  AttentionStep(const Record& record, const Linker& linker)
      : Step(record, linker), options_(record["options"], linker.backend) {}

  void run(Worker& self) const override {
    const BoundAttention call(options_, self.bind(*this), self.registers);
    const AttentionProblem problem{call.heads.size(), call.queries.extent, call.keys.extent,
                                   call.key_width.extent, call.value_width.extent};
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
