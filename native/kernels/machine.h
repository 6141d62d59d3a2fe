// Turns a functor on vectors into instructions of the accumulator machine. Each handler ends by
// jumping to the next with the strip in its vector arguments.
#pragma once

#include <concepts>

#include "kernels/machine_code.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {

using Register = Vec<float>::register_type;

// What stays the same while a chain goes from strip to strip.
struct Course {
  const Instruction* start;
  Index last;     // the offset of the last strip
  Index vectors;  // of each strip, that matter
};

#define XRT_EACH_VECTOR(F) F(0), F(1), F(2), F(3), F(4), F(5), F(6), F(7)
#define XRT_PARAMETER(k) [[maybe_unused]] Register r##k
// `slack` masks the bytes that may be read on either side of this strip, since they belong to others.
#define XRT_HANDLER_PARAMETERS                                                                       \
  const Instruction *code, const Operand *operands, Index offset, Index slack, const Course *course, \
      XRT_EACH_VECTOR(XRT_PARAMETER)
#define XRT_GO(to, F) \
  reinterpret_cast<ChainHandler>((to)->handler)(to, operands, offset, slack, course, XRT_EACH_VECTOR(F))
#define XRT_NEXT(F) XRT_GO(code + 1, F)
#define XRT_KEEP(k) r##k
#define XRT_LOST(k) \
  Register {}

using ChainHandler = void (*)(XRT_HANDLER_PARAMETERS);

template <class T>
XRT_INLINE Vec<T> typed(Register bits) {
  return xsimd::bitwise_cast<T>(Vec<float>(bits));
}
template <class T>
XRT_INLINE Register untyped(Vec<T> value) {
  return xsimd::bitwise_cast<float>(value);
}
// A truth value is a lane of all ones or all zeros.
template <class T>
XRT_INLINE Register untyped(Mask<T> truth) {
  using Bits = xsimd::as_unsigned_integer_t<T>;
  return untyped(xsimd::select(xsimd::batch_bool_cast<Bits>(truth), Vec<Bits>(Bits(-1)), Vec<Bits>(Bits(0))));
}

template <class T>
XRT_INLINE T* address(const Operand& operand, Index offset) {
  return reinterpret_cast<T*>(operand.data + (offset & operand.mode));
}
template <class T>
XRT_INLINE Vec<T> vector_at(const T* data, Index k) {
  return Vec<T>::load_unaligned(data + k * kLanes<T>);
}

// The processor's own prefetcher falls well short of the memory's speed. It does best behind a single
// instruction, so this stays a loop.
XRT_INLINE void fetch_ahead(const void* strip) {
  constexpr Index kDistance = 2048;
  for (Index at = 0; at < Index{kStripVectors} * kVectorBytes; at += 64) {
    asm volatile("" : "+r"(at));  // which takes one register
    __builtin_prefetch(static_cast<const std::byte*>(strip) + kDistance + at);
  }
}

// Reads an operand of any mode, vector after vector, without a branch for each.
template <class T>
class Reader {
 public:
  XRT_INLINE Reader(const Operand& operand, Index offset, Vec<T>& splat)
      : data_(address<T>(operand, offset)) {
    if (operand.mode == kUncached) fetch_ahead(data_);
    if (operand.mode == kScalar) {
      splat = Vec<T>(read<T>(operand.data));
      data_ = reinterpret_cast<const T*>(&splat);
      step_ = 0;
    }
  }
  XRT_INLINE Vec<T> next() {
    const Vec<T> value = vector_at(data_, 0);
    data_ += step_;
    return value;
  }

 private:
  const T* data_;
  Index step_ = kLanes<T>;
};

template <class F, class T>
concept Unary = std::invocable<F, Vec<T>>;

template <class T, class F>
[[gnu::noinline, gnu::flatten]] void memory_loop(const Instruction* code, const Operand* operands,
                                                 Index offset, Index vectors) {
  auto* out = address<float>(operands[code->out], offset);
  const bool uncached = operands[code->out].mode == kUncached && is_aligned(out);
  Vec<T> splats[2];
  Reader<T> a(operands[code->a], offset, splats[0]);
  Reader<T> b(Unary<F, T> ? Operand{nullptr, kStrip} : operands[code->b], offset, splats[1]);
  for (Index k = 0; k < vectors; ++k, out += kLanes<float>) {
    Vec<float> result;
    if constexpr (Unary<F, T>) {
      result = untyped(F{}(a.next()));
    } else {
      result = untyped(F{}(a.next(), b.next()));
    }
    uncached ? store_uncached(out, result) : result.store_unaligned(out);
  }
}

template <class T, class F>
void through_memory(XRT_HANDLER_PARAMETERS) {
  memory_loop<T, F>(code, operands, offset, course->vectors);
  XRT_NEXT(XRT_LOST);
}

template <class T>
void add_handler(Registry& registry, const char* name, Variety variety, ChainHandler step) {
  registry.add_op(name, dtype_of<T>, variety, reinterpret_cast<Handler>(step));
}

template <class T, class F>
void add_single_op_loop(Registry& registry, const char* name) {
  registry.add_op(name, dtype_of<T>, {Form::single_op},
                  reinterpret_cast<Handler>(SingleOpLoop{memory_loop<T, F>}));
}

// An op too long to unroll: it loops over the strip, in the first-level cache.
template <class List, class F>
void heavy(Registry& registry, const char* name, F /*functor*/) {
  for_each_type(List{}, [&]<class T>() {
    add_handler<T>(registry, name, {Form::memory}, through_memory<T, F>);
    add_single_op_loop<T, F>(registry, name);
  });
}

// Lets an op on unsigned integers serve the signed ones too.
class EitherSign final : public Registry {
 public:
  explicit EitherSign(Registry& target) : target_(target) {}

  void add_op(const char* name, DType dtype, Variety variety, Handler handler) override {
    target_.add_op(name, dtype, variety, handler);
    for_each_type(Signed{}, [&]<class T>() {
      if (dtype == dtype_of<std::make_unsigned_t<T>>) target_.add_op(name, dtype_of<T>, variety, handler);
    });
  }
  void add_cast(DType from, DType to, Cast cast) override { target_.add_cast(from, to, cast); }

 private:
  Registry& target_;
};

}  // namespace xrt::XRT_ISA
