#include "python/runtime.h"

#include <pybind11/stl.h>

namespace xrt {
namespace {

constexpr std::size_t kMostAxes = 16;

py::tuple as_tuple(Dims dims) {
  py::tuple tuple(dims.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) tuple[axis] = dims[axis];
  return tuple;
}

bool read_shape(py::handle source, Runtime::Shape& shape) {
  if (!PyTuple_Check(source.ptr()) && !PyList_Check(source.ptr())) return false;
  for (Py_ssize_t axis = 0; axis < PySequence_Fast_GET_SIZE(source.ptr()); ++axis) {
    PyObject* item = PySequence_Fast_GET_ITEM(source.ptr(), axis);
    int overflow = 0;
    shape.push_back(PyLong_CheckExact(item) ? PyLong_AsLongLongAndOverflow(item, &overflow) : -1);
    if (shape.back() < 0) return false;
  }
  return shape.size() <= kMostAxes;
}

}  // namespace

// Gives one thread the stepwise state, and makes any other raise. A lock that was taken before a fork does
// not count in the child, where its thread no longer exists.
class Runtime::StepwiseLock {
 public:
  explicit StepwiseLock(Runtime& runtime) : holder_(runtime.busy_in_generation_) {
    if (holder_ == fork_generation()) {
      raise("StateError",
            "another thread is using this runtime's stepwise lifecycle; call rt(...) to share a runtime");
    }
    holder_ = fork_generation();
  }
  StepwiseLock(const StepwiseLock&) = delete;
  StepwiseLock& operator=(const StepwiseLock&) = delete;
  ~StepwiseLock() { holder_ = -1; }

 private:
  int& holder_;
};

Runtime::Runtime(int threads, std::vector<DeclaredInput> inputs, std::size_t outputs, py::dict positions)
    : Engine(threads),
      inputs_(std::move(inputs)),
      externals_(inputs_.size() + outputs),
      positions_(std::move(positions)),
      values_(inputs_.size()),
      bound_(externals_) {}

int Runtime::position(py::handle key) const {
  static PyObject* const slot = PyUnicode_InternFromString("slot");
  const py::object name = PyUnicode_Check(key.ptr()) ? shared(key.ptr()) : py::getattr(key, slot, py::none());
  PyObject* found = PyDict_GetItem(positions_.ptr(), name.ptr());
  return found == nullptr ? -1 : static_cast<int>(PyLong_AsLong(found));
}

py::object Runtime::accept(py::handle self, std::size_t external, py::handle object,
                           const py::object& dtype) const {
  const bool ordinary = PyArray_CheckExact(object.ptr()) && has_dtype(object, dtype) &&
                        (external < inputs_.size() || PyArray_ISWRITEABLE(as_array(object)));
  if (ordinary) return shared(object.ptr());
  py::object array = self.attr("_accept")(external, object, dtype);
  if (!PyArray_Check(array.ptr())) throw py::type_error("_accept must return an array");
  return array;
}

void Runtime::check_output(py::handle self, const Program& program, const Index* sizes, std::size_t external,
                           py::handle array) const {
  const std::vector<Reg>& shape = program.externals[external].shape;
  const auto size = [&](Reg dim) { return static_cast<npy_intp>(sizes[dim]); };
  if (std::ranges::equal(dims_of(array), shape, {}, {}, size)) return;
  Shape wanted(shape.size());
  std::ranges::transform(shape, wanted.begin(), size);
  self.attr("_refuse_binding")(external, as_tuple(dims_of(array)), as_tuple(wanted));
}

Engine::VariantRef Runtime::prepare(py::handle self, Call& call, PyObject* args, PyObject* kwargs) {
  const std::size_t inputs = inputs_.size();
  const auto refuse = [&] {
    self.attr("_refuse_arguments")(shared(args), kwargs == nullptr ? py::dict() : shared(kwargs));
  };
  call.resize(externals_);
  auto given = static_cast<std::size_t>(PyTuple_GET_SIZE(args));
  if (given > inputs) refuse();
  for (std::size_t i = 0; i < given; ++i)
    call.arrays[i] = accept(self, i, PyTuple_GET_ITEM(args, i), inputs_[i].dtype);
  py::handle out;
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; kwargs != nullptr && PyDict_Next(kwargs, &at, &name, &value) != 0;) {
    if (const int i = position(name); i >= 0 && std::cmp_less(i, inputs) && !call.arrays[i]) {
      call.arrays[i] = accept(self, i, value, inputs_[i].dtype);
      ++given;
    } else if (PyUnicode_CompareWithASCIIString(name, "out") == 0) {
      out = value;
    } else {
      refuse();
    }
  }
  if (given < inputs) refuse();

