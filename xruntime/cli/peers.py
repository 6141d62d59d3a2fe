"""What a model is compared with: ONNX Runtime, or the reference backend."""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xruntime.cli.failures import UsageError
from xruntime.graph.dtypes import NDArray
from xruntime.onnx import load_onnx
from xruntime.runtime import Runtime

ONNXRUNTIME, REFERENCE = "onnxruntime", "reference"
Call = Callable[..., Sequence[NDArray]]  # from the inputs in order, to the outputs and then the kept values


def default_peer() -> str:
    return ONNXRUNTIME if importlib.util.find_spec(ONNXRUNTIME) else REFERENCE


def load_peer(name: str, path: Path, threads: int, keep: Sequence[str] = ()) -> Call:
    if name == REFERENCE:
        return as_call(Runtime(load_onnx(path), backend=REFERENCE, keep=keep))
    if name != ONNXRUNTIME:
        raise UsageError(f"--against takes {ONNXRUNTIME} or {REFERENCE}, not {name!r}")
    if not importlib.util.find_spec(ONNXRUNTIME):
        raise UsageError("ONNX Runtime is not installed: pip install onnxruntime")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    ort = importlib.import_module(ONNXRUNTIME)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    if keep:
        folder = os.path.dirname(os.path.abspath(path))
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    session = _of_onnxruntime(
        ort.InferenceSession, _with_outputs(path, keep) if keep else path, options, ["CPUExecutionProvider"]
    )
    names = [port.name for port in session.get_inputs()]
    return lambda *arrays: _of_onnxruntime(session.run, None, dict(zip(names, arrays, strict=True)))


def as_call(runtime: Runtime) -> Call:
    return runtime if len(runtime.output_names) > 1 else lambda *arrays: [runtime(*arrays)]


def as_array(result: Any) -> Any:
    """A classifier's maps become the matrix of their scores, and its labels an array that can be saved."""
    if isinstance(result, list) and all(isinstance(row, dict) for row in result):
        return np.array([[row[label] for label in sorted(row)] for row in result], np.float32)
    return result.astype(str) if isinstance(result, np.ndarray) and result.dtype == object else result


def _with_outputs(path: Path, names: Sequence[str]) -> bytes:
    import onnx

    model = onnx.load(path, load_external_data=False)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return bytes(model.SerializeToString())


def _of_onnxruntime(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except Exception as error:  # its exceptions have no base of their own
        raise UsageError(f"ONNX Runtime failed: {error}") from None
