"""A model as the commands use it: its runtime, and arrays for its inputs from files or made up."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xruntime.cli.array_files import read_inputs, split_argument
from xruntime.cli.display import working
from xruntime.cli.failures import UsageError
from xruntime.cli.overwriting import refuse_overwriting
from xruntime.cli.shapes import Shape, shape_cases
from xruntime.errors import GraphError
from xruntime.graph.dtypes import NDArray
from xruntime.graph.node import Slot
from xruntime.insight.samples import sample_array
from xruntime.onnx import load_onnx
from xruntime.runtime import Runtime
from xruntime.state import checked_pairs, describe_state, with_state


class Model:
    def __init__(self, path: Path, files: Sequence[str] | None, *destinations: Path | None, **options: Any) -> None:
        """The destinations are the files that the command will write."""
        with working("Loading"):
            self.runtime = Runtime(load_onnx(path), **options)
        self.path, self.options, self.inputs = path, options, self.runtime._declared_inputs()
        names = self.runtime.input_names
        array_files = [split_argument(argument, names)[1] for argument in files or ()]
        refuse_overwriting([*filter(None, destinations)], path, array_files)
        arrays = read_inputs(files or (), names)
        self.given = {slot: arrays[slot.name] for slot in self.inputs if slot.name in arrays}

    @property
    def missing(self) -> list[Slot]:
        return [slot for slot in self.inputs if slot not in self.given]

    def cases(self, options: Sequence[str] | None, *, sweep: bool = False) -> list[list[Shape]]:
        shapes = {slot: array.shape for slot, array in self.given.items()}
        return shape_cases(self.inputs, options or (), shapes, sweep=sweep, known=self._cache_sizes())

    def _cache_sizes(self) -> dict[str, int]:
        """A decoder may leave the depth of its heads open, though its weights fix that."""
        definition = self.runtime._definition
        try:
            states = describe_state(with_state(definition, checked_pairs(definition, None))).values()
        except GraphError:
            return {}
        axes = [pair for state in states for pair in zip(state.slot.labelled_shape, state.shape, strict=True)]
        return {label: size for label, size in axes if isinstance(label, str) and size}

    def arrays(self, shapes: Sequence[Shape]) -> list[NDArray]:
        pairs = zip(self.inputs, shapes, strict=True)
        return [self.given[slot] if slot in self.given else sample_array(slot, shape) for slot, shape in pairs]

    def one_call(self, options: Sequence[str] | None) -> list[NDArray]:
        first, *others = self.cases(options)
        if others:
            raise UsageError("--shape gives several cases, which only bench takes")
        return self.arrays(first)


def declaration(slot: Slot) -> str:
    sizes = ", ".join("?" if size is None else str(size) for size in slot.labelled_shape)
    return f"{slot.dtype} [{sizes if slot.pinned else '...'}]"
