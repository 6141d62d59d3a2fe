"""Finds the means of layer norms and RMS norms that a model spells out.

A mean is usually taken with care against overflow. These must stay a plain sum over a count, which is the form
that the compiler turns into one kernel.
"""

from __future__ import annotations

from xruntime.onnx.model import OnnxNode


def means_in_norms(nodes: list[OnnxNode]) -> set[str]:
    """The names of their results. Writers come before readers in `nodes`."""
    writers: dict[str, OnnxNode] = {}

    def sources(readers: list[OnnxNode], *op_types: str) -> list[OnnxNode]:
        found = [writers.get(name) for reader in readers for name in reader.inputs[:2]]
        return [node for node in found if node and node.op_type in op_types]

    means = []
    for node in nodes:
        passes_on = node.op_type in ("Cast", "CastLike", "Identity") and node.inputs
        writers[node.outputs[0]] = writers.get(node.inputs[0], node) if passes_on else node
        if node.op_type == "Sqrt":
            variances = sources(sources([node], "Add"), "ReduceMean")
            means += variances + sources(sources(sources(variances, "Pow", "Mul"), "Sub"), "ReduceMean")
    return {mean.outputs[0] for mean in means}
