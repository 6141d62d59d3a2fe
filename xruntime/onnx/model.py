"""What an ONNX file says, as plain records."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from xruntime.onnx.fields import (
    AttributeProto,
    AttributeType,
    DimensionProto,
    FunctionProto,
    GraphProto,
    MapTypeProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SequenceTypeProto,
    TensorShapeProto,
    TensorTypeProto,
    TypeProto,
    ValueInfoProto,
)
from xruntime.onnx.limits import MAX_NESTING, check_limit
from xruntime.onnx.tensors import SparseTensor, StoredTensor, TensorSource
from xruntime.onnx.wire import Bytes, MalformedError, Message

NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}
_TYPE_KINDS = {
    TypeProto.TENSOR: "tensor",
    TypeProto.SEQUENCE: "sequence",
    TypeProto.MAP: "map",
    TypeProto.OPAQUE: "opaque",
    TypeProto.SPARSE_TENSOR: "sparse tensor",
    TypeProto.OPTIONAL: "optional",
}

Attributes = dict[str, Any]


class ValueInfo(NamedTuple):
    """The name and type of a graph's input or output."""

    name: str
    kind: str  # "tensor", "sequence", "map", ...
    element_type: int
    shape: list[int | None] | None  # None if even the rank is open
    labels: tuple[str, ...]
    key_type: int = 0  # of a sequence of maps

    @property
    def labelled_shape(self) -> tuple[int | str | None, ...] | None:
        if self.shape is None:
            return None
        axes = itertools.zip_longest(self.shape, self.labels)
        return tuple([(label or None) if size is None else size for size, label in axes])


class OnnxNode(NamedTuple):
    op_type: str  # with its domain in front, unless that is the standard one
    domain: str
    name: str
    inputs: list[str]  # "" for one that is left out
    outputs: list[str]
    attributes: Attributes
    overload: str = ""

    @property
    def graphs(self) -> dict[str, OnnxGraph]:
        graphs = {}
        for name, value in self.attributes.items():
            if type(value) is OnnxGraph:
                graphs[name] = value
        return graphs

    def __str__(self) -> str:
        return f"node {self.name!r}" if self.name else f"the node that makes {next(iter(self.outputs), '')!r}"


class OnnxGraph(NamedTuple):
    nodes: list[OnnxNode]
    initializers: dict[str, StoredTensor]
    inputs: list[ValueInfo]  # without those that have an initializer
    outputs: list[ValueInfo]


