#include <pybind11/stl.h>

#include "python/jobs.h"
#include "python/loops.h"
#include "python/programs.h"
#include "python/runtime.h"
#include "python/suppression.h"
#include "python/tilings.h"
#include "runtime/cpu/cpu_info.h"

namespace xrt {
namespace {

template <class T>
T* if_constructed(PyObject* self) {
  return py::detail::is_holder_constructed(self) ? &py::cast<T&>(py::handle(self)) : nullptr;
}

// A function's captures may refer back to its engine, so the collector must see what C++ holds.
template <class T>
void make_collectable(PyTypeObject& type) {
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject* self, visitproc visit, void* argument) {
    int status = visit(reinterpret_cast<PyObject*>(Py_TYPE(self)), argument);
    if (T* object = if_constructed<T>(self)) {
      object->each_reference(
          [&](py::object& held) { status = status == 0 && held ? visit(held.ptr(), argument) : status; });
    }
    return status;
  };
  type.tp_clear = [](PyObject* self) {
    if (T* object = if_constructed<T>(self)) object->each_reference([](py::object& held) { held = {}; });
    return 0;
  };
}

// pybind11's own dispatch would take longer than a small call.
template <class T>
void make_engine(PyHeapTypeObject* heap_type) {
  make_collectable<T>(heap_type->ht_type);
  heap_type->ht_type.tp_call = [](PyObject* self, PyObject* args, PyObject* kwargs) -> PyObject* {
    try {
      const auto instance = reinterpret_cast<py::detail::instance*>(self)->get_value_and_holder();
      if (!instance.holder_constructed()) throw py::type_error("__init__ has not run");
      return instance.template value_ptr<T>()->call(self, args, kwargs).release().ptr();
    } catch (py::error_already_set& error) {
      error.restore();
    } catch (const std::bad_alloc&) {
      PyErr_SetString(PyExc_MemoryError, "the sizes of this call need more memory than there is");
    } catch (const std::exception&) {
      py::detail::try_translate_exceptions();
    }
    return nullptr;
  };
}

// Python describes every `__call__` alike, and a method in its place would slow each call. So the slot's
// wrapper gets a description of its own.
void document_call(py::handle type, const char* doc) {
  static wrapperbase description;
  const py::object wrapper = type.attr("__dict__")["__call__"];
  wrapperbase*& base = reinterpret_cast<PyWrapperDescrObject*>(wrapper.ptr())->d_base;
  description = *base;
  description.doc = doc;
  base = &description;
}

std::unique_ptr<Variant> make_variant(std::shared_ptr<const Program> program, const py::object& plan,
                                      const py::object& interpreter, std::vector<py::object> dtypes,
                                      std::vector<bool> weak, const py::iterable& guards,
                                      const py::object& result) {
  const py::list own_guards{py::tuple(guards)};
  const auto kind = !py::isinstance<py::str>(result)    ? Variant::Result::custom
                    : result.equal(py::str("array"))    ? Variant::Result::array
                    : result.equal(py::str("stepwise")) ? Variant::Result::stepwise
                                                        : Variant::Result::tuple;
  return std::make_unique<Variant>(Variant{std::move(program), std::move(dtypes), std::move(weak),
                                           ArgumentGuards(own_guards), kind, plan, interpreter, result,
                                           py::make_tuple(plan, interpreter, result, own_guards)});
}

// Runs a program that has no inputs. Returns false if a step refuses its data.
bool evaluate_into(std::shared_ptr<const Program> program, const std::vector<py::object>& outputs) {
  std::vector<py::object> dtypes;
  dtypes.reserve(outputs.size());
  for (const py::object& output : outputs) dtypes.push_back(output.attr("dtype"));
  const auto variant = make_variant(std::move(program), py::none(), py::none(), std::move(dtypes), {},
                                    py::tuple(), py::none());
  Call call;
  call.resize(outputs.size());
  call.arrays = outputs;
  try {
    if (!call.admit(*variant)) return false;
    call.run(*variant, 1);
  } catch (const Fault&) {
    return false;
  }
  return true;
}

// Whether a call with these inputs would pass the variant's guards. An array may be None.
bool admits(const Variant& variant, const std::vector<Runtime::Shape>& shapes,
            const std::vector<py::object>& arrays) {
  Call call;
  call.resize(variant.dtypes.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (PyArray_Check(arrays[i].ptr())) call.arrays.at(i) = arrays[i];
  }
  return call.admit(variant, [&](int input) { return Dims(shapes.at(input)); });
}

// Binds a method that also takes its own Python object.
template <class T, class Result, class... Args>
auto with_self(Result (T::*method)(py::handle, Args...)) {
  return [method](py::handle self, Args... args) { return (self.cast<T&>().*method)(self, args...); };
}

}  // namespace
}  // namespace xrt

