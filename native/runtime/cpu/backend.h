// The kernel sets that this CPU can run.
#pragma once

#include <bit>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "kernels/kernels.h"
#include "matmul/kernel.h"

namespace xrt {

class Backend final : public Kernels, private Registry {
 public:
  using Signature = std::tuple<std::string, DType, Variety>;

  static std::vector<std::string> names();  // best first
  static const Backend& named(const std::string& name);

  [[nodiscard]] bool has(const Signature& signature) const { return handlers_.contains(signature); }
  // Throws std::out_of_range if there is none.
  template <class Pointer>
  [[nodiscard]] Pointer kernel(std::string name, DType dtype, Variety variety = {}) const {
    return reinterpret_cast<Pointer>(handlers_.at({std::move(name), dtype, variety}));
  }
  // Likewise.
  [[nodiscard]] const MatmulKernel& matmul_kernel(MatmulTypes types) const;
  [[nodiscard]] Cast cast(DType from, DType to) const {
    return casts_[static_cast<int>(from)][static_cast<int>(to)];
  }
  [[nodiscard]] const Copier& copier(Index item) const {
    return copiers[std::countr_zero(static_cast<unsigned>(item))];
  }
  [[nodiscard]] const FloatKernels& for_floats(Index item) const { return floats[item / 8]; }
  [[nodiscard]] Index strip_bytes() const { return Index{kStripVectors} * vector_bytes; }

 private:
  Backend(const std::string& set, void (*describe)(Kernels&, Registry&));
  void add_op(const char* name, DType dtype, Variety variety, Handler handler) override {
    handlers_[{name, dtype, variety}] = handler;
  }
  void add_cast(DType from, DType to, Cast cast) override {
    casts_[static_cast<int>(from)][static_cast<int>(to)] = cast;
  }

  std::map<Signature, Handler> handlers_;
  std::vector<const MatmulKernel*> matmul_kernels_;  // best first
  Cast casts_[kDTypes][kDTypes]{};
};

}  // namespace xrt
