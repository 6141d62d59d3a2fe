"""Which nodes the outputs need, and in what order."""

from __future__ import annotations

import heapq
from collections.abc import Iterator

from xruntime.onnx.model import OnnxGraph, OnnxNode
from xruntime.onnx.wire import MalformedError


def needed_nodes(graph: OnnxGraph) -> list[OnnxNode]:
    """Writers before readers, and otherwise in the order of the file."""
    nodes, writers = graph.nodes, _writers(graph)
    readers: dict[int, list[int]] = {writers[info.name]: [] for info in graph.outputs if info.name in writers}
    unmet: dict[int, int] = {}  # for each node, how many of its writers are still to come
    unvisited = list(readers)
    while unvisited:
        index = unvisited.pop()
        sources = {writers[name] for name in _reads(nodes[index]) if name in writers}
        unmet[index] = len(sources)
        for source in sources:
            if source not in readers:
                readers[source] = []
                unvisited.append(source)
            readers[source].append(index)
    order, ready = [], sorted(index for index, count in unmet.items() if not count)
    while ready:
        index = heapq.heappop(ready)
        order.append(nodes[index])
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


def _reads(node: OnnxNode) -> Iterator[str]:
    """Its inputs, and the names that its graphs take from outside."""
    yield from node.inputs
    for graph in node.graphs.values():
        own = {name for inner in graph.nodes for name in inner.outputs}
        own.update(graph.initializers, [info.name for info in graph.inputs])
        read = [name for inner in graph.nodes for name in _reads(inner)] + [info.name for info in graph.outputs]
        yield from set(read) - own