  const auto lower = [&] {
    py::list shapes;
    py::list arrays;
    for (std::size_t i = 0; i < inputs; ++i) {
      shapes.append(as_tuple(dims_of(call.arrays[i])));
      arrays.append(call.arrays[i]);
    }
    return self.attr("_lower")(shapes, arrays);
  };
  const auto accepts = [&](const Variant& variant) {
    return variant.result != Variant::Result::stepwise && call.admit(variant);
  };
  VariantRef held = select(accepts, lower);
  if (held.variant->result == Variant::Result::custom) [[unlikely]] {
    call.resize(held.variant->dtypes.size());
    call.objects.assign(1, out ? shared(out.ptr()) : py::none());
    return held;
  }
  if (!out || out.is_none()) return held;

  const bool several = PyTuple_Check(out.ptr()) || PyList_Check(out.ptr());
  const py::tuple targets = several ? py::tuple(shared(out.ptr())) : py::tuple(py::make_tuple(out));
  if (targets.size() != externals_ - inputs) refuse();
  for (std::size_t i = inputs; i < externals_; ++i) {
    const py::handle target = PyTuple_GET_ITEM(targets.ptr(), i - inputs);
    if (target.is_none()) continue;
    call.arrays[i] = accept(self, i, target, held.variant->dtypes[i]);
    check_output(self, *held.variant->program, call.execution.registers.data(), i, call.arrays[i]);
  }
  return held;
}

py::object Runtime::result(const Variant& variant, Call& call) const {
  if (variant.result == Variant::Result::array) return std::move(call.arrays[inputs_.size()]);
  if (variant.result == Variant::Result::custom) {
    py::list pool(variant.dtypes.size());
    for (std::size_t i = 0; i < pool.size(); ++i) pool[i] = std::exchange(call.arrays[i], {});
    return variant.build_result(pool, call.objects[0]);
  }
  const std::size_t count = externals_ - inputs_.size();
  py::tuple outputs(count);
  for (std::size_t i = 0; i < count; ++i) outputs[i] = call.arrays[inputs_.size() + i];
  return outputs;
}

void Runtime::reshape_input(py::handle self, py::handle tensor, py::handle shape, py::handle value) {
  const StepwiseLock lock(*this);
  const int index = position(tensor);
  if (index < 0 || std::cmp_greater_equal(index, inputs_.size()))
    self.attr("_refuse_tensor")(tensor, "an input");
  DeclaredInput& input = inputs_.at(index);
  static Shape scratch;  // under the GIL, and not in use while Python code runs
  scratch.clear();
  const auto allowed = [](npy_intp size, npy_intp pin) { return pin < 0 || size == pin; };
  const bool plain =
      read_shape(shape, scratch) && (!input.pinned || std::ranges::equal(scratch, *input.pinned, allowed));
  py::object kept;
  if (!plain || !value.is_none()) {
    auto [checked, copy] =
        self.attr("_check_reshape")(index, shape, value).cast<std::pair<Shape, py::object>>();
    scratch = std::move(checked);
    if (!copy.is_none()) kept = std::move(copy);
  }
  input.shape = scratch;
  state_ = State::reshaped;
  values_[index] = std::move(kept);
}

void Runtime::plan(py::handle self, Call& call) {
  call.resize(externals_);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].shape) self.attr("_refuse_unshaped")(i);
    call.arrays[i] = values_[i];
  }
  const auto shape_of = [&](std::size_t input) { return Dims(inputs_[input].shape.value()); };
  const auto lower = [&] {
    py::list shapes;
    py::list arrays;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      shapes.append(as_tuple(shape_of(i)));
      arrays.append(values_[i] ? values_[i] : py::none());
    }
    return self.attr("_lower_stepwise")(shapes, arrays);
  };
  const auto accepts = [&](const Variant& variant) {
    return variant.result != Variant::Result::custom && call.admit(variant, shape_of);
  };
  planned_ = select(accepts, lower);
  sizes_ = call.execution.registers;
}

