"""xruntime as an ONNX backend, for `onnx.backend.test` and other users of that interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend import base

from xruntime.errors import UnsupportedError
from xruntime.graph.dtypes import NDArray
from xruntime.onnx.element_types import STORED_TYPES
from xruntime.onnx.loader import load
from xruntime.onnx.model import NEWEST_OPSETS
from xruntime.runtime import Runtime

Inputs = Mapping[str, Any] | Sequence[Any] | NDArray
_RUNTIME_OPTIONS = ("backend", "threads", "fuse", "nan_check")


class PreparedModel(base.BackendRep):
    """A model that is ready to run. `runtime` is its `Runtime`."""

    def __init__(self, model: ModelProto, **options: Any) -> None:
        graph = load(model)
        self.runtime = Runtime(graph, **options)
        self._results = base.namedtupledict("Outputs", list(graph.outputs))
        self._types = [port.type.tensor_type.elem_type for port in model.graph.output]

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """Runs on a dict of arrays by name, a list in order, or one array. Outputs are found by position or name."""
        if isinstance(inputs, Mapping):
            results = self.runtime(**inputs)
        else:
            results = self.runtime(*(inputs if isinstance(inputs, (list, tuple)) else [inputs]))
        return self._results(*map(_as_declared, results if isinstance(results, tuple) else [results], self._types))


def _as_declared(result: Any, element_type: int) -> Any:
    """A runtime gives bfloat16 and small integers in a wider dtype."""
    return result.astype(helper.tensor_dtype_to_np_dtype(element_type)) if element_type in STORED_TYPES else result


class Backend(base.Backend):
    """ONNX's backend interface. Its methods are also functions of this module."""

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Loads a model. Of the keywords it uses `backend`, `threads`, `fuse` and `nan_check`, as `Runtime` does."""
        # Other keywords are ignored, since the test runner passes its own.
        if not cls.supports_device(device):
            raise UnsupportedError(f"xruntime runs on the CPU, not on {device}")
        return PreparedModel(model, **{name: kwargs[name] for name in _RUNTIME_OPTIONS if name in kwargs})

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Inputs, device: str = "CPU", outputs_info: object = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node on a dict or a list of arrays. `opset_version=` chooses the opset."""
        given = inputs.items() if isinstance(inputs, Mapping) else zip(filter(None, node.input), inputs, strict=True)
        arrays = {name: np.asarray(array) for name, array in given}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.get("opset_version", 1 if node.domain else min(defs.onnx_opset_version(), NEWEST_OPSETS[""]))
        model = helper.make_model(
            helper.make_graph([node], node.op_type, ports, results),
            opset_imports=[helper.make_opsetid(node.domain, opset)],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether the device is "CPU"."""
        return device.partition(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
