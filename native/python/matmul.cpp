#include "python/matmul.h"

#include <pybind11/stl.h>

#include "attention/plan.h"
#include "convolution/windows.h"
#include "matmul/driver.h"
#include "python/arrays.h"

namespace xrt {
namespace {

using namespace pybind11::literals;
using TypeNumbers = std::array<int, 4>;  // the DTypes of a, b and the sums, and b's Encoding

MatmulTypes as_types(const TypeNumbers& numbers) {
  for (const int number : numbers) {
    if (number < 0 || number >= kDTypes) throw py::value_error("expected a DType");
  }
  return {static_cast<DType>(numbers[0]), static_cast<DType>(numbers[1]), static_cast<DType>(numbers[2]),
          static_cast<Encoding>(numbers[3])};
}

std::byte* data_of(const py::object& array) { return static_cast<std::byte*>(PyArray_DATA(as_array(array))); }

// An array of rank 3 as a stack of b's for a kernel. Packed, they lie one after another.
struct Matrices {
  Matrices(const py::object& array, const MatmulKernel& kernel) {
    if (!PyArray_Check(array.ptr()) || PyArray_NDIM(as_array(array)) != 3 ||
        PyArray_ITEMSIZE(as_array(array)) != item_size(kernel.types.b)) {
      throw py::type_error("expected a stack of matrices of the kernel's type");
    }
    const npy_intp* strides = PyArray_STRIDES(as_array(array));
    first = {data_of(array), strides[1], strides[2]};
    stride = strides[0];
    count = dims_of(array)[0];
    k = dims_of(array)[1] * kernel.kr / kernel.b_rows;
    n = dims_of(array)[2];
    packed_bytes = kernel.packed_bytes(k, n);
  }

  Block operator[](Index index) const { return {first.data + index * stride, first.row, first.col}; }

