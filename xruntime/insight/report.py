"""A plan at the sizes of one call, as plain records. Every string in them is printable."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from xruntime.graph.dtypes import DType
from xruntime.insight.text import counted, format_bytes, summarise_sources
from xruntime.insight.tilings import Tiling


@dataclass(eq=False)
class Named:
    """A tensor."""

    name: str
    dtype: DType
    shape: tuple[int, ...]

    @property
    def type(self) -> str:
        return f"{self.dtype} {self.shape}"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(eq=False)
class Buffer(Named):
    """A tensor in memory."""

    kind: str  # "input", "output", "arena", "constant", or "carried" from one part of a graph to another
    offset: int = 0  # in the arena
    reason: str = ""  # why its writer and its readers are separate steps
    writers: list[StepReport] = field(default_factory=list, repr=False)
    readers: list[StepReport] = field(default_factory=list, repr=False)

    @property
    def lifetime(self) -> range:
        """The numbers of the steps from its first use to its last."""
        numbers = [step.number for step in self.writers + self.readers]
        return range(min(numbers), max(numbers) + 1)


@dataclass(eq=False)
class Op:
    name: str
    where: str
    results: list[Named]


@dataclass(eq=False)
class StepReport:
    number: int  # from 1
    kind: str
    shape: tuple[int, ...]  # of its loops
    extent: str  # as it is shown
    ops: list[Op]
    reads: list[Buffer]
    writes: list[Buffer]
    flops: int
    tiling: Tiling | None = None  # of a loop
    bands: str = ""  # if it runs band by band, along with its neighbours
    within: str = ""  # the loop whose body it is in
    externals: list[str] = field(default_factory=list)  # the names of its part's inputs and outputs, if there are parts

    @property
    def source(self) -> str:
        return summarise_sources([op.where for op in self.ops])

    @property
    def nbytes(self) -> int:
        """Each buffer counts once, and for no more elements than the loops visit."""
        visited = math.inf if self.kind == "numpy" else math.prod(self.shape)
        return int(sum(min(b.nbytes, visited * b.dtype.itemsize) for b in self.reads + self.writes))


@dataclass(eq=False)
class Report:
    backend: str
    threads: int
    note: str  # where the shapes came from, if not from the arguments
    inputs: list[Buffer]
    outputs: list[Buffer]
    arena: list[Buffer]
    arena_bytes: int
    steps: list[StepReport]
    static_ops: int  # those on constants and sizes alone, which no step runs
    is_partial: bool = False  # as in `Plan`

    @property
    def headline(self) -> str:
        ops = counted(len({op for step in self.steps for op in step.ops}), "op")
        if self.backend == "reference":
            return f"{ops}, run one by one in NumPy by the reference backend: no fusion and no arena"
        steps, threads = counted(len(self.steps), "step"), counted(self.threads, "thread")
        return f"{ops} in {steps} on {self.backend}, {threads}, arena {format_bytes(self.arena_bytes)}"

    @property
    def peak_bytes(self) -> int:
        """The most that is alive in the arena at one step."""
        alive = [0] * (len(self.steps) + 1)
        for buffer in self.arena:
            for number in buffer.lifetime:
                alive[number] += buffer.nbytes
        return max(alive)
