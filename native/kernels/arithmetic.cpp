// Exact ops.
#include <cmath>
#include <numeric>

#include "kernels/machine.h"
#include "kernels/math/lanes.h"

namespace xrt::XRT_ISA {

void add_arithmetic(Registry& registry) {
  light<Numbers>(registry, "add", [](auto a, auto b) { return a + b; });
  light<Numbers>(registry, "subtract", [](auto a, auto b) { return a - b; });
  light<Numbers>(registry, "multiply", [](auto a, auto b) { return a * b; });
  light<Numbers>(registry, "equal", [](auto a, auto b) { return a == b; });
  light<Numbers>(registry, "not_equal", [](auto a, auto b) { return a != b; });
  light<Numbers>(registry, "less", [](auto a, auto b) { return a < b; });
  light<Numbers>(registry, "less_equal", [](auto a, auto b) { return a <= b; });
  light<Integers>(registry, "bitwise_and", [](auto a, auto b) { return a & b; });
  light<Integers>(registry, "bitwise_or", [](auto a, auto b) { return a | b; });
  light<Integers>(registry, "bitwise_xor", [](auto a, auto b) { return a ^ b; });
  light<Integers>(registry, "invert", [](auto a) { return ~a; });
  light<Numbers>(registry, "negative", [](auto a) { return -a; });
  light<Numbers>(registry, "absolute", [](auto a) { return xsimd::abs(a); });
  light<Numbers>(registry, "square", [](auto a) { return a * a; });
  heavy<Numbers>(registry, "sign", [](auto va) {
    return math::each_lane([]<class T>(T a) -> T { return a != a ? a : T((a > 0) - (a < 0)); }, va);
  });
  light<Numbers>(registry, "minimum", [](auto a, auto b) { return xsimd::select((a < b) | (a != a), a, b); });
  light<Numbers>(registry, "maximum", [](auto a, auto b) { return xsimd::select((a > b) | (a != a), a, b); });
  light<Floats>(registry, "fmin", [](auto a, auto b) { return xsimd::select((a < b) | (b != b), a, b); });
  light<Floats>(registry, "fmax", [](auto a, auto b) { return xsimd::select((a > b) | (b != b), a, b); });
  light<Floats>(registry, "divide", [](auto a, auto b) { return a / b; });
  light<Floats>(registry, "copysign", [](auto a, auto b) { return xsimd::copysign(a, b); });
  light<Floats>(registry, "sqrt", [](auto a) { return xsimd::sqrt(a); });
  light<Floats>(registry, "floor", [](auto a) { return xsimd::floor(a); });
  light<Floats>(registry, "ceil", [](auto a) { return xsimd::ceil(a); });
  light<Floats>(registry, "trunc", [](auto a) { return xsimd::trunc(a); });
  light<Floats>(registry, "rint", [](auto a) { return xsimd::nearbyint(a); });
  light<Floats>(registry, "isnan", [](auto a) { return xsimd::isnan(a); });
  light<Floats>(registry, "isinf", [](auto a) { return xsimd::isinf(a); });
  light<Floats>(registry, "isfinite", [](auto a) { return xsimd::isfinite(a); });
  light<Floats>(registry, "signbit",
                [](auto a) { return xsimd::copysign(decltype(a)(1), a) < decltype(a)(0); });
  heavy<Integers>(registry, "truncate_divide", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T { return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? a * b : a / b; },
        va, vb);
  });
  heavy<Integers>(registry, "fmod", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T { return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? 0 : a % b; }, va,
        vb);
  });
  heavy<Integers>(registry, "floor_divide", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T {
          return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? a * b
                                                               : a / b - (a % b != 0 && (a < 0) != (b < 0));
        },
        va, vb);
  });
  heavy<Integers>(registry, "remainder", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T {
          return b == 0 || (std::is_signed_v<T> && b == T(-1))
                     ? 0
                     : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
        },
        va, vb);
  });
  heavy<Floats>(registry, "fmod", [](auto va, auto vb) {
    return math::each_lane([]<class T>(T a, T b) -> T { return std::fmod(a, b); }, va, vb);
  });
  heavy<Floats>(registry, "floor_divide", [](auto va, auto vb) {
    return math::each_lane([]<class T>(T a, T b) -> T { return std::floor(a / b); }, va, vb);
  });
  heavy<Floats>(registry, "remainder", [](auto va, auto vb) {
    return math::each_lane([]<class T>(T a, T b) -> T { return a - b * std::floor(a / b); }, va, vb);
  });
  heavy<Integers>(registry, "power", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T {
          return [](std::uint64_t x, std::uint64_t n) {
            std::uint64_t r = 1;
            for (; n; n >>= 1, x *= x) r *= n & 1 ? x : 1;
            return r;
          }(a, b);
        },
        va, vb);
  });
  heavy<Integers>(registry, "left_shift", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T { return std::uint64_t(b) < sizeof(T) * 8 ? a << b : 0; }, va, vb);
  });
  heavy<Integers>(registry, "right_shift", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T { return std::uint64_t(b) < sizeof(T) * 8 ? a >> b : -(a < 0); }, va, vb);
  });
  heavy<Integers>(registry, "gcd", [](auto va, auto vb) {
    return math::each_lane([]<class T>(T a, T b) -> T { return std::gcd(a, b); }, va, vb);
  });
  heavy<Integers>(registry, "bitwise_count", [](auto va) {
    return math::each_lane(
        []<class T>(T a) -> T { return __builtin_popcountll(a < 0 ? -std::uint64_t(a) : a); }, va);
  });
}

}  // namespace xrt::XRT_ISA
