"""`load_onnx`: a model's nodes, one for one, as the nodes of a subgraph."""

from __future__ import annotations

import io
import mmap
import os
from typing import Any

import numpy as np

from xruntime.errors import DTypeError, GraphError, UnsupportedError
from xruntime.graph.dtypes import FLOAT32, INT64, NDArray
from xruntime.graph.node import Node, Slot
from xruntime.graph.subgraph import Subgraph, Tensor
from xruntime.graph.value import check_rank
from xruntime.onnx.model import Model, OnnxNode, Port
from xruntime.onnx.operators import OPERATORS
from xruntime.onnx.operators.table import NodeRule, Operator
from xruntime.onnx.support import unsupported
from xruntime.onnx.tensors import DTYPE_OF, Source, StoredTensor
from xruntime.onnx.wire import Buffer, MalformedError


def load(path_or_model: Any) -> Subgraph:
    if isinstance(path_or_model, (str, os.PathLike)):
        path = os.fsdecode(path_or_model)
        with io.FileIO(path) as file:
            source = Source(file, os.path.abspath(path))
            if not os.fstat(file.fileno()).st_size:
                return _load_bytes(file.readall(), repr(path))
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _load(data, source, repr(path))
    if isinstance(path_or_model, (bytes, bytearray, memoryview)):
        return _load_bytes(bytes(path_or_model), "the model")
    if hasattr(path_or_model, "opset_import") and hasattr(path_or_model, "graph"):
        return _load_bytes(_serialized(path_or_model), "the model")
    raise DTypeError(f"load_onnx takes a path, an onnx.ModelProto or bytes, not {type(path_or_model).__name__}")


def _serialized(model: Any) -> bytes:
    try:
        return bytes(model.SerializeToString())
    except MemoryError:
        raise
    except Exception as error:  # its class differs between protobuf's implementations
        raise GraphError(f"protobuf cannot write the model ({error}); if it is over 2 GB, give its path") from error


def _load_bytes(data: bytes, title: str) -> Subgraph:
    return _load(data, Source(io.BytesIO(data), None), title)


def _load(data: Buffer, source: Source, title: str) -> Subgraph:
    try:
        model = Model(data, source)
        if reasons := unsupported(model):
            raise UnsupportedError("\n  ".join([f"{title} needs what xruntime does not support:", *reasons]))
        return _Builder(model, title).build()
    except MalformedError as error:
        raise GraphError(f"{title} is truncated, damaged or not an ONNX model: {error}") from None


class _Builder:
    def __init__(self, model: Model, title: str) -> None:
        self.model, self.title = model, title
        self.graph = Subgraph()
        self.slots: dict[str, Slot] = {}

    def build(self) -> Subgraph:
        if not self.model.outputs:
            raise MalformedError("its graph has no outputs")
        for port in self.model.inputs:
            self._define(port.name, self._input(port))
        for node in self._needed_nodes():
            if node.op_type == "Constant":
                self._define(node.outputs[0], self._constant(_constant_of(node), node.outputs[0]))
            else:
                self._add(node)
        taken = {port.name for port in self.model.inputs}
        for port in self.model.outputs:
            name = port.name
            while name in taken:
                name += "_out"
            taken.add(name)
            self.graph.mark_output(Tensor(self.graph, self._slot(port.name, "the graph")), name)
        return self.graph

    def _needed_nodes(self) -> list[OnnxNode]:
        needed = {port.name for port in self.model.outputs}
        nodes = []
        for node in reversed(self.model.nodes):
            if not needed.isdisjoint(filter(None, node.outputs)):
                needed.update(node.inputs)
                nodes.append(node)
        return nodes[::-1]

    def _input(self, port: Port) -> Slot:
        shape = (None,) if port.shape is None else tuple(port.shape)  # not pinned, it takes any rank
        check_rank(len(shape))
        slot = Slot("input", port.name, DTYPE_OF[port.element_type], shape, port.shape is not None, where=self.title)
        slot.labels = port.labels
        return self.graph.add_named_input(port.name, slot).slot

    def _constant(self, array: NDArray, name: str) -> Slot:
        return self.graph.constant(array, name=name, copy=False).slot

    def _define(self, name: str, slot: Slot) -> None:
        if name in self.slots or name in self.model.initializers:
            raise MalformedError(f"{name!r} is defined twice")
        self.slots[name] = slot

    def _slot(self, name: str, reader: object) -> Slot:
        if name not in self.slots:
            if name not in self.model.initializers:
                raise MalformedError(f"{reader} reads {name!r}, which nothing before it defines")
            self.slots[name] = self._constant(self.model.initializers[name].read(), name)
        return self.slots[name]

    def _add(self, node: OnnxNode) -> None:
        operator, where = OPERATORS[node.op_type], str(node)
        attributes = {
            name: value.read() if isinstance(value, StoredTensor) else value for name, value in node.attributes.items()
        }
        if "opset" in operator.attributes:
            attributes["opset"] = self.model.opsets[node.domain]
        if "outputs" in operator.attributes:
            attributes["outputs"] = len(node.outputs)
        _check_arguments(node, operator, attributes)
        operands = tuple([self._slot(name, where) if name else None for name in node.inputs])
        wanted = tuple([place for place, name in enumerate(node.outputs) if name])
        results = [Slot("result", node.outputs[place], where=where, made_by=node.op_type) for place in wanted]
        rule = NodeRule(node.op_type, attributes, wanted)
        self.graph.add_node(Node(node.op_type, rule, operands, {}, list(filter(None, operands)), where, results))
        for place, slot in zip(wanted, results, strict=True):
            self._define(node.outputs[place], slot)


def _check_arguments(node: OnnxNode, operator: Operator, attributes: dict[str, Any]) -> None:
    for place, parameter in enumerate(operator.inputs):
        if parameter.kind is parameter.VAR_POSITIONAL:
            if not node.inputs or not all(node.inputs):
                raise MalformedError(f"{node.op_type} at {node} lacks an input")
            break
        if parameter.default is parameter.empty and not any(node.inputs[place : place + 1]):
            raise MalformedError(f"{node.op_type} at {node} lacks input {place}")
    else:
        if len(node.inputs) > len(operator.inputs):
            raise MalformedError(f"{node.op_type} at {node} has {len(node.inputs)} inputs")
    for name, parameter in operator.attributes.items():
        if parameter.default is parameter.empty and name not in attributes:
            raise MalformedError(f"{node.op_type} at {node} lacks the attribute {name}")


def _constant_of(node: OnnxNode) -> NDArray:
    match list(node.attributes.items()):
        case [("value", StoredTensor() as tensor)]:
            return tensor.read()
        case [("value_int" | "value_ints", int() | tuple() as integers)]:
            return np.array(integers, INT64)
        case [("value_float" | "value_floats", float() | np.ndarray() as floats)]:
            return np.array(floats, FLOAT32)
    raise MalformedError(f"Constant at {node} does not have one value")
