"""`load_onnx`: a model's nodes, one for one, as the nodes of a subgraph."""

from __future__ import annotations

import io
import mmap
import os
from collections import ChainMap, Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from xruntime.collector import collector_paused
from xruntime.errors import DTypeError, GraphError, UnsupportedError
from xruntime.graph.definition import TensorInfo
from xruntime.graph.dtypes import FLOAT32, INT64, NDArray
from xruntime.graph.node import Body, Node, Slot, with_inner_nodes
from xruntime.graph.subgraph import Subgraph, Tensor
from xruntime.graph.value import check_rank
from xruntime.onnx.batch_norms import with_batch_norms_folded
from xruntime.onnx.control import CONTROL, control_nodes
from xruntime.onnx.element_types import DTYPE_OF
from xruntime.onnx.functions import inlined
from xruntime.onnx.labels import with_labels_as_numbers
from xruntime.onnx.limits import LimitError
from xruntime.onnx.model import Attributes, OnnxGraph, OnnxModel, OnnxNode, ValueInfo, all_graphs, all_nodes
from xruntime.onnx.norms import means_in_norms
from xruntime.onnx.operators import OPERATORS
from xruntime.onnx.operators.table import CONTEXT, NodeRule, Operator
from xruntime.onnx.order import pruned
from xruntime.onnx.repeats import without_repeated_searches
from xruntime.onnx.stored_types import with_stored_types_widened
from xruntime.onnx.support import unsupported
from xruntime.onnx.tensors import StoredTensor, TensorSource, check_unpacked_size, map_pages
from xruntime.onnx.weight_checks import check_weights
from xruntime.onnx.wire import Bytes, MalformedError


def load(path_or_model: Any, overridden: Sequence[ValueInfo] = ()) -> Subgraph:
    """The initializers in `overridden` become the last inputs."""
    if isinstance(path_or_model, (str, os.PathLike)):
        path = os.fsdecode(path_or_model)
        with io.FileIO(path) as file:
            source = TensorSource(file, os.path.abspath(path))
            if not os.fstat(file.fileno()).st_size:
                return _load_bytes(file.readall(), repr(path), overridden)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _load(data, source, repr(path), overridden)
    if isinstance(path_or_model, (bytes, bytearray, memoryview)):
        return _load_bytes(bytes(path_or_model), "the model", overridden)
    if hasattr(path_or_model, "opset_import") and hasattr(path_or_model, "graph"):
        return _load_bytes(_serialized(path_or_model), "the model", overridden)
    raise DTypeError(f"load_onnx takes a path, an onnx.ModelProto or bytes, not {type(path_or_model).__name__}")


def _serialized(model: Any) -> bytes:
    try:
        return bytes(model.SerializeToString())
    except MemoryError:
        raise
    except Exception as error:  # its class differs between protobuf's implementations
        raise GraphError(f"protobuf cannot write the model ({error}); if it is over 2 GB, give its path") from error


def _load_bytes(data: bytes, title: str, overridden: Sequence[ValueInfo]) -> Subgraph:
    return _load(data, TensorSource(io.BytesIO(data), None), title, overridden)


@collector_paused()
def _load(data: Bytes, source: TensorSource, title: str, overridden: Sequence[ValueInfo]) -> Subgraph:
    try:
        model = OnnxModel(data, source)
        for info in overridden:
            model.graph.initializers.pop(info.name, None)
            model.graph.inputs.append(info)
        graph = with_labels_as_numbers(_needed_part(model))
        if reasons := unsupported(graph, model.opsets):
            raise UnsupportedError("\n  ".join([f"{title} needs what xruntime does not support:", *reasons]))
        graph = without_repeated_searches(with_batch_norms_folded(with_stored_types_widened(graph)))
        return _Loader(graph, model.opsets, title).build()
    except MalformedError as error:
        raise GraphError(f"{title} is truncated, damaged or not an ONNX model: {error}") from None
    except LimitError as error:
        raise LimitError(f"{title} is refused: {error}") from None


def _needed_part(model: OnnxModel) -> OnnxGraph:
    """The main graph with its calls inlined, in order, and without what no output needs."""
    graph = model.graph
    if not graph.outputs:
        raise MalformedError("its graph has no outputs")
    graph = pruned(graph)
    return pruned(graph._replace(nodes=inlined(graph.nodes, model))) if model.functions else graph


