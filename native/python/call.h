// One call: from the caller's NumPy arrays to a run of a program.
//
// `admit` loads the inputs' sizes into the registers and runs the program's size code, which checks the
// guards and computes every other size. `run` then allocates the outputs, binds addresses and strides, and
// executes the steps, without the GIL unless they are very short. An array that kernels cannot use in place
// (byte-swapped, misaligned, overlapping, or with strides that the plan rules out) gets a dense staging copy.
#pragma once

#include "python/argument_guards.h"
#include "runtime/call/execution.h"

namespace xrt {

// A program, and what a call must be like to use it.
struct Variant {
  // A runtime's variant is `custom` if it is only the first part of a call. One that is `stepwise` serves no
  // call.
  enum class Result : std::uint8_t { array, tuple, custom, stepwise };

  std::shared_ptr<const Program> program;
  std::vector<py::object> dtypes;  // of the externals
  std::vector<bool> weak;          // inputs that are Python numbers
  ArgumentGuards guards;
  Result result = Result::tuple;
  py::handle plan, interpreter, build_result;  // borrowed from `kept`
  py::object kept;
  std::vector<int> extends{};  // for each external, if any: the input that it starts as, or -1

  [[nodiscard]] int extended_input(std::size_t external) const {
    return extends.empty() ? -1 : extends[external];
  }

  template <class Visit>
  void each_reference(Visit visit) {
    visit(kept);
  }
};

// Puts an external's strides in the registers, which hold its shape. Without an `array`, it is dense.
inline void set_strides(const External& external, Index* registers, Index item, PyArrayObject* array) {
  // An axis of one element may have any stride. Give it the dense one, so that it merges with its neighbours.
  Index dense = item;
  for (auto axis = std::ssize(external.shape) - 1; axis >= 0; --axis) {
    const Index extent = registers[external.shape[axis]];
    if (array != nullptr && PyArray_DIMS(array)[axis] != extent)
      throw py::value_error("an array changed during the call");
    const Index stride = extent == 1 || array == nullptr ? dense : PyArray_STRIDES(array)[axis];
    registers[external.strides + axis] = stride;
    dense = stride * extent;
  }
}

class Call {
 public:
  void resize(std::size_t externals);
  // Lets go of every Python object.
  void clear();

  // Whether the inputs' shapes, and any elements that decide sizes, meet the variant's guards. If so, the
  // registers hold every size.
  template <class ShapeOf>
  bool admit(const Variant& variant, ShapeOf shape_of) {
    const Program& program = *variant.program;
    for (int i = 0; i < program.inputs; ++i) {
      if (shape_of(i).size() != program.externals[i].shape.size()) return false;
    }
    admitted = nullptr;
    execution.registers = program.registers;
    for (int i = 0; i < program.inputs; ++i) {
      const Dims dims = shape_of(i);
      for (std::size_t axis = 0; axis < dims.size(); ++axis) {
        execution.registers[program.externals[i].shape[axis]] = dims[axis];
      }
    }
    if (!program.elements.empty() && !read_elements(variant)) return false;
    if (!evaluate(program.shape_code, execution.registers.data())) return false;
    admitted = &variant;
    return true;
  }
  bool admit(const Variant& variant) {
    return admit(variant, [&](int input) { return dims_of(arrays[input]); });
  }

  // After `admit`, for a run that must leave the caller's arrays as they are.
  void copy_written_inputs(const Program& program);
  // After `admit`: each array that a run would use where it lies, and None for those it would make or copy.
  [[nodiscard]] py::list arrays_used_directly(const Variant& variant) const;
  // After `admit`. Outputs that are not given are made.
  void run(const Variant& variant, int threads);
  // After `run`: up to `count` more, before each of which that int input, if it is not -1, grows by `step`.
  // Returns how many. It stops where the variant no longer serves, and soon enough to give Python a turn.
  Index run_again(const Variant& variant, int counter, Index step, Index count);

  Execution execution;
  std::vector<py::object> arrays;   // the caller's inputs, then outputs
  std::vector<py::object> objects;  // the guards' registers
  // The variant whose sizes the registers hold. It may have been freed, so only compare the pointer.
  const Variant* admitted = nullptr;

 private:
  bool read_elements(const Variant& variant);
  void check_writes(const Variant& variant) const;
  [[nodiscard]] bool input_needs_staging(const Variant& variant, std::size_t input) const;
  [[nodiscard]] bool output_needs_staging(const Variant& variant, std::size_t output) const;
  void stage_copy(const Variant& variant, std::size_t external);
  void bind(const Program& program, std::size_t external, const py::handle& array);
  void require_all_memory(const Program& program) const;
  void execute(const Variant& variant);
  void execute_and_write_back(const Variant& variant);

  std::vector<py::object> staged_;  // the staging copy of each array that has one
};

void set_main_thread(unsigned long identity);

}  // namespace xrt
