"""A subgraph, ready to run. Calls and the lifecycle are native, and `xruntime.calls` is what they do in Python."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from xruntime.backends.plan import Plan
from xruntime.calls.deriving import Deriving
from xruntime.calls.externals import FROM_DATA
from xruntime.calls.loading import definition_of
from xruntime.errors import ShapeError, StateError
from xruntime.flow.outline import UNKNOWN
from xruntime.graph.definition import Definition, Replay, TensorInfo
from xruntime.graph.names import find_tensor
from xruntime.graph.node import Slot, user_line
from xruntime.graph.subgraph import Subgraph, Tensor
from xruntime.state import checked_pairs
from xruntime.stream import Stream

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto


class Runtime(Deriving):
    """Runs a subgraph or an ONNX model, on inputs of any shapes that it allows.

    Call it with arrays, or go step by step with `reshape_input`, `reshape_runtime`, `setup` and `invoke`.

    Args:
        graph: A subgraph, or an ONNX model or its path. Later edits to a subgraph do not affect the runtime.
        backend: One of `backends()`. The default is the fastest.
        threads: The most threads that a call uses. The default is the number of physical cores available.
        fuse: If False, each op runs by itself.
        nan_check: Whether a NaN in an input or in any op's result raises `NaNError`.
        precision: "bfloat16", "int8" or "int4" runs the matrix products and convolutions that have constant weights
            in fewer bits.
        cache: A folder that keeps plans and prepared weights for later starts. `graph` must then be a path.
        keep: Intermediate tensors to return after the outputs. Give each as a tensor, by a name that `explain`
            prints, or as "file.py:line".
    """

    _outputs: list[TensorInfo] | None = None

    def __init__(
        self,
        graph: Subgraph | str | os.PathLike[str] | bytes | ModelProto,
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
            definition = definition_of(graph, keep, self._backend, fuse)
        else:
            definition = self._open_cache(graph, cache, keep)
        shapes = [slot.shape if all(type(s) is int for s in slot.shape) else None for slot in definition.inputs]
        if not self._start(definition, shapes) and isinstance(graph, Subgraph) and graph.has_unchecked_writes:
            with (replay := Replay(definition, None)).entered():
                replay.run()

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, dtype and shape of each input. A size is an integer, a name or None. An open rank is None."""
        from xruntime.signature import describe_inputs

        return describe_inputs(self._definition)

    @property
    def outputs(self) -> list[TensorInfo]:
        """The name, dtype and shape of each output, with None for whatever only a call tells."""
        from xruntime.signature import describe_outputs

        if self._outputs is None:
            self._outputs = describe_outputs(self._definition)
        return list(self._outputs)

    @property
    def arena_bytes(self) -> int:
        """The bytes that intermediate results need, as of the last `reshape_runtime`."""
        plan, registers = self._planned()
        return plan.value_of(registers)(plan.arena_bytes)

    def stateful(
        self, pairs: Mapping[str, str] | None = None, *, initial: Mapping[str, ArrayLike] | None = None
    ) -> Stream:
        """A stream of calls, in which some outputs become inputs of the next call.

        Args:
            pairs: For each such input's name, the name of its output. By default `past_key_values.*` pairs with
                `present.*`.
            initial: The first value of such inputs. By default a KV cache starts empty, and other state as zeros.
        """
        return Stream(self, checked_pairs(self._definition, pairs), {} if initial is None else initial)

    def trim(self) -> None:
        """Frees the working memory that is kept between calls. The runtime stays usable."""
        for runtime in list(self._stream_runtimes.values()):
            runtime.trim()
        super().trim()

    def _blank(self) -> Any:
        return Runtime.__new__(Runtime)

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
            raise StateError(f"the shape of {slot} {FROM_DATA} (at {user_line()})")
        return shape

    def __reduce__(self) -> tuple[Any, ...]:
        shapes = [self._input_shape(index) for index in range(len(self._definition.inputs))]
        return _restore, (type(self), self._source if self._cache else self._definition, self._options(), shapes)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{slot}: {slot.dtype} {slot.labelled_shape}" for slot in self._definition.inputs)
        return f"<Runtime ({inputs}) -> {self.output_names}, {self.backend}, threads={self.threads}>"


def _restore(
    cls: type[Runtime], source: Definition | tuple[str, str, list[str]], options: dict[str, Any], shapes: list[Any]
) -> Runtime:
    runtime = cls.__new__(cls)
    runtime._configure(**options)
    definition = source if isinstance(source, Definition) else runtime._open_cache(*source)
    with contextlib.suppress(ShapeError, MemoryError):  # if it was pickled between two calls of reshape_input
        runtime._start(definition, shapes)
    return runtime
