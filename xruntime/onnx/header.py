"""What a model says about itself, read without loading it."""

from __future__ import annotations

from typing import NamedTuple

from xruntime.onnx.fields import GraphProto, ModelProto, NodeProto, StringStringEntryProto, TensorProto
from xruntime.onnx.model import ValueInfo, read_value_info
from xruntime.onnx.wire import Bytes, Message

_OVERRIDES_SINCE = 4  # older IR versions had to list every initializer as an input


class ModelMetadata(NamedTuple):
    """What a model's file says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Header(NamedTuple):
    inputs: list[ValueInfo]
    overridable: list[ValueInfo]  # inputs that have an initializer
    outputs: list[ValueInfo]
    metadata: ModelMetadata


def read_header(data: Bytes) -> Header:
    model = Message(data, slice(0, len(data)))
    graph = model.message(ModelProto.GRAPH)
    stored = {tensor.text(TensorProto.NAME) for tensor in graph.messages(GraphProto.INITIALIZER)}
    inputs = list(map(read_value_info, graph.messages(GraphProto.INPUT)))
    may_override = model.integer(ModelProto.IR_VERSION) >= _OVERRIDES_SINCE
    entries = model.messages(ModelProto.METADATA_PROPS)
    metadata = ModelMetadata(
        model.text(ModelProto.PRODUCER_NAME),
        graph.text(GraphProto.NAME),
        model.text(ModelProto.DOMAIN),
        model.text(ModelProto.DOC_STRING),
        graph.text(GraphProto.DOC_STRING),
        model.integer(ModelProto.MODEL_VERSION, 2**63 - 1),  # as in ONNX Runtime
        {entry.text(StringStringEntryProto.KEY): entry.text(StringStringEntryProto.VALUE) for entry in entries},
    )
    return Header(
        [info for info in inputs if info.name not in stored],
        [info for info in inputs if info.name in stored and may_override],
        list(map(read_value_info, graph.messages(GraphProto.OUTPUT))),
        metadata,
    )


def node_outputs(data: Bytes) -> set[str]:
    """The names that the nodes of the main graph define."""
    nodes = Message(data, slice(0, len(data))).message(ModelProto.GRAPH).messages(GraphProto.NODE)
    return {name for node in nodes for name in node.texts(NodeProto.OUTPUT)}
