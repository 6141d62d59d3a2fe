"""If, Loop and Scan, as nodes with bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xruntime import ops
from xruntime.errors import DTypeError
from xruntime.graph.dtypes import FLOAT32, OBJECT
from xruntime.graph.node import Body, Node, Slot
from xruntime.graph.sizes import require
from xruntime.graph.value import Value
from xruntime.onnx.element_types import DTYPE_OF
from xruntime.onnx.model import OnnxGraph, OnnxNode
from xruntime.onnx.wire import MalformedError
from xruntime.primitives.control import as_count, as_truth, branch_node, loop_node

ReadBody = Callable[[OnnxGraph], Body]
_SCAN_LISTS = ("scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions")
# For each operator, the oldest opset with this meaning, and its attributes with their types.
CONTROL: dict[str, tuple[int, dict[str, type]]] = {
    "If": (1, {"then_branch": OnnxGraph, "else_branch": OnnxGraph}),
    "Loop": (1, {"body": OnnxGraph}),
    "Scan": (9, {"body": OnnxGraph, "num_scan_inputs": int, **dict.fromkeys(_SCAN_LISTS, tuple)}),
}


def control_nodes(node: OnnxNode, inputs: list[Slot | None], outputs: list[Slot], read: ReadBody) -> list[Node]:
    """The nodes that compute `outputs`."""
    maker = _Maker(node, read)
    for name, kind in CONTROL[node.op_type][1].items():
        given = node.attributes.get(name, () if kind is tuple else None)
        maker.check(type(given) is kind, f"lacks the attribute {name}, or has one of the wrong type")
    {"If": maker.add_if, "Loop": maker.add_loop, "Scan": maker.add_scan}[node.op_type](inputs, outputs)
    return maker.nodes


class _Maker:
    def __init__(self, node: OnnxNode, read: ReadBody) -> None:
        self.node, self.read, self.name, self.where = node, read, node.op_type, str(node)
        self.nodes: list[Node] = []

    def check(self, condition: bool, problem: str) -> None:
        if not condition:
            raise MalformedError(f"{self.name} at {self.where} {problem}")

    def add_if(self, inputs: list[Slot | None], outputs: list[Slot]) -> None:
        (test,) = self._given(inputs, 1)
        bodies = [self._body(name, 0, len(outputs)) for name in ("then_branch", "else_branch")]
        self.nodes.append(branch_node(self.name, self.where, test, bodies[0], bodies[1], outputs))

    def add_loop(self, inputs: list[Slot | None], outputs: list[Slot]) -> None:
        """As in ONNX Runtime, the body's condition counts even if the node gives no first one."""
        passes, goes = [*inputs, None, None][:2]
        state = self._given(inputs[2:], len(inputs[2:]))
        self.check(len(outputs) >= len(state), "has too few outputs")
        body = self._with_rows_declared(self._body("body", 2 + len(state), 1 + len(outputs)), 1 + len(state))
        scalars = [self._slot(), self._slot()]
        # The counter and the condition have rank 1 if the body declares them so.
        shapes = [(1,) if info.shape else () for info in self.node.attributes["body"].inputs[:2]]
        nodes = [self._node(ops.reshape, *row) for row in zip(body.params, scalars, shapes, strict=False)]
        if goes is None:
            self.nodes.append(self._node(ops.asarray, goes := self._slot(), True))
        counter = scalars[0] if _is_read(body.params[0], body) else None
        nodes = nodes[not counter :] + body.nodes
        tests = passes is None or _may_end_early(body)
        if tests:
            body, state = Body([scalars[1], *body.params[2:]], nodes, body.results), [goes, *state]
        else:
            self.nodes.append(self._node(_passes_if, counted := self._slot(), goes, passes))
            nodes.insert(0, self._node(ops.asarray, scalars[1], True))
            body, passes = Body(body.params[2:], nodes, body.results[1:]), counted
        self.nodes.append(
            loop_node(self.name, self.where, body, state, outputs, passes=passes, tests=tests, counter=counter)
        )

    def add_scan(self, inputs: list[Slot | None], outputs: list[Slot]) -> None:
        given, scanned = self._given(inputs, len(inputs)), self.node.attributes["num_scan_inputs"]
        carried = len(given) - scanned
        self.check(scanned > 0 and 0 <= carried <= len(outputs), f"cannot scan {scanned} of its inputs")
        body = self._with_rows_declared(self._body("body", len(given), len(outputs)), carried)
        wholes, stacks = [self._slot() for _ in given[carried:]], [self._slot() for _ in outputs[carried:]]
        self._add_each(_rows_first, wholes, given[carried:], "scan_input")
        rows, body = (
            list(zip(body.params[carried:], wholes, strict=True)),
            Body(body.params[:carried], body.nodes, body.results),
        )
        self.nodes.append(
            loop_node(self.name, self.where, body, given[:carried], outputs[:carried] + stacks, rows=rows)
        )
        self._add_each(_rows_along, outputs[carried:], stacks, "scan_output")

    def _with_rows_declared(self, body: Body, carried: int) -> Body:
        """After no pass, a stack may have nothing but the file's word for its type."""
        nodes = []
        for row, info in zip(body.results[carried:], self.node.attributes["body"].outputs[carried:], strict=True):
            declared = self._slot()
            declared.dtype, declared.shape = DTYPE_OF.get(info.element_type, FLOAT32), tuple(info.shape or ())
            nodes.append(self._node(_same, declared, row))
        return Body(body.params, body.nodes + nodes, body.results[:carried] + [node.outputs[0] for node in nodes])

    def _add_each(self, rule: Callable[..., Value], results: list[Slot], sources: list[Slot], prefix: str) -> None:
        lists = [self.node.attributes.get(f"{prefix}_{what}") or [0] * len(sources) for what in ("axes", "directions")]
        self.check(
            all(len(items) == len(sources) for items in lists), f"needs {len(sources)} of {prefix}_axes and directions"
        )
        self.nodes += [self._node(rule, *row) for row in zip(results, sources, *lists, strict=True)]

    def _given(self, inputs: Sequence[Slot | None], count: int) -> list[Slot]:
        slots = list(filter(None, inputs))
        self.check(len(slots) == len(inputs) == count, "lacks an input, or has too many")
        return slots

    def _body(self, attribute: str, inputs: int, outputs: int) -> Body:
        graph = self.node.attributes[attribute]
        fits = (len(graph.inputs), len(graph.outputs)) == (inputs, outputs)
        self.check(fits, f"needs a {attribute} with {inputs} inputs and {outputs} outputs")
        return self.read(graph)

    def _slot(self) -> Slot:
        return Slot("result", where=self.where, made_by=self.name)

    def _node(self, rule: Callable[..., Value], result: Slot, *args: Any) -> Node:
        return Node(self.name, rule, args, {}, [x for x in args if isinstance(x, Slot)], self.where, [result])


def _is_read(slot: Slot, body: Body) -> bool:
    return slot in body.results or any(slot in node.inputs for node in body.nodes)


def _may_end_early(body: Body) -> bool:
    """A `for` loop hands its condition on, or gives a constant. It then need not be carried from pass to pass."""
    goes = body.results[0]
    for node in reversed(body.nodes):
        if node.name == "Identity" and goes in node.outputs:
            (goes,) = node.inputs
    return goes is not body.params[1] and (goes.weight is None or goes.weight.array.tolist() not in (True, [True]))


def _same(x: Value) -> Value:
    return x


def _passes_if(goes: Value, passes: Value) -> Value:
    return as_count(passes) * as_truth(goes)


def _rows_first(x: Value, axis: int, is_backward: int) -> Value:
    require(x.dtype is not OBJECT, "it scans tensors, not a sequence or an optional", DTypeError)
    return ops.moveaxis(x, axis, 0)[:: -1 if is_backward else 1]


def _rows_along(x: Value, axis: int, is_backward: int) -> Value:
    return ops.moveaxis(x[:: -1 if is_backward else 1], 0, axis)
