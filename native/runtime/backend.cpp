#include "runtime/backend.h"

#include <algorithm>
#include <stdexcept>

#ifdef __x86_64__
#include "runtime/x86_level.h"
#endif

namespace xrt {

std::vector<std::string> Backend::names() {
#ifdef __x86_64__
  std::vector<std::string> found;
  static const int level = x86_level(x86_features());  // once, since a hypervisor traps each CPUID
  if (level >= 4) found.emplace_back("avx512");
  if (level >= 3) found.emplace_back("avx2");
  if (level >= 2) found.emplace_back("baseline");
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
