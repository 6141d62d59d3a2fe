#include "runtime/backend.h"

#include <algorithm>
#include <stdexcept>

namespace xrt {

std::vector<std::string> Backend::names() {
#ifdef __x86_64__
  std::vector<std::string> found;
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    found.emplace_back("avx512");
  }
  if (avx2) found.emplace_back("avx2");
  if (__builtin_cpu_supports("sse4.2")) found.emplace_back("baseline");
  return found;
#else
  return {"neon"};
#endif
}

const Backend& Backend::named(const std::string& name) {
  const auto usable = names();
  if (std::find(usable.begin(), usable.end(), name) == usable.end()) throw std::invalid_argument(name);
  // Never freed: a daemon thread may still be in a call while the process exits.
  static auto& loaded = *new std::map<std::string, const Backend*>;
  const Backend*& backend = loaded[name];
  if (backend != nullptr) return *backend;
#ifdef __x86_64__
  backend = new Backend(name == "avx512" ? avx512::describe
                        : name == "avx2" ? avx2::describe
                                         : baseline::describe);
#else
  backend = new Backend(baseline::describe);
#endif
  return *backend;
}

}  // namespace xrt
