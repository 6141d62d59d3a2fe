#include "runtime/program/step.h"

#include <map>
#include <stdexcept>

namespace xrt {
namespace {

std::map<std::string, StepFactory>& factories() {
  static auto& known = *new std::map<std::string, StepFactory>;  // a daemon thread may link during exit
  return known;
}

Access link_access(const Record& record, const Linker& linker) {
  Access access{-1, nullptr, record["offset"].as<Reg>(), record["strides"].as_list<Reg>()};
  switch (record["buffer"].as<BufferKind>()) {
    case BufferKind::external:
      access.base = record["number"].as<int>();
      break;
    case BufferKind::arena:
      access.base = linker.externals;
      break;
    case BufferKind::size:
      access.base = linker.externals + 1;
      break;
    case BufferKind::weight:
      access.fixed = linker.weights.at(record["number"].as<int>());
      break;
    case BufferKind::counter:
      access.fixed = std::bit_cast<std::byte*>(Access::kCounterOrigin);
      break;
  }
  return access;
}

}  // namespace

Step::Step(const Record& record, const Linker& linker)
    : shape(record["shape"].as_list<Reg>()),
      accesses(record["accesses"].map([&](const Record& access) { return link_access(access, linker); })),
      in_arena(record["in_arena"].map(
          [](const Record& span) { return std::pair{span["offset"].as<Reg>(), span["nbytes"].as<Reg>()}; })) {
  if (std::ssize(shape) > kMaxRank - 2) throw std::invalid_argument("a step has too many axes");
}

void register_step(const char* kind, StepFactory factory) { factories()[kind] = factory; }

std::unique_ptr<Step> link_step(const Record& record, const Linker& linker) {
  return factories().at(record["kind"].text())(record, linker);
}

}  // namespace xrt
