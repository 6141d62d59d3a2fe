#include "tiling/frame.h"

namespace xrt {

void Frame::make_room(const Loop& loop, Index scratch_bytes) {
  backend = loop.backend;
  prefetcher.clear();
  scratch.reserve(scratch_bytes);
  if (operands.size() >= loop.operands.size()) return;
  operands.resize(loop.operands.size());
  addresses.resize(loop.operands.size());
  saved_operands.resize(loop.operands.size());
  row_steps.resize(loop.operands.size());
}

void Frame::open_operand(const OperandSpec& spec, int operand, Index buffer, Mode mode,
                         std::uint8_t byte_stride) {
  auto* bits = reinterpret_cast<std::byte*>(const_cast<std::uint64_t*>(&spec.bits));
  Addresses& at = addresses[operand];
  at.buffer = scratch.data() + buffer;
  at.held = nullptr;
  operands[operand] = {spec.role == Role::constant ? bits : at.buffer, mode, byte_stride};
}

void Frame::open(const Plan& followed, const Index* sizes) {
  plan = &followed;
  registers = sizes;
  make_room(followed.loop, followed.scratch.bytes);
  for (int k = 0; k < std::ssize(followed.operands); ++k) {
    const OperandPlan& at = followed.operands[k];
    open_operand(followed.loop.operands[k], k, at.buffer, at.mode, at.byte_stride);
  }
}

void Frame::open_untiled(const Loop& loop, Index count) {
  const Index strip = loop.backend->strip_bytes();
  const Index room = ((count * loop.widest + strip) & -strip) + kCacheLine;
  const auto size = static_cast<int>(loop.operands.size());
  make_room(loop, room * size);
  for (int k = 0; k < size; ++k) {
    const OperandSpec& spec = loop.operands[k];
    if (spec.role == Role::constant) {
      open_operand(spec, k, k * room, Mode::scalar, 1);
    } else if (spec.role == Role::temporary) {
      open_operand(spec, k, k * room, Mode::strip, 1);
    } else {
      open_operand(spec, k, k * room, Mode::adjacent, 1);
    }
  }
}

}  // namespace xrt
