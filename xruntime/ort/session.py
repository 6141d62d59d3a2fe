"""`InferenceSession`: a runtime for each choice of outputs, behind ONNX Runtime's methods."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xruntime.errors import BoundsError, DTypeError, Error, GraphError, UnsupportedError
from xruntime.graph.definition import TensorInfo
from xruntime.graph.dtypes import TRAITS, NDArray
from xruntime.onnx.element_types import STRING, type_name
from xruntime.onnx.files import contents, model_stamps, require_unchanged
from xruntime.onnx.header import ModelMetadata, read_header
from xruntime.onnx.model import ValueInfo
from xruntime.onnx.wire import MalformedError
from xruntime.ort import errors
from xruntime.ort.options import CPU, Providers, RunOptions, SessionOptions, check_providers, runtime_options
from xruntime.ort.values import IOBinding, OrtValue, tensor_type
from xruntime.runtime import Runtime

_MOST_CHOICES = 64  # of outputs, that keep their plans


class NodeArg(NamedTuple):
    """The name, the type, such as "tensor(float)", and the shape of an input or an output."""

    name: str
    type: str
    shape: list[int | str | None]


class _Choice(NamedTuple):
    """What serves one list of outputs."""

    runtime: Runtime
    inputs: list[str]
    places: list[int]  # of the outputs that were asked for, among the runtime's


class InferenceSession:
    """An ONNX model behind the interface of `onnxruntime.InferenceSession`. `runtime` is the `Runtime` within."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **tuning: object,
    ) -> None:
        if not isinstance(path_or_bytes, (str, bytes, os.PathLike)):
            raise TypeError(f"a session takes a path or a model's bytes, not {type(path_or_bytes).__name__}")
        check_providers(providers, provider_options)
        self._sess_options = SessionOptions() if sess_options is None else sess_options
        self._runtime_options = runtime_options(self._sess_options)
        self._fixed_sizes = dict(self._sess_options._fixed_sizes)
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)  # optimum reads it
        model = path_or_bytes if isinstance(path_or_bytes, bytes) else os.path.abspath(path_or_bytes)
        with _loading(self._model_path or "the model"):
            with contextlib.nullcontext(model) if isinstance(model, bytes) else contents(model) as data:
                self._header = header = read_header(data)
            # Initializers are folded and packed, so to override one takes another load.
            self._model = model if header.overridable else None
            self._stamps = model_stamps(self._model) if isinstance(self._model, str) else {}
            self.runtime = Runtime(model, **self._runtime_options)
        self._required = self.runtime.input_names
        self._feedable = {info.name: info for info in (*header.inputs, *header.overridable)}
        self._output_names = [info.name for info in header.outputs]
        self._outputs: list[NodeArg] | None = None
        self._overriding: dict[tuple[str, ...], Runtime] = {(): self.runtime}
        self._choices: dict[tuple[tuple[str, ...], tuple[str, ...]], _Choice] = {}

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[NDArray]:
        """Runs on a dict of inputs. Returns the named outputs, or all for None, and computes only what they need."""
        return self._run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with `OrtValue` inputs and outputs."""
        return list(map(OrtValue, self._run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray], Any, str], None],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, error)`. The error is "" if there was none."""
        feed = dict(input_feed)
        self._overridden(feed)

        def run() -> None:
            try:
                outputs, message = self._run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or type(error).__name__
            callback(outputs, user_data, message)

        threading.Thread(target=run).start()

    def io_binding(self) -> IOBinding:
        """A new, empty binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs on the bound inputs. Outputs that are bound to memory are written in place."""
        if iobinding._session is not self:
            raise ValueError("the binding belongs to another session")
        targets = iobinding._targets
        if not targets:
            raise errors.Fail("no output is bound")
        try:
            results = self._run(list(targets), iobinding._inputs, run_options, list(targets.values()))
        except ValueError as error:
            raise errors.Fail(str(error)) from None
        iobinding._results = dict(zip(targets, results, strict=True))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run needs."""
        return [self._described(self._feedable[name]) for name in self._required]

    def get_outputs(self) -> list[NodeArg]:
        """The model's outputs."""
        if self._outputs is None:
            self._outputs = list(map(self._described, self._header.outputs, self.runtime.outputs))
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value in the model."""
        return list(map(self._described, self._header.overridable))

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, name, version and custom metadata."""
        return self._header.metadata

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The one provider, which is the CPU's."""
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options of that provider, of which there are none."""
        return {CPU: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Only checks that the providers include the CPU's."""
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """No file, as in ONNX Runtime when it does not profile."""
        return ""

    def _run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None,
        targets: list[NDArray | None] | None = None,
    ) -> list[NDArray]:
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list or None; write [{names!r}]")
        if options is not None and options.terminate:
            raise errors.Fail("the run was terminated by its options")
        asked = tuple(names or ()), self._overridden(feed)
        runtime, inputs, places = self._choices.get(asked) or self._choose(*asked)
        if runtime is not self.runtime:
            runtime.nan_check = self.runtime.nan_check
        arrays = [feed[name] for name in inputs]
        try:
            if self._fixed_sizes:
                self._check_shapes(inputs, arrays)
            if targets is None:
                results = runtime(*arrays)
            else:
                by_place = dict(zip(places, targets, strict=True))
                results = runtime(*arrays, out=[by_place[place] for place in sorted(by_place)])
        except Error as error:
            if isinstance(error, (DTypeError, BoundsError, errors.InvalidArgument)):
                raise errors.InvalidArgument(str(error)) from None
            self._check_shapes(inputs, arrays)
            raise errors.Fail(str(error)) from None
        return [results[place] for place in places] if type(results) is tuple else [results] * len(places)

    def _overridden(self, feed: Mapping[str, Any]) -> tuple[str, ...]:
        """The initializers that a feed replaces. It must have all other inputs."""
        for name in self._required:
            if name not in feed:
                missing = [name for name in self._required if name not in feed]
                raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feed)}).")
        if len(feed) == len(self._required):
            return ()
        given = [name for name, value in feed.items() if value is not None]
        if unknown := [name for name in given if name not in self._feedable]:
            raise errors.InvalidArgument(f"Invalid input name: {unknown[0]}; the inputs are {list(self._feedable)}")
        return tuple([info.name for info in self._header.overridable if info.name in given])

    def _choose(self, names: tuple[str, ...], overridden: tuple[str, ...]) -> _Choice:
        if unknown := [name for name in names if name not in self._output_names]:
            raise errors.InvalidArgument(f"Invalid output name: {unknown[0]}; the outputs are {self._output_names}")
        if len(self._choices) >= _MOST_CHOICES:
            self._choices, self._overriding = {}, {(): self.runtime}
        whole = self._overriding.get(overridden) or self._load_overriding(overridden)
        wanted = list(map(self._output_names.index, names)) or list(range(len(self._output_names)))
        distinct = sorted(set(wanted))
        runtime = whole._for_outputs([whole.output_names[position] for position in distinct])
        choice = _Choice(runtime, runtime.input_names, list(map(distinct.index, wanted)))
        return self._choices.setdefault((names, overridden), choice)

    def _load_overriding(self, names: tuple[str, ...]) -> Runtime:
        from xruntime.onnx.loader import load

        with _loading(self._model_path or "the model"):
            graph = load(self._model, [self._feedable[name] for name in names])
        require_unchanged(self._stamps, f"to override {list(names)} takes the model's file")
        options: dict[str, Any] = {**self._runtime_options, "cache": None}
        return self._overriding.setdefault(names, Runtime(graph, **options))

    def _check_shapes(self, names: list[str], arrays: list[Any]) -> None:
        for name, array in zip(names, arrays, strict=True):
            if self._feedable[name].shape is None or isinstance(array, (list, tuple)):
                continue
            found, wanted = np.asarray(array).shape, self._described(self._feedable[name]).shape
            pairs = zip(found, wanted, strict=False)
            if len(found) != len(wanted) or any(isinstance(pin, int) and size != pin for size, pin in pairs):
                raise errors.InvalidArgument(f"input {name!r} has shape {list(found)}, but needs {wanted}") from None

    def _described(self, info: ValueInfo, inferred: TensorInfo | None = None) -> NodeArg:
        """As in ONNX Runtime, an unknown rank shows as that of a scalar."""
        if info.key_type:
            return NodeArg(info.name, f"seq(map({type_name(info.key_type)},tensor(float)))", [])
        shape, element_type = inferred.shape if inferred else info.labelled_shape, info.element_type
        if not element_type and inferred and inferred.dtype is not None:
            element_type = TRAITS[inferred.dtype].onnx if inferred.dtype in TRAITS else STRING
        sizes = [self._fixed_sizes.get(size, size) if isinstance(size, str) else size for size in shape or ()]
        return NodeArg(info.name, tensor_type(element_type), sizes)


@contextlib.contextmanager
def _loading(title: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise errors.NoSuchFile(error.errno, error.strerror, title) from None
    except MalformedError as error:
        raise errors.InvalidProtobuf(f"{title} is truncated, damaged or not an ONNX model: {error}") from None
    except UnsupportedError as error:
        raise errors.NotImplemented(str(error)) from None
    except GraphError as error:
        raise errors.InvalidGraph(str(error)) from None
