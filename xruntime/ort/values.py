"""`OrtValue` and `IOBinding`, over NumPy arrays."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from xruntime.graph.dtypes import TRAITS, NDArray, as_dtype
from xruntime.onnx.element_types import DTYPE_OF, STORED_TYPES, type_name
from xruntime.ort import errors

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class DLPackTensor(Protocol):
    def __dlpack__(self, /, *, stream: None = None) -> Any: ...


def tensor_type(element_type: int) -> str:
    name = type_name(element_type)
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


class OrtValue:
    """A tensor on the CPU. It shares the memory of the array that it is made from."""

    def __init__(self, array: NDArray | None) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, array: NDArray, /, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        """A value that shares the array's memory, if that is C-contiguous."""
        _require_cpu(device_type)
        as_dtype(array.dtype)
        return cls(np.asarray(array, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike | int, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """A value of zeros. The type is a NumPy dtype or ONNX's number for one."""
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: DLPackTensor, /) -> OrtValue:
        """A value that shares the memory of a CPU tensor with DLPack."""
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray:
        """The array that holds the elements."""
        if self._array is None:
            raise errors.Fail("the output has no value until the session has run")
        return self._array

    def update_inplace(self, data: NDArray | OrtValue) -> None:
        """Overwrites the elements with as many others of the same dtype."""
        source, target = np.asarray(data), self.numpy()
        if source.size != target.size or source.dtype != target.dtype:
            raise errors.Fail(f"{source.dtype} {source.shape} cannot replace {target.dtype} {target.shape}")
        np.copyto(target, source.reshape(target.shape))

    def shape(self) -> list[int]:
        """The size of each axis."""
        return list(self.numpy().shape)

    def element_type(self) -> int:
        """ONNX's number for the dtype."""
        return TRAITS[as_dtype(self.numpy().dtype)].onnx

    def data_type(self) -> str:
        """The type as text, such as "tensor(float)"."""
        return tensor_type(self.element_type())

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        """The bytes of all elements."""
        return self.numpy().nbytes

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def has_value(self) -> bool:
        """False for an output that no run has produced yet."""
        return self._array is not None

    is_tensor = has_value

    def is_sparse_tensor(self) -> bool:
        """Always False."""
        return False

    is_tensor_sequence = is_sparse_tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`. Each run reads what the bound memory holds then."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, NDArray | None] = {}  # None for an output that each run allocates
        self._results: dict[str, NDArray] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray) -> None:
        """Binds an input to an array."""
        _require_name(name, self._session._feedable, "input")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds an input to the memory at an address, which you must keep alive."""
        _require_cpu(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Binds an input to a value."""
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Binds an output to the memory at an address. Without one, each run allocates the output."""
        _require_cpu(device_type)
        if buffer_ptr is None:
            return self._bind_target(name, None)
        if element_type is None or shape is None:
            raise ValueError("a buffer_ptr needs an element_type and a shape")
        return self._bind_target(name, _array_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Binds an output to a value, which each run overwrites."""
        self._bind_target(name, ortvalue.numpy())

    def get_outputs(self) -> list[OrtValue]:
        """The outputs, in the order in which they were bound."""
        return [OrtValue(self._results.get(name, target)) for name, target in self._targets.items()]

    def copy_outputs_to_cpu(self) -> list[NDArray]:
        """Copies of the outputs, as arrays."""
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        """Forgets the bound inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets the bound outputs."""
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """A run has ended when it returns, so there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _bind_target(self, name: str, target: NDArray | None) -> None:
        _require_name(name, self._session._output_names, "output")
        self._targets[name] = target
        self._results.pop(name, None)


def _require_name(name: str, names: Collection[str], role: str) -> None:
    if name not in names:
        raise errors.Fail(f"{name!r} is not an {role}; the {role}s are {list(names)}")


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise errors.NotImplemented(f"xruntime runs on the CPU, not on {device_type}")


def _dtype(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type, or ONNX's number."""
    if not isinstance(element_type, int):
        return as_dtype(element_type)
    if element_type in STORED_TYPES or element_type not in DTYPE_OF:
        raise errors.NotImplemented(f"memory of the type {type_name(element_type)} cannot be bound")
    return DTYPE_OF[element_type]


def _array_at(address: int, shape: Sequence[int], element_type: Any) -> NDArray:
    """As in ONNX Runtime, the caller keeps that memory alive."""
    dtype = _dtype(element_type)
    if min(shape, default=1) <= 0:
        return np.empty(shape, dtype)
    if not address:
        raise errors.InvalidArgument(f"buffer_ptr is null, but the shape {list(shape)} is not empty")
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
