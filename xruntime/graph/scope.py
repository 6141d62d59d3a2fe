"""The values that slots stand for while rules run, and what a rule may learn about data."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextvars import ContextVar
from typing import Any

from xruntime.errors import Error, UndeterminedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import DType
from xruntime.graph.node import Body, Node, Slot
from xruntime.graph.rules import run_rule
from xruntime.graph.sizes import Dim, Size, SizeTable
from xruntime.graph.value import Constant, Input, Value

NEEDS_A_RUN = "its result is not known until the subgraph runs"
# None where no rule may ask about data, as in a trace.
current_scope: ContextVar[Scope | None] = ContextVar("current_scope", default=None)


class Scope:
    """By itself it is a preview: it has no data, so what data decides is unknown. See `flow/replay.py` for a call.

    The code that built the nodes had sizes of its own. `sources` has the tensor that each of their leaves belongs to.
    """

    has_data = False

    def __init__(self, table: SizeTable, values: MutableMapping[Slot, Value], sources: Mapping[int, Slot]) -> None:
        self.table, self.values, self.sources = table, values, sources
        self.checks: list[Value] = []
        self._adopted: dict[tuple[int], Dim] = {}

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        token = current_scope.set(self)
        try:
            yield
        finally:
            current_scope.reset(token)

    def bind(self, leaf: Any) -> Any:
        """What an argument of a node stands for here."""
        if isinstance(leaf, Slot):
            if leaf not in self.values:
                if leaf.weight is None:
                    raise UndeterminedError(f"the shape and dtype of {leaf} are not known until the subgraph runs")
                self.values[leaf] = Constant(leaf.weight)
            return self.values[leaf]
        return self.adopt(leaf) if isinstance(leaf, Size) else leaf

    def adopt(self, size: Dim) -> Dim:
        """A size of the building code as a size of this scope."""

        def translate(part: Size, *args: Any) -> Any:
            if part.op not in sizes.LEAVES:
                return sizes.rebuild(part, *args)
            source = self.bind(self.sources[args[0]])
            if part.op == "dim":
                return source.shape[args[1]]
            return int(source.array.flat[args[1]]) if isinstance(source, Constant) else source.element(args[1])

        return sizes.resolve(sizes.fold(size, self._adopted, translate))

    def run_node(self, node: Node) -> None:
        result = run_rule(node, self.bind, self.checks)
        self.values.update(zip(node.outputs, [result] if isinstance(result, Value) else result, strict=True))

    def run_known(self, nodes: Iterable[Node]) -> None:
        """Runs all the nodes that can do without data."""
        with self.entered():
            for node in nodes:
                if all(slot.weight or slot in self.values for slot in node.inputs):
                    # A fault in a body is none unless the body runs.
                    with contextlib.suppress(*(Error, ArithmeticError) if node.bodies else (UndeterminedError,)):
                        self.run_node(node)

    def preview(self, body: Body, arguments: Sequence[Value] = ()) -> list[Value]:
        """Values with the shapes and dtypes of a body's results."""
        inner = Scope(self.table, ChainMap(dict(zip(body.params, arguments, strict=True)), self.values), self.sources)
        inner.run_known(body.nodes)
        return [inner.bind(slot) for slot in body.results]

    def unknown(self, shape: Sequence[Dim | None], dtype: DType, *, weak: bool = False) -> Input:
        """A tensor of which only this is known. None is a size that data decides."""
        index = self.table.unknown_index()
        dims = [self.table.leaf("dim", index, axis) if dim is None else dim for axis, dim in enumerate(shape)]
        value = Input(index, tuple(dims), dtype, self.table, _no_array)
        value.weak = weak
        return value

    def answer(self, task: Any, operands: Sequence[Value]) -> list[Value] | None:
        """What `task` gives for the operands' arrays, or None if there are no data."""
        return None

    def compute_operands(self) -> None:
        """Has the running node's operands computed, if there are data, so that their elements may become sizes."""

    def take(self, body: Body) -> list[Value]:
        """The results of a branch of the running node."""
        return self.preview(body)


def _no_array(index: int) -> None:
    return None
