"""The ONNX front end. Only `xruntime.onnx.backend` needs the `onnx` package."""

from xruntime.onnx.loader import load_onnx as load_onnx
