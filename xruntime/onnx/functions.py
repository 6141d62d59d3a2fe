"""Replaces each call of one of a model's own functions by the function's body."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Set, Sized
from typing import NamedTuple

from xruntime.onnx.limits import MAX_INLINED_NODES, MAX_NESTING, check_limit
from xruntime.onnx.model import Attributes, OnnxFunction, OnnxGraph, OnnxModel, OnnxNode, Reference, all_nodes
from xruntime.onnx.operators import OPERATORS
from xruntime.onnx.order import defined_names
from xruntime.onnx.wire import MalformedError

_ITEMS_IN_A_NODE = 16
_LONGEST_NAME = 200


def inlined(nodes: list[OnnxNode], model: OnnxModel) -> list[OnnxNode]:
    if not model.functions:
        return nodes
    inliner, result = _Inliner(model), list[OnnxNode]()
    # Counting takes one look at each function, so a model that is too large is refused before any of it is made.
    _check_count(inliner.measure(nodes, 0).nodes)
    for node in nodes:
        inliner.inline(node, result)
    return result


def _check_count(count: int) -> None:
    check_limit(count, MAX_INLINED_NODES, "nodes from calls of functions")


def _size(node: OnnxNode) -> int:
    """A node's weight against the limit. Long lists count extra, except a constant's, which calls share."""
    lists = [] if node.op_type == "Constant" else [v for v in node.attributes.values() if isinstance(v, Sized)]
    return 1 + sum(map(len, [node.inputs, node.outputs, node.attributes, *lists])) // _ITEMS_IN_A_NODE


class _Measure(NamedTuple):
    nodes: int  # how many inlining would make
    levels: int  # how deep calls and graphs nest


class _Inliner:
    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        self._measures: dict[int, _Measure | None] = {}  # by function; None while it is being measured
        self._calls = itertools.count(1)
        self._made = 0

    def _function_of(self, node: OnnxNode) -> OnnxFunction | None:
        """As in ONNX Runtime, a function does not replace a standard operator."""
        operator = OPERATORS.get(node.op_type)
        if operator and operator.since <= self._model.opsets.get(node.domain, 0):
            return None
        return self._model.functions.get((node.op_type, node.overload))

    def measure(self, nodes: list[OnnxNode], depth: int) -> _Measure:
        """What inlining these nodes would take. They are themselves nested `depth` levels deep."""
        check_limit(depth, MAX_NESTING, "levels of nesting")
        parts = []
        for node in nodes:
            if function := self._function_of(node):
                parts.append(self._measure_call(node, function, depth + 1))
            else:
                parts += [self.measure(graph.nodes, depth + 1) for graph in node.graphs.values()]
        levels = max([part.levels + 1 for part in parts], default=0)
        check_limit(depth + levels, MAX_NESTING, "levels of nesting")
        return _Measure(sum(part.nodes for part in parts), levels)

    def _measure_call(self, call: OnnxNode, function: OnnxFunction, depth: int) -> _Measure:
        if id(function) not in self._measures:
            self._measures[id(function)] = None
            count, levels = self.measure(function.nodes, depth)
            count += sum(map(_size, all_nodes(function.nodes))) + len(function.inputs) // _ITEMS_IN_A_NODE
            self._measures[id(function)] = _Measure(count, levels)
        found = self._measures[id(function)]
        if found is None:
            raise MalformedError(f"the function {call.op_type!r} calls itself")
        return found

    def inline(self, node: OnnxNode, result: list[OnnxNode]) -> None:
        function = self._function_of(node)
        if function is not None:
            for inner in self._body(node, function):
                self._made += _size(inner)  # more than was counted, if the call gives long attributes
                _check_count(self._made)
                self.inline(inner, result)
            return
        for name, graph in node.graphs.items():
            nodes: list[OnnxNode] = []
            for inner in graph.nodes:
                self.inline(inner, nodes)
            node = node._replace(attributes=node.attributes | {name: graph._replace(nodes=nodes)})
        result.append(node)

    def _body(self, call: OnnxNode, function: OnnxFunction) -> Iterator[OnnxNode]:
        """The function's nodes, with the call's names and attributes."""
        scope = f"{(call.name or call.op_type)[-_LONGEST_NAME:]}#{next(self._calls)}/"
        names = dict.fromkeys(function.inputs, "") | dict(zip(function.inputs, call.inputs, strict=False)) | {"": ""}
        copies = []
        for inner, outer in zip(function.outputs, call.outputs, strict=False):
            if outer and names.setdefault(inner, outer) != outer:  # it is also an input, or an earlier output
                copies.append(OnnxNode("Identity", "", scope + "Identity", [names[inner]], [outer], {}))

        def renamed(name: str) -> str:
            if name not in names:
                names[name] = scope + (name if len(name) <= _LONGEST_NAME else f"#{len(names)}")
            return names[name]

        def copied(node: OnnxNode, own: Set[str]) -> OnnxNode:
            """`own` are the names that the graphs around it define, within the function."""
            attributes = _resolved(node.attributes, call.attributes, function.defaults)
            return node._replace(
                name=scope + (node.name or node.op_type)[-_LONGEST_NAME:],
                inputs=[local(name, own) for name in node.inputs],
                outputs=[local(name, own) for name in node.outputs],
                attributes=attributes | {name: copied_graph(graph, own) for name, graph in node.graphs.items()},
            )

        def local(name: str, own: Set[str]) -> str:
            return renamed(f"{name} of a body" if name and name in own else name)

        def copied_graph(graph: OnnxGraph, outer: Set[str]) -> OnnxGraph:
            own = outer | defined_names(graph)
            return OnnxGraph(
                [copied(node, own) for node in graph.nodes],
                {local(name, own): tensor for name, tensor in graph.initializers.items()},
                *[[x._replace(name=local(x.name, own)) for x in ports] for ports in (graph.inputs, graph.outputs)],
            )

        yield from (copied(node, set()) for node in function.nodes)
        yield from copies


def _resolved(attributes: Attributes, given: Attributes, defaults: Attributes) -> Attributes:
    """Fills in references to the call's attributes. One with no value is dropped, so the operator's default applies."""
    resolved = {}
    for name, value in attributes.items():
        if isinstance(value, Reference):
            value = given.get(value.name, defaults.get(value.name))
            value = NotImplemented if isinstance(value, OnnxGraph) else value
        if value is not None:
            resolved[name] = value
    return resolved
