// The matmul kernels that multiply integers. They are built once more for each kind of dot product.
#include "matmul/kernels/bytes.h"
#include "matmul/kernels/nibbles.h"

namespace xrt::XRT_ISA {
namespace {

using std::int8_t;
using std::uint8_t;

constexpr MatmulKernel kRecords[] = {bytes::kKernel<uint8_t, int8_t>, bytes::kKernel<uint8_t, uint8_t>,
                                     bytes::kKernel<int8_t, int8_t>,  bytes::kKernel<int8_t, uint8_t>,
                                     nibbles::record<false>(),        nibbles::record<true>()};

}  // namespace

extern constexpr MatmulKernels matmul_kernels{kRecords, std::size(kRecords)};

}  // namespace xrt::XRT_ISA
