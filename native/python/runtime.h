// A subgraph's engine: named inputs, `out=`, and the stepwise lifecycle.
#pragma once

#include <optional>

#include "python/engine.h"

namespace xrt {

class Runtime final : public Engine {
 public:
  using Shape = std::vector<npy_intp>;
  struct DeclaredInput {
    std::optional<Shape> shape;   // for the stepwise lifecycle
    std::optional<Shape> pinned;  // -1 where a size is free
    py::object dtype;
  };

  // `positions` maps the names and slots of the inputs, then outputs, to their numbers.
  Runtime(int threads, std::vector<DeclaredInput> inputs, std::size_t outputs, py::dict positions);

  void reshape_input(py::handle self, py::handle tensor, py::handle shape, py::handle value);
  void reshape_runtime(py::handle self);
  void setup(py::handle self, py::handle bindings);
  void invoke(py::handle self);
  py::object shape(py::handle self, py::handle tensor);
  // The stepwise plan and its sizes.
  py::tuple planned(py::handle self);
  [[nodiscard]] std::optional<Shape> input_shape(std::size_t input) const { return inputs_.at(input).shape; }
  void forget_variants() override;

  template <class Visit>
  void each_reference(Visit visit) {
    Engine::each_reference(visit);
    visit(planned_.object);
    for (py::object& array : bound_) visit(array);
  }

 private:
  enum class State : std::uint8_t { reshaped, planned, ready };
  class StepwiseLock;

  VariantRef prepare(py::handle self, Call& call, PyObject* args, PyObject* kwargs) override;
  py::object result(const Variant& variant, Call& call) const override;

  [[nodiscard]] int position(py::handle key) const;
  py::object accept(py::handle self, std::size_t external, py::handle object, const py::object& dtype) const;
  void check_output(py::handle self, const Program& program, const Index* sizes, std::size_t external,
                    py::handle array) const;
  void check_bound(py::handle self, std::size_t external, py::handle array) const;
  void plan(py::handle self, Call& call);
  void require_plan(py::handle self, const char* action);

  std::vector<DeclaredInput> inputs_;
  std::size_t externals_;
  py::dict positions_;

  State state_ = State::reshaped;
  int busy_in_generation_ = -1;
  std::vector<py::object> values_;  // of inputs that decide sizes
  std::vector<py::object> bound_;
  VariantRef planned_;
  std::vector<Index> sizes_;
};

}  // namespace xrt
