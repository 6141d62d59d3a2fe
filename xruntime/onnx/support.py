"""What keeps a model from running, found before any of it is built."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterator

import numpy as np

from xruntime.onnx.containers import KINDS, MAKERS, output_kinds
from xruntime.onnx.control import CONTROL
from xruntime.onnx.element_types import BFLOAT16, DTYPE_OF, STORED_TYPES, type_name
from xruntime.onnx.limits import MAX_EINSUM_OPERANDS, check_limit
from xruntime.onnx.model import NEWEST_OPSETS, OnnxGraph, OnnxNode, all_graphs, all_nodes
from xruntime.onnx.operators import OPERATORS
from xruntime.onnx.operators.sliding import MOST_SPATIAL_AXES
from xruntime.onnx.order import defined_names
from xruntime.onnx.tensors import StoredTensor

_CONSTANT_FORMS = ("value", "sparse_value", "value_float", "value_floats", "value_int", "value_ints")
_MAY_BE_UNSET = ("dtype", "output_dtype", "softmax_precision", "stash_type")
_NAME_A_DTYPE = ("to", "output_datatype", *_MAY_BE_UNSET)
_ADVICE = {"ai.onnx.ml.ZipMap": "it runs only where its maps and all string labels are just outputs"}


def unsupported(graph: OnnxGraph, opsets: dict[str, int]) -> list[str]:
    """Each op, attribute and dtype that the graph needs and we lack, once."""
    nodes = list(all_nodes(graph.nodes))
    found = Counter([reason for node in nodes for reason in _node_problems(node, opsets)])
    if any(node.op_type == "Dropout" for node in nodes):
        found.update(_training_dropouts(graph, {}))
    found.update(_windows_of_many_axes(graph, nodes))
    reasons = [reason if count == 1 else f"{reason} ({count} nodes)" for reason, count in sorted(found.items())]
    for domain, newest in NEWEST_OPSETS.items():
        if opsets[domain] > newest and any(node.domain == domain for node in graph.nodes):
            reasons.append(f"opset {opsets[domain]} of {domain or 'ai.onnx'}: the newest known is {newest}")
    examples: dict[str, str] = {}
    typed_outputs = [info for info in graph.outputs if info.element_type or info.kind != "tensor"]
    for info in (*graph.inputs, *typed_outputs):
        if info.kind != "tensor":
            examples.setdefault(f"type {info.kind}", info.name)
        elif info.element_type not in DTYPE_OF:
            examples.setdefault(f"dtype {type_name(info.element_type)}", info.name)
    if any(node.op_type in MAKERS for node in nodes):
        for info, kind in zip(graph.outputs, output_kinds(graph, ChainMap(), []), strict=True):
            if kind and info.kind == "tensor":
                examples.setdefault(f"type {KINDS[kind]}", info.name)
    for tensor in [tensor for inner in all_graphs(graph) for tensor in inner.initializers.values()]:
        if tensor.element_type not in DTYPE_OF:
            examples.setdefault(f"dtype {type_name(tensor.element_type)}", tensor.name)
    return reasons + [f"{what}, as in {name!r}" for what, name in sorted(examples.items())]


def _shown(name: str) -> str:
    """A name from the file, which must not be able to start a line or to steer a terminal."""
    name = name[:200]
    return name if name.isprintable() else repr(name)


def _has_type(op_type: str, attribute: str, code: int) -> bool:
    if code not in STORED_TYPES:
        return code in DTYPE_OF
    if attribute == "value":
        return op_type == "Constant" or (op_type == "ConstantOfShape" and code == BFLOAT16)
    return attribute in _NAME_A_DTYPE and op_type != "BitCast"


def _node_problems(node: OnnxNode, opsets: dict[str, int]) -> Iterator[str]:
    name = _shown(node.op_type)
    for attribute, value in node.attributes.items():
        code = value.element_type if isinstance(value, StoredTensor) else value if attribute in _NAME_A_DTYPE else None
        may_be_unset = attribute in _MAY_BE_UNSET and isinstance(value, int)
        if isinstance(code, int) and not _has_type(name, attribute, code) and (code or not may_be_unset):
            yield f"dtype {type_name(code)} in op {name}"
    if name == "Constant":
        yield from (f"op Constant with {_shown(form)}" for form in node.attributes if form not in _CONSTANT_FORMS)
        return
    operator, opset = OPERATORS.get(node.op_type), opsets.get(node.domain, 0)
    if operator is None and name not in CONTROL:
        yield f"op {name}: {_ADVICE[name]}" if name in _ADVICE else f"op {name}"
        return
    if opset < (since := operator.since if operator else CONTROL[name][0]):
        yield f"op {name} of opset {opset}: export with opset {max(since, 11)} or later"
        return
    if operator is None:
        lacked = [
            key for key, value in node.attributes.items() if key not in CONTROL[name][1] or value is NotImplemented
        ]
        yield from (f"op {name} with the attribute {_shown(attribute)}" for attribute in lacked)
        return
    for attribute, value in node.attributes.items():
        if attribute not in operator.attributes or attribute in operator.context or value is NotImplemented:
            yield f"op {name} with the attribute {_shown(attribute)}"
        elif isinstance(value, (int, str)) and value not in operator.choices.get(attribute, [value]):
            yield f"op {name} with {attribute}={_shown(repr(value))}"
        elif isinstance(value, list) and attribute in operator.choices:
            lacked = [item for item in value if item.lower() not in operator.choices[attribute]]
            yield from (f"op {name} with {_shown(repr(item))} in {attribute}" for item in lacked)
    for parameter, given in zip(operator.inputs, node.inputs, strict=False):
        if given and parameter.name.startswith("_"):
            yield f"op {name} with the input {parameter.name[1:]}"
    if name == "Einsum":
        check_limit(len(node.inputs), MAX_EINSUM_OPERANDS, "operands of Einsum")
    mode = node.attributes.get("training_mode", 0)
    if name == "BatchNormalization" and any(node.outputs[1:]) and isinstance(mode, int) and not mode:
        yield "op BatchNormalization with the training outputs of opsets before 14"
    intercepts = node.attributes.get("intercepts")
    if name == "ai.onnx.ml.LinearClassifier" and not (isinstance(intercepts, np.ndarray) and intercepts.size > 1):
        yield f"op {name} with fewer than two intercepts"


def _windows_of_many_axes(graph: OnnxGraph, nodes: list[OnnxNode]) -> Iterator[str]:
    """As a node's attributes show them, or the rank of an operand that is a weight or an input of the model."""
    ranks = {info.name: len(info.shape or ()) for info in graph.inputs}
    ranks |= {name: len(tensor.dims) for name, tensor in graph.initializers.items() if len(tensor.dims) > 2}
    for inner in all_graphs(graph)[1:]:
        ranks |= dict.fromkeys(defined_names(inner), 0)
    for node in nodes:
        if node.op_type in OPERATORS and "auto_pad" in OPERATORS[node.op_type].choices:
            lists = [node.attributes.get(name) for name in ("kernel_shape", "strides", "dilations")]
            counts = [len(given) for given in lists if isinstance(given, tuple)]
            if max([0, *counts, *[ranks.get(name, 0) - 2 for name in node.inputs]]) > MOST_SPATIAL_AXES:
                yield f"op {node.op_type} with more than {MOST_SPATIAL_AXES} spatial axes"


def _training_dropouts(graph: OnnxGraph, outer: dict[str, StoredTensor]) -> Iterator[str]:
    hidden = defined_names(graph)
    constants = {name: tensor for name, tensor in outer.items() if name not in hidden} | graph.initializers
    for node in graph.nodes:
        for inner in node.graphs.values():
            yield from _training_dropouts(inner, constants)
        if node.op_type == "Constant" and isinstance(node.attributes.get("value"), StoredTensor):
            constants[node.outputs[0]] = node.attributes["value"]
        elif node.op_type == "Identity" and node.inputs and node.inputs[0] in constants:
            constants[node.outputs[0]] = constants[node.inputs[0]]
        elif node.op_type == "Dropout" and any(node.inputs[2:]):
            mode = constants.get(node.inputs[2])
            if mode is None or mode.element_type not in DTYPE_OF or mode.nbytes != 1 or mode.array.any():
                yield "op Dropout with a training_mode that is not the constant false"
