// Rotary embedding, as plain loops that the compiler vectorises wherever it knows the steps.
#include "kernels/attention/rotary.h"

#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

// In elements: from one pair to the next, and from a pair's first feature to its second.
struct Spacing {
  Index step, partner;
};

template <class T>
XRT_INLINE void rotate_rows(const RotaryJob& job, Spacing out, Spacing in, Spacing cos, Spacing sin) {
  const Index pairs = job.pairs;
  // GCC would contract a difference beside a sum into one instruction, whatever -ffp-contract says.
  const volatile T hidden = -1;
  const T minus = hidden;
  for (Index r = 0; r < job.rows; ++r) {
    T* y = row_of<T>(job.out, r);
    const T* x = row_of<T>(job.in, r);
    const T* c = row_of<T>(job.cos, r);
    const T* s = row_of<T>(job.sin, r);
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (Index i = 0; i < pairs; ++i) {
      const T a = x[i * in.step];
      const T b = x[i * in.step + in.partner];
      const T first = a * c[i * cos.step] + b * (minus * s[i * sin.step]);
      const T second = b * c[i * cos.step + cos.partner] + a * s[i * sin.step + sin.partner];
      y[i * out.step] = first;
      y[i * out.step + out.partner] = second;
    }
  }
}

template <class T>
[[gnu::flatten]] void rotate(const RotaryJob& job) {
  constexpr Index kItem = sizeof(T);
  const Spacing features = job.interleaved ? Spacing{2, 1} : Spacing{1, job.pairs};
  const Spacing tables = job.per_feature ? features : Spacing{1, 0};
  if (job.out.col == kItem && job.in.col == kItem && job.cos.col == kItem && job.sin.col == kItem) {
    const Spacing halves{1, job.pairs};
    if (!job.interleaved)
      return rotate_rows<T>(job, halves, halves, {1, tables.partner}, {1, tables.partner});
    if (!job.per_feature) return rotate_rows<T>(job, {2, 1}, {2, 1}, {1, 0}, {1, 0});
    return rotate_rows<T>(job, {2, 1}, {2, 1}, {2, 1}, {2, 1});
  }
  const auto in = [](const Block& block, Spacing dense) {
    return Spacing{block.col / kItem * dense.step, block.col / kItem * dense.partner};
  };
  rotate_rows<T>(job, in(job.out, features), in(job.in, features), in(job.cos, tables), in(job.sin, tables));
}

}  // namespace

void add_rotary(Kernels& /*kernels*/, Registry& registry) {
  for_each_type(Floats{},
                [&]<class T>() { registry.add_kernel("rotary", dtype_of<T>, RotaryKernel{rotate<T>}); });
}

}  // namespace xrt::XRT_ISA
