#include "runtime/program/program.h"

namespace xrt {
namespace {

External read_external(const Record& record) {
  return {record["shape"].as_list<Reg>(), record["strides"].as<Reg>(), record["fits"].as<Reg>(),
          record["is_written"].as<bool>()};
}

Element read_element(const Record& record) {
  return {record["out"].as<Reg>(), record["input"].as<int>(), record["position"].as<Index>()};
}

SizeInstruction read_size_instruction(const Record& record) {
  return {record["op"].as<SizeOp>(), record["out"].as<Reg>(), record["a"].as<Reg>(), record["b"].as<Reg>(),
          record["c"].as<Reg>()};
}

}  // namespace

Program::Program(const Record& record, const Backend* backend, std::vector<std::byte*> weights)
    : inputs(record["inputs"].as<int>()),
      externals(record["externals"].map(read_external)),
      elements(record["elements"].map(read_element)),
      registers(record["registers"].as_list<Index>()),
      shape_code(record["shape_code"].map(read_size_instruction)),
      stride_code(record["stride_code"].map(read_size_instruction)),
      arena_bytes(record["arena_bytes"].as<Reg>()),
      picoseconds(record["picoseconds"].as<Reg>()),
      works_in_place(record["works_in_place"].as<bool>()),
      writes_inputs(std::ranges::any_of(externals, &External::is_written)) {
  if (backend == nullptr) return;
  const Linker linker{*backend, std::move(weights), static_cast<int>(externals.size())};
  steps = record["steps"].map([&](const Record& step) { return link_step(step, linker); });
  band_groups = record["band_groups"].map(
      [&](const Record& group) { return std::make_unique<BandGroup>(group, linker, steps); });
}

}  // namespace xrt
