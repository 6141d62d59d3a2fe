"""Compares a model's outputs with a peer's, and looks for the first node that differs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xruntime.cli.display import show, show_table, working
from xruntime.cli.failures import UsageError
from xruntime.cli.model import Model
from xruntime.cli.peers import as_array, as_call, load_peer
from xruntime.graph.dtypes import FLOAT16, NDArray
from xruntime.insight.text import printable
from xruntime.onnx import load_onnx
from xruntime.onnx.files import contents
from xruntime.onnx.header import node_outputs
from xruntime.runtime import Runtime

_TOLERANCE, _FLOAT16_TOLERANCE = 1e-4, 1e-2


class Difference(NamedTuple):
    largest: float
    relative: float  # to the largest finite magnitude in the peer's array
    fault: str  # "" if it is within the tolerance


def run_check(model: Model, arrays: list[NDArray], against: str, tolerance: float | None) -> None:
    """What a precision costs is a failure only if a tolerance is given."""
    runtime = model.runtime
    with working(f"Running xruntime and {against}"):
        results, expected = as_call(runtime)(*arrays), load_peer(against, model.path, runtime.threads)(*arrays)
    results = list(map(as_array, results))
    differences = [compare(*pair, tolerance) for pair in zip(results, expected, strict=True)]
    only_shows = runtime.precision is not None and tolerance is None
    rows = [
        (name, str(x.dtype), str(x.shape), f"{d.largest:.3g}", f"{d.relative:.3g}", _verdict(d, only_shows))
        for name, x, d in zip(runtime.output_names, results, differences, strict=True)
    ]
    show(f"{runtime.backend}{f' at {runtime.precision}' if runtime.precision else ''} against {against}\n")
    show_table(("output", "dtype", "shape", "largest error", "relative", ""), rows, right=(3, 4))
    failed = [d for d in differences if d.fault and not (only_shows and math.isfinite(d.largest))]
    if failed:
        with working("Comparing every node"):
            culprit = _first_difference(model, arrays, against, tolerance)
        show("\n" + printable(culprit))
        raise UsageError(f"{len(failed)} of {len(rows)} outputs differ from those of {against}")


def compare(ours: NDArray, theirs: NDArray, tolerance: float | None) -> Difference:
    """Integers must be equal, and so must the places of NaN and infinity."""
    ours, theirs = as_array(ours), as_array(theirs)
    if not isinstance(theirs, np.ndarray) or (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        other = f"{theirs.dtype} {theirs.shape}" if isinstance(theirs, np.ndarray) else type(theirs).__name__
        return Difference(math.inf, math.inf, f"is {ours.dtype} {ours.shape}, not {other}")
    if ours.dtype.kind == "U":  # compared by their places among all the labels
        ours, theirs = np.unique([ours, theirs], return_inverse=True)[1]
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    if not differs.any():
        return Difference(0, 0, "")
    with np.errstate(all="ignore"):
        errors = np.abs(ours[differs].astype(np.float64) - theirs[differs])
        largest = np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max()
        relative = largest / np.abs(theirs[np.isfinite(theirs)].astype(np.float64)).max(initial=0)
    if tolerance is None:
        tolerance = _FLOAT16_TOLERANCE if ours.dtype == FLOAT16 else _TOLERANCE
    if ours.dtype.kind != "f":
        fault = f"differs in {differs.sum():,} of {ours.size:,} elements"
    elif not math.isfinite(largest):
        fault = "differs in NaN or infinity"
    else:
        fault = f"differs by {relative:.3g}, over {tolerance:g}" if relative > tolerance else ""
    return Difference(float(largest), float(relative), fault)


def _verdict(difference: Difference, only_shows: bool) -> str:
    return "" if only_shows and math.isfinite(difference.largest) else difference.fault or "ok"


def _first_difference(model: Model, arrays: Sequence[NDArray], against: str, tolerance: float | None) -> str:
    """Runs both again with every node's results as outputs."""
    graph = load_onnx(model.path)
    with contents(model.path) as data:
        in_file = node_outputs(data)
    nodes = {str(slot.name): node for node in graph.nodes for slot in node.outputs if slot.name in in_file}
    keep = [name for name in nodes if name not in graph.outputs]
    ours = as_call(Runtime(graph, **model.options, keep=keep))(*arrays)
    theirs = load_peer(against, model.path, model.runtime.threads, keep)(*arrays)
    pairs = dict(zip([*graph.outputs, *keep], zip(ours, theirs, strict=True), strict=True))
    for name, node in nodes.items():
        if fault := compare(*pairs[name], tolerance).fault:
            return f"the first difference is in {node.name} at {node.where}: {name!r} {fault}"
    return "no node differs once every result is kept, so the difference comes from how one side fuses nodes"
