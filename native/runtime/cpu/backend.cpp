#include "runtime/cpu/backend.h"

#include <algorithm>
#include <stdexcept>

#include "matmul/records.h"

#ifdef __x86_64__
#include "runtime/cpu/x86_level.h"
#endif

namespace xrt {

Backend::Backend(const std::string& set, void (*describe)(Kernels&, Registry&))
    : Kernels{}, matmul_kernels_(usable_matmul_kernels(set)) {
  describe(*this, *this);
}

const MatmulKernel& Backend::matmul_kernel(MatmulTypes types) const {
  for (const MatmulKernel* kernel : matmul_kernels_) {
    if (kernel->types == types) return *kernel;
  }
  throw std::out_of_range("no matmul kernel takes these types");
}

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
  backend = new Backend(name, name == "avx512" ? avx512::describe
                              : name == "avx2" ? avx2::describe
                                               : baseline::describe);
#else
  backend = new Backend("baseline", baseline::describe);
#endif
  return *backend;
}

}  // namespace xrt
