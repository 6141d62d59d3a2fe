"""A replay that stops where a rule needs data.

What has been replayed by then is compiled as usual, and the remaining nodes become a definition of their own. There
the interrupted rule runs again from its start, and this time gets its answer, as inputs. Their sizes are symbolic like
any input's, so a new size needs no new plan.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xruntime.flow.carrying import Recipe
from xruntime.graph.definition import Definition, Replay
from xruntime.graph.node import Body, Node, Slot
from xruntime.graph.op import identity
from xruntime.graph.value import Constant, Input, Value, current_node

Answers = Mapping[int, Sequence[Slot]]  # by the number of a rule's question


@dataclass
class PartDefinition(Definition):
    """The rest of a graph, or the body of a loop."""

    recipes: Mapping[Slot, Recipe] = field(default_factory=dict)
    answers: Answers | None = None  # for its first node, if that was interrupted


class Interruption(Exception):  # noqa: N818
    """A rule needs what `task` gives for these operands. Without a task, it needs its own operands as arrays."""

    node: Node
    later: list[Node]

    def __init__(self, task: Any, operands: Sequence[Value], answers: Answers, number: int) -> None:
        self.task, self.operands, self.answers, self.number = task, operands, answers, number


class _Branch(Exception):  # noqa: N818
    def __init__(self, body: Body) -> None:
        self.body = body


class CallReplay(Replay):
    has_data = True

    def __init__(self, definition: Definition, shapes: Sequence[tuple[int, ...]], read: Callable[[int], Any]) -> None:
        super().__init__(definition, shapes, read)
        self.interruption: Interruption | None = None
        self._answers: Answers | None = None
        self._asked = 0
        if isinstance(definition, PartDefinition):
            self.values.update({slot: recipe(self.inputs) for slot, recipe in definition.recipes.items()})
            self._answers, self.given = definition.answers, []

    def run(self, after_node: Callable[[Node], None] | None = None) -> None:
        """Leaves in `definition` the nodes that ran, with each branch that was taken in the place of its node."""
        waiting, done = self.definition.nodes[::-1], []
        with self.entered():
            while waiting:
                node, self._asked = waiting.pop(), 0
                try:
                    self.run_node(node)
                except _Branch as branch:
                    results = branch.body.results
                    waiting.append(Node(node.name, identity, (results,), {}, results, node.where, node.outputs))
                    waiting += reversed(branch.body.nodes)
                except Interruption as interruption:
                    interruption.node, interruption.later = node, waiting[::-1]
                    self.interruption = interruption.with_traceback(None)
                    self._refuse_other_ranks()
                    break
                else:
                    done.append(node)
                    if after_node:
                        after_node(node)
                self._answers = None
        self.definition = dataclasses.replace(self.definition, nodes=done)

    def answer(self, task: Any, operands: Sequence[Value]) -> list[Value]:
        self._asked += 1
        answers = self._answers or {}
        if self._asked not in answers:
            raise Interruption(task, operands, answers, self._asked)
        return [self.values[slot] for slot in answers[self._asked]]

    def compute_operands(self) -> None:
        node = current_node.get()
        assert node is not None
        operands = map(self.bind, node.inputs)
        if self._answers is None and not all(isinstance(x, (Input, Constant)) or x.known is not None for x in operands):
            raise Interruption(None, (), {}, 0)

    def take(self, body: Body) -> list[Value]:
        raise _Branch(body)

    def _refuse_other_ranks(self) -> None:
        """Refuses a changed rank if the building code read a shape in a later part, which could not check it."""
        for slot in self.definition.readings if self._at_other_rank else ():
            if slot not in self.values and slot.weight is None:
                raise self._rank_refusal(slot)
