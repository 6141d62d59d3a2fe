// Turns a functor on vectors into handlers of the accumulator machine (see machine_code.h).
//
// All handlers have one signature, whose last eight arguments are the strip in accumulator 0. Each ends with
// a tail call to the next instruction's handler, so the strip stays in registers through the whole chain.
#pragma once

#include <concepts>

#include "kernels/elementwise/machine_code.h"
#include "kernels/prefetch.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {

using Register = Vec<float>::register_type;

// The strips that a chain is to cover.
struct Strips {
  const Instruction* start;  // of the chain, to which `stop` goes back
  Index last;                // the offset of the last strip
  Index vectors;             // how many of a strip's vectors hold elements
};

#define XRT_EACH_VECTOR(F) F(0), F(1), F(2), F(3), F(4), F(5), F(6), F(7)
#define XRT_PARAMETER(k) [[maybe_unused]] Register r##k
// `slack` is kVectorBytes - 1 if other strips lie on both sides of this one, so that a load may read that
// far beyond it. Otherwise it is 0.
#define XRT_HANDLER_PARAMETERS                                                                       \
  const Instruction *code, const Operand *operands, Index offset, Index slack, const Strips *strips, \
      XRT_EACH_VECTOR(XRT_PARAMETER)
#define XRT_GO(to, F) \
  reinterpret_cast<ChainHandler>((to)->handler)(to, operands, offset, slack, strips, XRT_EACH_VECTOR(F))
#define XRT_NEXT(F) XRT_GO(code + 1, F)
#define XRT_KEEP(k) r##k
#define XRT_LOST(k) \
  Register {}

using ChainHandler = void (*)(XRT_HANDLER_PARAMETERS);

// xsimd::bitwise_cast would build a table of a hundred functions on NEON, which takes the compiler minutes to
// remove.
template <class T>
XRT_INLINE Vec<T> typed(Register bits) {
  return reinterpret_cast<typename Vec<T>::register_type>(bits);
}
template <class T>
XRT_INLINE Register untyped(Vec<T> value) {
  return reinterpret_cast<Register>(value.data);
}
// A truth value is a lane of all ones or all zeros.
template <class T>
XRT_INLINE Register untyped(Mask<T> truth) {
  using Bits = xsimd::as_unsigned_integer_t<T>;
  return untyped(xsimd::select(xsimd::batch_bool_cast<Bits>(truth), Vec<Bits>(Bits(-1)), Vec<Bits>(Bits(0))));
}

template <class T>
XRT_INLINE T* address(const Operand& operand, Index offset) {
  return reinterpret_cast<T*>(operand.data + (offset & operand.offset_mask));
}
template <class T>
XRT_INLINE Vec<T> vector_at(const T* data, Index k) {
  return Vec<T>::load_unaligned(data + k * kLanes<T>);
}

// This stays a loop, since the processor's own prefetcher does best behind a single instruction.
XRT_INLINE void prefetch_strip(const void* strip) {
  for (Index at = 0; at < Index{kStripVectors} * kVectorBytes; at += 64) {
    asm volatile("" : "+r"(at));  // keeps the compiler from unrolling
    prefetch_ahead(strip, kLeastPrefetchDistance + at);
  }
}

// Reads an operand of any mode, vector after vector, without a branch for each. A scalar is first broadcast
// into `repeated`.
template <class T>
class Reader {
 public:
  XRT_INLINE Reader(const Operand& operand, Index offset, Vec<T>& repeated)
      : data_(address<T>(operand, offset)) {
    if (operand.mode == Mode::prefetched) prefetch_strip(data_);
    if (operand.mode == Mode::scalar) {
      repeated = Vec<T>(read<T>(operand.data));
      data_ = reinterpret_cast<const T*>(&repeated);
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

// The op on the next vector of its operands.
template <class F, class T>
XRT_INLINE Register applied(Reader<T>& a, Reader<T>& b) {
  if constexpr (Unary<F, T>) {
    return untyped(F{}(a.next()));
  } else {
    return untyped(F{}(a.next(), b.next()));
  }
}

template <class T, class F>
[[gnu::noinline, gnu::flatten]] void memory_loop(const Instruction* code, const Operand* operands,
                                                 Index offset, Index vectors) {
  auto* out = address<float>(operands[code->out], offset);
  const bool non_temporal = operands[code->out].mode == Mode::non_temporal && is_aligned(out);
  Vec<T> repeated[2];
  Reader<T> a(operands[code->a], offset, repeated[0]);
  Reader<T> b(Unary<F, T> ? Operand{nullptr, Mode::strip} : operands[code->b], offset, repeated[1]);
  for (Index k = 0; k < vectors; ++k, out += kLanes<float>) {
    const Vec<float> result = applied<F>(a, b);
    non_temporal ? store_non_temporal(out, result) : result.store_unaligned(out);
  }
}

template <class T, class F>
void through_memory(XRT_HANDLER_PARAMETERS) {
  memory_loop<T, F>(code, operands, offset, strips->vectors);
  XRT_NEXT(XRT_LOST);
}

template <class T>
void add_handler(Registry& registry, const char* name, Variety variety, ChainHandler handler) {
  registry.add_op(name, dtype_of<T>, variety, reinterpret_cast<Handler>(handler));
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
