"""bfloat16 and the integers of 2 and 4 bits, which files may hold but graphs lack.

A tensor of such a type becomes one of a dtype that holds all its values. A weight stays as the file has it, and a node
widens it, so that the compiler may give its bits to a kernel.
"""

from __future__ import annotations

from collections.abc import Iterator

from xruntime.onnx.element_types import BFLOAT16, STORED_TYPES
from xruntime.onnx.model import OnnxGraph, OnnxNode, all_graphs
from xruntime.onnx.names import new_name, tensor_names
from xruntime.onnx.operators import OPERATORS
from xruntime.onnx.operators.float16 import moves
from xruntime.onnx.operators.stored_types import WIDEN
from xruntime.onnx.tensors import StoredTensor

_BLOCK_LOOKUP = "com.microsoft.GatherBlockQuantized"
_QUANTIZERS = ("QuantizeLinear", "com.microsoft.QuantizeLinear")


def with_stored_types_widened(graph: OnnxGraph) -> OnnxGraph:
    """The nodes must be in topological order, and stay so."""
    return _Widener(tensor_names(graph)).graph(graph, {}) if any(map(_has_stored_type, all_graphs(graph))) else graph


def _has_stored_type(graph: OnnxGraph) -> bool:
    types = [x.element_type for x in graph.initializers.values()]
    types += [info.element_type for info in (*graph.inputs, *graph.outputs)]
    for node in graph.nodes:
        if node.op_type == _BLOCK_LOOKUP:
            return True
        for name, value in node.attributes.items():
            if isinstance(value, StoredTensor):
                types.append(value.element_type)
            elif name in ("to", "output_dtype") and isinstance(value, int):
                types.append(value)
    return not STORED_TYPES.keys().isdisjoint(types)


class _Widener:
    def __init__(self, names: set[str]) -> None:
        self._names = names

    def graph(self, graph: OnnxGraph, outer: dict[str, int]) -> OnnxGraph:
        """`outer` has the element type of each tensor around it, where that is known."""
        types = outer | {info.name: info.element_type for info in graph.inputs}
        initializers, nodes = {}, []
        for name, tensor in graph.initializers.items():
            types[name] = tensor.element_type
            if tensor.element_type in STORED_TYPES:
                nodes.append(self._widening(name, tensor))
                name = nodes[-1].inputs[0]
            initializers[name] = tensor
        for node in self._with_outputs_rounded(graph):
            nodes += self._replaced(node, types)
        return graph._replace(nodes=nodes, initializers=initializers)

    def _with_outputs_rounded(self, graph: OnnxGraph) -> Iterator[OnnxNode]:
        """Puts a cast after each node that makes a bfloat16 output."""
        rounded = {info.name for info in graph.outputs if info.element_type == BFLOAT16}
        for node in graph.nodes:
            wide = {name: new_name(f"{name}.float32", self._names) for name in node.outputs if name in rounded}
            yield node._replace(outputs=[wide.get(name, name) for name in node.outputs]) if wide else node
            yield from (OnnxNode("Cast", "", node.name, [wide[name]], [name], {"to": BFLOAT16}) for name in wide)

    def _widening(self, name: str, tensor: StoredTensor) -> OnnxNode:
        attributes = {"element_type": tensor.element_type, "shape": tensor.dims}
        return OnnxNode(WIDEN, "xruntime", "", [new_name(f"{name}.bits", self._names)], [name], attributes)

    def _replaced(self, node: OnnxNode, types: dict[str, int]) -> Iterator[OnnxNode]:
        """Tells a node the type of its input where that matters, and notes the type of its results."""
        changes: dict[str, object] = {name: self.graph(inner, types) for name, inner in node.graphs.items()}
        first, second, third = [types.get(name, 0) for name in [*node.inputs, "", "", ""][:3]]
        value, result = node.attributes.get("value"), 0
        if node.op_type == "CastLike" and second in STORED_TYPES:
            node, changes = node._replace(op_type="Cast", inputs=node.inputs[:1]), {"to": second}
        elif node.op_type in _QUANTIZERS and third in STORED_TYPES:
            changes = {"output_dtype": third}
        elif node.op_type == _BLOCK_LOOKUP:
            changes = {"is_packed": first not in STORED_TYPES}
        if changes:
            node = node._replace(attributes=node.attributes | changes)
        if isinstance(value, StoredTensor) and value.element_type in STORED_TYPES:
            widening, result = self._widening(node.outputs[0], value), value.element_type
            yield node._replace(outputs=widening.inputs)
            node = widening
        elif node.op_type == "Cast" or node.op_type in _QUANTIZERS:
            result = node.attributes.get("to" if node.op_type == "Cast" else "output_dtype", 0)
        elif node.op_type == "Identity" or getattr(OPERATORS.get(node.op_type), "float16", None) is moves:
            result = first
        types.update(dict.fromkeys(filter(None, node.outputs), result if isinstance(result, int) else 0))
        yield node
