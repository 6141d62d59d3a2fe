#include "python/loops.h"

#include <chrono>
#include <cstring>

#include "python/engine.h"

namespace xrt {
namespace {

// The rows that the passes give, end to end in an array that doubles when it is full.
class Stack {
 public:
  // `most` is the count of passes, or a limit on it.
  void push(const py::handle& row, Index most, bool may_end_early) {
    const Dims dims = dims_of(row);
    if (PyArray_ISOBJECT(as_array(row))) raise("DTypeError", "a loop can stack only tensors");
    if (!rows_) {
      shape_.assign(dims.begin(), dims.end());
      shape_.insert(shape_.begin(), 0);
      dtype_ = shared(reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(row))));
      row_bytes_ = PyArray_NBYTES(as_array(row));
    } else if (!std::ranges::equal(dims, std::span(shape_).subspan(1)) || !has_dtype(row, dtype_)) {
      const py::str message("a loop stacks rows of {} {}, but pass {} gave {} {}");
      const py::object first = rows_[py::int_(0)];
      raise("ShapeError",
            message.format(dtype_, first.attr("shape"), count_, row.attr("dtype"), row.attr("shape")));
    }
    if (count_ == shape_[0]) resize(may_end_early ? std::min(most, 2 * count_ + 1) : most);
    std::memcpy(PyArray_BYTES(as_array(rows_)) + count_++ * row_bytes_, PyArray_DATA(as_array(row)),
                row_bytes_);
  }

  py::object finish() {
    if (count_ != shape_[0]) resize(count_);
    return rows_;
  }

 private:
  void resize(Index length) {
    shape_[0] = length;
    py::object larger = new_array(dtype_, shape_);
    if (rows_)
      std::memcpy(PyArray_DATA(as_array(larger)), PyArray_DATA(as_array(rows_)), count_ * row_bytes_);
    rows_ = std::move(larger);
  }

  py::object rows_, dtype_;
  std::vector<npy_intp> shape_;
  Index count_ = 0, row_bytes_ = 0;
};

// Small bodies keep the GIL, so now and then other threads and signal handlers get a turn.
class Turns {
 public:
  void offer(Index pass) {
    if (pass % kPassesBetweenLooks != 0 || Clock::now() < next_) return;
    if (pass > 0) {
      PyThreadState* state = PyEval_SaveThread();
      halting_at_exit([&] { PyEval_RestoreThread(state); });
    }
    // Python asks for the GIL only after waiting 5 ms without a switch, so a shorter turn would starve
    // others.
    next_ = Clock::now() + std::chrono::milliseconds(10);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Index kPassesBetweenLooks = 64;
  Clock::time_point next_;
};

bool holds(const py::handle& truth) { return *static_cast<const char*>(PyArray_DATA(as_array(truth))) != 0; }

// The body takes `arrays`, of which the first `carried` are the state. It gives a tuple of new C-contiguous
// arrays: the next state, and then a row for each stack. If the loop `tests`, the state starts with a bool
// that says whether to go on. Returns the last state, and the stacks, or None if these have no rows.
py::tuple run_loop(const py::handle& body, py::tuple arrays, std::size_t carried, std::size_t stacked,
                   Index most, bool tests) {
  std::vector<Stack> stacks(stacked);
  Turns turns;
  Index pass = 0;
  for (; pass < most && (!tests || holds(PyTuple_GET_ITEM(arrays.ptr(), 0))); ++pass) {
    if (PyErr_CheckSignals() < 0) throw py::error_already_set();
    turns.offer(pass);
    const py::object results = owned(PyObject_Call(body.ptr(), arrays.ptr(), nullptr));
    py::tuple following(arrays.size());
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      PyObject* source = i < carried ? results.ptr() : arrays.ptr();
      PyTuple_SET_ITEM(following.ptr(), i, Py_NewRef(PyTuple_GET_ITEM(source, i)));
    }
    arrays = std::move(following);
    for (std::size_t i = 0; i < stacked; ++i)
      stacks[i].push(PyTuple_GET_ITEM(results.ptr(), carried + i), most, tests);
  }
  const py::object state = owned(PyTuple_GetSlice(arrays.ptr(), 0, static_cast<Py_ssize_t>(carried)));
  if (pass == 0 && stacked > 0) return py::make_tuple(state, py::none());
  py::list finished;
  for (Stack& stack : stacks) finished.append(stack.finish());
  return py::make_tuple(state, finished);
}

}  // namespace

void bind_loops(py::module_& module) { module.def("run_loop", run_loop); }

}  // namespace xrt
