#include "python/engine.h"

#include <pybind11/stl.h>

namespace xrt {
namespace {

int live_engines = 0;

// The array for an object that the guards fetched, or nothing if it is not of the kind that was traced.
py::object as_input(PyObject* source, const py::object& dtype, bool weak) {
  const py::handle object(source);
  if (weak) {
    const bool is_float = as_dtype(dtype)->kind == 'f';
    if (is_float ? !PyFloat_CheckExact(source) : !PyLong_CheckExact(source)) return {};
    int overflow = 0;
    const Index bits = is_float ? std::bit_cast<Index>(PyFloat_AS_DOUBLE(source))
                                : PyLong_AsLongLongAndOverflow(source, &overflow);
    if (overflow != 0) return {};
    py::object scalar = owned(PyArray_Empty(0, nullptr, as_dtype(dtype.inc_ref()), 0));
    *static_cast<Index*>(PyArray_DATA(as_array(scalar))) = bits;
    return scalar;
  }
  py::object array;
  if (PyArray_CheckExact(source)) {
    array = shared(source);
  } else if (PyArray_IsScalar(source, Generic)) {
    array = owned(PyArray_FromScalar(source, nullptr));
  } else if (py::hasattr(object, "__dlpack__")) {
    array = py::module_::import("xruntime.graph.weight").attr("plain_array")(object);
  }
  return array && has_dtype(array, dtype) ? array : py::object();
}

void reporting_faults(const Variant& variant, const Call& call, auto body) {
  try {
    body();
  } catch (const Fault& fault) {
    variant.plan.attr("raise_fault")(fault.number, fault.value, fault.limit, call.execution.registers);
    throw;
  }
}

}  // namespace

void raise(const char* error, const std::string& message) {
  py::set_error(py::module_::import("xruntime.errors").attr(error), message.c_str());
  throw py::error_already_set();
}

Engine::Engine(int threads) : threads_(std::clamp(threads, 1, kMostThreads)) {
  keep_results(++live_engines > 0);
}

Engine::~Engine() { keep_results(--live_engines > 0); }

Engine::Lease::Lease(Engine& engine) : engine_(engine) {
  if (engine.idle_.empty()) {
    call_ = std::make_unique<Call>();
  } else {
    call_ = std::move(engine.idle_.back());
    engine.idle_.pop_back();
  }
}

Engine::Lease::~Lease() {
  call_->clear();
  engine_.idle_.push_back(std::move(call_));
}

void Engine::forget_variants() {
  ++options_version_;
  cache_.clear();
}

Engine::VariantRef Engine::prepare_by_fingerprint(py::handle self, Call& call, PyObject* args,
                                                  PyObject* kwargs) {
  const std::size_t print = fingerprint(args, kwargs);
  cache_.expect(print);
  VariantRef held = prepare(self, call, args, kwargs);
  cache_.note_served(print);
  return held;
}

Engine::VariantRef Engine::prepare(py::handle self, Call& call, PyObject* args, PyObject* kwargs) {
  const auto accepts = [&](const Variant& variant) {
    if (!variant.guards.run(args, kwargs, call.objects)) return false;
    call.resize(variant.dtypes.size());
    for (const auto& [source, input] : variant.guards.bindings()) {
      call.arrays[input] = as_input(source.in(call.objects), variant.dtypes[input], variant.weak[input]);
      if (!call.arrays[input]) return false;
    }
    for (std::size_t i = variant.program->inputs; i < variant.dtypes.size(); ++i) call.arrays[i] = {};
    return call.admit(variant);
  };
  return select(accepts, [&] {
    return self.attr("_miss")(shared(args), kwargs == nullptr ? py::dict() : shared(kwargs));
  });
}

void Engine::run(const Variant& variant, Call& call) const {
  reporting_faults(variant, call, [&] { call.run(variant, threads_); });
}

py::object Engine::result(const Variant& variant, Call& call) const {
  const std::size_t inputs = variant.program->inputs;
  const auto output = [&](std::size_t i) {
    return owned(PyArray_Return(as_array(call.arrays[inputs + i].release())));
  };
  if (variant.result == Variant::Result::array) return output(0);
  py::tuple outputs(variant.dtypes.size() - inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = output(i);
  if (variant.result == Variant::Result::tuple) return outputs;
  return variant.build_result(outputs, variant.guards.as_tuple(call.objects));
}

py::object Engine::call(py::handle self, PyObject* args, PyObject* kwargs) {
  const Lease call(*this);
  VariantRef held;
  py::object fallback;
  try {
    held = cache_.is_large() ? prepare_by_fingerprint(self, *call, args, kwargs)
                             : prepare(self, *call, args, kwargs);
    run(*held.variant, *call);
  } catch (const py::error_already_set& error) {
    const bool writes = held.variant != nullptr && held.variant->program->writes_inputs;
    fallback = self.attr("_fallback_after")(error.value(), writes);
    if (fallback.is_none()) throw;
  }
  return fallback ? owned(PyObject_Call(fallback.ptr(), args, kwargs)) : result(*held.variant, *call);
}

Index Engine::repeat(py::handle self, const py::tuple& args, Py_ssize_t position, Index step, Index count) {
  const Lease call(*this);
  const VariantRef held = prepare(self, *call, args.ptr(), nullptr);
  const Variant& variant = *held.variant;
  const std::optional<int> input = position < 0 ? -1 : variant.guards.input_of_any_value(position);
  const bool is_counted =
      input && (*input < 0 || (variant.weak[*input] && as_dtype(variant.dtypes[*input])->kind == 'i'));
  Index done = 1;
  run(variant, *call);
  if (is_counted)
    reporting_faults(variant, *call, [&] { done += call->run_again(variant, *input, step, count - 1); });
  return done;
}

py::tuple Engine::inspect(py::handle self, const py::tuple& args, const py::dict& kwargs, bool run_it) {
  std::vector<double> seconds;
  const Lease call(*this);
  const VariantRef held = prepare(self, *call, args.ptr(), kwargs.ptr());
  call->execution.timings = &seconds;
  if (run_it) {
    call->copy_written_inputs(*held.variant->program);
    run(*held.variant, *call);
  }
  return py::make_tuple(held.variant->plan, call->execution.registers, seconds);
}

py::tuple Engine::preview(py::handle self, const py::tuple& args, const py::dict& kwargs) {
  const Lease call(*this);
  const VariantRef held = prepare(self, *call, args.ptr(), kwargs.ptr());
  return py::make_tuple(held.variant->plan, call->execution.registers,
                        call->arrays_used_directly(*held.variant));
}

py::object Engine::latest() const {
  if (idle_.empty()) return py::none();
  const Call& call = *idle_.back();
  if (!cache_.contains(call.admitted)) return py::none();
  const Variant& variant = *call.admitted;
  const std::vector<Index> sizes = call.execution.registers;
  if (sizes.size() != variant.program->registers.size()) return py::none();
  return py::make_tuple(shared(variant.plan.ptr()), sizes);
}

void Engine::trim() {
  cache_.drop_dead();
  idle_.clear();
  trim_results();
}

}  // namespace xrt
