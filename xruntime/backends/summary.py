"""What a plan remembers of its steps, so that it can be explained. None of it holds a value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xruntime.compiler.fusion import Step
from xruntime.compiler.layout import Storage
from xruntime.graph.dtypes import DType
from xruntime.graph.node import Node
from xruntime.graph.sizes import Dim, Shape
from xruntime.graph.value import Constant, Input, SizeScalar, Value
from xruntime.graph.weight import Weight


class TensorType(NamedTuple):
    shape: Shape
    dtype: DType
    is_static: bool  # it is a constant, or follows from sizes


def type_of(value: Value) -> TensorType:
    return TensorType(value.shape, value.dtype, value.known is not None or isinstance(value, (Constant, SizeScalar)))


@dataclass(slots=True)
class Place:
    """Memory that a step reads or writes."""

    kind: str  # "external", "arena", "constant", "size" or "counter"
    name: int  # the same for every step that touches it
    external: int
    nbytes: Dim
    offset: Dim  # in the arena
    origin: Node | None
    reason: str  # why it was not fused into its readers, if it could have been
    type: TensorType | None  # of what a step writes there
    weight: Weight | None


@dataclass(slots=True)
class StepSummary:
    kind: str  # "elementwise", "copy", "reduction", "rows", "matmul", "attention", "scatter", "check" or an op
    shape: Shape  # of its loops
    nodes: list[Node]
    reads: list[Place]
    writes: list[Place]
    flops: int  # for each element of `shape`


class Summaries:
    def __init__(self, reasons: dict[int, str]) -> None:
        self.steps: list[StepSummary] = []
        self._reasons = reasons
        self._places: dict[Storage, Place] = {}

    def add(self, step: Step, kind: str, shape: Shape, flops: int) -> None:
        terms = step.loop.terms if step.loop else []
        values = [
            step.value,
            *[term.value for term in terms if term.kind not in ("load", "constant", "same", "spread")],
        ]
        values += [storage.value for storage in step.writes()]
        nodes = list(dict.fromkeys(value.origin for value in values if value is not None and value.origin))
        reads = [self._place(storage) for storage in dict.fromkeys(step.reads())]
        writes = [self._place(storage) for storage in dict.fromkeys(step.writes()) if kind != "check"]
        self.steps.append(StepSummary(kind, shape, nodes, reads, writes, flops))

    def _place(self, storage: Storage) -> Place:
        if storage not in self._places:
            value = None if isinstance(storage.value, (Input, Constant)) else storage.value
            self._places[storage] = Place(
                storage.kind,
                len(self._places),
                storage.external,
                storage.nbytes,
                storage.offset,
                None if value is None else value.origin,
                self._reasons.get(id(value), ""),
                None if value is None else type_of(value),
                storage.weight,
            )
        return self._places[storage]
