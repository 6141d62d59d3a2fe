"""Which names of a graph hold a sequence or an optional. A file need not declare that, even for its outputs."""

from __future__ import annotations

from collections import ChainMap

from xruntime.onnx.model import OnnxGraph, OnnxNode

# An optional that holds a sequence counts as that sequence. Where branches differ, the later of these wins.
KINDS = ("tensor", "optional", "sequence")
_TENSOR, _OPTIONAL, _SEQUENCE = range(3)
_MAKE_SEQUENCES = ("SequenceEmpty", "SequenceConstruct", "SequenceInsert", "SequenceErase", "SplitToSequence")
MAKERS = frozenset([*_MAKE_SEQUENCES, "Optional"])


def output_kinds(graph: OnnxGraph, outer: ChainMap[str, int], given: list[int]) -> list[int]:
    """As positions in `KINDS`. `given` has those of the first inputs, and writers come before readers."""
    kinds = outer.new_child(dict.fromkeys([*graph.initializers, *[info.name for info in graph.inputs]], _TENSOR))
    kinds.update(zip([info.name for info in graph.inputs], given, strict=False))
    for node in graph.nodes:
        found = _result_kinds(node, kinds) + [_TENSOR] * len(node.outputs)
        kinds.update((name, kind) for name, kind in zip(node.outputs, found, strict=False) if name)
    return [kinds.get(info.name, _TENSOR) for info in graph.outputs]


def _result_kinds(node: OnnxNode, kinds: ChainMap[str, int]) -> list[int]:
    """Those that it leaves out are tensors."""
    inputs = [kinds.get(name, _TENSOR) for name in node.inputs]
    bodies = [output_kinds(body, kinds, inputs) for body in node.graphs.values()]
    match node.op_type:
        case "Identity":
            return inputs
        case "Optional":
            return [max([_OPTIONAL, *inputs])]
        case "OptionalGetElement":
            return [_SEQUENCE] if _SEQUENCE in inputs else []
        case "If":
            return [max(branches) for branches in zip(*bodies, strict=False)]
        case "Loop" if bodies:
            return list(map(max, inputs[2:], bodies[0][1:]))
        case "Scan" if bodies and isinstance(scanned := node.attributes.get("num_scan_inputs"), int):
            return list(map(max, inputs[:-scanned], bodies[0]))
    return [_SEQUENCE] if node.op_type in _MAKE_SEQUENCES else []
