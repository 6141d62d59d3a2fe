"""The later parts of a graph, from stored plans. Each has plans of its own, under the name of what was carried to it.

When none of them serves a call, the part itself is made again, by replaying those before it on their samples.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from xruntime import _native
from xruntime.backends.plan import Plan
from xruntime.cache.entry import PlanCache, Plans
from xruntime.cache.stops import RestRecord, Sample, linked_task
from xruntime.collector import collector_paused
from xruntime.engine import Variant
from xruntime.flow.parts import Family, Part, Rest, Stop, dtypes_of, rest_after
from xruntime.flow.replay import CallReplay, PartDefinition
from xruntime.graph.definition import Definition
from xruntime.graph.dtypes import DType, NDArray, as_dtype
from xruntime.graph.node import Node, Slot
from xruntime.graph.op import identity


def linked_stop(plan: Plan, plans: Plans, family: Family) -> Stop:
    """The stop of a plan that was linked from `plans`. `family` has the stored parts of the runtime."""
    kept, operands, task, rest = plan.stop
    dtypes = plan.dtypes[: len(plans.interface.inputs)]
    return Stop(kept, dtypes, operands, task and linked_task(*task), rest and _StoredRest(rest, plans, family))


class _StoredRest:
    def __init__(self, record: RestRecord, before: Plans, family: Family) -> None:
        self.node = Node(record.op, identity, (), {}, [], record.where)
        self._record, self._before, self._family = record, before, family
        self._part: Part | None = None

    def part(self, answers: Sequence[NDArray]) -> Part:
        if self._part is None:
            plans, parts = _PartPlans(self._before, self._record, dtypes_of(answers)), self._family.parts
            self._part = parts.get(plans.prefix) or parts.setdefault(plans.prefix, _StoredPart(plans, self._family))
        return self._part


class _PartPlans(Plans):
    interface: PartDefinition

    def __init__(self, before: Plans, rest: RestRecord, dtypes: tuple[DType, ...]) -> None:
        inputs = [Slot("input", name, as_dtype(dtype), weak=weak) for name, dtype, weak in rest.inputs]
        inputs += [Slot("input", f"a result of {rest.op}", dtype) for dtype in dtypes]
        outputs = {name: Slot("result", name) for name in rest.outputs}
        interface = PartDefinition(inputs, outputs, [], [], set(), {}, answers={})
        super().__init__(before.entry, before.graph, interface, [rest.name, *[dtype.name for dtype in dtypes]])
        self.before, self.rest, self.dtypes = before, rest, dtypes

    def whole_part(self, stored: Family) -> Part:
        """This part with its nodes and weights. It replays from the last part that this call made, or the model."""
        rests, missing = self.entry.rests(), list[_PartPlans]()
        plans: Plans = self
        while isinstance(plans, _PartPlans) and plans.rest.name not in rests:
            missing.append(plans)
            plans = plans.before
        if isinstance(plans, _PartPlans):
            part = rests[plans.rest.name].part_for(plans.dtypes)
            definition, family = part._definition, part._current_family()
        else:
            assert isinstance(plans, PlanCache)
            definition = plans.definition()
            family = Family(definition, stored.options)
        for plans in reversed(missing):
            rest = rests[plans.rest.name] = _replayed(definition, family, Sample(*plans.rest.sample))
            part = rest.part_for(plans.dtypes)
            definition = part._definition
        return part


def _replayed(definition: Definition, family: Family, sample: Sample) -> Rest:
    read = functools.cache(functools.partial(sample.array, [as_dtype(slot.dtype) for slot in definition.inputs]))
    with collector_paused():
        return rest_after(family, CallReplay(definition, sample.shapes, read))


class _StoredPart(Part):
    def __init__(self, plans: _PartPlans, family: Family) -> None:
        super().__init__(plans.interface, family)
        self._plans, self._stored_parts = plans, family
        self._whole: Part | None = None  # once it has a plan that cannot be stored

    def trim(self) -> None:
        _native.Runtime.trim(self)
        if self._whole is not None:
            self._whole.trim()

    def _lower(self, shapes: list[tuple[int, ...]], arrays: list[NDArray]) -> Variant:
        plans = self._plans
        if (plan := plans.find(shapes, arrays)) is None:
            whole = self._whole or plans.whole_part(self._stored_parts)
            whole._stores_plans = True
            variant = whole._lower(shapes, list(arrays))
            if (plan := plans.add(variant.plan, shapes, arrays)) is None:
                self._whole = whole
                return variant
        return self._variant_of_plan(plan, (), self._continuation(linked_stop(plan, plans, self._stored_parts)))
