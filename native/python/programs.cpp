#include "python/programs.h"

#include <pybind11/stl.h>

#include "python/arrays.h"
#include "runtime/panels.h"
#include "runtime/steps.h"

namespace xrt {
namespace {

// Python passes plain tuples, which cost it far less than bound classes.
using AccessRow = std::tuple<int, std::intptr_t, Reg, std::vector<Reg>>;
using PortRow = std::tuple<int, int, bool, bool, bool, bool, std::uint64_t>;
using InstructionRow = std::tuple<std::intptr_t, int, int, int>;
using StageRow = std::tuple<int, bool, int, std::vector<int>, std::vector<int>, std::vector<InstructionRow>,
                            std::vector<std::uint64_t>>;
using SizeRow = std::tuple<int, Reg, Reg, Reg, Reg>;
using Shape = std::vector<Reg>;
using Accesses = std::vector<AccessRow>;

template <class Row, class Convert>
auto converted(std::vector<Row> rows, Convert convert) {
  std::vector<decltype(std::apply(convert, std::move(rows[0])))> result;
  result.reserve(rows.size());
  for (Row& row : rows) result.push_back(std::apply(convert, std::move(row)));
  return result;
}

Loop make_loop(const Backend& backend, std::vector<PortRow> ports, std::vector<StageRow> stages,
               std::uint32_t row_axes, bool needs_whole_rows, int leader, double nanoseconds) {
  Loop loop{&backend, {}, {}, row_axes, false, false, needs_whole_rows, leader, 1, 0, 0, nanoseconds};
  loop.ports = converted(std::move(ports), [&](int role, int item, bool per_row, bool may_splat,
                                               bool may_stride, bool write_only, auto bits) {
    if (static_cast<Role>(role) != Role::raw) loop.widest = std::max(loop.widest, item);
    return PortSpec{static_cast<Role>(role), item, per_row, may_splat, may_stride, false, write_only, bits};
  });
  int largest_load = 0;
  for (const PortSpec& port : loop.ports) {
    if (port.role == Role::load && !port.per_row) largest_load = std::max(largest_load, port.item);
    if (port.role < Role::temporary && !port.per_row) loop.footprint += port.item;
    if (port.role == Role::store && !port.per_row) loop.traffic += port.item;
  }
  loop.traffic += largest_load;
  loop.stages = converted(std::move(stages), [&](int kind, bool per_row, int item, auto reads, auto writes,
                                                 auto code, auto details) {
    Stage stage{static_cast<StageKind>(kind), per_row, item, std::move(reads), std::move(writes), {}};
    stage.code = converted(std::move(code), [&](std::intptr_t handler, int a, int b, int out) {
      return Instruction{std::bit_cast<Handler>(handler), a, b, out, loop.ports.at(a).bits};
    });
    if (stage.kind == StageKind::run || stage.kind == StageKind::cast) {
      for (const auto* ports : {&stage.reads, &stage.writes}) {
        for (const int port : *ports) {
          loop.ports.at(port).is_flat = true;
          const bool is_bytes = std::count(details.begin() + 2, details.end(), port) != 0;
          stage.moving.push_back({port, is_bytes ? 1 : item});
        }
      }
    }
    if (stage.kind == StageKind::run) {
      stage.is_heavy = details.at(0) != 0;
      if (details.at(1) != 0) {
        stage.sweep = stage.code.back();
        stage.code.pop_back();
      }
      loop.has_runs |= !per_row;
    } else if (stage.kind == StageKind::cast) {
      stage.source_item = item_size(static_cast<DType>(details.at(0)));
      stage.cast = backend.cast(static_cast<DType>(details.at(0)), static_cast<DType>(details.at(1)));
    } else if (stage.kind == StageKind::reduce) {
      stage.term = static_cast<Term>(details.at(2));
      stage.reducer = stage.term == Term::plain ? &backend.reducers[details.at(0)][details.at(1)]
                                                : backend.for_floats(item).sums[details.at(2)];
    } else if (stage.kind == StageKind::softmax || stage.kind == StageKind::normalize) {
      loop.has_row_kernel = true;
      std::tie(stage.row_job.scale, stage.row_job.epsilon) = std::tie(details.at(0), details.at(1));
      stage.row_job.centred = details.at(2) != 0;
      std::size_t detail = 3;
      std::size_t read = 1;
      for (int* port : {&stage.addend, &stage.gain, &stage.bias})
        *port = details.at(detail++) != 0 ? stage.reads.at(read++) : -1;
    } else if (stage.kind == StageKind::gather) {
      std::tie(stage.length, stage.stride, stage.tag) = std::tie(details.at(0), details.at(1), details.at(2));
    }
    return stage;
  });
  return loop;
}

template <class Kind, class... Rest>
std::shared_ptr<Step> make_step(Shape shape, Accesses accesses, Rest... rest) {
  if (std::ssize(shape) > kMaxRank - 2) throw py::value_error("a step has too many axes");
  const auto access = [](int buffer, std::intptr_t constant, Reg offset, Shape strides) {
    return Access{buffer, std::bit_cast<std::byte*>(constant), offset, std::move(strides)};
  };
  return std::make_shared<Kind>(std::move(shape), converted(std::move(accesses), access), std::move(rest)...);
}

std::shared_ptr<Program> make_program(int inputs, std::vector<std::tuple<Shape, Reg, Reg>> externals,
                                      std::vector<std::tuple<Reg, int, Index>> elements,
                                      std::vector<Index> registers, std::vector<SizeRow> shape_code,
                                      std::vector<SizeRow> stride_code, Reg arena_bytes, Reg picoseconds,
                                      bool works_in_place, std::vector<std::shared_ptr<Step>> steps) {
  const auto size = [](int op, Reg out, Reg a, Reg b, Reg c) {
    return SizeInstruction{static_cast<SizeOp>(op), out, a, b, c};
  };
  return std::make_shared<Program>(Program{
      inputs,
      converted(std::move(externals),
                [](Shape shape, Reg strides, Reg fits) { return External{std::move(shape), strides, fits}; }),
      converted(std::move(elements),
                [](Reg out, int input, Index position) { return Element{out, input, position}; }),
      std::move(registers), converted(std::move(shape_code), size), converted(std::move(stride_code), size),
      arena_bytes, picoseconds, works_in_place, std::move(steps)});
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
      .def("handler",
           [](const Backend& backend, const std::string& name, int dtype, int form, int bank, int source) {
             const Variety variety{static_cast<Form>(form), bank, source};
             const auto found = backend.handlers().find({name, static_cast<DType>(dtype), variety});
             return found == backend.handlers().end() ? 0 : std::bit_cast<std::intptr_t>(found->second);
           })
      .def("pack", pack);
  py::class_<Loop>(module, "Loop").def(py::init(&make_loop));
  py::classh<Step>(module, "Step")
      .def_readwrite("in_arena", &Step::in_arena)
      .def_static("fused", make_step<FusedStep, Loop>)
      .def_static(
          "product",
          [](Shape shape, Accesses accesses, Loop epilogue, std::array<int, 3> shortcut, Index weight_bytes) {
            return make_step<ProductStep>(std::move(shape), std::move(accesses), std::move(epilogue),
                                          ProductStep::Shortcut{shortcut[0], shortcut[1], shortcut[2]},
                                          weight_bytes);
          })
      .def_static("check", [](Accesses accesses,
                              int tag) { return make_step<CheckStep>({}, std::move(accesses), tag); })
      .def_static("along_axis",
                  [](Shape shape, Accesses accesses, const Backend& backend, int function, int dtype) {
                    return make_step<AxisStep>(std::move(shape), std::move(accesses),
                                               backend.along_axis[function][dtype]);
                  })
      .def_static("scatter",
                  [](Shape shape, Accesses accesses, int dtype, int update, Reg length, int tag) {
                    return make_step<ScatterStep>(std::move(shape), std::move(accesses),
                                                  static_cast<DType>(dtype), static_cast<Update>(update),
                                                  length, tag);
                  })
      .def_static("attention", [](Shape shape, Accesses accesses, const Backend& backend, int item,
                                  Reg diagonal, bool nan_as_zero) {
        return make_step<AttentionStep>(std::move(shape), std::move(accesses),
                                        AttentionStep::Options{&backend, item, diagonal, nan_as_zero});
      });
  py::classh<Program>(module, "Program").def(py::init(&make_program));
  module.attr("COUNTER_ORIGIN") = Access::kCounterOrigin;
#ifdef __SANITIZE_ADDRESS__
  module.attr("ARENA_GAP") = 4 * kCacheLine;
#else
  module.attr("ARENA_GAP") = 0;
#endif
}

}  // namespace xrt