class _Loader:
    def __init__(self, source: OnnxGraph, opsets: dict[str, int], title: str) -> None:
        self.source, self.opsets, self.title = source, opsets, title
        self.graph = Subgraph()
        # The names of the graph at hand, and then those of the graphs around it.
        self.names: ChainMap[str, Slot | StoredTensor] = ChainMap(dict(source.initializers))
        self._constants: dict[int, Slot] = {}  # by the attribute, which the calls of a function share
        self._means_in_norms: set[str] = set()

    def build(self) -> Subgraph:
        graphs = all_graphs(self.source)
        values = [value for node in all_nodes(self.source.nodes) for value in node.attributes.values()]
        values += [tensor for graph in graphs for tensor in graph.initializers.values()]
        tensors = [value for value in values if isinstance(value, StoredTensor)]
        check_unpacked_size(tensors)
        map_pages(tensors)
        self._means_in_norms = {name for graph in graphs for name in means_in_norms(graph.nodes)}
        for info in self.source.inputs:
            self.names[info.name] = self._input(info)
        for node in self._nodes(self.source):
            self.graph.add_node(node)
        self._mark_outputs()
        check_weights(list(with_inner_nodes(self.graph.nodes)), self.title)
        return self.graph

    def _nodes(self, graph: OnnxGraph) -> list[Node]:
        nodes = []
        for node in graph.nodes:
            if node.op_type == "Constant":
                self._add_constant(node)
            else:
                nodes += self._control(node) if node.op_type in CONTROL else [self._node(node)]
        return nodes

    def _body(self, graph: OnnxGraph) -> Body:
        params = [Slot("result", info.name) for info in graph.inputs]
        self.names = self.names.new_child({**graph.initializers, **{str(slot.name): slot for slot in params}})
        body = Body(params, self._nodes(graph), [self._slot(info.name, "a body") for info in graph.outputs])
        self.names = self.names.parents
        return body

    def _control(self, node: OnnxNode) -> list[Node]:
        inputs = [self._slot(name, str(node)) if name else None for name in node.inputs]
        results = [Slot("result", name or None, where=str(node), made_by=node.op_type) for name in node.outputs]
        nodes = control_nodes(node, inputs, results, self._body)
        self.names.update({slot.name: slot for slot in results if slot.name})
        return nodes

    def _mark_outputs(self) -> None:
        taken, clashes = {info.name for info in self.source.inputs}, Counter[str]()
        wanted = {info.name for info in self.source.outputs}
        for info in self.source.outputs:
            name = info.name
            while name in taken or (name != info.name and name in wanted):
                clashes[info.name] += 1
                name = f"{info.name}_out{clashes[info.name] if clashes[info.name] > 1 else ''}"
            taken.add(name)
            self.graph.mark_output(Tensor(self.graph, self._slot(info.name, "the graph")), name)
            self.graph.declared_outputs[name] = TensorInfo(name, DTYPE_OF.get(info.element_type), info.labelled_shape)

    def _input(self, info: ValueInfo) -> Slot:
        shape = (None,) if info.shape is None else tuple(info.shape)  # not pinned, it takes any rank
        check_rank(len(shape))
        slot = Slot("input", info.name, DTYPE_OF[info.element_type], shape, info.shape is not None, where=self.title)
        slot.labels = info.labels
        return self.graph.add_named_input(info.name, slot).slot

    def _constant(self, array: NDArray, name: str) -> Slot:
        return self.graph.constant(array, name=name, copy=False).slot

    def _slot(self, name: str, reader: str) -> Slot:
        for names in self.names.maps:
            if (found := names.get(name)) is not None:
                if isinstance(found, StoredTensor):
                    found = names[name] = self._constant(found.array, name)
                return found
        raise MalformedError(f"{reader} reads {name!r}, which nothing defines")

    def _add_constant(self, node: OnnxNode) -> None:
        if len(node.attributes) != 1 or len(node.outputs) != 1:
            raise MalformedError(f"Constant at {node} does not have one value")
        ((form, value),) = node.attributes.items()
        if isinstance(value, (int, float)) or id(value) not in self._constants:
            self._constants[id(value)] = self._constant(_constant_of(node, form, value), node.outputs[0])
        self.names[node.outputs[0]] = self._constants[id(value)]

    def _node(self, node: OnnxNode) -> Node:
        operator, where = OPERATORS[node.op_type], str(node)
        attributes = {
            name: value.array if isinstance(value, StoredTensor) else value for name, value in node.attributes.items()
        }
        if operator.context:
            context = self.opsets.get(node.domain), len(node.outputs), node.outputs[0] in self._means_in_norms
            attributes |= {name: fact for name, fact in zip(CONTEXT, context, strict=True) if name in operator.context}
        _check_arguments(node, operator, attributes)
        operands = tuple([self._slot(name, where) if name else None for name in node.inputs])
        wanted = tuple([place for place, name in enumerate(node.outputs) if name])
        results = [Slot("result", node.outputs[place], where=where, made_by=node.op_type) for place in wanted]
        rule = NodeRule(node.op_type, attributes, wanted)
        self.names.maps[0].update(zip(filter(None, node.outputs), results, strict=True))
        return Node(node.op_type, rule, operands, {}, list(filter(None, operands)), where, results)


def _check_arguments(node: OnnxNode, operator: Operator, attributes: Attributes) -> None:
    for place, parameter in enumerate(operator.inputs):
        if parameter.kind is parameter.VAR_POSITIONAL:
            if not node.inputs or not all(node.inputs):
                raise MalformedError(f"{node.op_type} at {node} lacks an input")
            break
        if any(node.inputs[place : place + 1]) or parameter.default is not parameter.empty:
            continue
        if place >= len(node.inputs) or not str(parameter.annotation).endswith("| None"):
            raise MalformedError(f"{node.op_type} at {node} lacks input {place}")
    else:
        if len(node.inputs) > len(operator.inputs):
            raise MalformedError(f"{node.op_type} at {node} has {len(node.inputs)} inputs")
    for name, parameter in operator.attributes.items():
        if parameter.default is parameter.empty and name not in attributes:
            raise MalformedError(f"{node.op_type} at {node} lacks the attribute {name}")
        if name in attributes and not operator.accepts(name, attributes[name]):
            raise MalformedError(f"{node.op_type} at {node} has an attribute {name} of the wrong type")


def _constant_of(node: OnnxNode, form: str, value: Any) -> NDArray:
    if form in ("value", "sparse_value") and isinstance(value, StoredTensor):
        return value.array
    if form in ("value_int", "value_ints") and type(value) in (int, tuple):
        return np.array(value, INT64)
    if form in ("value_float", "value_floats") and isinstance(value, (float, np.ndarray)):
        return np.array(value, FLOAT32)
    raise MalformedError(f"Constant at {node} has an attribute {form} of the wrong type")
