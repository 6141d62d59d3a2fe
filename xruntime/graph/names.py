"""Every tensor has a name by which it can be shown and asked for, whether or not the user gave it one."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from xruntime.errors import GraphError
from xruntime.graph.definition import Definition
from xruntime.graph.node import Node, Slot, user_line, with_inner_nodes
from xruntime.graph.subgraph import Tensor


def tensor_names(definition: Definition) -> dict[Slot, str]:
    """The user's name or variable, or else one such as "add_2" for the second `add`."""
    names = {slot: slot.name for slot in _slots(definition, with_inner_nodes) if slot.name is not None}
    given = set(names.values())
    for name, slot in definition.variables.items():
        names.setdefault(slot, f"{name}'" if name in given else name)  # an argument that was assigned to
    taken = {*names.values(), *definition.variables}
    counts: Counter[str] = Counter()
    makers = [("input", slot) for slot in definition.inputs]
    makers += [(node.name, slot) for node in with_inner_nodes(definition.nodes) for slot in node.outputs]
    makers += [("constant", slot) for slot in dict.fromkeys(_slots(definition)) if slot.kind == "constant"]
    for maker, slot in makers:
        counts[maker] += 1
        if slot not in names:
            while f"{maker}_{counts[maker]}" in taken:
                counts[maker] += 1
            names[slot] = f"{maker}_{counts[maker]}"
    return names


def find_tensor(definition: Definition, wanted: Tensor | str) -> Slot:
    """By the tensor itself, by name, or by "file.py:line" for the last result of that line."""
    if isinstance(wanted, Tensor):
        if any(slot is wanted.slot for slot in _slots(definition)):
            return wanted.slot
        raise GraphError(f"{wanted.slot} is not a tensor of this runtime (at {user_line()})")
    if not isinstance(wanted, str):
        raise GraphError(f"expected a tensor or its name, not {type(wanted).__name__} (at {user_line()})")
    slots = {name: slot for slot, name in reversed(tensor_names(definition).items())}
    slots |= definition.variables | definition.outputs
    if wanted in slots:
        if not any(slot is slots[wanted] for slot in _slots(definition)) and any(x.bodies for x in definition.nodes):
            raise GraphError(f"{wanted!r} exists only within a branch or a loop's body (at {user_line()})")
        return slots[wanted]
    for node in reversed(definition.nodes):
        if node.outputs and (node.where == wanted or node.where.endswith(os.sep + wanted)):
            return node.outputs[0]
    import difflib

    close = ", ".join(map(repr, difflib.get_close_matches(wanted, slots)))
    advice = f"the closest names are {close}" if close else "the plan's explanation lists the names"
    raise GraphError(f"{wanted!r} is not a tensor of this runtime or function; {advice}")


def add_output(definition: Definition, name: str, slot: Slot) -> None:
    """Appends an output, with a suffix if an input or an output already has the name."""
    while name in definition.outputs or any(name == other.name for other in definition.inputs):
        name += "_kept"
    definition.outputs[name] = slot


def _slots(definition: Definition, among: Callable[[list[Node]], Iterable[Node]] = iter) -> Iterator[Slot]:
    yield from definition.inputs
    yield from definition.outputs.values()
    for node in among(definition.nodes):
        yield from node.inputs
        yield from node.outputs
