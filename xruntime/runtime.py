"""A subgraph, ready to run. Calls and the lifecycle are native; here is what they do once, or on an error."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from xruntime import _native
from xruntime.arrays import BY_NAME_ADVICE, argument_problems, input_array, output_array
from xruntime.backends import fold_weights
from xruntime.backends.plan import Plan
from xruntime.engine import Variant, collector_paused
from xruntime.errors import CallError, DTypeError, GraphError, ShapeError, StateError, UnsupportedError
from xruntime.flow.outline import UNKNOWN, stepwise_plan
from xruntime.flow.parts import PartsEngine, Stop
from xruntime.flow.replay import CallReplay
from xruntime.graph.definition import Definition, Replay, TensorInfo, with_outputs
from xruntime.graph.dtypes import OBJECT, NDArray
from xruntime.graph.names import add_output, find_tensor, tensor_names
from xruntime.graph.node import Slot, user_line
from xruntime.graph.subgraph import Subgraph, Tensor
from xruntime.graph.value import check_rank
from xruntime.onnx import load_onnx
from xruntime.state import State, checked_pairs, describe_state, with_state
from xruntime.stream import Stream

if TYPE_CHECKING:
    from xruntime.cache.entry import PlanCache
    from xruntime.insight.report import Report

_Lower = Callable[[Definition, list[tuple[int, ...]], list[NDArray | None]], Variant]
_FROM_DATA = "depends on data, and is known only after a run; call rt(...), which returns such an output"


class _ValueNeededError(StateError):
    """An input decides a shape, and the stepwise lifecycle has not been given its value."""


class Runtime(PartsEngine):
    """Runs a subgraph or an ONNX model on any shapes: at once by `rt(*arrays, out=None, **named)`, or stepwise by
    `reshape_input`, `reshape_runtime`, `setup` and `invoke`.

    `precision` may be "bfloat16", "int8" or "int4", to narrow the products that have constant weights.

    The tensors in `keep` become further outputs: give each as a tensor, by a name that `explain` prints,
    or as "file.py:line". Later edits to the subgraph do not touch it.

    With the path of a model, `cache` is a folder that keeps plans and packed weights for later starts.
    """

    _cache: PlanCache | None = None  # while `_stores_plans`, `_definition` is only its interface
    _source: tuple[str, str, list[str]] | None = None  # the path, the cache's folder and `keep`

    def __init__(
        self,
        graph: Subgraph | str | os.PathLike[str] | Any,
        *,
        backend: str | None = None,
        threads: int | None = None,
        fuse: bool = True,
        nan_check: bool = False,
        precision: str | None = None,
        cache: str | os.PathLike[str] | None = None,
        keep: Iterable[Tensor | str] | Tensor | str = (),
    ) -> None:
        self._configure(backend, threads, fuse, nan_check, precision)
        keep = [keep] if isinstance(keep, (Tensor, str)) else list(keep)
        if cache is None:
            definition = _definition_of(graph, keep, self._backend, fuse)
        else:
            definition = self._open_cache(graph, cache, keep)
        shapes = [slot.shape if all(type(s) is int for s in slot.shape) else None for slot in definition.inputs]
        if not self._start(definition, shapes) and isinstance(graph, Subgraph) and graph.has_unchecked_writes:
            with (replay := Replay(definition, None)).entered():
                replay.run()

    def _open_cache(self, path: Any, folder: Any, keep: list[Any]) -> Definition:
        from xruntime.cache.entry import Entry, PlanCache

        if not isinstance(path, (str, os.PathLike)) or not all(isinstance(name, str) for name in keep):
            raise TypeError("cache= needs the path of an ONNX file, and names in keep=")
        path, folder = (os.path.abspath(os.fsdecode(name)) for name in (path, folder))
        options: dict[str, Any] = {"keep": keep, "backend": self._backend, "fuse": bool(self._asked["fuse"])}
        load = functools.partial(_definition_of, path, **options)
        if self._backend == "reference" or not os.path.isfile(path):  # no programs to store, or no file to read again
            return load()
        entry = Entry(folder, path, {**options, "precision": self._precision}, load)
        if not entry.is_usable:
            return entry.definition()
        self._source = path, folder, keep
        return self._use_cache(PlanCache(entry))

    def _use_cache(self, cache: PlanCache) -> Definition:
        self._cache, self._stores_plans = cache, True
        return cache.interface

    def _start(self, definition: Definition, shapes: Sequence[Any]) -> bool:
        """Returns whether the starting shapes were enough for a plan."""
        self._definition = definition
        self._stream_runtimes: dict[tuple[tuple[str, str], ...], Runtime] = {}
        self._outputs: list[TensorInfo] | None = None
        self._externals = [(slot.name, slot) for slot in definition.inputs] + list(definition.outputs.items())
        positions: dict[Any, int] = {}
        for index, (name, slot) in reversed(list(enumerate(self._externals))):
            positions[name] = positions[slot] = index
        pins = [
            [s if type(s) is int else -1 for s in slot.shape] if slot.pinned else None for slot in definition.inputs
        ]
        dtypes = [slot.dtype for slot in definition.inputs]
        inputs = list(zip(shapes, pins, dtypes, strict=True))
        _native.Runtime.__init__(self, self._threads, inputs, len(definition.outputs), positions)
        if None not in shapes:
            with contextlib.suppress(_ValueNeededError):
                self.reshape_runtime()
                return True
        return False

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, dtype and shape of each. A size is an integer, a name or None. An open rank is None."""
        from xruntime.signature import describe_inputs

        return describe_inputs(self._definition)

    @property
    def outputs(self) -> list[TensorInfo]:
        """Like `inputs`, with None for whatever only a call tells."""
        from xruntime.signature import describe_outputs

        if self._outputs is None:
            self._outputs = describe_outputs(self._definition)
        return list(self._outputs)

    @property
    def input_names(self) -> list[str]:
        return [str(slot.name) for slot in self._definition.inputs]

    @property
    def output_names(self) -> list[str]:
        return list(self._definition.outputs)

    @property
    def arena_bytes(self) -> int:
        """The bytes that the stepwise plan needs for intermediates."""
        plan, registers = self._planned()
        return plan.value_of(registers)(plan.arena_bytes)

    def stateful(self, pairs: Mapping[str, str] | None = None, *, initial: Mapping[str, Any] | None = None) -> Stream:
        """A stream of calls, in which each output in `pairs` becomes the input that is its key.

        By default `past_key_values.*` pairs with `present.*`. State starts empty, as zeros, or as in `initial`.
        """
        return Stream(self, checked_pairs(self._definition, pairs), initial or {})

    def trim(self) -> None:
        """Gives back the arena, scratch and recycled buffers."""
        for runtime in [self, *self._stream_runtimes.values()]:
            PartsEngine.trim(runtime)
        if self._cache:
            self._cache.entry.release()

    def profile(self, /, *arrays: Any, repeat: int = 10, **named: Any) -> Any:
        self._forget_stored_plans()
        return super().profile(*arrays, repeat=repeat, **named)

    def _report(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
        self._forget_stored_plans()
        return super()._report(args, kwargs)

    def _forget_stored_plans(self) -> None:
        """They can run, but say nothing of their steps and tensors."""
        if cache := self._cache:
            self._leave_cache(cache.definition() if self._stores_plans else self._definition)
            self._forget_variants()
            self._cache = None

    def _leave_cache(self, whole: Definition) -> None:
        """From now on it holds its model, and plans as any runtime does."""
        self._definition, self._stores_plans = whole, False

    def _derived(self, name: Any, derive: Callable[[Definition], Definition]) -> Runtime:
        """A runtime of another graph with the same inputs and weights. `name` stands for `derive` in a cache."""
        runtime, cache = Runtime.__new__(Runtime), self._cache
        runtime._configure(**self._options())
        if cache and self._stores_plans:
            definition = runtime._use_cache(cache.derived(name, derive))
        else:
            definition = derive(self._definition)
        runtime._start(definition, [None] * len(definition.inputs))
        return runtime

    def _for_outputs(self, names: list[str]) -> Runtime:
        """It runs only what these outputs need."""
        if names == self.output_names:
            return self
        return self._derived(["outputs", names], lambda definition: with_outputs(definition, names))

    def _for_streams(self, pairs: Mapping[str, str]) -> Runtime:
        """Its plans write beyond the ends of their inputs, so streams share them only with each other."""
        name = tuple(pairs.items())
        if name not in self._stream_runtimes:
            self._stream_runtimes[name] = self._derived(["state", name], lambda whole: with_state(whole, dict(name)))
        return self._stream_runtimes[name]

    def _described_state(self) -> dict[str, State]:
        cache = self._cache
        if not (cache and self._stores_plans):
            return describe_state(self._definition)
        states = cache.remembered("state", lambda whole: {name: x[1:] for name, x in describe_state(whole).items()})
        slots = {slot.name: slot for slot in cache.interface.inputs}
        return {name: State(slots[name], tuple(shape), *rest) for name, (shape, *rest) in states.items()}

    def _checked_array(self, name: str, source: Any, *, copy: bool | None = True) -> NDArray:
        """As the input of that name was declared."""
        index = self.input_names.index(name)
        dtype = self._definition.inputs[index].dtype
        array = np.array(self._accept(index, source, dtype), dtype, copy=copy, order="C")
        self._check_reshape(index, array.shape, None)
        return array

    def _declared_inputs(self) -> list[Slot]:
        return self._definition.inputs

    def _stepwise(self) -> tuple[Plan, list[int]] | None:
        try:
            return self._planned()
        except StateError:
            return None

    def _shape(self, tensor: Tensor | str) -> tuple[int, ...]:
        if isinstance(tensor, Tensor) and tensor.slot.weight is not None:
            return tensor.slot.weight.shape
        if self._cache:
            self._planned()  # raises if there is no plan, before the model is loaded for nothing
            self._forget_stored_plans()
        plan, registers = self._planned()
        known = isinstance(tensor, Tensor) and tensor.slot in plan.tensors
        slot = tensor.slot if isinstance(tensor, Tensor) and known else find_tensor(self._definition, tensor)
        shape = tuple(map(plan.value_of(registers), plan.tensors[slot].shape)) if slot in plan.tensors else (UNKNOWN,)
        if UNKNOWN in shape:
            raise StateError(f"the shape of {slot} {_FROM_DATA} (at {user_line()})")
        return shape

    def __reduce__(self) -> tuple[Any, ...]:
        shapes = [self._input_shape(index) for index in range(len(self._definition.inputs))]
        return _restore, (type(self), self._source if self._cache else self._definition, self._options(), shapes)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{slot}: {slot.dtype} {slot.labelled_shape}" for slot in self._definition.inputs)
        return f"<Runtime ({inputs}) -> {self.output_names}, {self.backend}, threads={self.threads}>"

    def _lower(self, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]) -> Variant:
        return self._through_cache(self._plan_call, shapes, arrays)

    def _lower_stepwise(self, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]) -> Variant:
        return self._through_cache(self._plan_stepwise, shapes, arrays)

    def _through_cache(self, lower: _Lower, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]) -> Variant:
        cache = self._cache
        if cache and self._stores_plans and self._nan_check:
            self._leave_cache(cache.definition())
        if not (cache and self._stores_plans):
            return lower(self._definition, shapes, arrays)
        plan = cache.find(shapes, arrays)
        if plan is None:
            with self._replaying(cache.interface, shapes, list(arrays)):  # refuses what it can without the model
                whole = cache.definition()
            variant = lower(whole, shapes, arrays)
            plan, variant.plan.record = cache.add(variant.plan), None
            if plan is None:
                self._leave_cache(whole)
                return variant
            del variant, whole
        cache.entry.release()
        return self._variant_of_plan(plan, (), self._result)

    def _plan_call(
        self, definition: Definition, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]
    ) -> Variant:
        with self._replaying(definition, shapes, arrays) as replay:
            self._run(replay)
            if replay.interruption is not None:
                self._leave_cache(definition)  # later parts are made from it
            return self._lower_replay(replay, self._result)

    def _plan_stepwise(
        self, definition: Definition, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]
    ) -> Variant:
        """If data decide what runs, `invoke` is a call of the runtime, with the bound outputs as `out=`."""
        with self._replaying(definition, shapes, arrays) as replay:
            branches = any(node.bodies for node in definition.nodes)
            with contextlib.suppress(*[_ValueNeededError] * branches):
                self._run(replay)
                if replay.interruption is None:
                    return self._compiled(replay, (), self._result)
            plan = stepwise_plan(definition, shapes, arrays)
        call, count = weakref.proxy(self), len(shapes)
        plan.interpreter = lambda bound, registers: call(*bound[:count], out=bound[count:])
        return self._variant_of_plan(plan, (), "stepwise")

    @property
    def _result(self) -> str:
        return "array" if len(self._definition.outputs) == 1 else "tuple"

    @contextlib.contextmanager
    def _replaying(
        self, definition: Definition, shapes: list[tuple[int, ...]], arrays: list[NDArray | None]
    ) -> Iterator[CallReplay]:
        inputs = definition.inputs  # a replay is left to the collector, and must not keep the runtime alive

        def read(index: int) -> NDArray:
            array, slot = arrays[index], inputs[index]
            if array is None:
                raise _ValueNeededError(f"input {slot} decides a shape or an axis: give reshape_input its value=")
            return array.astype(slot.dtype, copy=False)

        for slot, shape in zip(inputs, shapes, strict=True):
            _check_input_rank(slot, shape)
        try:
            with collector_paused():
                yield CallReplay(definition, shapes, read)
        finally:
            arrays.clear()

    def _continuation(self, stop: Stop) -> Callable[[list[NDArray], Any], Any]:
        runtime = weakref.proxy(self)
        return lambda pool, out: runtime._finish(stop, pool, out)

    def _finish(self, stop: Stop, pool: list[NDArray], out: Any) -> Any:
        """The rest of a call whose first part has run."""
        targets = [None] * len(self._definition.outputs) if out is None else out
        targets = list(targets) if isinstance(targets, (tuple, list)) else [targets]
        if len(targets) != len(self._definition.outputs):
            self._refuse_arguments(tuple(self._definition.inputs), {})
        results = stop.finish(pool)
        for name, result in zip(self._definition.outputs, results, strict=True):
            if result.dtype is OBJECT:
                raise UnsupportedError(
                    f"output {name!r} is a sequence or an optional, and only tensors can be returned"
                )
        if out is not None:
            results = self._written(results, targets)
        return results[0] if len(results) == 1 else tuple(results)

    def _written(self, results: list[NDArray], targets: list[Any]) -> list[NDArray]:
        """Copies each result that has a target, once all of them are seen to fit."""
        arrays = list(results)
        for place, (result, target) in enumerate(zip(results, targets, strict=True)):
            if target is not None:
                index = len(self._definition.inputs) + place
                arrays[place] = self._accept(index, target, result.dtype)
                if arrays[place].shape != result.shape:
                    self._refuse_binding(index, arrays[place].shape, result.shape)
        for array, result in zip(arrays, results, strict=True):
            np.copyto(array, result)
        return arrays

    def _accept(self, index: int, source: Any, dtype: Any) -> NDArray:
        convert = input_array if index < len(self._definition.inputs) else output_array
        try:
            return convert(source, dtype, repr(self._externals[index][0]))
        except (DTypeError, ShapeError) as error:
            error.args = (f"{error} (at {user_line()})",)
            raise

    def _check_reshape(self, index: int, shape: Any, value: Any) -> tuple[tuple[int, ...], NDArray | None]:
        slot = self._definition.inputs[index]
        try:
            sizes = tuple(map(operator.index, shape))
        except TypeError:
            raise ShapeError(f"the shape of input {slot} must be a list of integers, not {shape!r}") from None
        _check_input_rank(slot, sizes)
        if not all(0 <= size < 2**63 for size in sizes):
            raise ShapeError(f"the shape {sizes} of input {slot} has a size out of range")
        if slot.pinned and (fault := _difference(sizes, slot.shape)):
            declared = f"was declared {slot.labelled_shape} at {slot.where}"
            raise ShapeError(f"input {slot} has shape {sizes}, but {declared}: {fault} (at {user_line()})")
        if value is None:
            return sizes, None
        array = np.array(self._accept(index, value, slot.dtype), slot.dtype)
        if array.shape != sizes:
            self._refuse_binding(index, array.shape, sizes)
        return sizes, array

    def _refuse_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
        names = self.input_names
        given = [name for name in kwargs if name != "out" or name in names[len(args) :]]
        problems = argument_problems(names, len(args), given)
        problem = "; ".join(problems) or f"out= needs one array for each of {self.output_names}"
        if len(args) == 1 and isinstance(args[0], Mapping):
            problem = f"a dict was given; {BY_NAME_ADVICE}"
        elif len(args) == 1 and isinstance(args[0], (list, tuple)) and len(args[0]) == len(names) > 1 and not kwargs:
            problem += "; for a list of arrays, use rt(*arrays)"
        raise CallError(f"the inputs are {names}, but {problem} (at {user_line()})")

    def _refuse_binding(self, index: int, found: tuple[int, ...], wanted: tuple[int, ...]) -> NoReturn:
        if UNKNOWN in wanted:
            raise _SetupError(
                f"setup cannot bind {self._externals[index][0]!r}: its shape {_FROM_DATA} (at {user_line()})"
            )
        name, needed = self._externals[index][0], f"{wanted} is needed: {_difference(found, wanted)}"
        raise ShapeError(f"the array for {name!r} has shape {found}, but {needed} (at {user_line()})")

    def _refuse_tensor(self, tensor: Any, role: str) -> NoReturn:
        name = tensor.slot if isinstance(tensor, Tensor) else repr(tensor)
        raise GraphError(f"{name} is not {role} of this runtime (at {user_line()})")

    def _refuse_setup(self, index: int, problem: str) -> NoReturn:
        name = self._externals[index][0]
        raise _SetupError(f"setup needs one array for each input and output, but {name!r} {problem} (at {user_line()})")

    def _refuse_unshaped(self, index: int) -> NoReturn:
        slot = self._definition.inputs[index]
        raise StateError(f"input {slot}, declared {slot.labelled_shape}, has no shape yet: call reshape_input")

    def _refuse_value(self, index: int) -> NoReturn:
        slot = self._definition.inputs[index]
        raise StateError(f"the array bound to {slot} no longer holds the value= that reshape_input was given")


