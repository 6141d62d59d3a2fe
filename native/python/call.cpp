#include "python/call.h"

#include <pthread.h>
#include <pybind11/stl.h>

#include "python/room.h"

namespace xrt {
namespace {

// A call that is estimated to be shorter than this keeps the GIL, since releasing it would cost more.
constexpr Index kHoldGilPicoseconds = 10'000'000;
constexpr Index kInterruptiblePicoseconds = 10'000'000'000;

unsigned long main_thread = 0;

void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() < 0) throw py::error_already_set();
}

}  // namespace

void set_main_thread(unsigned long identity) {
  main_thread = identity;
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
}

void Call::resize(std::size_t externals) {
  if (arrays.size() >= externals && !execution.bases.empty()) return;
  arrays.resize(externals);
  staged_.resize(externals);
  execution.bases.resize(externals + 2);
}

[[gnu::flatten]] void Call::clear() {
  for (auto* held : {&arrays, &staged_, &objects}) {
    for (py::object& object : *held) {
      if (object) object = {};
    }
  }
  execution.timings = nullptr;
}

bool Call::read_elements(const Variant& variant) {
  for (const Element& element : variant.program->elements) {
    const py::object& array = arrays[element.input];
    if (!array || element.position >= PyArray_SIZE(as_array(array))) return false;
    const bool as_float = as_dtype(variant.dtypes[element.input])->kind == 'f';
    execution.registers[element.out] = element_bits(array, element.position, as_float);
  }
  return true;
}

void Call::copy_written_inputs(const Program& program) {
  for (int i = 0; i < program.inputs; ++i) {
    if (program.externals[i].is_written) arrays[i] = arrays[i].attr("copy")("K");
  }
}

// Python decides whether arrays with overlapping bounds really share an element, and words the refusal.
void Call::check_writes(const Variant& variant) const {
  const Program& program = *variant.program;
  bool is_doubtful = false;
  for (int i = 0; i < program.inputs; ++i) {
    if (!program.externals[i].is_written) continue;
    is_doubtful |= !PyArray_ISWRITEABLE(as_array(arrays[i]));
    for (int other = 0; other < program.inputs; ++other)
      is_doubtful |= other != i && may_overlap(arrays[i], arrays[other]);
  }
  if (is_doubtful)
    variant.plan.attr("check_writes")(std::vector(arrays.begin(), arrays.begin() + program.inputs));
}

[[gnu::always_inline]] inline bool Call::input_needs_staging(const Variant& variant,
                                                             std::size_t input) const {
  if (!is_native(arrays[input], variant.dtypes[input])) return true;
  return variant.program->externals[input].is_written &&
         (!variant.interpreter.is_none() || may_overlap_itself(arrays[input]));
}

bool Call::output_needs_staging(const Variant& variant, std::size_t output) const {
  const py::object& array = arrays[output];
  if (!is_native(array, variant.dtypes[output]) || may_overlap_itself(array)) return true;
  for (std::size_t other = 0; other < output; ++other) {
    if (!arrays[other] || !may_overlap(array, arrays[other])) continue;
    if (!variant.program->works_in_place || !same_elements(array, arrays[other])) return true;
  }
  return false;
}

void Call::stage_copy(const Variant& variant, std::size_t external) {
  staged_[external] = new_array(variant.dtypes[external], dims_of(arrays[external]));
  if (std::cmp_less(external, variant.program->inputs) || variant.extended_input(external) >= 0)
    copy_into(staged_[external], arrays[external]);
  bind(*variant.program, external, staged_[external]);
}

[[gnu::always_inline]] inline void Call::bind(const Program& program, std::size_t external,
                                              const py::handle& array) {
  PyArrayObject* view = as_array(array);
  const External& wanted = program.externals[external];
  Index* registers = execution.registers.data();
  if (std::cmp_not_equal(PyArray_NDIM(view), wanted.shape.size()))
    throw py::value_error("an array changed during the call");
  execution.bases[external] = static_cast<std::byte*>(PyArray_DATA(view));
  set_strides(wanted, registers, PyArray_ITEMSIZE(view), view);
}

py::list Call::arrays_used_directly(const Variant& variant) const {
  py::list used;
  for (std::size_t i = 0; i < variant.program->externals.size(); ++i) {
    const bool is_input = std::cmp_less(i, variant.program->inputs);
    const bool is_direct =
        arrays[i] && !(is_input ? input_needs_staging(variant, i) : output_needs_staging(variant, i));
    used.append(is_direct ? arrays[i] : py::none());
  }
  return used;
}