void Runtime::reshape_runtime(py::handle self) {
  const StepwiseLock lock(*this);
  const Lease call(*this);
  state_ = State::reshaped;
  for (py::object& array : bound_) array = {};
  plan(self, *call);
  call->execution.arena.reserve(sizes_[planned_.variant->program->arena_bytes]);
  state_ = State::planned;
}

void Runtime::require_plan(py::handle self, const char* action) {
  if (state_ == State::reshaped) {
    raise("StateError", std::string(action) +
                            " needs the shapes to be planned: call reshape_input for each input "
                            "that has changed or has no shape yet, then reshape_runtime");
  }
  if (!planned_.object) plan(self, *Lease(*this));
}

void Runtime::check_bound(py::handle self, std::size_t external, py::handle array) const {
  if (external >= inputs_.size())
    return check_output(self, *planned_.variant->program, sizes_.data(), external, array);
  const Shape& wanted = inputs_[external].shape.value();
  if (std::ranges::equal(dims_of(array), wanted)) return;
  self.attr("_refuse_binding")(external, as_tuple(dims_of(array)), as_tuple(wanted));
}

void Runtime::setup(py::handle self, py::handle bindings) {
  const StepwiseLock lock(*this);
  require_plan(self, "setup");
  if (PyDict_Check(bindings.ptr()) == 0 && !py::hasattr(bindings, "keys")) {
    throw py::type_error("setup takes a dict from each input and output, or its name, to an array");
  }
  const Lease call(*this);
  call->resize(externals_);
  for (const auto [key, object] : py::dict(shared(bindings.ptr()))) {
    const int index = position(key);
    if (index < 0) self.attr("_refuse_tensor")(key, "an input or an output");
    if (call->arrays.at(index)) self.attr("_refuse_setup")(index, "is bound twice");
    call->arrays[index] = accept(self, index, object, planned_.variant->dtypes[index]);
    check_bound(self, index, call->arrays[index]);
  }
  for (std::size_t i = 0; i < bound_.size(); ++i) {
    if (!call->arrays[i]) self.attr("_refuse_setup")(i, "is not bound");
  }
  std::swap_ranges(bound_.begin(), bound_.end(), call->arrays.begin());
  state_ = State::ready;
}

// Arrays are looked at anew each time, since their owner can reshape or resize them in place.
void Runtime::invoke(py::handle self) {
  const StepwiseLock lock(*this);
  require_plan(self, "invoke");
  if (state_ != State::ready) raise("StateError", "invoke needs arrays: call setup after reshape_runtime");
  const VariantRef held = planned_;
  const Lease call(*this);
  call->resize(externals_);
  for (std::size_t i = 0; i < bound_.size(); ++i)
    call->arrays[i] = accept(self, i, bound_[i], held.variant->dtypes[i]);
  for (std::size_t i = 0; i < bound_.size(); ++i) check_bound(self, i, call->arrays[i]);
  const bool admitted = call->admit(*held.variant);
  for (const Element& element : held.variant->program->elements) {
    if (call->execution.registers[element.out] != sizes_[element.out])
      self.attr("_refuse_value")(element.input);
  }
  if (!admitted) raise("StateError", "the bound arrays no longer fit the plan");
  run(*held.variant, *call);
}

py::object Runtime::shape(py::handle self, py::handle tensor) {
  const int index = position(tensor);
  if (index >= 0 && std::cmp_less(index, inputs_.size())) {
    if (!inputs_[index].shape) self.attr("_refuse_unshaped")(index);
    return as_tuple(inputs_[index].shape.value());
  }
  if (index < 0 || state_ == State::reshaped || !planned_.object ||
      planned_.variant->result == Variant::Result::stepwise)
    return self.attr("_shape")(tensor);
  const std::vector<Reg>& dims = planned_.variant->program->externals[index].shape;
  py::tuple shape(dims.size());
  for (std::size_t axis = 0; axis < dims.size(); ++axis) shape[axis] = sizes_[dims[axis]];
  return shape;
}

py::tuple Runtime::planned(py::handle self) {
  if (state_ == State::reshaped || !planned_.object) {
    const StepwiseLock lock(*this);
    require_plan(self, "a shape or the arena's size");
  }
  return py::make_tuple(planned_.variant->plan, sizes_);
}

void Runtime::forget_variants() {
  const StepwiseLock lock(*this);
  Engine::forget_variants();
  planned_ = {};
}

}  // namespace xrt
