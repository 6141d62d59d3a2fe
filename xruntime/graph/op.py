"""`@op` turns a rule on values into a public op."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from xruntime.errors import GraphError
from xruntime.graph.array import Array
from xruntime.graph.node import Node, map_leaves, user_line
from xruntime.graph.registry import OPS
from xruntime.graph.rules import rule_of, run_rule
from xruntime.graph.sizes import Size
from xruntime.graph.value import Constant, Value, current_node, in_order, interpret, size_of
from xruntime.graph.weight import Weight

if TYPE_CHECKING:
    from xruntime.api import Declaration

_NOT_GIVEN = vars(np)["_NoValue"]


class Builder(Protocol):
    """What records the calls of ops as nodes: a subgraph, or the trace of a function."""

    def apply(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any = None) -> Any: ...


# Takes the ops whose arguments belong to no subgraph, such as `zeros(3)` while a function is traced.
ambient_graph: ContextVar[Builder | None] = ContextVar("ambient_graph", default=None)


class _Help:
    """The `__doc__` of a public op: its signature and its text, from the stubs in `xruntime.api`."""

    def __init__(self, of_class: str | None) -> None:
        self._of_class = of_class

    def __get__(self, op: Op | None, owner: type) -> str | None:
        if op is None:
            return self._of_class
        declared = _declaration(op.name)
        return f"{op.name}{declared.signature}\n\n{declared.doc}" if declared else op.rule.__doc__


def _declaration(name: str) -> Declaration | None:
    from xruntime.api import declarations

    return declarations().get(name)


class Op:
    """A public op, around its rule: a function from values to values.

    Called on tensors, it adds a node. Called by another rule, it runs its own. On plain arrays it computes at once.
    """

    __doc__ = _Help(__doc__)
    may_keep_byte_order = True  # whether NumPy's result may be byte-swapped when an operand is

    def __init__(self, name: str, rule: Callable[..., Any], results: Callable[..., int] | None = None) -> None:
        functools.update_wrapper(self, rule, ("__module__", "__qualname__"))
        self.name = self.__name__ = name
        self.rule = rule
        self.results = results  # for a rule that returns a sequence: its length, from the arguments
        positional = rule.__code__.co_varnames[: rule.__code__.co_argcount]
        defaults = rule.__defaults__ or ()
        self._defaults = dict(enumerate(defaults, len(positional) - len(defaults)))  # by position
        # A rule names `out` only to keep NumPy's order of arguments. It always gets None there.
        self._out_position = positional.index("out") if "out" in positional else None

    def __init_subclass__(cls) -> None:
        cls.__doc__ = _Help(cls.__doc__)  # type: ignore[assignment]

    @property
    def __signature__(self) -> inspect.Signature:
        declared = _declaration(self.name) if OPS.get(self.name) is self else None
        return declared.signature if declared else inspect.signature(rule_of(self))

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        if (at := self._out_position) is not None and at < len(args) and args[at] is not None:
            out, args = args[at], (*args[:at], None, *args[at + 1 :])
        if out is None and current_node.get() is not None:
            return self.rule(*args, **kwargs)
        args, kwargs = self._with_defaults(args, kwargs)
        graph = graph_of((args, kwargs, out)) or ambient_graph.get()
        if graph is not None:
            return graph.apply(self, args, kwargs, out)
        result = self._compute(args, kwargs)
        if out is None:
            return result
        for target, array in zip(out, result, strict=True) if self.results else [(out, result)]:
            np.copyto(target, array)
        return out

    def _with_defaults(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """NumPy's signatures use a marker for "not given", and code that wraps NumPy passes it on."""
        args = tuple([self._defaults.get(place, x) if x is _NOT_GIVEN else x for place, x in enumerate(args)])
        return args, {name: x for name, x in kwargs.items() if x is not _NOT_GIVEN}

    def _compute(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        checks: list[Value] = []
        node = Node(self.name, self.rule, args, kwargs, [], user_line(), is_eager=True)
        result = run_rule(node, lambda x: Constant(Weight(x, copy=False)) if isinstance(x, np.ndarray) else x, checks)
        roots = [result] if isinstance(result, Value) else list(result)
        arrays = interpret(in_order([*checks, *roots]), roots, lambda index: np.empty(0), size_of)
        owned = [np.array(array, order="C") if array.ndim else array[()] for array in arrays]
        return owned[0] if isinstance(result, Value) else type(result)(owned)

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (self.name,)

    def __repr__(self) -> str:
        return f"<xruntime op {self.name}>"


def _registered(name: str) -> Callable[..., Any]:
    return OPS[name]


def graph_of(tree: Any) -> Builder | None:
    graphs: list[Builder] = []

    def visit(leaf: Any) -> None:
        if isinstance(leaf, Value):
            raise GraphError("a value was used outside the rule that made it")
        if isinstance(leaf, Array):
            graphs.append(leaf.graph)  # type: ignore[attr-defined]
        elif isinstance(leaf, Size):
            graphs.append(leaf.table.graph)

    map_leaves(visit, tree)
    return graphs[0] if graphs else None


def define(name: str, rule: Callable[..., Any], *aliases: str, results: Callable[..., int] | None = None) -> Op:
    """Registers a rule under NumPy's names for it."""
    defined = Op(name, rule, results)
    OPS.update(dict.fromkeys((name, *aliases), defined))
    return defined


def op(rule: Callable[..., Any]) -> Op:
    return define(rule.__name__, rule)


identity = define("identity_of", lambda x: x)
