#include "python/programs.h"

#include <pybind11/stl.h>

#include "matmul/plan.h"
#include "python/arrays.h"
#include "python/matmul.h"
#include "runtime/program/loop.h"
#include "runtime/program/program.h"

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

}  // namespace

void bind_programs(py::module_& module) {
  py::class_<Backend, std::unique_ptr<Backend, py::nodelete>>(module, "Backend")
      .def_static("names", &Backend::names)
      .def_static("named", &Backend::named, py::return_value_policy::reference)
      .def_property_readonly("vector_bytes", [](const Backend& backend) { return backend.vector_bytes; })
      .def("has_kernel", [](const Backend& backend, const std::string& name, int dtype, int form,
                            int accumulator, int source) {
        return backend.has({name, static_cast<DType>(dtype), {static_cast<Form>(form), accumulator, source}});
      });
  // The caller keeps the weights alive.
  py::classh<Program>(module, "Program").def(py::init(&link_program));

  bind_matmul(module);

  export_enum<BAccess>(module, "BAccess");
  export_enum<Encoding>(module, "Encoding");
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
