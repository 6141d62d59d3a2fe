"""Takes plans from the cache on disk, if there is one. What needs the whole model, such as `explain`, loads it."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

from xruntime.calls.loading import definition_of
from xruntime.calls.planning import Planning
from xruntime.engine import Variant
from xruntime.flow.parts import Family, Rest, Stop
from xruntime.graph.definition import Definition
from xruntime.graph.dtypes import NDArray

if TYPE_CHECKING:
    from xruntime.cache.entry import PlanCache
    from xruntime.insight.report import Report


class Caching(Planning):
    _cache: PlanCache | None = None  # while `_stores_plans`, `_definition` is only its interface
    _source: tuple[str, str, list[str]] | None = None  # the path, the cache's folder and `keep`
    _stored_parts: Family | None = None

    def _open_cache(self, path: Any, folder: Any, keep: list[Any]) -> Definition:
        from xruntime.cache.entry import Entry, PlanCache

        if not isinstance(path, (str, os.PathLike)) or not all(isinstance(name, str) for name in keep):
            raise TypeError("cache= needs the path of an ONNX file, and names in keep=")
        if not isinstance(folder, (str, bytes, os.PathLike)):
            raise TypeError(f"cache= takes the path of a folder, or None, not {folder!r}")
        if not os.fspath(folder):
            raise ValueError("cache= is empty; give a folder, such as '.', or None for no cache")
        path, folder = (os.path.abspath(os.fsdecode(name)) for name in (path, folder))
        options: dict[str, Any] = {"keep": keep, "backend": self._backend, "fuse": bool(self._asked["fuse"])}
        load = functools.partial(definition_of, path, **options)
        if self._backend == "reference" or not os.path.isfile(path):  # no programs to store, or no file to read again
            return load()
        entry = Entry(folder, path, {**options, "precision": self._precision}, load)
        if not entry.is_usable:
            return entry.definition()
        self._source = path, folder, keep
        return self._use_cache(PlanCache(entry))

    def _use_cache(self, cache: PlanCache) -> Definition:
        self._cache, self._stores_plans = cache, True
        # Stored plans serve only while `nan_check` is off, whatever it is now.
        self._stored_parts = Family(cache.interface, self._options() | {"nan_check": False})
        return cache.interface

    def profile(self, /, *arrays: Any, repeat: int = 10, **named: Any) -> Any:
        """Times `repeat` calls with these arguments, after a warm-up. Returns a `Profile` of the steps."""
        self._forget_stored_plans()
        return super().profile(*arrays, repeat=repeat, **named)

    def _report(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
        self._forget_stored_plans()
        return super()._report(args, kwargs)

    def trim(self) -> None:
        super().trim()
        for part in self._stored_parts.living() if self._stored_parts else ():
            part.trim()
        if self._cache:
            self._cache.entry.release()

    def _hold(self, whole: Definition) -> None:
        """From now on the runtime keeps the whole model in memory, and stores no plans."""
        self._definition, self._stores_plans = whole, False

    def _current_family(self) -> Family:
        cache = self._cache
        if cache and self._stores_plans:  # not kept, since a family would keep the model in memory
            return Family(cache.definition(), self._options())
        return super()._current_family()

    def _finish(self, stop: Stop, pool: list[NDArray], out: Any) -> Any:
        try:
            return super()._finish(stop, pool, out)
        finally:
            if cache := self._cache:
                cache.entry.release()

    def _forget_stored_plans(self) -> None:
        """Switches to plans made from the model, since stored ones cannot describe their steps and tensors."""
        if cache := self._cache:
            self._hold(cache.definition() if self._stores_plans else self._definition)
            self._forget_variants()
            self._cache = None

    def _lower(self, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]) -> Variant:
        return self._through_cache(shapes, arrays, is_stepwise=False)

    def _lower_stepwise(self, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]) -> Variant:
        return self._through_cache(shapes, arrays, is_stepwise=True)

    def _through_cache(
        self, shapes: list[tuple[int, ...]], arrays: list[NDArray | None], *, is_stepwise: bool
    ) -> Variant:
        cache, lower = self._cache, self._plan_stepwise if is_stepwise else self._plan_call
        if cache and self._stores_plans and self._nan_check:
            self._hold(cache.definition())
        if not (cache and self._stores_plans):
            return lower(self._definition, shapes, arrays)
        plan = cache.find(shapes, arrays, is_stepwise=is_stepwise)
        if plan is None:
            with self._replaying(cache.interface, shapes, list(arrays)):  # refuses what it can without the model
                whole = cache.definition()
            variant = lower(whole, shapes, list(arrays))
            if (plan := cache.add(variant.plan, shapes, arrays)) is None:
                self._hold(whole)
                if variant.plan.stop and isinstance(rest := variant.plan.stop.rest, Rest):
                    self._family = rest.family
                return variant
            del variant, whole
        if not plan.is_partial:
            cache.entry.release()
            return self._variant_of_plan(plan, (), self._result)
        if is_stepwise:
            return self._variant_that_calls(plan)
        from xruntime.cache.parts import linked_stop

        assert self._stored_parts is not None
        return self._variant_of_plan(plan, (), self._continuation(linked_stop(plan, cache, self._stored_parts)))
