// The instructions that work on a strip in registers. Only light_ops.cpp includes this, since the build
// may set half of that file's registers aside as two banks, for strips that will be needed again.
#pragma once

#include "kernels/machine.h"
#include "kernels/math/primitives.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {

#ifdef XRT_BANKS
register Register bank0_0 asm("zmm16"), bank0_1 asm("zmm17"), bank0_2 asm("zmm18"), bank0_3 asm("zmm19"),
    bank0_4 asm("zmm20"), bank0_5 asm("zmm21"), bank0_6 asm("zmm22"), bank0_7 asm("zmm23");
register Register bank1_0 asm("zmm24"), bank1_1 asm("zmm25"), bank1_2 asm("zmm26"), bank1_3 asm("zmm27"),
    bank1_4 asm("zmm28"), bank1_5 asm("zmm29"), bank1_6 asm("zmm30"), bank1_7 asm("zmm31");
#define XRT_BANK(k) (kPlace == Place::first_bank ? bank0_##k : bank1_##k)
#define XRT_SET_BANK(k, value) \
  (kPlace == Place::first_bank ? (void)(bank0_##k = (value)) : (void)(bank1_##k = (value)))
#else
#define XRT_BANK(k) r##k
#define XRT_SET_BANK(k, value) (void)(value)
#endif

template <class Body>
void for_each_bank([[maybe_unused]] Body body) {
#ifdef XRT_BANKS
  body.template operator()<Place::first_bank>();
  body.template operator()<Place::second_bank>();
#endif
}

// Vector after vector, in the order of memory.
#define XRT_UPDATE(k, value) r##k = untyped(math::finished(typed<float>(untyped(value))))

// A 64-byte load that crosses a line costs two. This reads whole lines instead, and shifts them into place.
template <class T>
class ShiftingReader {
 public:
#ifdef __AVX512F__
  XRT_INLINE static bool suits(const T* data) {
    return !is_aligned(data) && (sizeof(T) >= 4 || reinterpret_cast<std::uintptr_t>(data) % 4 == 0);
  }
  XRT_INLINE explicit ShiftingReader(const T* data) {
    const auto shift = reinterpret_cast<std::uintptr_t>(data) % kVectorBytes;
    lines_ = reinterpret_cast<const std::byte*>(data) - shift;
    const Pack<int> picks =
        Pack<int>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + static_cast<int>(shift / 4);
    picks_ = std::bit_cast<__m512i>(picks);
    inside_ = static_cast<__mmask16>(0xffff << shift / 4);
    high_ = _mm512_maskz_load_ps(inside_, lines_);
  }
  // In order. The first and the last line pass the strip's ends.
  XRT_INLINE Vec<T> operator[](Index k) {
    const std::byte* next = lines_ + (k + 1) * kVectorBytes;
    const Register low = high_;
    high_ =
        math::finished(k == kStripVectors - 1 ? Vec<float>(_mm512_maskz_load_ps(_knot_mask16(inside_), next))
                                              : read<Vec<float>>(next));
    return typed<T>(_mm512_permutex2var_ps(low, picks_, high_));
  }

 private:
  const std::byte* lines_;
  __m512i picks_;
  __mmask16 inside_;
  Register high_;
#else
  XRT_INLINE static bool suits(const T* /*data*/) { return false; }
  XRT_INLINE explicit ShiftingReader(const T* data) : data_(data) {}
  XRT_INLINE Vec<T> operator[](int k) const { return vector_at(data_, k); }

 private:
  const T* data_;
#endif
};

// Runs XRT_USE(k, vector) on each vector of port a, and goes on to the next instruction.
#define XRT_READ_PORT(may_shift)                                  \
  const Port& port = ports[code->a];                              \
  if (port.mode == kScalar) [[unlikely]] {                        \
    const Vec<T> scalar(*reinterpret_cast<const T*>(port.data));  \
    XRT_EACH_VECTOR(XRT_USE_SCALAR);                              \
    return XRT_NEXT(XRT_KEEP);                                    \
  }                                                               \
  const T* data = address<T>(port, offset);                       \
  fetch_ahead(port, data);                                        \
  if ((may_shift) && ShiftingReader<T>::suits(data)) [[likely]] { \
    ShiftingReader<T> reader(data);                               \
    XRT_EACH_VECTOR(XRT_USE_SHIFTED);                             \
    return XRT_NEXT(XRT_KEEP);                                    \
  }                                                               \
  XRT_EACH_VECTOR(XRT_USE_MEMORY);                                \
  return XRT_NEXT(XRT_KEEP)
#define XRT_USE_SCALAR(k) XRT_USE(k, scalar)
#define XRT_USE_SHIFTED(k) XRT_USE(k, reader[k])
#define XRT_USE_MEMORY(k) XRT_USE(k, vector_at(data, k))
#define XRT_USE_BANK(k) XRT_USE(k, typed<T>(XRT_BANK(k)))

template <class T, class F>
[[gnu::flatten]] void unary(XRT_HANDLER_PARAMETERS) {
#define XRT_APPLY(k) XRT_UPDATE(k, F{}(typed<T>(r##k)))
  XRT_EACH_VECTOR(XRT_APPLY);
#undef XRT_APPLY
  XRT_NEXT(XRT_KEEP);
}

template <class T, class F, Place kPlace>
[[gnu::flatten]] void binary(XRT_HANDLER_PARAMETERS) {
#define XRT_USE(k, operand) XRT_UPDATE(k, F{}(typed<T>(r##k), operand))
  if constexpr (kPlace == Place::port) {
    XRT_READ_PORT(std::is_floating_point_v<T>);
  } else if constexpr (kPlace == Place::constant) {
    const Vec<T> scalar(read<T>(&code->bits));
    XRT_EACH_VECTOR(XRT_USE_SCALAR);
  } else {
    XRT_EACH_VECTOR(XRT_USE_BANK);
  }
#undef XRT_USE
  XRT_NEXT(XRT_KEEP);
}

template <class F>
struct Reversed {
  template <class V>
  XRT_INLINE auto operator()(V a, V b) const {
    return F{}(b, a);
  }
};

// An op of a few machine instructions: it is unrolled over the strip.
template <class List, class F>
void light(Registry& registry, const char* name, F /*functor*/) {
  for_each_type(List{}, [&]<class T>() {
    add_sweep<T, F>(registry, name);
    if constexpr (Unary<F, T>) {
      add_handler<T>(registry, name, {Form::accumulate}, unary<T, F>);
    } else {
      const auto add = [&]<Place kPlace>() {
        add_handler<T>(registry, name, {Form::accumulate, kPlace}, binary<T, F, kPlace>);
        add_handler<T>(registry, name, {Form::reversed, kPlace}, binary<T, Reversed<F>, kPlace>);
      };
      add.template operator()<Place::port>();
      // Without these, the port serves, a little more slowly.
      if constexpr (std::is_floating_point_v<T>) add.template operator()<Place::constant>();
      for_each_bank(add);
    }
  });
}

// The processor prefetches for each load instruction that keeps to one stream, so this has several copies.
template <class T, Place kPlace, int kCopy>
[[gnu::flatten]] void load(XRT_HANDLER_PARAMETERS) {
  asm volatile("" ::"i"(kCopy));  // or the compiler would merge them
  if constexpr (kPlace == Place::port) {
#define XRT_USE XRT_UPDATE
    XRT_READ_PORT(true);
#undef XRT_USE
  } else {
#define XRT_USE(k, operand) XRT_SET_BANK(k, untyped(operand))
    XRT_READ_PORT(true);
#undef XRT_USE
  }
}

inline void store(XRT_HANDLER_PARAMETERS) {
  const Port& port = ports[code->out];
  auto* data = address<float>(port, offset);
  if (port.mode == kUncached && is_aligned(data)) {
#define XRT_APPLY(k) store_uncached(data + (k) * kLanes<float>, r##k)
    XRT_EACH_VECTOR(XRT_APPLY);
#undef XRT_APPLY
  } else {
#define XRT_APPLY(k) math::finished(Vec<float>(r##k)).store_unaligned(data + (k) * kLanes<float>)
    XRT_EACH_VECTOR(XRT_APPLY);
#undef XRT_APPLY
  }
  XRT_NEXT(XRT_KEEP);
}

template <Place kPlace>
void keep(XRT_HANDLER_PARAMETERS) {
#define XRT_APPLY(k) XRT_SET_BANK(k, r##k)
  XRT_EACH_VECTOR(XRT_APPLY);
#undef XRT_APPLY
  XRT_NEXT(XRT_KEEP);
}

template <Place kPlace>
void recall(XRT_HANDLER_PARAMETERS) {
  XRT_NEXT(XRT_BANK);
}

template <class T>
struct Strip {
  XRT_INLINE Strip(const Port& port, Index offset)
      : data(address<T>(port, port.mode == kScalar ? 0 : offset)), scalar(port.mode == kScalar) {}
  XRT_INLINE Vec<T> operator[](Index k) const { return scalar ? Vec<T>(*data) : vector_at(data, k); }
  const T* data;
  bool scalar;
};

// The accumulator holds the truths.
template <class T>
void choose(XRT_HANDLER_PARAMETERS) {
  const Strip<T> a(ports[code->a], offset);
  const Strip<T> b(ports[code->b], offset);
#define XRT_APPLY(k) untyped((typed<T>(r##k) & a[k]) | (~typed<T>(r##k) & b[k]))
  XRT_NEXT(XRT_APPLY);
#undef XRT_APPLY
}

// Goes on to the next strip itself: a return and a call between uncached stores would cost a third of their
// speed.
inline void stop(XRT_HANDLER_PARAMETERS) {
  if (offset == last) return;
  offset = lesser(offset + Index{kStripVectors} * kVectorBytes, last);
  code -= code->b;
  XRT_NEXT(XRT_KEEP);
}

inline void add_moves(Registry& registry) {
  for_each_type(Unsigned{}, [&]<class T>() {
    const auto add_loads = [&]<Place kPlace>() {
      add_handler<T>(registry, "load0", {Form::accumulate, kPlace}, load<T, kPlace, 0>);
      add_handler<T>(registry, "load1", {Form::accumulate, kPlace}, load<T, kPlace, 1>);
      add_handler<T>(registry, "load2", {Form::accumulate, kPlace}, load<T, kPlace, 2>);
      add_handler<T>(registry, "load3", {Form::accumulate, kPlace}, load<T, kPlace, 3>);
    };
    add_loads.template operator()<Place::port>();
    for_each_bank([&]<Place kPlace>() {
      add_loads.template operator()<kPlace>();
      add_handler<T>(registry, "store", {Form::accumulate, kPlace}, keep<kPlace>);
      add_handler<T>(registry, "recall", {Form::accumulate, kPlace}, recall<kPlace>);
    });
    add_handler<T>(registry, "store", {Form::accumulate}, store);
    add_handler<T>(registry, "where", {Form::accumulate}, choose<T>);
    add_handler<T>(registry, "stop", {Form::accumulate}, stop);
  });
}

}  // namespace xrt::XRT_ISA
