#include "matmul/records.h"

// The build writes this list: F(set, file, condition) for each `add_matmul_kernels` in CMakeLists.txt.
#include "matmul_files.h"

namespace xrt {

#define XRT_DECLARE(set, file, condition)      \
  namespace set##_##file {                     \
    extern const MatmulKernels matmul_kernels; \
  }
XRT_MATMUL_FILES(XRT_DECLARE)

std::vector<const MatmulKernel*> usable_matmul_kernels(std::string_view set) {
  std::vector<const MatmulKernel*> found;
  const auto add = [&](const MatmulKernels& file) {
    for (int i = 0; i < file.count; ++i) found.insert(found.begin(), file.records + i);
  };
#define XRT_ADD(its_set, file, condition) \
  if (set == #its_set && condition) add(its_set##_##file::matmul_kernels);
  XRT_MATMUL_FILES(XRT_ADD)
  return found;
}

}  // namespace xrt
