// Conversions between every pair of element types. Each is a chain of steps that fills one vector
// of the result: `read<To>(in)` converts the first kLanes<To> elements, and reads no others.
#include "kernels/elementwise/low_lanes.h"
#include "kernels/elementwise/machine.h"
#include "kernels/math/half.h"

namespace xrt::XRT_ISA {
namespace {

using math::as;
using math::convert;
using math::narrow;
using math::Resized;
using math::to_bits;
using math::where;
using math::widen_half;
using std::int32_t;
using std::uint16_t;
using std::uint64_t;

template <class T>
using Lane = std::conditional_t<std::is_same_v<T, Half>, uint16_t, T>;

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr bool kConverts64BitLanes = true;
#else
constexpr bool kConverts64BitLanes = false;
#endif

// Clears the low bits, and sets the next one if any was set. A later rounding then goes the way
// that the whole number's would.
template <int Count>
XRT_INLINE Vec<uint64_t> round_to_odd(Vec<uint64_t> x) {
  constexpr uint64_t kLow = (uint64_t{1} << Count) - 1;
  return (x | ((x & kLow) + kLow)) & ~kLow;
}

// A double that rounds to the same float as the integer does.
template <class T>
XRT_INLINE Vec<double> to_double_for_float(Vec<T> x) {
  constexpr uint64_t kOffset = std::is_signed_v<T> ? uint64_t{1} << 52 : 0;
  const auto exact = ((to_bits(x) + kOffset) >> 53) == uint64_t{0};
  return xsimd::batch_cast<double>(as<T>(where(exact, to_bits(x), round_to_odd<11>(to_bits(x)))));
}

// For numbers whose integer part fits.
template <class To, class F>
XRT_INLINE Vec<To> truncate(Vec<F> x) {
  if constexpr (sizeof(F) == 4 || kConverts64BitLanes) {
    return convert<To>(x);
  } else {
    constexpr double kRounder = math::kRounder<double>;
    const Vec<double> whole = math::round_to_zero(x);
    math::Rounded<double> high = math::round_product(whole, 0x1p-32);
    const Vec<double> low = math::neg_mul_add(high.value, 0x1p32, whole);
    return as<To>((to_bits(high.shifted) << 32) + to_bits(low + kRounder) - to_bits(Vec<double>(kRounder)));
  }
}

// The nearest number whose integer part fits To, and 0 for NaN.
template <class To, class F>
XRT_INLINE Vec<F> into_range(Vec<F> x) {
  constexpr int kLostDigits = std::numeric_limits<To>::digits - std::numeric_limits<F>::digits;
  constexpr int kShift = kLostDigits > 0 ? kLostDigits : 0;
  constexpr F kHighest = F(std::numeric_limits<To>::max() >> kShift << kShift);
  if constexpr (std::is_signed_v<To>) {
    return math::clamp(math::zero_unless(x == x, x), F(std::numeric_limits<To>::min()), kHighest);
  } else {
    return math::at_most(math::at_least(Vec<F>(0), x), kHighest);
  }
}

template <class To, int Count = kLanes<Lane<To>>, class From>
XRT_INLINE Vec<Lane<To>> read(const From* in);

template <class To, int Count, class From>
XRT_INLINE Vec<To> integer_from_integer(const From* in) {
  if constexpr (sizeof(To) == sizeof(From)) {
    return as<To>(load_low_lanes<Count>(in));
  } else if constexpr (sizeof(From) == 1 && sizeof(To) == 4 && Count == 16) {
    // Compiles to one extending load.
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return math::from_pack<To>(Pack<To>{To(in[I])...});
    }(std::make_integer_sequence<int, Count>{});
  } else if constexpr (sizeof(To) > sizeof(From)) {
    return as<To>(widen_half<Resized<From, sizeof(To)>>(read<Resized<From, sizeof(To) / 2>, Count>(in)));
  } else {
    using Wide = Resized<To, 2 * sizeof(To)>;
    return narrow<To>(read<Wide>(in), read<Wide>(in + kLanes<Wide>));
  }
}

// Saturates to the range of To, in lanes of Carrier.
template <class To, class Carrier, class From>
XRT_INLINE Vec<Carrier> integer_from_float(const From* in) {
  using Float = std::conditional_t<sizeof(From) == 8 || sizeof(To) == 8, double, float>;
  if constexpr (sizeof(Carrier) < 4) {
    using Wide = Resized<int32_t, 2 * sizeof(Carrier)>;
    return narrow<Carrier>(integer_from_float<To, Wide>(in), integer_from_float<To, Wide>(in + kLanes<Wide>));
  } else if constexpr (sizeof(Carrier) < sizeof(Float)) {
    return narrow<Carrier>(into_range<To>(read<Float>(in)), into_range<To>(read<Float>(in + kLanes<Float>)));
  } else {
    const Vec<Float> x = read<Float>(in);
    const Vec<Carrier> result = truncate<Carrier>(into_range<To>(x));
    if constexpr (sizeof(To) < sizeof(Float)) return result;
    // The largest integer is no float.
    constexpr Carrier kMax = std::numeric_limits<To>::max();
    return where(xsimd::batch_bool_cast<Carrier>(x >= Float(kMax)), kMax, result);
  }
}

template <int Count, class From>
XRT_INLINE Vec<float> read_float(const From* in) {
  constexpr int kHalfway = kLanes<double>;
  if constexpr (std::is_same_v<From, Half>) {
    return math::from_half(load_low_lanes<Count>(&in->bits));
  } else if constexpr (sizeof(From) <= 4) {
    return convert<float>(read<std::conditional_t<sizeof(From) == 4, From, int32_t>, Count>(in));
  } else if constexpr (std::is_integral_v<From> && kLanes<From> < 8) {
    return narrow<float>(to_double_for_float(read<From>(in)), to_double_for_float(read<From>(in + kHalfway)));
  } else {
    return narrow<float>(read<From>(in), read<From>(in + kHalfway));
  }
}

template <class From>
XRT_INLINE Vec<double> read_double(const From* in) {
  if constexpr (sizeof(From) == 8) {
    return xsimd::batch_cast<double>(read<From>(in));
  } else if constexpr (std::is_same_v<From, std::uint32_t>) {
    return math::small_to_double(read<uint64_t>(in));
  } else {
    return widen_half<double>(
        read<std::conditional_t<std::is_integral_v<From>, int32_t, float>, kLanes<double>>(in));
  }
}

// A float that rounds to the same float16 as the element does. Integers that a float would round
// are infinite as float16.
template <class From>
XRT_INLINE Vec<float> read_float_for_half(const From* in) {
  if constexpr (std::is_same_v<From, double>) {
    const auto shortened = [](Vec<double> x) { return as<double>(round_to_odd<29>(to_bits(x))); };
    return narrow<float>(shortened(read<double>(in)), shortened(read<double>(in + kLanes<double>)));
  } else {
    return read<float>(in);
  }
}

template <class To, int Count, class From>
XRT_INLINE Vec<Lane<To>> read(const From* in) {
  if constexpr (std::is_same_v<To, From>) {
    return load_low_lanes<Count>(in);
  } else if constexpr (std::is_same_v<To, Half>) {
    return math::to_half(read_float_for_half(in), read_float_for_half(in + kLanes<float>));
  } else if constexpr (std::is_same_v<To, float>) {
    return read_float<Count>(in);
  } else if constexpr (std::is_same_v<To, double>) {
    return read_double(in);
  } else if constexpr (std::is_integral_v<From>) {
    return integer_from_integer<To, Count>(in);
  } else {
    return integer_from_float<To, To>(in);
  }
}

// Casts less than a vector's worth through padded copies.
[[gnu::noinline]] void cast_few(void* out, const void* in, Index count, Cast whole, Index from_size,
                                Index to_size) {
  if (count == 0) return;
  alignas(kVectorBytes) std::byte padded[kVectorBytes * sizeof(double)];
  alignas(kVectorBytes) std::byte result[kVectorBytes];
  __builtin_memset(padded, 0, kVectorBytes / to_size * from_size);
  __builtin_memcpy(padded, in, count * from_size);
  whole(result, padded, kVectorBytes / to_size);
  __builtin_memcpy(out, result, count * to_size);
}

template <class From, class To>
[[gnu::flatten]] void cast(void* out, const void* in, Index count) {
  constexpr Index kStep = kLanes<Lane<To>>;
  if (count < kStep) return cast_few(out, in, count, cast<From, To>, sizeof(From), sizeof(To));
  auto* to = static_cast<Lane<To>*>(out);
  const auto* from = static_cast<const From*>(in);
  // The last vector may overlap the one before. Reading it first allows a cast in place.
  const auto last = read<To>(from + count - kStep);
#pragma GCC unroll 2
  for (Index i = 0; i < count - kStep; i += kStep) read<To>(from + i).store_unaligned(to + i);
  last.store_unaligned(to + count - kStep);
}

template <class From, class To>
constexpr Cast shared_cast() {
  using ToBits = math::UnsignedOfSize<sizeof(To)>;
  if constexpr (std::is_same_v<From, To>) {
    return cast<ToBits, ToBits>;
  } else if constexpr (!std::is_integral_v<From> || !std::is_integral_v<To>) {
    return cast<From, To>;
  } else if constexpr (sizeof(To) > sizeof(From)) {
    return cast<From, ToBits>;
  } else {
    return cast<std::make_unsigned_t<From>, ToBits>;
  }
}

}  // namespace

void add_casts(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Stored{}, [&]<class From>() {
    for_each_type(Stored{}, [&]<class To>() {
      registry.add_cast(dtype_of<From>, dtype_of<To>, shared_cast<From, To>());
    });
  });
}

}  // namespace xrt::XRT_ISA
