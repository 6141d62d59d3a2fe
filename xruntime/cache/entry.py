"""One model with one set of options. While its stored plans serve the calls, the model is not in memory."""

from __future__ import annotations

import gc
import json
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xruntime.backends.plan import Plan
from xruntime.cache.folder import Folder, Place, digest
from xruntime.cache.identity import has_users_operator, this_build, this_cpu
from xruntime.cache.plans import StoredPlan, can_be_stored, encode
from xruntime.cache.stops import stop_record
from xruntime.collector import collector_paused
from xruntime.flow.parts import Rest
from xruntime.graph.definition import Definition, TensorInfo
from xruntime.graph.dtypes import UINT8, NDArray, as_dtype
from xruntime.graph.node import Slot, with_inner_nodes
from xruntime.onnx.files import model_stamps, require_unchanged, stamps_of
from xruntime.signature import describe_outputs

_MOST_PLANS = 64  # each new one costs a load of the model, and an endless stream of them must not fill the disk
_MOST_PLANS_IN_ALL = 4096  # of all the parts of a model
_MODEL = "model"


class Entry:
    """Its folder has one file that describes the model. The names of all others start with that file's digest."""

    def __init__(self, cache: str, path: str, options: dict[str, Any], load: Callable[[], Definition]) -> None:
        self.path, self.backend, self._load = path, options["backend"], load
        self.folder = Folder(os.path.join(cache, digest([path, options, this_cpu()])))
        self.is_usable = True
        self._held: Definition | None = None
        self._loaded: weakref.WeakValueDictionary[None, Definition] = weakref.WeakValueDictionary()
        self._rests: dict[int, dict[str, Rest]] = {}  # by thread
        self._plans: dict[str, StoredPlan] = {}
        data = self.folder.read(_MODEL)
        if data is None or not _is_current(json.loads(data)):
            data = self._rebuild()
        self.prefix = digest(data)
        model = json.loads(data)
        self._stamps, self.interface = model["stamps"], _interface(model)

    def definition(self) -> Definition:
        """The whole model, which stays loaded until `release`. All threads get the same one."""
        definition = self._loaded.get(None)
        if definition is None:
            need = "the cache lacks what this call needs"
            require_unchanged(self._stamps, need)
            definition = self._load()
            require_unchanged(self._stamps, need)
        self._held = definition = self._loaded.setdefault(None, definition)
        return definition

    def rests(self) -> dict[str, Rest]:
        """The later parts that this thread's call has planned or replayed, by name. They are held until `release`."""
        return self._rests.setdefault(threading.get_ident(), {})

    def release(self) -> None:
        if bool(self._rests.pop(threading.get_ident(), None)) or self._held is not None:
            self._held = None
            gc.collect()  # a replay has cycles, and they hold this process's own copy of the weights

    def plans(self, prefix: str) -> dict[str, StoredPlan]:
        """The plans whose file names start with `prefix`, including any that other processes have added."""
        found = {}
        for name in self.folder.names(prefix):
            if name.endswith(".plan") and name not in self._plans and (data := self.folder.read(name)):
                self._plans[name] = StoredPlan(data)
            if name in self._plans:
                found[name] = self._plans[name]
        return found

    def store_arrays(self, arrays: dict[str, NDArray]) -> dict[str, Place]:
        """Writes the arrays that no plan has yet, and returns where each lies. The keys are their digests."""
        places = {name: place for plan in self.plans(self.prefix).values() for name, place in plan.arrays}
        places = {name: places[name] for name in arrays.keys() & places if self.folder.array(places[name]) is not None}
        if new := sorted(arrays.keys() - places):
            written = self.folder.write_arrays(f"{self.prefix}.weights.{digest(new)}", [arrays[name] for name in new])
            places.update(zip(new, written, strict=True))
        return places

    def report(self, error: OSError) -> None:
        import logging

        logging.getLogger("xruntime").warning("%s runs without its cache: %s", self.path, error)

    def _rebuild(self) -> bytes:
        stamps = model_stamps(self.path)
        self._held = self._loaded[None] = definition = self._load()
        model = {"build": this_build(), "stamps": stamps, **_described(definition)}
        data = json.dumps(model).encode()
        self.is_usable = _is_current(model)
        if self.is_usable:
            self.folder.keep_only((digest(data), _MODEL))
            try:
                self.folder.write(_MODEL, data)
            except OSError as error:
                self.is_usable = False
                self.report(error)
        return data


