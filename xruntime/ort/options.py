"""ONNX Runtime's options. Those that only tune it are accepted, and those that we cannot obey are refused."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from xruntime.ort import errors

CPU = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

_OURS = "xruntime."
_RUNTIME_ENTRIES = ("backend", "cache", "precision")


class GraphOptimizationLevel(IntEnum):
    """Accepted and ignored: xruntime always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Accepted and ignored."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Accepted and ignored."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class _Options:
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions(_Options):
    """Options of a session. `intra_op_num_threads` sets its threads, and most other fields are ignored."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _fixed_sizes: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Sets an entry. "xruntime.backend", "xruntime.cache" and "xruntime.precision" are options of `Runtime`."""
        if key == "session.set_denormal_as_zero" and value == "1":
            raise errors.NotImplemented(f"{key} would change results: xruntime keeps subnormal numbers")
        if key.startswith(_OURS) and key.removeprefix(_OURS) not in _RUNTIME_ENTRIES:
            raise errors.InvalidArgument(f"{key!r} is not one of {[_OURS + name for name in _RUNTIME_ENTRIES]}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """The value of an entry that was set."""
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the size of the axes with this name. Other sizes are then refused."""
        self._fixed_sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Ignored: it would only refuse other sizes."""

    def has_providers(self) -> bool:
        """Always False."""
        return False

    def add_initializer(self, *args: object) -> NoReturn:
        """Not supported. Put weights in the model, or make them inputs."""
        raise errors.NotImplemented("a session takes its weights from the model; put them there, or make them inputs")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, path: str) -> NoReturn:
        """Not supported. Add operators with `xruntime.onnx.operator`."""
        raise errors.NotImplemented(f"{path} is built for ONNX Runtime; add operators with xruntime.onnx.operator")


@dataclass(slots=True, eq=False)
class RunOptions(_Options):
    """Options of one run. `terminate` is read as the run starts, and the others are ignored."""

    terminate: bool = False  # read as a run starts
    only_execute_path_to_fetches: bool = False  # that is always so

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Sets an entry, which has no effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value of an entry that was set."""
        return self._entry(key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        """Not supported. Give an adapter's weights as inputs."""
        raise errors.NotImplemented("adapters are not supported; give their weights to run as inputs")


def runtime_options(options: SessionOptions) -> dict[str, Any]:
    if not isinstance(options, SessionOptions):  # ONNX Runtime's own do not show all that was set in them
        raise TypeError(f"sess_options must be an xruntime.ort.SessionOptions, not {type(options)}")
    if options.optimized_model_filepath:
        raise errors.NotImplemented("optimized_model_filepath is not supported; set the entry 'xruntime.cache' instead")
    if options.enable_profiling:
        warnings.warn("enable_profiling is ignored; use session.runtime.profile(**feed)", stacklevel=3)
    entries = {name: options._entries.get(_OURS + name) or None for name in _RUNTIME_ENTRIES}
    return {"threads": max(options.intra_op_num_threads, 0) or None, **entries}


def check_providers(providers: Providers | None, provider_options: Sequence[Any] | None) -> None:
    if not providers:
        return
    if isinstance(providers, str):
        raise ValueError(f"providers must be a list, such as [{CPU!r}]")
    if provider_options is not None and len(provider_options) != len(providers):
        raise ValueError("providers and provider_options must have the same length")
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    if CPU not in names:
        raise errors.InvalidArgument(f"xruntime runs on the CPU, so the providers {names} must include {CPU!r}")
    if others := [name for name in names if name != CPU]:
        warnings.warn(f"the providers {others} are not available; xruntime runs on the CPU", stacklevel=3)
