#include "python/programs.h"

#include <pybind11/stl.h>

#include "python/arrays.h"
#include "runtime/loop.h"
#include "runtime/panels.h"
#include "runtime/program.h"

namespace xrt {
namespace {

template <class Enum>
void export_enum(py::module_& module, const char* name) {
  module.attr(name) = py::module_::import("enum").attr("IntEnum")(
      name, members_of(Enum{}), py::arg("start") = 0, py::arg("module") = module.attr("__name__"));
}

// A program without steps needs no backend.
std::shared_ptr<Program> link_program(const py::tuple& record, const Backend* backend,
                                      const py::list& weights) {
  std::vector<std::byte*> addresses;
  for (const py::handle array : weights) {
    if (!PyArray_Check(array.ptr())) throw py::type_error("a weight is an array");
    addresses.push_back(static_cast<std::byte*>(PyArray_DATA(as_array(array))));
  }
  return std::make_shared<Program>(Record(record.ptr()), backend, std::move(addresses));
}

// A matrix in panels, as a flat array.
py::object pack(const Backend& backend, const py::object& matrix) {
  if (!PyArray_Check(matrix.ptr()) || PyArray_NDIM(as_array(matrix)) != 2)
    throw py::type_error("expected a matrix");
  PyArrayObject* source = as_array(matrix);
  const Index item = PyArray_ITEMSIZE(source);
  const Panels panels(backend, item);
  const npy_intp count = panels.packed_bytes(PyArray_DIM(source, 0), PyArray_DIM(source, 1)) / item;
  py::object packed = new_array(matrix.attr("dtype"), {&count, 1});
  const Block block{static_cast<std::byte*>(PyArray_DATA(source)), PyArray_STRIDE(source, 0),
                    PyArray_STRIDE(source, 1)};
  panels.pack(static_cast<std::byte*>(PyArray_DATA(as_array(packed))), block, PyArray_DIM(source, 0),
              PyArray_DIM(source, 1));
  return packed;
}

}  // namespace

void bind_programs(py::module_& module) {
  py::class_<Backend, std::unique_ptr<Backend, py::nodelete>>(module, "Backend")
      .def_static("names", &Backend::names)
      .def_static("named", &Backend::named, py::return_value_policy::reference)
      .def_property_readonly("vector_bytes", [](const Backend& backend) { return backend.vector_bytes; })
      .def_property_readonly("panel_bytes", [](const Backend& backend) { return backend.panel_bytes; })
      .def("has_kernel",
           [](const Backend& backend, const std::string& name, int dtype, int form, int accumulator,
              int source) {
             return backend.has(
                 {name, static_cast<DType>(dtype), {static_cast<Form>(form), accumulator, source}});
           })
      .def("pack", pack);
  // The caller keeps the weights alive.
  py::classh<Program>(module, "Program").def(py::init(&link_program));

  export_enum<BufferKind>(module, "BufferKind");
  export_enum<Combine>(module, "Combine");
  export_enum<DType>(module, "DType");
  export_enum<Form>(module, "Form");
  export_enum<Role>(module, "Role");
  export_enum<SizeOp>(module, "SizeOp");
  export_enum<StageKind>(module, "StageKind");
  export_enum<Summand>(module, "Summand");
  module.attr("FROM_OPERAND") = kOperand;
  module.attr("FROM_CONSTANT") = kConstant;
#ifdef __SANITIZE_ADDRESS__
  module.attr("ARENA_GAP") = 4 * kCacheLine;
#else
  module.attr("ARENA_GAP") = 0;
#endif
}

}  // namespace xrt
