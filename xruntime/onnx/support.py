"""What keeps a model from running, found before any of it is built."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from xruntime.onnx.model import Model, OnnxNode
from xruntime.onnx.operators import OPERATORS
from xruntime.onnx.operators.table import CONTEXT
from xruntime.onnx.tensors import DTYPE_OF, StoredTensor, type_name

NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}
CONSTANT_FORMS = ("value", "value_float", "value_floats", "value_int", "value_ints")
_NAME_A_DTYPE = ("to", "dtype", "output_datatype", "softmax_precision", "stash_type")
_ADVICE = {"ai.onnx.ml.ZipMap": "convert with options={'zipmap': False}, or zipmap=False, to get plain tensors"}


def unsupported(model: Model) -> list[str]:
    """Each op, attribute and dtype that the model needs and we lack, once."""
    found = Counter(reason for node in _all_nodes(model.nodes) for reason in _node_problems(node, model))
    reasons = [reason if count == 1 else f"{reason} ({count} nodes)" for reason, count in sorted(found.items())]
    for domain, newest in NEWEST_OPSETS.items():
        if model.opsets.get(domain, 0) > newest and any(node.domain == domain for node in model.nodes):
            reasons.append(f"opset {model.opsets[domain]} of {domain or 'ai.onnx'}: the newest known is {newest}")
    examples: dict[str, str] = {}
    for port in (*model.inputs, *model.outputs):
        if port.kind != "tensor":
            examples.setdefault(f"type {port.kind}", port.name)
        elif port.element_type not in DTYPE_OF and (port.element_type or port in model.inputs):
            examples.setdefault(f"dtype {type_name(port.element_type)}", port.name)
    for tensor in model.initializers.values():
        if tensor.element_type not in DTYPE_OF:
            examples.setdefault(f"dtype {type_name(tensor.element_type)}", tensor.name)
    reasons += [f"{what}, as in {name!r}" for what, name in sorted(examples.items())]
    return reasons + ["sparse initializers"] * model.has_sparse_initializers


def _all_nodes(nodes: list[OnnxNode]) -> Iterator[OnnxNode]:
    for node in nodes:
        yield node
        for value in node.attributes.values():
            if isinstance(value, list):
                yield from _all_nodes(value)


def _node_problems(node: OnnxNode, model: Model) -> Iterator[str]:
    name = node.op_type
    for attribute, value in node.attributes.items():
        code = value.element_type if isinstance(value, StoredTensor) else value if attribute in _NAME_A_DTYPE else 0
        if isinstance(code, int) and code not in DTYPE_OF and (code or attribute in ("to", "value")):
            yield f"dtype {type_name(code)} in op {name}"
    if name == "Constant":
        yield from (f"op Constant with {attribute}" for attribute in node.attributes if attribute not in CONSTANT_FORMS)
        return
    operator = OPERATORS.get(name)
    if operator is None:
        yield f"op {name}: {_ADVICE[name]}" if name in _ADVICE else f"op {name}"
        return
    opset = model.opsets.get(node.domain, 0)
    if opset < operator.since:
        yield f"op {name} of opset {opset}: export with opset {max(operator.since, 11)} or later"
        return
    for attribute, value in node.attributes.items():
        if attribute not in operator.attributes or attribute in CONTEXT or value is NotImplemented:
            yield f"op {name} with the attribute {attribute}"
        elif attribute in operator.choices and value not in tuple(operator.choices[attribute]):
            yield f"op {name} with {attribute}={value!r}"
    if name == "Dropout" and any(node.inputs[2:]) and not _is_false(node.inputs[2], model):
        yield "op Dropout with a training_mode that is not the constant false"
    if name == "BatchNormalization" and any(node.outputs[1:]) and not node.attributes.get("training_mode"):
        yield "op BatchNormalization with the training outputs of opsets before 14"
    if name == "ai.onnx.ml.LinearClassifier" and np.size(node.attributes.get("intercepts", ())) < 2:
        yield f"op {name} with fewer than two intercepts"


def _is_false(name: str, model: Model) -> bool:
    tensor = model.initializers.get(name)
    for node in model.nodes:
        if node.op_type == "Constant" and node.outputs == [name]:
            tensor = node.attributes.get("value")
    return isinstance(tensor, StoredTensor) and tensor.element_type in DTYPE_OF and not tensor.read().any()
