// Instructions that move between bytes in memory and wider lanes in an accumulator, so that images and truth
// values need no pass of their own.
#pragma once

#include "kernels/elementwise/in_registers.h"
#include "kernels/math/resize.h"

namespace xrt::XRT_ISA {

using WideLanes = Types<std::uint16_t, std::uint32_t, std::uint64_t>;

// Vector k of a strip whose bytes lie kStride apart. Words are moved to the 16 bytes that want them, and then
// bytes within those, since only such shuffles are cheap.
template <class T, int kStride, int k>
XRT_INLINE Vec<T> widened(const std::byte* strip) {
  constexpr int kFirst = k * kLanes<T> * kStride;
  constexpr int kLastLoad = (kStripVectors * kLanes<T> - 1) * kStride + 1 - kVectorBytes;
  constexpr int kWanted = kStride == 1 ? kFirst & -kVectorBytes : kFirst;
  constexpr int kLoad = kWanted < kLastLoad ? kWanted : kLastLoad;
  static constexpr auto start_of = [](int part) {
    return kFirst - kLoad + part * 16 / int{sizeof(T)} * kStride;
  };
  const auto words = read<Pack<std::uint32_t>>(strip + kLoad);
  const auto bytes = std::bit_cast<Pack<std::uint8_t>>(
      shuffle(words, words, [](int i) { return (start_of(i / 4) / 4 + i % 4) % kLanes<std::uint32_t>; }));
  return std::bit_cast<Vec<T>>(shuffle(
             bytes, bytes,
             [](int i) { return i / 16 * 16 + start_of(i / 16) % 4 + i % 16 / int{sizeof(T)} * kStride; })) &
         T(0xff);
}

template <class T, int kAccumulator>
[[gnu::flatten]] void widen(XRT_HANDLER_PARAMETERS) {
  const Operand& operand = operands[code->a];
  const Index element = offset >> std::countr_zero(sizeof(T));
#define XRT_WIDEN_IF(condition, stride)                                                            \
  if (constexpr int kStride = stride; condition) {                                                 \
    const std::byte* strip = operand.data + (operand.mode == Mode::strip ? 0 : element * kStride); \
    XRT_IN_TURN(XRT_APPLY);                                                                        \
    return XRT_NEXT(XRT_KEEP);                                                                     \
  }
#define XRT_APPLY(k, next) XRT_SET(k, (widened<T, kStride, k>(strip)))
  if constexpr (sizeof(T) == 4) {
    XRT_WIDEN_IF(operand.byte_stride == kStride, 2)
    XRT_WIDEN_IF(operand.byte_stride == kStride, 3)
    XRT_WIDEN_IF(operand.byte_stride == kStride, kWidestByteStride)
  }
  XRT_WIDEN_IF(operand.mode != Mode::scalar, 1)
#undef XRT_APPLY
#undef XRT_WIDEN_IF
  const Vec<T> scalar(read<std::uint8_t>(operand.data));
#define XRT_APPLY(k, next) XRT_SET(k, scalar)
  XRT_IN_TURN(XRT_APPLY);
#undef XRT_APPLY
  XRT_NEXT(XRT_KEEP);
}

// The low ends of the lanes of as many vectors as fill one.
template <class To, class T>
XRT_INLINE Vec<To> narrowed(const Vec<T>* vectors) {
  if constexpr (sizeof(To) == sizeof(T)) {
    return vectors[0];
  } else {
    using Wide = math::UnsignedOfSize<2 * sizeof(To)>;
    constexpr int kHalf = math::kWidth<T> / math::kWidth<Wide>;
    return math::narrow<To>(narrowed<Wide>(vectors), narrowed<Wide>(vectors + kHalf));
  }
}

// The same for truth values. AVX2 packs those more quickly, though within each half of a vector.
template <class T>
XRT_INLINE Vec<std::uint8_t> packed_truths(const Vec<T>* truths) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  __m256i parts[sizeof(T)];
  unroll<sizeof(T)>([&](Index k) XRT_FLAT { parts[k] = truths[k]; });
  unroll<std::countr_zero(sizeof(T))>([&]<int kRound>(std::integral_constant<int, kRound>) XRT_FLAT {
    unroll<(sizeof(T) >> (kRound + 1))>(
        [&](Index k) XRT_FLAT { parts[k] = _mm256_packs_epi16(parts[2 * k], parts[2 * k + 1]); });
  });
  const auto halves = std::bit_cast<Pack<math::UnsignedOfSize<16 / sizeof(T)>>>(parts[0]);
  return std::bit_cast<Vec<std::uint8_t>>(
      shuffle(halves, halves, [](int i) { return i / 2 + i % 2 * int{sizeof(T)}; }));
#else
  return narrowed<std::uint8_t>(truths);
#endif
}
XRT_INLINE Vec<std::uint8_t> packed_truths(const Vec<std::uint8_t>* truths) { return truths[0]; }