PYBIND11_MODULE(_native, module) {
  using namespace xrt;
  import_numpy();
  set_main_thread(py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>());
  py::class_<CpuInfo>(module, "CpuInfo")
      .def(py::init<Index, Index, Index, int>(), py::arg("l1_bytes") = CpuInfo{}.l1_bytes,
           py::arg("l2_bytes") = CpuInfo{}.l2_bytes, py::arg("l3_bytes") = CpuInfo{}.l3_bytes,
           py::arg("l3_count") = CpuInfo{}.l3_count);
  module.def("set_cpu", [](const CpuInfo& cpu) { this_cpu = cpu; });
  bind_jobs(module);
  bind_loops(module);
  bind_programs(module);
  bind_suppression(module);
  bind_tilings(module);

  py::class_<Variant>(module, "Variant", py::custom_type_setup([](PyHeapTypeObject* type) {
                        make_collectable<Variant>(type->ht_type);
                      }))
      .def(py::init(&make_variant))
      .def("admits", &admits)
      .def_readwrite("extends", &Variant::extends);
  py::class_<Engine>(module, "Engine", py::custom_type_setup(make_engine<Engine>))
      .def(py::init<int>())
      .def("trim", &Engine::trim, "Gives back the arena, scratch and recycled buffers.")
      .def("_repeat", with_self(&Engine::repeat))
      .def("_inspect", with_self(&Engine::inspect))
      .def("_preview", with_self(&Engine::preview))
      .def("_latest", &Engine::latest)
      .def("_forget_variants", &Engine::forget_variants)
      .def_property_readonly("_variant_count", &Engine::variant_count);

  py::options options;
  options.disable_function_signatures();  // they would say only `object`
  using OptionalShape = std::optional<Runtime::Shape>;
  py::class_<Runtime, Engine>(module, "Runtime", py::custom_type_setup(make_engine<Runtime>))
      .def(py::init([](int threads,
                       const std::vector<std::tuple<OptionalShape, OptionalShape, py::object>>& declared,
                       std::size_t outputs, py::dict positions) {
        std::vector<Runtime::DeclaredInput> inputs;
        inputs.reserve(declared.size());
        for (const auto& [shape, pinned, dtype] : declared) inputs.push_back({shape, pinned, dtype});
        return std::make_unique<Runtime>(threads, std::move(inputs), outputs, std::move(positions));
      }))
      .def("reshape_input", with_self(&Runtime::reshape_input), py::arg("tensor"), py::arg("shape"),
           py::arg("value") = py::none(),
           "reshape_input(tensor: Tensor | str, shape: Sequence[int], value: ArrayLike | None = None) -> "
           "None\n\n"
           "Gives an input a new shape. Give its `value` too if that decides a shape or an axis.")
      .def("reshape_runtime", with_self(&Runtime::reshape_runtime),
           "reshape_runtime() -> None\n\nInfers every shape from those of the inputs, and plans memory.")
      .def("setup", with_self(&Runtime::setup), py::arg("bindings"),
           "setup(bindings: Mapping[Any, ArrayLike]) -> None\n\n"
           "Binds an array to every input and output, each given as a tensor or by its name.")
      .def("invoke", with_self(&Runtime::invoke),
           "invoke() -> None\n\nRuns on what the bound arrays hold now, and writes to the bound outputs.")
      .def("shape", with_self(&Runtime::shape), py::arg("tensor"),
           "shape(tensor: Tensor | str) -> tuple[int, ...]\n\n"
           "The shape of any tensor, as of the last `reshape_runtime`.")
      .def("_planned", with_self(&Runtime::planned))
      .def("_input_shape", &Runtime::input_shape);
  document_call(
      module.attr("Runtime"),
      "__call__($self, /, *arrays, out=None, **named)\n--\n\n"
      "Runs on inputs of any allowed shapes, given in order or by name.\n\n"
      "Returns an array for one output, and otherwise a tuple. `out` is an array for each output to be "
      "written to.\nMany threads may call at once.");

  module.def("run_argument_guards",
             [](const py::list& guards, const py::tuple& args, const py::dict& kwargs) -> py::object {
               const ArgumentGuards program(guards);
               std::vector<py::object> registers;
               if (!program.run(args.ptr(), kwargs.ptr(), registers)) return py::none();
               return program.as_tuple(registers);
             });
  module.def("evaluate_into", evaluate_into);
  module.def("set_memory_limit", set_memory_limit);
  module.def("set_thread_limit", set_thread_limit);
  module.def("thread_limit", thread_limit);
}

// threadpoolctl knows a library by a symbol.
extern "C" [[gnu::visibility("default")]] int xruntime_thread_limit() { return xrt::thread_limit(); }
