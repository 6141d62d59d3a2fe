"""What a plan remembers of its steps, so that it can be explained. None of it holds a value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from xruntime._native import BufferKind
from xruntime.graph.dtypes import DType
from xruntime.graph.node import Node
from xruntime.graph.sizes import Dim, Shape
from xruntime.graph.value import Constant, Input, SizeScalar, Value
from xruntime.graph.weight import Weight
from xruntime.primitives.checks import Check
from xruntime.primitives.step import Cost, Label
from xruntime.program.layout import Storage

if TYPE_CHECKING:
    from xruntime.compiler.steps import Step


class TensorType(NamedTuple):
    shape: Shape
    dtype: DType
    is_static: bool  # it is a constant, or follows from sizes


def type_of(value: Value) -> TensorType:
    return TensorType(value.shape, value.dtype, value.known is not None or isinstance(value, (Constant, SizeScalar)))


@dataclass(eq=False, slots=True)
class StorageSummary:
    """Memory that steps read or write."""

    kind: BufferKind
    external: int
    nbytes: Dim
    offset: Dim  # in the arena
    origin: Node | None
    reason: str  # why it was not fused into its readers
    type: TensorType | None  # of what a step writes there
    weight: Weight | None


@dataclass(slots=True)
class StepSummary:
    kind: str  # "elementwise", "copy", "reduction", "rows", or the name of a primitive with its own step
    shape: Shape  # of its loops
    label: Label | None  # of its extent, if that is not just the shape
    nodes: list[Node]
    reads: list[StorageSummary]
    writes: list[StorageSummary]
    flops: int  # for each element of `shape`


class Summaries:
    def __init__(self) -> None:
        self.steps: list[StepSummary] = []
        self._storages: dict[Storage, StorageSummary] = {}

    def add(self, step: Step, kind: str, cost: Cost, label: Label | None = None) -> None:
        values = [*step.values(), *[storage.value for storage in step.writes()]]
        nodes = list(dict.fromkeys(value.origin for value in values if value is not None and value.origin))
        written = [storage for storage in step.writes() if not isinstance(storage.value, Check)]
        reads, writes = (list(dict.fromkeys(map(self._summary, some))) for some in (step.reads(), written))
        self.steps.append(StepSummary(kind, cost.shape, label, nodes, reads, writes, cost.flops))

    def _summary(self, touched: Storage) -> StorageSummary:
        storage = touched.owner
        if storage not in self._storages:
            value = None if isinstance(storage.value, (Input, Constant)) else storage.value
            self._storages[storage] = StorageSummary(
                storage.kind,
                storage.external,
                storage.nbytes,
                storage.offset,
                None if value is None else value.origin,
                storage.reason,
                None if value is None else type_of(value),
                storage.weight,
            )
        return self._storages[storage]
