"""Ops by NumPy's name. `xruntime.ops` fills the table; operators, methods and NumPy's protocols read it."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from xruntime.errors import UnsupportedError

OPS: dict[str, Callable[..., Any]] = {}
# Ours are named after another library's function, and NumPy's function of that name does something else.
NOT_NUMPYS = frozenset({"resize"})


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    op = OPS.get(name)
    if op is None or name in NOT_NUMPYS:
        raise UnsupportedError(
            f"np.{name} is not supported on tensors; write it with the ops in docs/ops.md, "
            "or call it on the arrays before or after the run"
        )
    return op(*args, **kwargs)


def call_ufunc(_operand: Any, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    """`__array_ufunc__`. `np.add(...)` is the op "add", and `np.add.reduce(...)` the op "add.reduce"."""
    if "out" in kwargs and len(kwargs["out"]) == 1:
        (kwargs["out"],) = kwargs["out"]
    return call(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}", *args, **kwargs)


def call_function(_operand: Any, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
    """`__array_function__`. `np.linalg.norm` is the op "linalg.norm"."""
    path = f"{function.__module__}.{function.__name__}"
    args, kwargs = first_by_position(function, args, kwargs)
    return call(path.removeprefix("numpy."), *args, **kwargs)


def first_by_position(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Makes a NumPy function's first argument positional, since our op may have another name for it."""
    if not args:
        with contextlib.suppress(ValueError, KeyError, StopIteration):
            first = next(iter(inspect.signature(function).parameters))
            return (kwargs[first],), {name: value for name, value in kwargs.items() if name != first}
    return args, kwargs


def call_operator(name: str, *operands: Any) -> Any:
    """A Python operator. If all operands are weak, as Python numbers are, so is the result."""
    result = OPS[name](*operands)
    if all(type(x) in (bool, int, float) or getattr(x, "weak", False) is True for x in operands):
        return tuple(map(OPS["weaken"], result)) if name == "divmod" else OPS["weaken"](result)
    return result
