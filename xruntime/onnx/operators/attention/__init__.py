"""Attention and rotary embedding: the standard's operators, and those of ONNX Runtime."""