class Plans:
    """The stored plans of one graph, or of one of its parts. The interface has the inputs and outputs, and no nodes."""

    def __init__(self, entry: Entry, graph: Sequence[Any], interface: Definition, part: Sequence[str] = ()) -> None:
        self.entry, self.graph, self.interface = entry, list(graph), interface
        self.prefix = f"{entry.prefix}.{digest([self.graph, part])}"

    @collector_paused()
    def find(
        self, shapes: list[tuple[int, ...]], arrays: Sequence[NDArray | None], *, is_stepwise: bool = False
    ) -> Plan | None:
        for name, stored in self.entry.plans(self.prefix).items():
            if stored.suits(is_stepwise=is_stepwise) and stored.admits(shapes, arrays):
                if plan := stored.link(self.entry.folder, self.entry.backend, self.interface):
                    return plan
                self.entry.folder.remove(name)
        return None

    def add(self, plan: Plan, shapes: list[tuple[int, ...]], arrays: Sequence[NDArray | None]) -> Plan | None:
        """Stores a plan made for these inputs. Returns it linked to the stored weights, or None if it cannot."""
        try:
            return self._stored(plan, shapes, arrays) if can_be_stored(plan) and self._has_room() else None
        except OSError as error:
            self.entry.report(error)
            return None
        finally:
            plan.record = None

    def _has_room(self) -> bool:
        entry = self.entry
        return len(entry.plans(self.prefix)) < _MOST_PLANS and len(entry.plans(entry.prefix)) < _MOST_PLANS_IN_ALL

    def _stored(self, plan: Plan, shapes: list[tuple[int, ...]], arrays: Sequence[NDArray | None]) -> Plan | None:
        entry, stop = self.entry, plan.stop and stop_record(plan, shapes, arrays)
        if stop and stop.rest:
            entry.rests()[stop.rest.name] = plan.stop.rest
        kept = plan.kept[0] if plan.kept else []
        flat = {id(array): array.reshape(-1).view(UINT8) for array in kept}
        digests = {address: digest(array) for address, array in flat.items()}
        names = [digests[id(array)] for array in kept]
        places = entry.store_arrays({digests[address]: array for address, array in flat.items()})
        data = encode(plan, stop, names, [places[name] for name in names])
        entry.folder.write(f"{self.prefix}.{digest(data)}.plan", data)
        return StoredPlan(data).link(entry.folder, entry.backend, self.interface)


class PlanCache(Plans):
    """The plans of one runtime. For a stream or a choice of outputs, `derive` makes its graph from the model's."""

    def __init__(
        self, entry: Entry, name: Sequence[Any] = (), derive: Callable[[Definition], Definition] = lambda whole: whole
    ) -> None:
        super().__init__(entry, name, derive(entry.interface))
        self._derive = derive
        self._derived: weakref.WeakValueDictionary[None, Definition] = weakref.WeakValueDictionary()

    def derived(self, name: Any, derive: Callable[[Definition], Definition]) -> PlanCache:
        return PlanCache(self.entry, [*self.graph, name], lambda whole: derive(self._derive(whole)))

    def definition(self) -> Definition:
        return self._derived.setdefault(None, self._derive(self.entry.definition()))

    def remembered(self, name: str, compute: Callable[[Definition], Any]) -> Any:
        """The result of `compute` on the whole graph. It is stored as JSON, so later starts need no graph."""
        folder, file = self.entry.folder, f"{self.prefix}.{name}"
        if (data := folder.read(file)) is None:
            data = json.dumps(compute(self.definition())).encode()
            try:
                folder.write(file, data)
            except OSError as error:
                self.entry.report(error)
        return json.loads(data)


def _is_current(model: dict[str, Any]) -> bool:
    is_same = model["build"] == this_build() and stamps_of(model["stamps"]) == model["stamps"]
    return is_same and not has_users_operator(model["operators"])


def _described(definition: Definition) -> dict[str, Any]:
    return {
        "inputs": [[x.name, str(x.dtype), x.shape, x.pinned, x.where, x.labels] for x in definition.inputs],
        "outputs": [[x.name, None if x.dtype is None else x.dtype.name, x.shape] for x in describe_outputs(definition)],
        "makers": [slot.made_by for slot in definition.outputs.values()],
        "operators": sorted({node.name for node in with_inner_nodes(definition.nodes)}),
    }


def _interface(model: dict[str, Any]) -> Definition:
    inputs = [
        Slot("input", name, as_dtype(dtype), tuple(shape), pinned, where=where, labels=tuple(labels))
        for name, dtype, shape, pinned, where, labels in model["inputs"]
    ]
    declared = {
        name: TensorInfo(name, dtype and np.dtype(dtype), None if shape is None else tuple(shape))
        for name, dtype, shape in model["outputs"]
    }
    outputs = {name: Slot("result", name, made_by=maker) for name, maker in zip(declared, model["makers"], strict=True)}
    return Definition(inputs, outputs, [], [], set(), {}, declared=declared)
