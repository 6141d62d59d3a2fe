#include "matmul/records.h"

#include <array>

// The build writes this list: F(set, file, condition) for each `add_matmul_kernels` in CMakeLists.txt.
#include "matmul_files.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

namespace xrt {
namespace {

#ifdef __x86_64__
std::array<unsigned, 4> structured_features(unsigned subleaf) {
  std::array<unsigned, 4> found{};  // EAX to EDX
  __get_cpuid_count(7, subleaf, found.data(), &found[1], &found[2], &found[3]);
  return found;
}
bool has_avx512_vnni() { return (structured_features(0)[2] & bit_AVX512VNNI) != 0; }
bool has_later_feature(unsigned bit) {
  return structured_features(0)[0] >= 1 && (structured_features(1)[0] & bit) != 0;
}
bool has_avx_vnni() { return has_later_feature(bit_AVXVNNI); }
bool has_avx512_bf16() { return has_later_feature(bit_AVX512BF16); }
#elif defined(__linux__)
bool has_dot_product() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#else
bool has_dot_product() { return true; }  // every Mac with an Arm CPU
#endif

}  // namespace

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