class OnnxFunction(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    defaults: Attributes
    nodes: list[OnnxNode]


class Reference(NamedTuple):
    """In a function's body, an attribute that takes its value from the call."""

    name: str


def all_nodes(nodes: list[OnnxNode]) -> Iterator[OnnxNode]:
    """The nodes, and those of the graphs in their attributes, at any depth."""
    for node in nodes:
        yield node
        for value in node.attributes.values():
            if type(value) is OnnxGraph:
                yield from all_nodes(value.nodes)


def all_graphs(graph: OnnxGraph) -> list[OnnxGraph]:
    values = [value for node in all_nodes(graph.nodes) for value in node.attributes.values()]
    return [graph, *[value for value in values if type(value) is OnnxGraph]]


class OnnxModel:
    def __init__(self, data: Bytes, source: TensorSource) -> None:
        model = Message(data, slice(0, len(data)))
        if model.integer(ModelProto.IR_VERSION, -1) < 0 or not model.spans(ModelProto.GRAPH):
            raise MalformedError("it holds no graph")
        functions = model.messages(ModelProto.FUNCTIONS)
        imports = [entry for function in functions for entry in function.messages(FunctionProto.OPSET_IMPORT)]
        imports += model.messages(ModelProto.OPSET_IMPORT)
        if not imports:
            raise MalformedError("it names no opset")
        self.opsets = NEWEST_OPSETS | {
            _domain(entry.text(OperatorSetIdProto.DOMAIN)): entry.integer(OperatorSetIdProto.VERSION)
            for entry in imports
        }
        self.graph = _ProtoReader(source, in_function=False).graph(model.message(ModelProto.GRAPH), 0)
        # By the `op_type` and `overload` of their calls.
        self.functions = dict(map(_ProtoReader(source, in_function=True).function, functions))


class _ProtoReader:
    def __init__(self, source: TensorSource, *, in_function: bool) -> None:
        self._source, self._in_function = source, in_function

    def graph(self, graph: Message, depth: int) -> OnnxGraph:
        check_limit(depth, MAX_NESTING, "levels of nesting")
        stored = [StoredTensor(message, self._source) for message in graph.messages(GraphProto.INITIALIZER)]
        stored += [SparseTensor(message, self._source) for message in graph.messages(GraphProto.SPARSE_INITIALIZER)]
        initializers = {tensor.name: tensor for tensor in stored}
        return OnnxGraph(
            [self._node(message, depth) for message in graph.messages(GraphProto.NODE)],
            initializers,
            [info for info in map(read_value_info, graph.messages(GraphProto.INPUT)) if info.name not in initializers],
            [read_value_info(message) for message in graph.messages(GraphProto.OUTPUT)],
        )

    def function(self, function: Message) -> tuple[tuple[str, str], OnnxFunction]:
        op_type = _qualified(_domain(function.text(FunctionProto.DOMAIN)), function.text(FunctionProto.NAME))
        return (op_type, function.text(FunctionProto.OVERLOAD)), OnnxFunction(
            function.texts(FunctionProto.INPUT),
            function.texts(FunctionProto.OUTPUT),
            _ProtoReader(self._source, in_function=False)._attributes(
                function.messages(FunctionProto.ATTRIBUTE_PROTO), 0
            ),
            [self._node(message, 0) for message in function.messages(FunctionProto.NODE)],
        )

    def _node(self, node: Message, depth: int) -> OnnxNode:
        domain = _domain(node.text(NodeProto.DOMAIN))
        return OnnxNode(
            _qualified(domain, node.text(NodeProto.OP_TYPE)),
            domain,
            node.text(NodeProto.NAME),
            node.texts(NodeProto.INPUT),
            node.texts(NodeProto.OUTPUT),
            self._attributes(attributes, depth) if (attributes := node.messages(NodeProto.ATTRIBUTE)) else {},
            node.text(NodeProto.OVERLOAD),
        )

    def _attributes(self, messages: list[Message], depth: int) -> Attributes:
        """A name that starts with two underscores is some tool's own note."""
        named = [(message.text(AttributeProto.NAME), message) for message in messages]
        return {name: self._attribute(message, depth) for name, message in named if not name.startswith("__")}

    def _attribute(self, attribute: Message, depth: int) -> Any:
        if self._in_function and (referred := attribute.text(AttributeProto.REF_ATTR_NAME)):
            return Reference(referred)
        match attribute.enum(AttributeProto.TYPE, AttributeType.COUNT):
            case AttributeType.FLOAT:
                return attribute.float32(AttributeProto.F)
            case AttributeType.INT:
                return attribute.integer(AttributeProto.I)
            case AttributeType.STRING:
                return attribute.text(AttributeProto.S)
            case AttributeType.TENSOR:
                return StoredTensor(attribute.message(AttributeProto.T), self._source)
            case AttributeType.SPARSE_TENSOR:
                return SparseTensor(attribute.message(AttributeProto.SPARSE_TENSOR), self._source)
            case AttributeType.GRAPH:
                return self.graph(attribute.message(AttributeProto.G), depth + 1)
            case AttributeType.FLOATS:
                return attribute.floats(AttributeProto.FLOATS)
            case AttributeType.INTS:
                return tuple(attribute.integers(AttributeProto.INTS))
            case AttributeType.STRINGS:
                return attribute.texts(AttributeProto.STRINGS)
            case AttributeType.TYPE_PROTO:
                return "a type"  # only `Optional` has one, and an empty optional is the same for any
        return NotImplemented


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def read_value_info(info: Message) -> ValueInfo:
    declared = info.message(ValueInfoProto.TYPE)
    kind = _TYPE_KINDS[declared.choose(_TYPE_KINDS) or TypeProto.TENSOR]
    tensor = declared.message(TypeProto.TENSOR)
    dims = tensor.message(TensorTypeProto.SHAPE).messages(TensorShapeProto.DIM)
    for dim in dims:
        dim.choose([DimensionProto.PARAM], [DimensionProto.VALUE])
    sizes = [dim.integer(DimensionProto.VALUE, -1) for dim in dims]
    maps = declared.message(TypeProto.SEQUENCE).message(SequenceTypeProto.ELEM_TYPE).message(TypeProto.MAP)
    return ValueInfo(
        info.text(ValueInfoProto.NAME),
        kind,
        tensor.int32(TensorTypeProto.ELEM_TYPE),
        [size if size >= 0 else None for size in sizes] if tensor.spans(TensorTypeProto.SHAPE) else None,
        tuple([dim.text(DimensionProto.PARAM) for dim in dims]),
        maps.int32(MapTypeProto.KEY_TYPE),
    )
