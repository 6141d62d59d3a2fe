"""Which inputs of a graph are state, and what shapes they start with."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from xruntime.errors import Error, GraphError, ShapeError
from xruntime.graph.definition import Definition, Replay
from xruntime.graph.node import Slot
from xruntime.graph.sizes import key
from xruntime.graph.value import Value
from xruntime.primitives.heads import Heads
from xruntime.primitives.movement import Assemble
from xruntime.primitives.views import base_of

PAST, PRESENT = "past_key_values.", "present."


class State(NamedTuple):
    slot: Slot  # the input
    shape: tuple[int | None, ...]  # at the start; None where the first call decides
    token_axis: int | None  # if it is a cache, which grows along that
    is_fixed: bool  # later tokens do not change it

    @property
    def batch_axis(self) -> int | None:
        """Of the axes other than the tokens', the first whose size is open, or else the first."""
        others = [axis for axis in range(len(self.shape)) if axis != self.token_axis]
        return min(others, key=lambda axis: self.shape[axis] is not None, default=None)

    def starting_shape(self, given: Mapping[Slot, tuple[int, ...]]) -> tuple[int, ...]:
        """An open axis is as long as the one with its name in a `given` input, or else the one at its position."""
        declared = [(slot.labelled_shape, shape) for slot, shape in given.items() if len(slot.shape) == len(shape)]

        def size_of(axis: int, label: int | str | None) -> int:
            sizes = [shape[labels.index(label)] for labels, shape in declared if label and label in labels]
            if axis == self.batch_axis:
                sizes += [shape[axis] for labels, shape in declared if axis < len(shape) and _is_open(labels[axis])]
            if not sizes:
                problem = f"no input tells the size of axis {axis} of state {self.slot}, {self.slot.labelled_shape}"
                raise ShapeError(f"{problem}; give it with stateful(initial=...)")
            return sizes[0]

        axes = enumerate(zip(self.shape, self.slot.labelled_shape, strict=True))
        return tuple([size_of(axis, label) if size is None else size for axis, (size, label) in axes])


def _is_open(size: int | str | None) -> bool:
    return not isinstance(size, int)


def is_of_encoder(name: str) -> bool:
    """Optimum's name for the keys and values of cross-attention."""
    return name.startswith(PAST) and ".encoder." in name


def checked_pairs(definition: Definition, pairs: Mapping[str, str] | None) -> dict[str, str]:
    """The name of each state input, with that of its output. By default they are those of a KV cache."""
    inputs, outputs = [str(slot.name) for slot in definition.inputs], list(definition.outputs)
    if pairs is None:
        wanted = {name: PRESENT + name.removeprefix(PAST) for name in inputs if name.startswith(PAST)}
        pairs = {name: output for name, output in wanted.items() if output in outputs}
        if not pairs:
            advice = "name the pairs, as in stateful({'h_in': 'h_out'})"
            raise GraphError(f"no input {PAST}* has an output {PRESENT}*; {advice}")
    if not isinstance(pairs, Mapping):
        raise TypeError(f"stateful takes a dict from the names of inputs to those of outputs, not {pairs!r}")
    for name, output in pairs.items():
        if name not in inputs:
            raise GraphError(f"state {name!r} is not an input; the inputs are {inputs}")
        if output not in outputs:
            raise GraphError(f"state {name!r} is paired with {output!r}, which is not an output; they are {outputs}")
        if list(pairs.values()).count(output) > 1:
            raise GraphError(f"the output {output!r} is paired with several inputs")
    return dict(pairs)


def with_state(definition: Definition, pairs: Mapping[str, str]) -> Definition:
    """The same graph for a stream, with the paired outputs last."""
    names = [name for name in definition.outputs if name not in pairs.values()] + list(pairs.values())
    inputs = [slot.name for slot in definition.inputs]
    state = {names.index(output): inputs.index(name) for name, output in pairs.items()}
    return dataclasses.replace(definition, outputs={name: definition.outputs[name] for name in names}, state=state)


def describe_state(definition: Definition) -> dict[str, State]:
    reader, outputs = _StateReader(definition), list(definition.outputs.values())
    states = [reader.read(definition.inputs[source], outputs[output]) for output, source in definition.state.items()]
    return {str(state.slot.name): state for state in states}


class _StateReader:
    """Declarations usually say enough. Where they do not, it runs rules on symbolic sizes, as few as it can."""

    def __init__(self, definition: Definition) -> None:
        self._nodes = iter(definition.nodes)
        self._replay = Replay(definition, None)
        self._labelled: dict[str, int] = {}

    def read(self, slot: Slot, output: Slot) -> State:
        labels, name = slot.labelled_shape, str(slot.name)
        shape = [size if isinstance(size, int) else self._labelled.get(size or "") for size in labels]
        is_usual = name.startswith(PAST) and len(shape) > 2 and (_is_open(labels[-2]) or not slot.pinned)
        axis, is_fixed = len(shape) - 2 if is_usual else None, is_of_encoder(name)
        if axis is None or None in shape[1:axis] + shape[axis + 1 :]:
            past, present = self._replay.values[slot], self._value(output)
            is_fixed |= present is past
            joined = None if present is None else base_of(present)
            if isinstance(joined, Assemble) and joined.operands[0] is past and joined.joined_axis is not None:
                if joined is present or _is_open(labels[joined.joined_axis]):
                    axis = joined.joined_axis
                self._learn_sizes(shape, labels, joined.operands[1], joined.joined_axis)
            elif isinstance(joined, Heads) and joined.parts[0].past is past:
                axis = past.ndim - 2
                self._learn_sizes(shape, labels, joined.parts[0].x, axis)
        if axis is not None and (_is_open(labels[axis]) or name.startswith(PAST)):
            shape[axis] = 0
        return State(slot, tuple(shape), axis, is_fixed)

    def _learn_sizes(
        self, shape: list[int | None], labels: list[int | str | None], new: Value, token_axis: int
    ) -> None:
        """A file may leave open what the new rows fix, such as the depth of a head."""
        for axis, (label, dim) in enumerate(zip(labels, new.shape, strict=True)):
            if shape[axis] is None and axis not in (0, token_axis) and isinstance(size := key(dim), int):
                shape[axis] = size
                if isinstance(label, str):
                    self._labelled[label] = size

    def _value(self, slot: Slot) -> Value | None:
        """Runs rules until the slot has a value. None if only a call could give it one."""
        values = self._replay.values
        while slot not in values and (node := next(self._nodes, None)):
            if all(operand in values or operand.weight for operand in node.reads):
                with contextlib.suppress(Error), self._replay.entered():  # a call will report it
                    self._replay.run_node(node)
        return values.get(slot)
