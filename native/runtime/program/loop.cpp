// Links a loop: finds the kernels that its record names, and works out what tiling will ask on every call.
#include "runtime/program/loop.h"

namespace xrt {
namespace {

OperandSpec read_operand(const Record& record) {
  return {.role = record["role"].as<Role>(),
          .item = record["item"].as<int>(),
          .per_row = record["per_row"].as<bool>(),
          .may_splat = record["may_splat"].as<bool>(),
          .may_stride = record["may_stride"].as<bool>(),
          .in_chain = false,
          .write_only = record["write_only"].as<bool>(),
          .bits = record["bits"].as<std::uint64_t>()};
}

Instruction link_instruction(const Record& record, const Loop& loop) {
  const Record kernel = record["kernel"];
  const Variety variety{kernel["form"].as<Form>(), kernel["accumulator"].as<int>(),
                        kernel["source"].as<int>()};
  const int a = record["a"].as<int>();
  return {loop.backend->kernel<Handler>(kernel["name"].text(), kernel["dtype"].as<DType>(), variety), a,
          record["b"].as<int>(), record["out"].as<int>(), loop.operands.at(a).bits};
}

void list_touched(Stage& stage, Loop& loop, const std::vector<int>& of_bytes) {
  for (const auto* operands : {&stage.reads, &stage.writes}) {
    for (const int operand : *operands) {
      loop.operands.at(operand).in_chain = true;
      stage.touched.push_back({operand, std::ranges::count(of_bytes, operand) != 0 ? 1 : stage.item});
    }
  }
}

void link_chain(Stage& stage, Loop& loop, const Record& options) {
  stage.code = options["code"].map([&](const Record& record) { return link_instruction(record, loop); });
  if (const Record alone = options["single_op"]; !alone.is_none()) {
    stage.single_op = link_instruction(alone, loop);
    const bool is_test = alone["kernel"]["form"].as<Form>() == Form::single_test;
    stage.single_op_bytes = loop.backend->vector_bytes * (is_test ? stage.item : 1);
  }
  list_touched(stage, loop, options["byte_operands"].as_list<int>());
  loop.has_chains |= !stage.per_row;
}

void link_cast(Stage& stage, Loop& loop, const Record& options) {
  const auto source = options["source"].as<DType>();
  stage.source_item = item_size(source);
  stage.cast = loop.backend->cast(source, options["target"].as<DType>());
  list_touched(stage, loop, {});
}

void link_reduction(Stage& stage, const Backend& backend, const Record& options) {
  stage.summand = options["summand"].as<Summand>();
  stage.any_order = options["dtype"].as<DType>() <= DType::uint64;
  if (options["of_truths"].as<bool>()) stage.decided_by = options["combine"].as<Combine>() == Combine::max;
  stage.reducer = stage.summand == Summand::plain
                      ? &backend.reducers[options["combine"].as<int>()][options["dtype"].as<int>()]
                      : backend.for_floats(stage.item).sums[static_cast<int>(stage.summand)];
}

void link_row_kernel(Stage& stage, Loop& loop, const Record& options) {
  stage.row_job.scale = options["scale"].as<std::uint64_t>();
  stage.row_job.epsilon = options["epsilon"].as<std::uint64_t>();
  stage.row_job.centred = options["centred"].as<bool>();
  stage.addend = options["addend"].as_or(-1);
  stage.gain = options["gain"].as_or(-1);
  stage.bias = options["bias"].as_or(-1);
  loop.has_row_kernel = true;
}

Stage link_stage(const Record& record, Loop& loop) {
  Stage stage{record["kind"].as<StageKind>(), record["per_row"].as<bool>(),    record["item"].as<int>(),
              record["reads"].as_list<int>(), record["writes"].as_list<int>(), {}};
  const Record options = record["options"];
  switch (stage.kind) {
    case StageKind::chain:
      link_chain(stage, loop, options);
      break;
    case StageKind::cast:
      link_cast(stage, loop, options);
      break;
    case StageKind::reduce:
      link_reduction(stage, *loop.backend, options);
      ++loop.reductions;
      break;
    case StageKind::softmax:
    case StageKind::normalize:
      link_row_kernel(stage, loop, options);
      break;
    case StageKind::gather:
      stage.length = options["length"].as<Reg>();
      stage.stride = options["stride"].as<Reg>();
      stage.fault = options["fault"].as<int>();
      break;
    case StageKind::broadcast:
    case StageKind::iota:
      break;
  }
  return stage;
}

void measure_operands(Loop& loop) {
  loop.widest = 1;
  for (const OperandSpec& operand : loop.operands) {
    if (operand.role != Role::raw) loop.widest = std::max(loop.widest, operand.item);
    if (operand.per_row) continue;
    if (operand.role == Role::load) loop.load_bytes = std::max(loop.load_bytes, operand.item);
    if (operand.role == Role::store) loop.store_bytes += operand.item;
    if (operand.role < Role::temporary) loop.footprint += operand.item;
  }
}

bool works_in_columns(const Stage& stage) {
  const StageKind kind = stage.kind;
  if (kind == StageKind::gather || kind == StageKind::iota) return !stage.per_row;
  return kind == StageKind::chain || kind == StageKind::cast || kind == StageKind::reduce;
}

bool needs_every_term(const Stage& stage) {
  return stage.kind == StageKind::gather || (stage.kind == StageKind::reduce && !stage.decided_by);
}

}  // namespace

Loop link_loop(const Record& record, const Backend& backend) {
  Loop loop{};
  loop.backend = &backend;
  loop.operands = record["operands"].map(read_operand);
  for (const int axis : record["row_axes"].as_list<int>()) loop.row_axes |= 1U << axis;
  loop.needs_whole_rows = record["needs_whole_rows"].as<bool>();
  loop.leader = record["leader"].as<int>();
  loop.nanoseconds = record["nanoseconds"].as_double();
  measure_operands(loop);
  loop.stages = record["stages"].map([&](const Record& stage) { return link_stage(stage, loop); });
  loop.passes = static_cast<int>(std::ranges::count_if(
      loop.stages, [](const Stage& stage) { return !stage.per_row || stage.kind == StageKind::reduce; }));
  loop.may_take_columns = std::ranges::all_of(loop.stages, works_in_columns);
  loop.may_stop_early = loop.store_bytes == 0 && std::ranges::none_of(loop.stages, needs_every_term);
  return loop;
}

}  // namespace xrt
