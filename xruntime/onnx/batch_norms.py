"""Moves a batch norm from the result of a convolution to its constant weight and bias, where it is folded."""

from __future__ import annotations

from collections import Counter

from xruntime.onnx.model import OnnxGraph, OnnxNode, all_nodes
from xruntime.onnx.names import new_name, tensor_names

FOLDED_BATCH_NORM = "xruntime.FoldedBatchNormalization"


def with_batch_norms_folded(graph: OnnxGraph) -> OnnxGraph:
    """The nodes must be in topological order, and stay so."""
    if not any(node.op_type == "BatchNormalization" for node in graph.nodes):
        return graph
    nested = [inner for node in all_nodes(graph.nodes) for inner in node.graphs.values()]
    readers = Counter(name for node in all_nodes(graph.nodes) for name in node.inputs)
    readers.update(info.name for inner in (graph, *nested) for info in inner.outputs)
    names = tensor_names(graph)
    constants = {"", *graph.initializers}
    convolutions: dict[str, int] = {}  # for each result that could take in a batch norm, its place in `nodes`
    nodes: list[OnnxNode | None] = []
    for node in graph.nodes:
        if _is_inference(node) and node.inputs[0] in convolutions and constants.issuperset(node.inputs[1:]):
            place = convolutions[node.inputs[0]]
            convolution, nodes[place] = nodes[place], None
            assert convolution is not None
            nodes += _exchanged(convolution, node, names)
            continue
        if constants.issuperset(node.inputs) and not node.graphs:
            constants.update(node.outputs)
        elif _is_convolution(node) and constants.issuperset(node.inputs[1:]) and readers[node.outputs[0]] == 1:
            convolutions[node.outputs[0]] = len(nodes)
        nodes.append(node)
    return graph._replace(nodes=[node for node in nodes if node is not None])


def _is_convolution(node: OnnxNode) -> bool:
    is_well_formed = len(node.inputs) in (2, 3) and all(node.inputs[:2]) and len(node.outputs) == 1
    return node.op_type in ("Conv", "ConvTranspose") and is_well_formed


def _is_inference(node: OnnxNode) -> bool:
    if node.op_type != "BatchNormalization" or len(node.inputs) != 5 or not all(node.inputs) or any(node.outputs[1:]):
        return False
    mode, spatial = node.attributes.get("training_mode", 0), node.attributes.get("spatial", 1)
    return isinstance(mode, int) and isinstance(spatial, int) and not mode and spatial == 1


def _exchanged(convolution: OnnxNode, norm: OnnxNode, names: set[str]) -> list[OnnxNode]:
    x, weight, *bias = convolution.inputs
    folded = [new_name(f"{norm.outputs[0]}.{part}", names) for part in ("weight", "bias")]
    attributes = {
        "transposed": convolution.op_type == "ConvTranspose",
        "group": convolution.attributes.get("group", 1),
        "epsilon": norm.attributes.get("epsilon", 1e-5),
    }
    return [
        OnnxNode(FOLDED_BATCH_NORM, "xruntime", norm.name, [weight, *norm.inputs[1:], *bias], folded, attributes),
        convolution._replace(inputs=[x, *folded], outputs=norm.outputs[:1]),
    ]