// Where the bytes lie for the lanes at `offset`.
template <class T>
XRT_INLINE std::byte* truths_at(const Operand& operand, Index offset) {
  return operand.data + ((offset & operand.offset_mask) >> std::countr_zero(sizeof(T)));
}

template <class T, int kAccumulator>
[[gnu::flatten]] void store_truths(XRT_HANDLER_PARAMETERS) {
  std::byte* out = truths_at<T>(operands[code->out], offset);
#define XRT_APPLY(k) typed<T>(XRT_GET(kAccumulator, k))
  Vec<T> truths[] = {XRT_EACH_VECTOR(XRT_APPLY)};
#undef XRT_APPLY
  constexpr int kTogether = sizeof(T);
  unroll<kStripVectors / kTogether>([&](Index k) {
    write(out + k * kVectorBytes, packed_truths(truths + k * kTogether) & std::uint8_t{1});
  });
  XRT_NEXT(XRT_KEEP);
}

template <class T, class F>
[[gnu::flatten]] void test_loop(const Instruction* code, const Operand* operands, Index offset,
                                Index vectors) {
  using Lane = math::Bits<T>;
  constexpr int kTogether = sizeof(T);
  std::byte* out = truths_at<T>(operands[code->out], offset);
  Vec<T> repeated[2];
  Reader<T> a(operands[code->a], offset, repeated[0]);
  Reader<T> b(Unary<F, T> ? Operand{nullptr, Mode::strip} : operands[code->b], offset, repeated[1]);
  for (; vectors > 0; vectors -= kTogether, out += kVectorBytes) {
    Vec<Lane> truths[kTogether];
    unroll<kTogether>([&](Index k) { truths[k] = typed<Lane>(applied<F>(a, b)); });
    write(out, packed_truths(truths) & std::uint8_t{1});
  }
}

// A light op that gives a truth value.
template <class List, class F, class Swapped = Reversed<F>>
void predicate(Registry& registry, const char* name, F functor) {
  light<List, F, Swapped>(registry, name, functor);
  for_each_type(List{}, [&]<class T>() {
    registry.add_op(name, dtype_of<T>, {Form::single_test},
                    reinterpret_cast<Handler>(SingleOpLoop{test_loop<T, F>}));
  });
}

template <class List, class F>
void symmetric(Registry& registry, const char* name, F functor) {
  predicate<List, F, F>(registry, name, functor);
}

inline void add_byte_lanes(Registry& registry) {
  for_each_type(WideLanes{}, [&]<class T>() {
    unroll<kAccumulators>([&](auto accumulator) {
      add_handler<T>(registry, "widen", {Form::accumulate, accumulator}, widen<T, accumulator>);
      add_handler<T>(registry, "to_bool", {Form::accumulate, accumulator}, store_truths<T, accumulator>);
    });
  });
}

}  // namespace xrt::XRT_ISA
