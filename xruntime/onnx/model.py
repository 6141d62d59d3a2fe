"""What an ONNX file says, as plain records. The numbers here are the fields of onnx.proto."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from xruntime.onnx.tensors import Source, StoredTensor
from xruntime.onnx.wire import Buffer, MalformedError, Message

_KINDS_BUT_TENSOR = {4: "sequence", 5: "map", 7: "opaque", 8: "sparse tensor", 9: "optional"}
_MAX_CALL_DEPTH = 64

Attributes = dict[str, Any]  # a graph is the list of its nodes


class Port(NamedTuple):
    """An input or an output of the graph."""

    name: str
    kind: str  # "tensor", or what else it is
    element_type: int
    shape: list[int | None] | None  # None if even the rank is open
    labels: tuple[str, ...]


class OnnxNode(NamedTuple):
    op_type: str  # with its domain in front, unless that is the standard one
    domain: str
    name: str
    inputs: list[str]  # "" for one that is left out
    outputs: list[str]
    attributes: Attributes

    def __str__(self) -> str:
        return f"node {self.name!r}" if self.name else f"the node that makes {next(iter(self.outputs), '')!r}"


class Model:
    """The main graph, with calls of the model's own functions spelled out."""

    def __init__(self, data: Buffer, source: Source) -> None:
        self._source = source
        model = Message(data, slice(0, len(data)))
        if 1 not in model or 7 not in model:
            raise MalformedError("it holds no graph")
        self._functions = {(_domain(f.text(10)), f.text(1), f.text(13)): f for f in model.messages(25)}
        imports = [entry for function in self._functions.values() for entry in function.messages(9)]
        self.opsets = {_domain(entry.text(1)): entry.integer(2) for entry in imports + model.messages(8)}
        if not self.opsets:
            raise MalformedError("it names no opset")
        self._calls = 0
        graph = model.message(7)
        self.nodes = list(self._read_nodes(graph.messages(1), {}, 0))
        stored = [StoredTensor(message, source) for message in graph.messages(5)]
        self.initializers = {tensor.name: tensor for tensor in stored}
        self.has_sparse_initializers = 15 in graph
        self.inputs = [port for port in map(_read_port, graph.messages(11)) if port.name not in self.initializers]
        self.outputs = [_read_port(message) for message in graph.messages(12)]

    def _read_nodes(self, messages: list[Message], given: Attributes, depth: int) -> Iterator[OnnxNode]:
        """In a function's body, `given` holds the attributes of the call."""
        if depth > _MAX_CALL_DEPTH:
            raise MalformedError("its functions or graphs nest without end")
        for message in messages:
            domain, op_type = _domain(message.text(7)), message.text(4)
            node = OnnxNode(
                f"{domain}.{op_type}" if domain else op_type,
                domain,
                message.text(3),
                message.texts(1),
                message.texts(2),
                self._read_attributes(message.messages(5), given, depth),
            )
            function = self._functions and self._functions.get((domain, op_type, message.text(8)))
            if function:
                yield from self._spell_out(node, function, depth + 1)
            else:
                yield node

    def _spell_out(self, call: OnnxNode, function: Message, depth: int) -> Iterator[OnnxNode]:
        self._calls += 1
        scope = f"{call.name or call.op_type}#{self._calls}/"
        names = dict.fromkeys(["", *function.texts(4)], "") | dict(zip(function.texts(4), call.inputs, strict=False))
        given = self._read_attributes(function.messages(11), {}, depth) | call.attributes
        for node in self._read_nodes(function.messages(7), given, depth):
            yield node._replace(
                name=scope + (node.name or node.op_type),
                inputs=[names.get(name, scope + name) for name in node.inputs],
                outputs=[names.get(name, scope + name) for name in node.outputs],
            )
        for inner, outer in zip(function.texts(5), call.outputs, strict=False):
            yield OnnxNode("Identity", "", call.name, [names.get(inner, scope + inner)], [outer], {})

    def _read_attributes(self, messages: list[Message], given: Attributes, depth: int) -> Attributes:
        """One that refers to an attribute which the call lacks is left out, and so takes its default."""
        values = {message.text(1): self._read_attribute(message, given, depth) for message in messages}
        return {name: value for name, value in values.items() if value is not None}

    def _read_attribute(self, attribute: Message, given: Attributes, depth: int) -> Any:
        if 21 in attribute:
            return given.get(attribute.text(21))
        match attribute.integer(20):
            case 1:
                return float(attribute.floats(2)[-1]) if attribute.floats(2).size else 0.0
            case 2:
                return attribute.integer(3)
            case 3:
                return attribute.text(4)
            case 4:
                return StoredTensor(attribute.message(5), self._source)
            case 5:
                return list(self._read_nodes(attribute.message(6).messages(1), given, depth + 1))
            case 6:
                return attribute.floats(7)
            case 7:
                return tuple(attribute.integers(8))
            case 8:
                return tuple(attribute.texts(9))
        return NotImplemented


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _read_port(message: Message) -> Port:
    declared = message.message(2)
    tensor = declared.message(1)
    sizes = [dim.integer(1) if 1 in dim else -1 for dim in tensor.message(2).messages(1)]
    return Port(
        message.text(1),
        next((kind for field, kind in _KINDS_BUT_TENSOR.items() if field in declared), "tensor"),
        tensor.integer(1),
        [size if size >= 0 else None for size in sizes] if 2 in tensor else None,
        tuple([dim.text(2) for dim in tensor.message(2).messages(1)]),
    )
