"""Nodes that have bodies: a branch and a loop. The builder and the ONNX reader both make them here.

A body shares its slots with the graph around it, so it reads outer tensors directly. They are among its node's inputs.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from xruntime.errors import DTypeError, Error, UndeterminedError
from xruntime.graph import sizes
from xruntime.graph.dtypes import BOOL, INT64, OBJECT
from xruntime.graph.node import Body, Node, Slot
from xruntime.graph.scope import NEEDS_A_RUN, Scope, current_scope
from xruntime.graph.sizes import Dim, require
from xruntime.graph.value import Value, current_node
from xruntime.primitives.known import items_of
from xruntime.primitives.maps import cast, constant, size_value
from xruntime.primitives.views import narrow, with_shape

_ENDLESS = 2**63 - 1


class Repeat(NamedTuple):
    """A loop, as a task. Its operands are the most passes and the first state; it gives the last state, and stacks.

    The body takes the state, and gives the next one and then a row of each stack.
    """

    body: Body
    captured: dict[Slot, Value]
    tests: bool  # whether the first part of the state says if another pass is to run


def _scope() -> Scope:
    scope = current_scope.get()
    if scope is None:
        raise UndeterminedError(NEEDS_A_RUN)
    return scope


def _bodies() -> tuple[Body, ...]:
    node = current_node.get()
    assert node is not None
    return node.bodies


def _read_by(bodies: Iterable[Body]) -> list[Slot]:
    return list(dict.fromkeys(slot for body in bodies for slot in body.captured))


def _scalar(x: Value, what: str) -> Value:
    require(x.dtype is not OBJECT, f"{what} must be a tensor", DTypeError)
    require(x.size == 1, f"{what} must have one element, not shape {x.shape}")
    return with_shape(x, ())


def as_truth(x: Value) -> Value:
    return cast(_scalar(x, "a condition"), BOOL)


def as_count(x: Value) -> Value:
    return cast(_scalar(x, "the count of passes"), INT64)


def branch_node(name: str, where: str, test: Slot, if_true: Body, if_false: Body, outputs: list[Slot]) -> Node:
    bodies = (if_true, if_false)
    return Node(name, _branch, (test,), {}, [test, *_read_by(bodies)], where, outputs, bodies=bodies)


def _branch(test: Value) -> list[Value]:
    scope, bodies = _scope(), _bodies()
    truth = items_of(as_truth(test)).item()
    if scope.has_data or sizes.hint(truth) is not None:
        return scope.take(bodies[0 if truth else 1])
    outcomes = []
    for body in bodies:
        try:
            outcomes.append(scope.preview(body))
        except UndeterminedError:
            raise
        except (Error, ArithmeticError):
            continue  # it is no fault unless the branch is taken
    if not outcomes:
        raise UndeterminedError(NEEDS_A_RUN)
    return [_either(scope, a, b) for a, b in zip(outcomes[0], outcomes[-1], strict=True)]


def _either(scope: Scope, a: Value, b: Value) -> Value:
    """What is known of a tensor that is one of these."""
    if a.dtype is not b.dtype:
        raise DTypeError(f"a result is {a.dtype} in one branch and {b.dtype} in the other")
    return scope.unknown(_shared_sizes(a.shape, b.shape), a.dtype, weak=a.weak and b.weak)


def _shared_sizes(a: Sequence[Dim | None], b: Sequence[Dim]) -> list[Dim | None]:
    if len(a) != len(b):
        raise UndeterminedError(NEEDS_A_RUN)
    return [x if x is not None and sizes.key(x) == sizes.key(y) else None for x, y in zip(a, b, strict=True)]


def loop_node(
    name: str,
    where: str,
    body: Body,
    state: Sequence[Slot],
    outputs: list[Slot],
    *,
    passes: Slot | None = None,
    tests: bool = False,
    counter: Slot | None = None,
    rows: Sequence[tuple[Slot, Slot]] = (),
) -> Node:
    """A loop whose body is as in `Repeat`, and whose outputs are the last state, less a test, and the stacks.

    The body may also read `counter`, the number of the pass, and for each pair in `rows` the first slot, which is
    that pass's row of the second. Rows decide the count of passes.
    """

    def node(rule: Any, inputs: list[Slot], outputs: list[Slot]) -> Node:
        return Node(name, rule, tuple(inputs), {}, inputs, where, outputs)

    def fresh() -> Slot:
        return Slot("result", where=where, made_by=name)

    params, results, nodes = list(body.params), list(body.results), list(body.nodes)
    if tests:
        nodes.append(node(as_truth, results[:1], [fresh()]))
        results[0] = nodes[-1].outputs[0]
    nodes.append(node(_check_dtypes, [*params, *results[: len(params)]], []))
    counter = counter or (fresh() if rows else None)
    if counter:
        nodes[:0] = [node(_row, [whole, counter], [row]) for row, whole in rows]
        nodes.append(node(_successor, [counter], [fresh()]))
        results.insert(len(params), nodes[-1].outputs[0])
        params.append(counter)
    body = Body(params, nodes, results)
    args = passes, [whole for _, whole in rows], list(state), tests
    inputs = [*filter(None, [passes]), *state, *body.captured]
    return Node(name, _loop, args, {}, list(dict.fromkeys(inputs)), where, outputs, bodies=(body,))


def _row(whole: Value, counter: Value) -> Value:
    return with_shape(narrow(whole, 0, items_of(counter).item(), 1), whole.shape[1:])


def _successor(counter: Value) -> Value:
    return size_value(items_of(counter).item() + 1)


def _check_dtypes(*both: Value) -> list[Value]:
    for before, after in zip(both, both[len(both) // 2 :], strict=False):
        if before.dtype is not after.dtype:
            raise DTypeError(f"a part of the state is {before.dtype} before a pass and {after.dtype} after it")
    return []


def _loop(passes: Value | None, scanned: list[Value], state: list[Value], tests: bool) -> list[Value]:
    (body,) = _bodies()
    captured = {slot: _scope().bind(slot) for slot in body.captured}
    count: Dim | Value = _ENDLESS if passes is None else as_count(passes)
    for x in scanned:
        require(x.ndim > 0, "a scalar has no rows to scan")
        count = scanned[0].shape[0]
        require(x.shape[0] == count, f"the scanned tensors have {count} and {x.shape[0]} rows")
    first = [as_truth(state[0]), *state[1:]] if tests else state
    counter = [constant(0, INT64)] * (len(body.params) - len(state))
    results = _repeat(Repeat(body, captured, tests), count, first + counter)
    return results[tests : len(state)] + results[len(body.params) :]


def _repeat(loop: Repeat, count: Dim | Value, state: list[Value]) -> list[Value]:
    """The last state, and the stacks."""
    scope = _scope()
    results = scope.answer(loop, [count if isinstance(count, Value) else size_value(count), *state])
    if results is None:
        last, rows = _previewed(Scope(scope.table, loop.captured, scope.sources), loop.body, state)
        length = None if loop.tests or isinstance(count, Value) else count
        return last + [scope.unknown((length, *row.shape), row.dtype) for row in rows]
    for before, after in zip(state, results, strict=False):
        after.weak = before.weak
    return results


def _previewed(scope: Scope, body: Body, state: list[Value]) -> tuple[list[Value], list[Value]]:
    """The state after any number of passes, with the sizes that change unknown; and the rows of such a pass."""
    shapes: list[list[Dim | None]] = [list(x.shape) for x in state]
    while True:
        state = [scope.unknown(shape, x.dtype, weak=x.weak) for shape, x in zip(shapes, state, strict=True)]
        results = scope.preview(body, state)
        kept = [_shared_sizes(shape, x.shape) for shape, x in zip(shapes, results, strict=False)]
        if _count_unknown(kept) == _count_unknown(shapes):
            return state, results[len(state) :]
        shapes = kept


def _count_unknown(shapes: list[list[Dim | None]]) -> int:
    return sum(dim is None for shape in shapes for dim in shape)
