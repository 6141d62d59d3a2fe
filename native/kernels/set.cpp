// The accumulator machine's own instructions, and the table of everything in this instruction set.
#include "kernels/machine.h"
#include "kernels/math/primitives.h"
#include "kernels/vectors.h"

namespace xrt::XRT_ISA {
namespace {

void stop(const Instruction* /*code*/, const Port* /*ports*/, Index /*offset*/, Index /*vectors*/,
          XRT_EACH_VECTOR(XRT_PARAMETER)) {}

template <class T>
void load(XRT_HANDLER_PARAMETERS) {
  const Port& port = ports[code->a];
  if (port.mode == kScalar) {
    const Register scalar = untyped(Vec<T>(*reinterpret_cast<const T*>(port.data)));
#define XRT_APPLY(k) scalar
    return XRT_NEXT(XRT_APPLY);
#undef XRT_APPLY
  }
  const auto* data = address<float>(port, offset);
#define XRT_APPLY(k) r##k = math::finished(vector_at(data, k))
  XRT_EACH_VECTOR(XRT_APPLY);
#undef XRT_APPLY
  XRT_NEXT(XRT_KEEP);
}

void store(XRT_HANDLER_PARAMETERS) {
  const Port& port = ports[code->out];
  auto* data = address<float>(port, offset);
  if (port.mode == kUncached && is_aligned(data)) {
#define XRT_APPLY(k) store_uncached(data + (k) * kLanes<float>, r##k)
    XRT_EACH_VECTOR(XRT_APPLY);
#undef XRT_APPLY
  } else {
#define XRT_APPLY(k) Vec<float>(r##k).store_unaligned(data + (k) * kLanes<float>)
    XRT_EACH_VECTOR(XRT_APPLY);
#undef XRT_APPLY
  }
  XRT_NEXT(XRT_KEEP);
}

template <class T>
struct Strip {
  XRT_INLINE Strip(const Port& port, Index offset)
      : data(address<T>(port, offset)), scalar(port.mode == kScalar) {}
  XRT_INLINE Vec<T> operator[](Index k) const { return scalar ? Vec<T>(*data) : vector_at(data, k); }
  const T* data;
  bool scalar;
};

// The accumulator holds the truths.
template <class T>
void where(XRT_HANDLER_PARAMETERS) {
  const Strip<T> a(ports[code->a], offset);
  const Strip<T> b(ports[code->b], offset);
#define XRT_APPLY(k) untyped((typed<T>(r##k) & a[k]) | (~typed<T>(r##k) & b[k]))
  XRT_NEXT(XRT_APPLY);
#undef XRT_APPLY
}

void run(const Instruction* code, const Port* ports, Index begin, Index end, Index vectors) {
  const auto first = reinterpret_cast<Step>(code->handler);
  for (Index offset = begin; offset < end; offset += Index{kStripVectors} * kVectorBytes) {
    first(code, ports, offset, vectors, XRT_EACH_VECTOR(XRT_LOST));
  }
}

using Byte = std::uint8_t;

void fill_strip(std::byte* strip, const std::byte* from, Index bytes) {
  const Vec<Byte> zeros(0);
  unroll<kStripVectors>([&](Index k) {
    const Index at = k * kVectorBytes;
    write(strip + at,
          at < bytes ? load_first(reinterpret_cast<const Byte*>(from + at), bytes - at, zeros) : zeros);
  });
}

void drain_strip(std::byte* to, const std::byte* strip, Index bytes) {
  for (Index at = 0; at < bytes; at += kVectorBytes) {
    store_first(reinterpret_cast<Byte*>(to + at), bytes - at, read<Vec<Byte>>(strip + at));
  }
}

}  // namespace

void describe(Kernels& kernels, Registry& registry) {
  for_each_type(Unsigned{}, [&]<class T>() {
    add_handler<T>(registry, "stop", Form::accumulate, stop);
    add_handler<T>(registry, "load", Form::accumulate, load<T>);
    add_handler<T>(registry, "store", Form::accumulate, store);
    add_handler<T>(registry, "where", Form::accumulate, where<T>);
  });
  // For the one value of each row in a tile, where most of a strip would be wasted.
  heavy<Floats>(registry, "divide", [](auto a, auto b) { return a / b; });
  heavy<Floats>(registry, "sqrt", [](auto x) { return xsimd::sqrt(x); });
  add_arithmetic(registry);
  add_functions(registry);
  add_casts(registry);
  add_movers(kernels);
  add_reducers(kernels);
  add_axis_kernels(kernels);
  add_softmax(kernels);
  add_products(kernels);
  kernels.vector_bytes = kVectorBytes;
  kernels.run = run;
  kernels.fill_strip = fill_strip;
  kernels.drain_strip = drain_strip;
}

}  // namespace xrt::XRT_ISA
