// The C library's functions and the activations.
#include "kernels/elementwise/machine.h"
#include "kernels/math/gaussian.h"
#include "kernels/math/hyperbolic.h"
#include "kernels/math/logistic.h"
#include "kernels/math/power.h"
#include "kernels/math/trigonometric.h"

namespace xrt::XRT_ISA {

void add_functions(Kernels& /*kernels*/, Registry& registry) {
  heavy<Floats>(registry, "exp", [](auto x) { return math::exp(x); });
  heavy<Floats>(registry, "exp2", [](auto x) { return math::exp2(x); });
  heavy<Floats>(registry, "expm1", [](auto x) { return math::expm1(x); });
  heavy<Floats>(registry, "log", [](auto x) { return math::log(x); });
  heavy<Floats>(registry, "log2", [](auto x) { return math::log2(x); });
  heavy<Floats>(registry, "log10", [](auto x) { return math::log10(x); });
  heavy<Floats>(registry, "log1p", [](auto x) { return math::log1p(x); });
  heavy<Floats>(registry, "logaddexp", [](auto a, auto b) { return math::logaddexp(a, b); });
  heavy<Floats>(registry, "logaddexp2", [](auto a, auto b) { return math::logaddexp2(a, b); });

  heavy<Floats>(registry, "power", [](auto a, auto b) { return math::pow(a, b); });
  heavy<Floats>(registry, "cbrt", [](auto x) { return math::cbrt(x); });
  heavy<Floats>(registry, "hypot", [](auto a, auto b) { return math::hypot(a, b); });

  heavy<Floats>(registry, "sin", [](auto x) { return math::sin(x); });
  heavy<Floats>(registry, "cos", [](auto x) { return math::cos(x); });
  heavy<Floats>(registry, "tan", [](auto x) { return math::tan(x); });
  heavy<Floats>(registry, "arcsin", [](auto x) { return math::asin(x); });
  heavy<Floats>(registry, "arccos", [](auto x) { return math::acos(x); });
  heavy<Floats>(registry, "arctan", [](auto x) { return math::atan(x); });
  heavy<Floats>(registry, "arctan2", [](auto a, auto b) { return math::atan2(a, b); });

  heavy<Floats>(registry, "sinh", [](auto x) { return math::sinh(x); });
  heavy<Floats>(registry, "cosh", [](auto x) { return math::cosh(x); });
  heavy<Floats>(registry, "tanh", [](auto x) { return math::tanh(x); });
  heavy<Floats>(registry, "arcsinh", [](auto x) { return math::asinh(x); });
  heavy<Floats>(registry, "arccosh", [](auto x) { return math::acosh(x); });
  heavy<Floats>(registry, "arctanh", [](auto x) { return math::atanh(x); });

  heavy<Floats>(registry, "erf", [](auto x) { return math::erf(x); });
  heavy<Floats>(registry, "erfc", [](auto x) { return math::erfc(x); });
  heavy<Floats>(registry, "sigmoid", [](auto x) { return math::sigmoid(x); });
  heavy<Floats>(registry, "silu", [](auto x) { return math::silu(x); });
  heavy<Floats>(registry, "softplus", [](auto x) { return math::softplus(x); });
  heavy<Floats>(registry, "gelu", [](auto x) { return math::gelu(x); });
  heavy<Floats>(registry, "gelu_tanh", [](auto x) { return math::gelu_tanh(x); });
}

}  // namespace xrt::XRT_ISA
