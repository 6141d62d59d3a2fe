"""What a runtime was given, as a definition."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from xruntime.collector import collector_paused
from xruntime.errors import GraphError
from xruntime.graph.definition import Definition
from xruntime.graph.names import add_output, find_tensor, tensor_names
from xruntime.graph.subgraph import Subgraph, Tensor
from xruntime.onnx import load_onnx


@collector_paused()
def definition_of(source: Any, keep: Sequence[Tensor | str], backend: str, fuse: bool) -> Definition:
    from xruntime.backends.planning import fold_weights

    if not isinstance(source, (Subgraph, str, os.PathLike, bytes, bytearray, memoryview)) and not hasattr(
        source, "opset_import"
    ):
        raise TypeError(f"Runtime takes a Subgraph, or an ONNX model or its path, not {type(source).__name__}")
    graph = source if isinstance(source, Subgraph) else load_onnx(source)
    definition = graph.freeze()
    if any(node.bodies for node in definition.nodes):  # so that names do not depend on the branches taken
        definition.variables = {name: slot for slot, name in tensor_names(definition).items()}
    for tensor in keep:
        slot = find_tensor(definition, tensor)
        add_output(definition, tensor if isinstance(tensor, str) else tensor_names(definition)[slot], slot)
    if not definition.outputs:
        raise GraphError("the subgraph has no output; use g.output(...) or g.mark_output(...)")
    return fold_weights(backend, definition, fuse=fuse)
