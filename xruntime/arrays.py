"""Arrays that are not already what an input or an output was declared to be."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from xruntime.errors import DTypeError, ShapeError
from xruntime.graph.dtypes import FLOATS, TRAITS, UNSIGNED, DType, NDArray, as_dtype
from xruntime.graph.weight import plain_array

BY_NAME_ADVICE = "to pass arrays by name, use `rt(**feed)`"


def keeps_every_value(source: DType, target: DType) -> bool:
    if source.kind in "iu" and target in FLOATS:
        return TRAITS[as_dtype(source)].digits <= TRAITS[target].digits
    is_number = source.kind in "biuf" or source in FLOATS or source.type.__module__ == "ml_dtypes"
    return is_number and np.can_cast(source, target, "safe")


def argument_problems(names: list[str], count: int, given: list[str]) -> list[str]:
    """Why `count` arrays by position, and those `given` by name, are not one for each input."""
    problems = [f"{count} arrays were given"] if count > len(names) else []
    problems += [f"{name!r} is given twice" for name in names[:count] if name in given]
    problems += [f"{name!r} is not an input" for name in given if name not in names]
    return problems + [f"{name!r} is missing" for name in names[count:] if name not in given]


def input_array(source: Any, dtype: DType, name: str) -> NDArray:
    """An ndarray that converts to `dtype` with no loss. It shares the memory of a source that has any."""
    if type(source) in (bool, int, float) or isinstance(source, (list, tuple, range)):
        return _from_python(source, dtype, name)
    if isinstance(source, Mapping):
        raise DTypeError(f"input {name} needs an array, not a {type(source).__name__}; {BY_NAME_ADVICE}")
    array = _view(source, name)
    if keeps_every_value(array.dtype, dtype):
        return array
    if isinstance(source, np.ndarray) or array.dtype.kind in "biufc":
        raise DTypeError(f"input {name} was declared {dtype} but is {array.dtype}; convert it with astype(np.{dtype})")
    raise DTypeError(f"input {name} needs an array of {dtype}, not {type(source).__name__}")


def output_array(source: Any, dtype: DType, name: str) -> NDArray:
    if not isinstance(source, np.ndarray) and not hasattr(source, "__dlpack__"):
        raise DTypeError(f"output {name} needs an array to write into, not {type(source).__name__}")
    array = _view(source, name)
    if array.dtype.newbyteorder("=") != dtype:
        raise DTypeError(f"output {name} is {dtype}, but its array is {array.dtype}")
    if not array.flags.writeable:
        raise ShapeError(f"the array for output {name} is read-only")
    return array


def _view(source: Any, name: str) -> NDArray:
    try:
        return plain_array(source)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise DTypeError(f"the {type(source).__name__} given for {name} cannot be used: {error}") from error


def _from_python(source: Any, dtype: DType, name: str) -> NDArray:
    try:
        natural = np.asarray(source)
    except ValueError as error:
        raise ShapeError(f"input {name} is not rectangular: {error}") from None
    whole = natural.dtype.kind in "biu" or all(isinstance(x, (int, np.integer)) for x in np.array(source, object).flat)
    if not whole and (natural.dtype.kind != "f" or dtype not in FLOATS):
        raise DTypeError(f"input {name} was declared {dtype}, but holds {natural.dtype} values")
    if dtype.kind in "biu" and natural.size:
        exact = natural if natural.dtype.kind in "biu" else np.array(source, object)
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if int(exact.min()) < low or int(exact.max()) > high:
            raise DTypeError(f"input {name} holds an integer that does not fit its dtype, {dtype}")
        return exact.astype(dtype)
    try:
        with np.errstate(over="ignore"):
            return natural.astype(dtype)
    except OverflowError:
        raise DTypeError(f"input {name} holds an integer too large for any float") from None


def write_changes(target: NDArray, before: NDArray, after: NDArray) -> None:
    """Writes only the elements whose bits differ between two copies of the target."""
    bits = UNSIGNED[after.itemsize]
    np.copyto(target, after, where=before.view(bits) != after.view(bits))