  Block first{};
  Index stride = 0, count = 0, k = 0, n = 0, packed_bytes = 0;
};

py::object pack_matrices(const Backend& backend, const TypeNumbers& types, const py::object& stack) {
  const MatmulDriver driver(backend, as_types(types));
  const Matrices b(stack, driver.kernel());
  const npy_intp bytes = b.count * b.packed_bytes;
  py::object packed =
      new_array(owned(reinterpret_cast<PyObject*>(PyArray_DescrFromType(NPY_UINT8))), {&bytes, 1});
  for (Index i = 0; i < b.count; ++i) driver.pack(data_of(packed) + i * b.packed_bytes, b[i], b.k, b.n);
  return packed;
}

void unpack_matrices(const Backend& backend, const TypeNumbers& types, const py::object& packed,
                     const py::object& stack) {
  const MatmulDriver driver(backend, as_types(types));
  const Matrices b(stack, driver.kernel());
  if (!PyArray_Check(packed.ptr()) || PyArray_NBYTES(as_array(packed)) != b.count * b.packed_bytes)
    throw py::value_error("the packed array is not that of these matrices");
  for (Index i = 0; i < b.count; ++i) driver.unpack(data_of(packed) + i * b.packed_bytes, b[i], b.k, b.n);
}

Index dense_size(const py::object& array, int type) {
  if (!PyArray_Check(array.ptr()) || PyArray_TYPE(as_array(array)) != type ||
      !PyArray_ISCARRAY_RO(as_array(array)))
    throw py::type_error("expected a dense array of another dtype");
  return PyArray_SIZE(as_array(array));
}

// Writes a float32 array as float16 or bfloat16. It gives up, and returns false, if that changes an element.
bool narrow_without_loss(const Backend& backend, const py::object& array, const py::object& result,
                         bool as_float16) {
  const Index count = dense_size(array, NPY_FLOAT32);
  if (dense_size(result, NPY_UINT16) != count) throw py::value_error("the arrays differ in size");
  constexpr Index kChunk = 2048;
  for (Index first = 0; first < count; first += kChunk) {
    const Index length = std::min(kChunk, count - first);
    const auto* wide = reinterpret_cast<const std::uint32_t*>(data_of(array)) + first;
    auto* narrow = reinterpret_cast<std::uint16_t*>(data_of(result)) + first;
    std::uint32_t restored[kChunk];
    if (as_float16) {
      backend.cast(DType::float32, DType::float16)(narrow, wide, length);
      backend.cast(DType::float16, DType::float32)(restored, narrow, length);
    } else {
      for (Index i = 0; i < length; ++i) {
        narrow[i] = static_cast<std::uint16_t>(wide[i] >> 16);
        restored[i] = wide[i] & 0xffff0000;
      }
    }
    if (!std::equal(restored, restored + length, wide)) return false;
  }
  return true;
}

void require_positive(std::initializer_list<Index> sizes) {
  if (std::min(sizes) < 1) throw py::value_error("sizes must be positive");
}

KernelTraits make_traits(const TypeNumbers& types, int mr, int nr, int kr, int lanes, bool reads_unpacked_b,
                         double nanoseconds) {
  require_positive({mr, nr, kr, lanes});
  return {as_types(types), mr, nr, kr, lanes, reads_unpacked_b, nanoseconds};
}

// By default, the operands are in C order.
py::dict describe_matmul(Index m, Index n, Index k, Index batches, const KernelTraits& kernel,
                         const CpuInfo& cpu, int threads, std::optional<Index> a_row_stride,
                         std::optional<Index> a_k_stride, std::optional<Index> a_run,
                         std::optional<Index> b_col_stride, Index weight_bytes, bool has_post_ops) {
  require_positive({m, n, k + 1, batches, threads});
  const Index a_item = item_size(kernel.types.a);
  const OperandLayouts layouts{a_row_stride.value_or(k * a_item), a_k_stride.value_or(a_item),
                               a_run.value_or(k), b_col_stride.value_or(item_size(kernel.types.b)),
                               weight_bytes > 0};
  const MatmulPlan plan =
      plan_matmul({m, n, k, batches, layouts, weight_bytes, 0, has_post_ops}, kernel, cpu, {threads});
  py::list tasks;
  for (Index task = 0; task < batches * plan.blocks(); ++task) {
    const BlockPosition at = plan.position(task);
    tasks.append(py::make_tuple(at.batch, at.first_row, at.rows, at.first_col, at.cols));
  }
  const py::object b_access =
      py::module_::import("xruntime._native").attr("BAccess")(static_cast<int>(plan.method.b));
  return py::dict("tasks"_a = tasks, "threads"_a = plan.threads, "block_rows"_a = plan.block_rows,
                  "block_cols"_a = plan.block_cols, "rows_outermost"_a = plan.rows_outermost,
                  "packs_b_once"_a = plan.packs_b_once, "uses_post_ops"_a = plan.uses_post_ops,
                  "b_access"_a = b_access, "packs_a"_a = plan.method.packs_a,
                  "prefetches_a"_a = plan.method.prefetches_a, "prefetches_b"_a = plan.method.prefetches_b);
}

py::dict describe_attention(Index heads, Index queries, Index keys, Index width, const KernelTraits& kernel,
                            const CpuInfo& cpu, int threads) {
  require_positive({heads, queries, keys + 1, width, threads});
  const AttentionPlan plan = plan_attention({heads, queries, keys, width, width}, kernel, cpu, {threads});
  py::list tasks;
  for (Index number = 0; number < plan.tasks(); ++number) {
    const AttentionTask task = plan.task(number);
    const Index first_key = task.first_key_block * kKeyBlock;
    tasks.append(py::make_tuple(task.head, task.first_query, task.queries, first_key,
                                std::min(task.end_key_block * kKeyBlock, keys) - first_key));
  }
  return py::dict("tasks"_a = tasks, "threads"_a = plan.threads, "block_queries"_a = plan.block_queries,
                  "key_blocks"_a = plan.key_blocks, "splits_keys"_a = plan.splits_keys,
                  "packs_values"_a = plan.packs_values);
}

}  // namespace

void bind_matmul(py::module_& module) {
  module.attr("FEWEST_CHANNELS") = kFewestChannels;
  module.attr("MOST_K_AXES") = KAxes::kMost;
  module.def("pack_matrices", pack_matrices);
  module.def("unpack_matrices", unpack_matrices);
  module.def("narrow_without_loss", narrow_without_loss);
  py::class_<KernelTraits>(module, "KernelTraits")
      .def(py::init(&make_traits), "types"_a, "mr"_a, "nr"_a, "kr"_a, "lanes"_a, "reads_unpacked_b"_a,
           "nanoseconds"_a);
  module.def("plan_matmul", describe_matmul, "m"_a, "n"_a, "k"_a, "batches"_a, "kernel"_a, "cpu"_a,
             "threads"_a, py::kw_only(), "a_row_stride"_a = py::none(), "a_k_stride"_a = py::none(),
             "a_run"_a = py::none(), "b_col_stride"_a = py::none(), "weight_bytes"_a = 0,
             "has_post_ops"_a = false,
             "Each of its `tasks` is (batch, first row, rows, first column, columns).");
  module.def("plan_attention", describe_attention, "heads"_a, "queries"_a, "keys"_a, "width"_a, "kernel"_a,
             "cpu"_a, "threads"_a, "Each of its `tasks` is (head, first query, queries, first key, keys).");
}

}  // namespace xrt
