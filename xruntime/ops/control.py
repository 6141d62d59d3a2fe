"""`cond`, `while_loop` and `scan`. On tensors they record their functions as bodies. On arrays they are Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from xruntime.errors import GraphError, ShapeError, UnsupportedError
from xruntime.graph.dtypes import BOOL, NDArray
from xruntime.graph.node import Body, Slot, map_leaves, user_line
from xruntime.graph.op import ambient_graph, graph_of
from xruntime.graph.sizes import Size
from xruntime.graph.subgraph import Subgraph, Tensor
from xruntime.graph.value import current_node
from xruntime.ops.arguments import plain, weaken
from xruntime.ops.creation import asarray
from xruntime.primitives.control import branch_node, loop_node

if TYPE_CHECKING:
    from xruntime.api.types import Nested, TensorLike

Function = Callable[..., Any]


def _builder(*trees: Any) -> Subgraph | None:
    if current_node.get() is not None:
        raise UnsupportedError("an operator's rule cannot use cond, while_loop or scan")
    if ambient_graph.get() is not None:
        raise UnsupportedError("cond, while_loop and scan run as Python in a compiled function")
    graph = graph_of(trees)
    assert graph is None or isinstance(graph, Subgraph)
    return graph


def _leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return [leaf for leaf in found if leaf is not None]


def _filled(tree: Any, leaves: Iterable[Any]) -> Any:
    """The tree with other leaves. Unlike `map_leaves`, it keeps the types of named tuples."""
    rest = iter(leaves)
    if isinstance(tree, dict):
        return {name: _filled(item, rest) for name, item in tree.items()}
    if isinstance(tree, (tuple, list)):
        items = [_filled(item, rest) for item in tree]
        return items if isinstance(tree, list) else getattr(tree, "_make", tuple)(items)
    return map_leaves(lambda leaf: None if leaf is None else next(rest), tree)


def _in_order_of(model: Any, tree: Any, what: str) -> list[Any]:
    """The leaves of a tree that must be built like the model."""
    if isinstance(model, dict) and isinstance(tree, dict) and model.keys() == tree.keys():
        return [leaf for name in model for leaf in _in_order_of(model[name], tree[name], what)]
    if isinstance(model, (tuple, list)) and isinstance(tree, (tuple, list)) and len(model) == len(tree):
        return [leaf for pair in zip(model, tree, strict=True) for leaf in _in_order_of(*pair, what)]
    if (
        isinstance(model, (dict, tuple, list))
        or isinstance(tree, (dict, tuple, list))
        or (model is None) != (tree is None)
    ):
        raise GraphError(f"{what} differ in structure: {model!r} and {tree!r} (at {user_line()})")
    return _leaves(tree)


def _tensor(graph: Subgraph, leaf: Any) -> Tensor:
    if isinstance(leaf, Tensor):
        return leaf
    tensor: Tensor = asarray(leaf) if isinstance(leaf, Size) else graph.constant(leaf)
    return weaken(tensor) if type(leaf) in (int, float) or isinstance(leaf, Size) else tensor


def _slots(graph: Subgraph, leaves: Sequence[Any]) -> list[Slot]:
    return [graph.own(_tensor(graph, leaf)) for leaf in leaves]


def _outputs(name: str, count: int) -> list[Slot]:
    return [Slot("result", where=user_line(), made_by=name) for _ in range(count)]


@plain
def cond(
    test: TensorLike, if_true: Callable[..., Nested], if_false: Callable[..., Nested], *operands: Nested
) -> Nested:
    """`if_true(*operands) if test else if_false(*operands)`. Only the branch taken runs, and shapes may differ."""
    graph = _builder(test)
    if graph is None:
        return (if_true if test else if_false)(*operands)
    (truth,) = _slots(graph, [asarray(test, BOOL)])
    with graph.body() as first:
        model = if_true(*operands)
        results = _slots(graph, _leaves(model))
    with graph.body() as second:
        others = _slots(graph, _in_order_of(model, if_false(*operands), "the results of the branches"))
    bodies = Body([], first, results), Body([], second, others)
    node = branch_node("cond", user_line(), truth, *bodies, _outputs("cond", len(results)))
    return _filled(model, graph.add_previewed(node))


def _recorded(graph: Subgraph, state: list[Tensor], step: Callable[[list[Tensor]], list[Any]]) -> Body:
    """The body of a loop. `step` gives the next state, and then any further results.

    A Python number in the state takes the dtype that a pass gives it, which changes `state`.
    """
    while True:
        with graph.body() as nodes:
            params = [graph.parameter(x) for x in state]
            results = [_tensor(graph, leaf) for leaf in step(params)]
            known = [x.slot in graph.values for x in results]
            for place, before in enumerate(params):
                if results[place].weak and not before.weak and before.slot in graph.values:
                    results[place] = asarray(
                        results[place], np.result_type(before.dtype, results[place].dtype.type(0).item())
                    )
            slots = _slots(graph, results)
        promoted = [
            place
            for place, (before, after) in enumerate(zip(state, results, strict=False))
            if before.weak and known[place] and (not after.weak or before.dtype.kind + after.dtype.kind == "if")
        ]
        if not promoted:
            return Body([x.slot for x in params], nodes, slots)
        for place in promoted:
            after = results[place]
            state[place] = asarray(state[place], np.result_type(after.dtype, state[place].dtype.type(0).item()))
            state[place] = weaken(state[place]) if after.weak else state[place]


@plain
def while_loop(test: Callable[[Nested], TensorLike], body: Callable[[Nested], Nested], state: Nested) -> Nested:
    """`while test(state): state = body(state)`. The state is a tensor, or tuples, lists and dicts of them.

    Its sizes may change from pass to pass, but not its ranks or dtypes.
    """
    while (graph := _builder(state)) is None:
        goes = test(state)
        if graph := _builder(goes):
            break
        if not goes:
            return state
        state = body(state)
    first = [_tensor(graph, leaf) for leaf in [True, *_leaves(state)]]

    def goes_on(leaves: Sequence[Any]) -> Tensor:
        return asarray(_tensor(graph, test(_filled(state, leaves))), BOOL)

    def step(params: list[Tensor]) -> list[Any]:
        following = _in_order_of(state, body(_filled(state, params[1:])), "the state and the body's result")
        return [goes_on(following), *following]

    recorded = _recorded(graph, first, step)
    slots = _slots(graph, [goes_on(first[1:]), *first[1:]])
    node = loop_node("while_loop", user_line(), recorded, slots, _outputs("while_loop", len(slots) - 1), tests=True)
    return _filled(state, graph.add_previewed(node))


@plain
def scan(body: Callable[[Nested, Nested], tuple[Nested, Nested]], state: Nested, xs: Nested) -> tuple[Nested, Nested]:
    """`state, y = body(state, x)` for each row `x` of `xs`. Returns the last state, and the `y` stacked.

    Each of the three is a tensor, or tuples, lists and dicts of them. The state and `y` may be None.
    """
    if not _leaves(xs):
        raise GraphError(f"scan needs a tensor whose rows it takes (at {user_line()})")
    graph = _builder(state, xs)
    if graph is None:
        found = _scan_arrays(body, state, _filled(xs, map(np.asarray, _leaves(xs))))
        if isinstance(found, tuple):
            return found
        graph = found
    first, wholes = ([_tensor(graph, leaf) for leaf in _leaves(tree)] for tree in (state, xs))
    rows: list[Tensor] = []
    model = None

    def step(params: list[Tensor]) -> list[Any]:
        nonlocal model
        rows[:] = [graph.parameter(whole, is_row=True) for whole in wholes]
        following, model = _pair(body(_filled(state, params), _filled(xs, rows)))
        return [*_in_order_of(state, following, "the state and the body's first result"), *_leaves(model)]

    recorded = _recorded(graph, first, step)
    pairs = list(zip([row.slot for row in rows], _slots(graph, wholes), strict=True))
    outputs = _outputs("scan", len(recorded.results))
    results = graph.add_previewed(loop_node("scan", user_line(), recorded, _slots(graph, first), outputs, rows=pairs))
    return _filled(state, results), _filled(model, results[len(first) :])


def _pair(result: Any) -> Sequence[Any]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise GraphError(f"the body of scan must return (state, y), not {result!r} (at {user_line()})")
    return result


def _scan_arrays(body: Function, state: Any, xs: Any) -> tuple[Any, Any] | Subgraph:
    """The results; or a subgraph, if the body turns out to use its tensors."""
    wholes = _leaves(xs)
    if len({x.shape[:1] for x in wholes}) > 1 or not wholes[0].ndim:
        raise ShapeError(f"scan cannot take rows of the shapes {[x.shape for x in wholes]} (at {user_line()})")
    # With no rows, a pass over zeros shows what there is to stack.
    sources = wholes if len(wholes[0]) else [np.zeros((1, *x.shape[1:]), x.dtype) for x in wholes]
    last, ys = state, list[Any]()
    for row in zip(*sources, strict=True):
        last, y = _pair(body(last, _filled(xs, row)))
        if not ys and (graph := _builder(last, y)):
            return graph
        ys.append(y)
    columns = zip(*map(functools.partial(_in_order_of, ys[0], what="the passes' results"), ys), strict=True)
    stacks = [_stacked(column)[: len(wholes[0])] for column in columns]
    return last if len(wholes[0]) else state, _filled(ys[0], stacks)


def _stacked(rows: Sequence[Any]) -> NDArray:
    """Python numbers are weak, as a first state of 0 is on tensors."""
    for count, row in enumerate(rows):
        if np.shape(row) != np.shape(rows[0]):
            problem = f"scan stacks rows of shape {np.shape(rows[0])}, but pass {count} gave {np.shape(row)}"
            raise ShapeError(f"{problem} (at {user_line()})")
    dtype = np.result_type(*[row if type(row) in (int, float) else np.asarray(row) for row in rows])
    return np.stack([np.asarray(row, dtype) for row in rows])
