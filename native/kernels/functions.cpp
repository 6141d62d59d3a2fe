// The C library's functions and the activations.
#include <cmath>

#include "kernels/machine.h"
#include "kernels/math/lanes.h"

namespace xrt::XRT_ISA {

void add_functions(Registry& registry) {
  heavy<Floats>(registry, "exp",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::exp(x); }, vx); });
  heavy<Floats>(registry, "exp2",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::exp2(x); }, vx); });
  heavy<Floats>(registry, "expm1",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::expm1(x); }, vx); });
  heavy<Floats>(registry, "log",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::log(x); }, vx); });
  heavy<Floats>(registry, "log2",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::log2(x); }, vx); });
  heavy<Floats>(registry, "log10",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::log10(x); }, vx); });
  heavy<Floats>(registry, "log1p",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::log1p(x); }, vx); });
  heavy<Floats>(registry, "cbrt",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::cbrt(x); }, vx); });
  heavy<Floats>(registry, "sin",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::sin(x); }, vx); });
  heavy<Floats>(registry, "cos",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::cos(x); }, vx); });
  heavy<Floats>(registry, "tan",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::tan(x); }, vx); });
  heavy<Floats>(registry, "arcsin",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::asin(x); }, vx); });
  heavy<Floats>(registry, "arccos",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::acos(x); }, vx); });
  heavy<Floats>(registry, "arctan",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::atan(x); }, vx); });
  heavy<Floats>(registry, "sinh",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::sinh(x); }, vx); });
  heavy<Floats>(registry, "cosh",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::cosh(x); }, vx); });
  heavy<Floats>(registry, "tanh",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::tanh(x); }, vx); });
  heavy<Floats>(registry, "arcsinh",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::asinh(x); }, vx); });
  heavy<Floats>(registry, "arccosh",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::acosh(x); }, vx); });
  heavy<Floats>(registry, "arctanh",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::atanh(x); }, vx); });
  heavy<Floats>(registry, "erf",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::erf(x); }, vx); });
  heavy<Floats>(registry, "erfc",
                [](auto vx) { return math::each_lane([]<class T>(T x) -> T { return std::erfc(x); }, vx); });
  heavy<Floats>(registry, "arctan2", [](auto va, auto vb) {
    return math::each_lane([]<class T>(T a, T b) -> T { return std::atan2(a, b); }, va, vb);
  });
  heavy<Floats>(registry, "hypot", [](auto va, auto vb) {
    return math::each_lane([]<class T>(T a, T b) -> T { return std::hypot(a, b); }, va, vb);
  });
  heavy<Floats>(registry, "power", [](auto va, auto vb) {
    return math::each_lane([]<class T>(T a, T b) -> T { return std::pow(a, b); }, va, vb);
  });
  heavy<Floats>(registry, "nextafter", [](auto va, auto vb) {
    return math::each_lane([]<class T>(T a, T b) -> T { return std::nextafter(a, b); }, va, vb);
  });
  heavy<Floats>(registry, "ldexp", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T {
          return std::ldexp(a, int(b > 9999 ? 9999 : b < -9999 ? -9999 : b));
        },
        va, vb);
  });
  heavy<Floats>(registry, "logaddexp", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T {
          return a == b ? a + M_LN2 : std::fmax(a, b) + std::log1p(std::exp(-std::abs(a - b)));
        },
        va, vb);
  });
  heavy<Floats>(registry, "logaddexp2", [](auto va, auto vb) {
    return math::each_lane(
        []<class T>(T a, T b) -> T {
          return a == b ? a + 1 : std::fmax(a, b) + std::log1p(std::exp2(-std::abs(a - b))) * M_LOG2E;
        },
        va, vb);
  });
  heavy<Floats>(registry, "sigmoid", [](auto vx) {
    return math::each_lane([]<class T>(T x) -> T { return 1 / (1 + std::exp(-double(x))); }, vx);
  });
  heavy<Floats>(registry, "silu", [](auto vx) {
    return math::each_lane([]<class T>(T x) -> T { return x / (1 + std::exp(-x)); }, vx);
  });
  heavy<Floats>(registry, "softplus", [](auto vx) {
    return math::each_lane(
        []<class T>(T x) -> T { return std::fmax(x, 0) + std::log1p(std::exp(-std::abs(x))); }, vx);
  });
  heavy<Floats>(registry, "gelu", [](auto vx) {
    return math::each_lane([]<class T>(T x) -> T { return 0.5 * x * std::erfc(-x * M_SQRT1_2); }, vx);
  });
  heavy<Floats>(registry, "gelu_tanh", [](auto vx) {
    return math::each_lane(
        []<class T>(T x) -> T {
          return 0.5 * x * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
        },
        vx);
  });
}

}  // namespace xrt::XRT_ISA