void Call::run(const Variant& variant, int threads) {
  const Program& program = *variant.program;
  const std::size_t inputs = program.inputs;
  const std::size_t externals = program.externals.size();
  Index* registers = execution.registers.data();
  if (program.writes_inputs) check_writes(variant);
  for (std::size_t i = 0; i < externals; ++i) {
    if (!arrays[i]) {
      npy_intp dims[kMaxRank];
      std::ranges::transform(program.externals[i].shape, dims, [&](Reg dim) { return registers[dim]; });
      const Dims shape{dims, program.externals[i].shape.size()};
      const int start = variant.extended_input(i);
      arrays[i] =
          start < 0 ? new_array(variant.dtypes[i], shape) : extended(arrays[start], variant.dtypes[i], shape);
    } else if (i < inputs ? input_needs_staging(variant, i) : output_needs_staging(variant, i)) {
      stage_copy(variant, i);
      continue;
    }
    bind(program, i, arrays[i]);
  }
  for (bool settled = program.stride_code.empty(); !settled;) {
    if (!evaluate(program.stride_code, registers)) throw std::bad_alloc();
    settled = true;
    for (std::size_t i = 0; i < externals; ++i) {
      if (registers[program.externals[i].fits] != 0 || staged_[i]) continue;
      stage_copy(variant, i);
      settled = false;
    }
  }
  execution.threads = std::min(threads, thread_limit());
  program.writes_inputs ? execute_and_write_back(variant) : execute(variant);
  for (std::size_t i = inputs; i < externals; ++i) {
    if (staged_[i]) copy_into(arrays[i], staged_[i]);
  }
}

Index Call::run_again(const Variant& variant, int counter, Index step, Index count) {
  constexpr Index kTurnPicoseconds = 1'000'000'000;
  constexpr Index kLeastPicoseconds = 200'000;  // of a run
  const Program& program = *variant.program;
  const bool has_outputs = std::ssize(program.externals) > program.inputs;
  if (has_outputs || std::ranges::any_of(staged_, [](const py::object& copy) { return bool(copy); }))
    return 0;
  Index* registers = execution.registers.data();
  const auto fits = [&](const External& external) { return registers[external.fits] != 0; };
  Index done = 0;
  for (Index spent = 0; done < count && spent < kTurnPicoseconds; ++done) {
    if (counter >= 0) {
      auto* value = static_cast<Index*>(PyArray_DATA(as_array(arrays[counter])));
      if (__builtin_add_overflow(*value, step, value)) break;
      for (const Element& element : program.elements) {
        if (element.input == counter) registers[element.out] = *value;
      }
      if (!evaluate(program.shape_code, registers) || !evaluate(program.stride_code, registers)) break;
      if (!std::ranges::all_of(program.externals, fits)) break;
    }
    execute(variant);
    spent += registers[program.picoseconds] + kLeastPicoseconds;
  }
  return done;
}

// Only what changed in a staging copy goes back, since other threads may be writing the rest of the array.
void Call::execute_and_write_back(const Variant& variant) {
  const Program& program = *variant.program;
  std::vector<std::pair<int, py::object>> before;
  for (int i = 0; i < program.inputs; ++i) {
    if (program.externals[i].is_written && staged_[i]) before.emplace_back(i, staged_[i].attr("copy")());
  }
  execute(variant);
  for (const auto& [i, old] : before)
    py::module_::import("xruntime.arrays").attr("write_changes")(arrays[i], old, staged_[i]);
}

// Checks that the arena and the outputs fit in memory together, though each was granted alone. An output
// that does not own its data is not counted, since it may map a file.
void Call::require_all_memory(const Program& program) const {
  Index total = execution.registers[program.arena_bytes];
  require_memory(total);
  for (std::size_t i = program.inputs; i < program.externals.size(); ++i) {
    PyArrayObject* output = as_array(staged_[i] ? staged_[i] : arrays[i]);
    if (PyArray_CHKFLAGS(output, NPY_ARRAY_OWNDATA)) total += PyArray_NBYTES(output);
  }
  require_memory(total);
}

void Call::execute(const Variant& variant) {
  const Program& program = *variant.program;
  if (!variant.interpreter.is_none()) {
    py::list used;
    for (std::size_t i = 0; i < program.externals.size(); ++i)
      used.append(staged_[i] ? staged_[i] : arrays[i]);
    variant.interpreter(used, execution.registers);
    return;
  }
  const Index picoseconds = execution.registers[program.picoseconds];
  const bool interruptible =
      picoseconds > kInterruptiblePicoseconds && PyThread_get_thread_ident() == main_thread;
  execution.interrupt = interruptible ? check_signals : nullptr;
  if (picoseconds < kHoldGilPicoseconds) return execution.run(program);
  require_all_memory(program);
  std::exception_ptr error;
  PyThreadState* state = PyEval_SaveThread();
  try {
    const BusyCaller busy;
    execution.run(program);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  halting_at_exit([&] { PyEval_RestoreThread(state); });
  if (error) std::rethrow_exception(error);
}

}  // namespace xrt
