#include "kernels/movement/masked_copy.h"

#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

using Byte = std::uint8_t;

// A bit for each of up to a vector of mask bytes.
XRT_INLINE std::uint64_t chosen(const std::byte* mask, Index stride, Index count) {
  const Vec<Byte> zeros(0);
  if (stride == 1) return (load_first(reinterpret_cast<const Byte*>(mask), count, zeros) != zeros).mask();
  if (stride == 0) return read<Byte>(mask) == 0 ? 0 : ~std::uint64_t{0} >> (64 - count);
  std::uint64_t bits = 0;
  for (Index i = 0; i < count; ++i) bits |= std::uint64_t{read<Byte>(mask + i * stride) != 0} << i;
  return bits;
}

template <class T>
void masked_copy(Block to, Block from, Block mask, Index rows, Index cols) {
  constexpr Index kGroup = kLanes<Byte>;
  constexpr std::uint64_t kAll = ~std::uint64_t{0} >> (64 - kGroup);
  const bool has_vectors = to.col == sizeof(T) && (from.col == sizeof(T) || from.col == 0);
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < cols; c += kGroup) {
      std::byte* target = to.data + r * to.row + c * to.col;
      const std::byte* source = from.data + r * from.row + c * from.col;
      std::uint64_t bits =
          chosen(mask.data + r * mask.row + c * mask.col, mask.col, lesser(kGroup, cols - c));
      if (bits == kAll && has_vectors) {
        unroll<sizeof(T)>([&](Index v) {
          const Index at = v * kVectorBytes;
          write(target + at, from.col == 0 ? Vec<T>(read<T>(source)) : read<Vec<T>>(source + at));
        });
        continue;
      }
      for (; bits != 0; bits &= bits - 1) {
        const Index i = __builtin_ctzll(bits);
        write(target + i * to.col, read<T>(source + i * from.col));
      }
    }
  }
}

}  // namespace

void add_masked_copy(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Unsigned{}, [&]<class T>() {
    registry.add_kernel("masked_copy", dtype_of<T>, MaskedCopy{masked_copy<T>});
  });
}

}  // namespace xrt::XRT_ISA
