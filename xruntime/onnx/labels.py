"""A classifier's string labels and its ZipMap, which graphs lack.

Within the graph a string is its place in the list of labels, and a sequence of maps is the matrix of its scores. A last
node makes each such output into Python objects.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from xruntime.graph.node import MAPS_OF_LABELS, STRING_LABELS
from xruntime.onnx.element_types import STRING
from xruntime.onnx.model import OnnxGraph, OnnxNode, ValueInfo, all_graphs
from xruntime.onnx.names import new_name, tensor_names

_ZIP_MAP = "ai.onnx.ml.ZipMap"
_INTEGER_LABELS = {
    "ai.onnx.ml.TreeEnsembleClassifier": "classlabels_int64s",
    "ai.onnx.ml.LinearClassifier": "classlabels_ints",
    "ai.onnx.ml.SVMClassifier": "classlabels_ints",
}
_PASS_ON = {  # their first input's elements
    MAPS_OF_LABELS: ("Identity",),
    STRING_LABELS: (
        "Identity",
        "Reshape",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Gather",
        "ai.onnx.ml.ArrayFeatureExtractor",
    ),
}


class _Coding(NamedTuple):
    decoder: str
    labels: Any


def with_labels_as_numbers(graph: OnnxGraph) -> OnnxGraph:
    """A graph that does anything else with strings or maps stays as it is, and so is refused."""
    lists = {name: x for name, x in graph.initializers.items() if x.element_type == STRING and len(x.dims) == 1}
    codings = {name: _Coding(STRING_LABELS, tensor.texts()) for name, tensor in lists.items()}
    if not codings and not any(node.op_type == _ZIP_MAP or node.op_type in _INTEGER_LABELS for node in graph.nodes):
        return graph
    nodes = [OnnxNode("Constant", "", "", [], [name], {"value_ints": _places(x.labels)}) for name, x in codings.items()]
    for node in graph.nodes:
        node, coding = _on_numbers(node, codings)
        if coding:
            codings[node.outputs[0]] = coding
        nodes.append(node)
    if not codings or any(_misuses(node, codings) for node in nodes):
        return graph
    names, wanted = tensor_names(graph), {info.name for info in graph.outputs}
    inner = {name: new_name(f"{name}.numbers", names) for name in codings if name in wanted}
    nodes = [
        node._replace(inputs=[inner.get(x, x) for x in node.inputs], outputs=[inner.get(x, x) for x in node.outputs])
        for node in nodes
    ]
    for name, numbers in inner.items():
        nodes.append(
            OnnxNode(codings[name].decoder, "xruntime", "", [numbers], [name], {"labels": codings[name].labels})
        )
    return graph._replace(
        nodes=nodes,
        initializers={name: tensor for name, tensor in graph.initializers.items() if name not in lists},
        outputs=[ValueInfo(x.name, "tensor", 0, x.shape, x.labels) if x.name in inner else x for x in graph.outputs],
    )


def _places(labels: list[str]) -> tuple[int, ...]:
    return tuple(range(len(labels)))


def _on_numbers(node: OnnxNode, codings: dict[str, _Coding]) -> tuple[OnnxNode, _Coding | None]:
    """The node that takes its place, and what its first result then stands for."""
    attributes, texts = dict(node.attributes), node.attributes.get("classlabels_strings")
    if not node.inputs or not node.outputs:
        return node, None
    if node.op_type in _INTEGER_LABELS and isinstance(texts, list) and texts:
        attributes[_INTEGER_LABELS[node.op_type]] = _places(attributes.pop("classlabels_strings"))
        return node._replace(attributes=attributes), _Coding(STRING_LABELS, texts) if node.outputs[0] else None
    identity, given = node._replace(op_type="Identity", domain="", attributes={}), codings.get(node.inputs[0])
    if node.op_type == _ZIP_MAP and not given and (labels := texts or attributes.get("classlabels_int64s")):
        return identity, _Coding(MAPS_OF_LABELS, labels)
    if given and given.decoder == STRING_LABELS and node.op_type == "Cast" and attributes.get("to") == STRING:
        return identity, given
    return node, given if given and node.op_type in _PASS_ON[given.decoder] else None


def _misuses(node: OnnxNode, codings: dict[str, _Coding]) -> bool:
    given = codings.get(node.inputs[0]) if node.inputs else None
    read = set(node.inputs[1:] if given and node.op_type in _PASS_ON[given.decoder] else node.inputs)
    for body in [inner for graph in node.graphs.values() for inner in all_graphs(graph)]:
        read |= tensor_names(body)
    return not read.isdisjoint(codings)
