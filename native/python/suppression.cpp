#include "python/suppression.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "python/arrays.h"
#include "runtime/cpu/cpu.h"

namespace xrt {
namespace {

struct Box {
  std::array<float, 2> low, high;
  float area;
};

// From two opposite corners, or from the centre and the sides.
Box read_box(const float* row, bool is_centered) {
  Box box{{}, {}, 1};
  for (int axis = 0; axis < 2; ++axis) {
    const float first = row[axis];
    const float second = row[axis + 2];
    box.low[axis] = is_centered ? first - second / 2 : std::min(first, second);
    box.high[axis] = is_centered ? first + second / 2 : std::max(first, second);
    box.area *= box.high[axis] - box.low[axis];
  }
  return box;
}

// The boxes kept so far, in blocks that the compiler makes vectors of. Unused places are empty boxes.
class KeptBoxes {
 public:
  void add(const Box& box) {
    const std::size_t lane = count_++ % kBlock;
    Block& block = lane == 0 ? blocks_.emplace_back() : blocks_.back();
    for (int axis = 0; axis < 2; ++axis) {
      block.low[axis][lane] = box.low[axis];
      block.high[axis][lane] = box.high[axis];
    }
    block.area[lane] = box.area;
  }

  // Whether its intersection over its union with any is more than `overlap`, which is not negative.
  [[nodiscard]] bool hides(const Box& box, float overlap) const {
    return std::ranges::any_of(blocks_, [&](const Block& block) {
      int found = 0;
      for (std::size_t i = 0; i < kBlock; ++i) {
        const float width = std::min(box.high[0], block.high[0][i]) - std::max(box.low[0], block.low[0][i]);
        const float height = std::min(box.high[1], block.high[1][i]) - std::max(box.low[1], block.low[1][i]);
        const float shared = width * height;
        const float ratio = shared / (box.area + block.area[i] - shared);
        found |= int{width > 0} & int{height > 0} & int{ratio > overlap};
      }
      return found != 0;
    });
  }

  [[nodiscard]] Index size() const { return static_cast<Index>(count_); }

 private:
  static constexpr std::size_t kBlock = 32;
  struct Block {
    float low[2][kBlock], high[2][kBlock], area[kBlock];
  };
  std::vector<Block> blocks_;
  std::size_t count_ = 0;
};

struct Limits {
  Index most;
  float overlap;
  std::optional<float> least;
  bool is_centered;
};

// Calls `keep(box)`, best first. Of equal scores the earlier comes first. A heap sorts only what is reached.
void suppress(const float* boxes, std::span<const float> scores, const Limits& limits, auto keep) {
  std::vector<std::pair<float, Index>> candidates;  // with negated positions
  for (Index i = 0; i < std::ssize(scores); ++i) {
    if (limits.least ? scores[i] > *limits.least : !std::isnan(scores[i]))
      candidates.emplace_back(scores[i], -i);
  }
  std::ranges::make_heap(candidates);
  for (KeptBoxes kept; !candidates.empty() && kept.size() < limits.most; candidates.pop_back()) {
    std::ranges::pop_heap(candidates);
    const Index position = -candidates.back().second;
    const Box box = read_box(boxes + 4 * position, limits.is_centered);
    if (kept.hides(box, limits.overlap)) continue;
    kept.add(box);
    keep(position);
  }
}

py::object as_floats(const py::handle& array) {
  return owned(PyArray_FROMANY(array.ptr(), NPY_FLOAT32, 3, 3, NPY_ARRAY_IN_ARRAY));
}

// `boxes` is (images, n, 4) and `scores` (images, classes, n). Each row of the result has an image, a class
// and a box.
py::object suppress_boxes(const py::handle& given_boxes, const py::handle& given_scores, Index most,
                          float overlap, std::optional<float> least, bool is_centered) {
  const py::object boxes = as_floats(given_boxes);
  const py::object scores = as_floats(given_scores);
  const Index images = dims_of(scores)[0];
  const Index classes = dims_of(scores)[1];
  const Index count = dims_of(scores)[2];
  if (!std::ranges::equal(dims_of(boxes), std::array<Index, 3>{images, count, 4}))
    throw py::value_error("the boxes do not match the scores");
  const auto* all_boxes = static_cast<const float*>(PyArray_DATA(as_array(boxes)));
  const auto* all_scores = static_cast<const float*>(PyArray_DATA(as_array(scores)));
  std::vector<Index> rows;
  bool has_memory = true;
  PyThreadState* state = PyEval_SaveThread();
  try {
    const DefaultFloatMode mode;
    for (Index row = 0; count > 0 && row < images * classes; ++row) {
      const std::span own(all_scores + row * count, count);
      suppress(all_boxes + row / classes * count * 4, own, {most, overlap, least, is_centered},
               [&](Index box) { rows.insert(rows.end(), {row / classes, row % classes, box}); });
    }
  } catch (const std::bad_alloc&) {
    has_memory = false;
  }
  halting_at_exit([&] { PyEval_RestoreThread(state); });
  if (!has_memory) throw std::bad_alloc();
  const py::object dtype = owned(reinterpret_cast<PyObject*>(PyArray_DescrFromType(NPY_INT64)));
  py::object result = new_array(dtype, std::array<npy_intp, 2>{std::ssize(rows) / 3, 3});
  std::ranges::copy(rows, static_cast<Index*>(PyArray_DATA(as_array(result))));
  return result;
}

}  // namespace

void bind_suppression(py::module_& module) { module.def("suppress_boxes", suppress_boxes); }

}  // namespace xrt