class _SetupError(GraphError, StateError):
    """Bindings that do not match the externals."""


def _definition_of(source: Any, keep: Sequence[Tensor | str], backend: str, fuse: bool) -> Definition:
    if not isinstance(source, (Subgraph, str, os.PathLike, bytes, bytearray, memoryview)) and not hasattr(
        source, "opset_import"
    ):
        raise TypeError(f"Runtime takes a Subgraph, or an ONNX model or its path, not {type(source).__name__}")
    graph = source if isinstance(source, Subgraph) else load_onnx(source)
    definition = graph.freeze()
    if any(node.bodies for node in definition.nodes):  # so that names do not depend on the branches taken
        definition.variables = {name: slot for slot, name in tensor_names(definition).items()}
    for tensor in keep:
        slot = find_tensor(definition, tensor)
        add_output(definition, tensor if isinstance(tensor, str) else tensor_names(definition)[slot], slot)
    if not definition.outputs:
        raise GraphError("the subgraph has no output; use g.output(...) or g.mark_output(...)")
    return fold_weights(backend, definition, fuse=fuse)


def _restore(
    cls: type[Runtime], source: Definition | tuple[str, str, list[str]], options: dict[str, Any], shapes: list[Any]
) -> Runtime:
    runtime = cls.__new__(cls)
    runtime._configure(**options)
    definition = source if isinstance(source, Definition) else runtime._open_cache(*source)
    with contextlib.suppress(ShapeError, MemoryError):  # if it was pickled between two calls of reshape_input
        runtime._start(definition, shapes)
    return runtime


def _difference(shape: tuple[int, ...], wanted: Sequence[int | str | None]) -> str | None:
    """The first way in which a shape departs from the rank and the integers of `wanted`."""
    if len(shape) != len(wanted):
        return f"its rank must be {len(wanted)}"
    for axis, (size, pin) in enumerate(zip(shape, wanted, strict=True)):
        if isinstance(pin, int) and size != pin:
            return f"axis {axis} must be {pin}"
    return None


def _check_input_rank(slot: Slot, shape: tuple[int, ...]) -> None:
    try:
        check_rank(len(shape))
    except ShapeError as error:
        raise ShapeError(f"input {slot} has shape {shape}: {error}") from None
