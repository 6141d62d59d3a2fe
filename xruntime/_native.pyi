from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from xruntime.backends.plan import Plan
from xruntime.graph.dtypes import DType, NDArray
from xruntime.graph.subgraph import Tensor

ARENA_GAP: int
COUNTER_ORIGIN: int

_Access: TypeAlias = tuple[int, int, int, list[int]]
_SizeCode: TypeAlias = Sequence[tuple[int, int, int, int, int]]

class Backend:
    vector_bytes: int
    panel_bytes: int
    @staticmethod
    def names() -> list[str]: ...
    @staticmethod
    def named(name: str) -> Backend: ...
    def handler(self, name: str, dtype: int, form: int, bank: int, source: int) -> int: ...
    def pack(self, matrix: NDArray) -> NDArray: ...

class Loop:
    def __init__(
        self,
        backend: Backend,
        ports: Sequence[tuple[int, int, bool, bool, bool, bool, int]],
        stages: Sequence[tuple[Any, ...]],
        row_axes: int,
        needs_whole_rows: bool,
        leader: int,
        nanoseconds: float,
    ) -> None: ...

class Step:
    in_arena: list[tuple[int, int]]
    @staticmethod
    def fused(shape: list[int], accesses: list[_Access], loop: Loop) -> Step: ...
    @staticmethod
    def product(
        shape: list[int], accesses: list[_Access], epilogue: Loop, shortcut: list[int], weight_bytes: int
    ) -> Step: ...
    @staticmethod
    def check(accesses: list[_Access], tag: int) -> Step: ...
    @staticmethod
    def along_axis(shape: list[int], accesses: list[_Access], backend: Backend, function: int, dtype: int) -> Step: ...
    @staticmethod
    def scatter(shape: list[int], accesses: list[_Access], dtype: int, update: int, length: int, tag: int) -> Step: ...
    @staticmethod
    def attention(
        shape: list[int], accesses: list[_Access], backend: Backend, item: int, diagonal: int, nan_as_zero: bool
    ) -> Step: ...

class Program:
    def __init__(
        self,
        inputs: int,
        externals: Sequence[tuple[list[int], int, int]],
        elements: Sequence[tuple[int, int, int]],
        registers: Sequence[int],
        shape_code: _SizeCode,
        stride_code: _SizeCode,
        arena_bytes: int,
        picoseconds: int,
        works_in_place: bool,
        steps: Sequence[Step],
    ) -> None: ...

class Variant:
    def __init__(
        self,
        program: Program,
        plan: Plan,
        interpreter: Callable[[list[Any], list[int]], None] | None,
        dtypes: Sequence[DType],
        weak: Sequence[bool],
        probes: Sequence[tuple[str, int, Any]],
        result: str | Callable[..., Any],
    ) -> None: ...

class Engine:
    _variant_count: int
    def __init__(self, threads: int) -> None: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def trim(self) -> None: ...
    def _inspect(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], run: bool
    ) -> tuple[Plan, list[int], list[float]]: ...
    def _latest(self) -> tuple[Plan, list[int]] | None: ...
    def _forget_variants(self) -> None: ...

class Runtime(Engine):
    def __init__(
        self, threads: int, inputs: Sequence[tuple[Any, Any, Any]], outputs: int, positions: dict[Any, int]
    ) -> None: ...
    def reshape_input(self, tensor: Tensor | str, shape: Sequence[int], value: Any = None) -> None: ...
    def reshape_runtime(self) -> None: ...
    def setup(self, bindings: Mapping[Any, Any]) -> None: ...
    def invoke(self) -> None: ...
    def shape(self, tensor: Tensor | str) -> tuple[int, ...]: ...
    def _planned(self) -> tuple[Plan, list[int]]: ...
    def _input_shape(self, index: int) -> list[int] | None: ...

def probe(
    probes: list[tuple[str, int, Any]], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...] | None: ...
def set_memory_limit(nbytes: int) -> None: ...
def set_thread_limit(threads: int) -> None: ...
def thread_limit() -> int: ...
