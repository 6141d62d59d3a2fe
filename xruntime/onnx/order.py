"""Which nodes the outputs need, and in what order."""

from __future__ import annotations

import heapq

from xruntime.onnx.model import OnnxGraph, OnnxNode
from xruntime.onnx.wire import MalformedError


def pruned(graph: OnnxGraph) -> OnnxGraph:
    """The graph and those within it in order, and without the nodes and weights that no output needs."""
    nodes = [_with_bodies_pruned(node) if node.graphs else node for node in graph.nodes]
    reads = list(map(_reads, nodes))
    needed = _needed_nodes(graph._replace(nodes=nodes), reads)
    read = {name for index in needed for name in reads[index]} | {info.name for info in graph.outputs}
    initializers = {name: tensor for name, tensor in graph.initializers.items() if name and name in read}
    return graph._replace(nodes=[nodes[index] for index in needed], initializers=initializers)


def _with_bodies_pruned(node: OnnxNode) -> OnnxNode:
    bodies = {name: pruned(graph) for name, graph in node.graphs.items()}
    return node._replace(attributes=node.attributes | bodies)


def _needed_nodes(graph: OnnxGraph, reads: list[list[str]]) -> list[int]:
    """Their positions: writers before readers, and otherwise in the order of the file."""
    nodes, writers = graph.nodes, _writers(graph)
    readers: dict[int, list[int]] = {writers[info.name]: [] for info in graph.outputs if info.name in writers}
    unmet: dict[int, int] = {}  # for each node, how many of its writers are still to come
    unvisited = list(readers)
    while unvisited:
        index = unvisited.pop()
        sources = {writers[name] for name in reads[index] if name in writers}
        unmet[index] = len(sources)
        for source in sources:
            if source not in readers:
                readers[source] = []
                unvisited.append(source)
            readers[source].append(index)
    order, ready = [], sorted(index for index, count in unmet.items() if not count)
    while ready:
        index = heapq.heappop(ready)
        order.append(index)
        for reader in readers[index]:
            unmet[reader] -= 1
            if not unmet[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(unmet):
        raise MalformedError(f"a cycle leads to {nodes[min(index for index in unmet if unmet[index])]}")
    return order


def _writers(graph: OnnxGraph) -> dict[str, int]:
    given = {info.name for info in graph.inputs} | graph.initializers.keys()
    writers: dict[str, int] = {}
    for index, node in enumerate(graph.nodes):
        for name in filter(None, node.outputs):
            if name in writers or name in given:
                raise MalformedError(f"{name!r} is defined twice")
            writers[name] = index
    return writers


def defined_names(graph: OnnxGraph) -> set[str]:
    return {*graph.initializers, *[x.name for x in graph.inputs], *[name for x in graph.nodes for name in x.outputs]}


def _reads(node: OnnxNode) -> list[str]:
    """Its inputs, and the names that its graphs take from outside."""
    reads = node.inputs
    for graph in node.graphs.values():
        read = [name for inner in graph.nodes for name in _reads(inner)] + [info.name for info in graph.outputs]
        reads = [*reads, *set(read) - defined_names(graph)]
    return reads
