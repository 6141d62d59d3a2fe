// The matmul kernels that multiply floats.
#include "matmul/kernels/floats.h"

#include "matmul/kernels/blocks.h"

namespace xrt::XRT_ISA {
namespace {

using namespace floats;

constexpr MatmulKernel kRecords[] = {Kernel<float>::record(DType::float32),
                                     Kernel<double>::record(DType::float64),
                                     Kernel<Half>::record(DType::float16),
                                     Kernel<BFloat16>::record(DType::uint16, Encoding::bfloat16),
                                     Kernel<BFloat16>::record(DType::uint16, Encoding::exact_bfloat16),
                                     BlockKernel<4>::record(Encoding::exact_int4),
                                     BlockKernel<8>::record(Encoding::exact_int8)};

}  // namespace

extern constexpr MatmulKernels matmul_kernels{kRecords, std::size(kRecords)};

}  // namespace xrt::XRT_ISA
