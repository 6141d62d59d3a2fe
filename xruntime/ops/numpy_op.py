"""`numpy_op`: a user's function of NumPy arrays as an op."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xruntime.errors import DTypeError
from xruntime.graph.dtypes import DType, NDArray, result_dtype
from xruntime.graph.node import map_leaves
from xruntime.graph.op import Op
from xruntime.graph.sizes import Size
from xruntime.graph.value import Value
from xruntime.ops.arguments import as_dim, as_value
from xruntime.primitives.callback import call_numpy

Describe = Callable[..., tuple[Any, Any]]


class _Operand:
    """Stands for a tensor or a size among the arguments."""

    def __init__(self, position: int, is_number: bool) -> None:
        self.position, self.is_number = position, is_number

    def read(self, arrays: tuple[NDArray, ...]) -> Any:
        view = arrays[self.position].view()
        view.flags.writeable = False
        return view.item() if self.is_number else view


class NumpyOp(Op):
    def __init__(self, function: Callable[..., Any], describers: tuple[Describe, ...]) -> None:
        count = len(describers)
        super().__init__(function.__name__, self._rule, None if count == 1 else lambda *args, **kwargs: count)
        functools.update_wrapper(self, function, updated=())
        self._function, self._describers = function, describers

    def _rule(self, /, *args: Any, **kwargs: Any) -> Any:
        operands: list[Value] = []

        def stand_in(leaf: Any) -> Any:
            if not isinstance(leaf, (Value, Size)):
                return leaf
            operands.append(as_value(leaf))
            return _Operand(len(operands) - 1, leaf.weak)

        described = [describe(*args, **kwargs) for describe in self._describers]
        types = [([d if d is None else as_dim(d) for d in shape], result_dtype(dtype)) for shape, dtype in described]
        call = functools.partial(self._call, map_leaves(stand_in, (args, kwargs)), [dtype for _, dtype in types])
        results = call_numpy(call, operands, *types, is_pure=False)
        return tuple(results) if self.results else results[0]

    def _call(self, arguments: Any, dtypes: list[DType], *arrays: NDArray) -> list[NDArray]:
        args, kwargs = map_leaves(lambda leaf: leaf.read(arrays) if isinstance(leaf, _Operand) else leaf, arguments)
        given = self._function(*args, **kwargs)
        # Copies, since the function may keep what it returns.
        found = [np.array(x, order="C") for x in (given if self.results and type(given) is not np.ndarray else [given])]
        if [array.dtype for array in found] != dtypes:
            gave, declared = (", ".join(map(str, some)) for some in ([array.dtype for array in found], dtypes))
            raise DTypeError(f"the function gave {gave}, but was declared to give {declared}")
        return found

    def _compute(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> Any:
        return self.__qualname__  # type: ignore[attr-defined]


def numpy_op(*results: Callable[..., tuple[Any, Any]]) -> Callable[[Callable[..., Any]], Op]:
    """A decorator that makes an op of a function of NumPy arrays. A runtime calls the function on every call.

    Give one function for each result, which takes the same arguments and returns `(shape, dtype)`. It sees only the
    tensors' shapes and dtypes. None in a shape is a size that the data decide.
    """
    if not results or not all(map(callable, results)):
        raise TypeError("numpy_op takes a function for each result, such as lambda x: (x.shape, x.dtype)")
    return lambda function: NumpyOp(function, results)
