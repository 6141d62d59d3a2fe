"""Stand-ins for the objects, containers, modules and functions that reach traced code from outside.

A proxy can be read and called, and nothing else. A read is allowed only where it runs no code, or only a plain function
of the user's, which is then traced too. It becomes a guard that makes the same read on every call.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NoReturn, Protocol

import numpy as np

from xruntime.engine import Engine
from xruntime.graph.op import Op
from xruntime.splitting.operands import FIELD_TYPES
from xruntime.tracing.arrays import Traced
from xruntime.tracing.bytecode import is_loading_callee
from xruntime.tracing.integers import TracedSize
from xruntime.tracing.kinds import is_users_function
from xruntime.tracing.state import READ_COST, TraceState

_MISSING = object()
_FIXED_PACKAGES = {"numpy", "xruntime", "math", "operator", "functools", "itertools"}  # read with no guard
_PLAIN_LOOKUPS = [kind.__getattribute__ for kind in (object, type, tuple, list, dict, SimpleNamespace, ModuleType)]
_PLAIN_STORES = (object.__setattr__, SimpleNamespace.__setattr__, ModuleType.__setattr__)
_CONTAINER_METHODS = {"get", "keys", "values", "items", "copy", "index", "count"}
_UFUNC_METHODS = {"reduce", "accumulate", "reduceat", "outer", "at"}
_BINARY = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
_UNPAIRED = "len iter next reversed contains getitem bool int float index neg pos abs invert eq ne lt le gt ge hash "
_UNPAIRED += "str repr format"
# A NumPy scalar would convert a list's proxy to an array, where `*` repeats a real list. This priority makes it defer.
_ABOVE_SCALARS = -1.0
_OPERATORS = {f"__{name}__": getattr(operator, f"__{name}__") for name in f"{_BINARY} eq ne lt le gt ge".split()}
_OPERATORS |= {f"__r{name}__": lambda a, b, name=name: _OPERATORS[f"__{name}__"](b, a) for name in _BINARY.split()}


class Reader(Protocol):
    """What a stand-in needs of the trace's captures."""

    trace: TraceState

    def stand_in(self, thing: Any, register: int, name: str, *, argument: bool = ..., called: bool = ...) -> Any: ...
    def call(self, callee: Capture, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...
    def note_identity_test(self) -> None: ...


def class_member(kind: type, name: str, after: type | None = None) -> Any:
    bases = kind.__mro__ if after is None else kind.__mro__[kind.__mro__.index(after) + 1 :]
    return next((vars(base)[name] for base in bases if name in vars(base)), _MISSING)


def _is_stored(member: Any) -> bool:
    """Whether reading this member of a class runs no code."""
    return not hasattr(type(member), "__get__") or isinstance(member, FIELD_TYPES) or _is_method(member)


def _is_method(member: Any) -> bool:
    function = member.__func__ if type(member) in (staticmethod, classmethod) else member
    return type(function) is FunctionType or issubclass(type(function), Engine)


class Capture:
    """A thing from outside, and the register in which the probes find it. It does its proxy's work."""

    def __init__(self, reader: Reader, real: Any, register: int, name: str, *, argument: bool = False) -> None:
        self.reader, self.trace, self.probes = reader, reader.trace, reader.trace.probes
        self.real, self.register, self.name, self.argument = real, register, name, argument
        self.proxy: Any = object.__new__(Proxy)
        object.__setattr__(self.proxy, "capture", self)

    def refuse(self, what: str) -> NoReturn:
        raise self.trace.refuse(f"{what} {self.name} ({type(self.real).__name__}) has to run as Python")

    def attribute(self, name: str) -> Any:
        real, kind, name = self.real, type(self.real), sys.intern(name)
        if name == "__class__":  # for `isinstance`
            return kind
        if name == "__array_priority__" and kind is list:
            return _ABOVE_SCALARS
        if kind is ModuleType:
            return self._module_attribute(name)
        if issubclass(kind, (np.ufunc, Op)) and name in _UFUNC_METHODS:
            return functools.partial(self.trace.call, getattr(real, name)) if kind is np.ufunc else getattr(real, name)
        if kind in (list, dict, set) and hasattr(kind, name):
            return (
                functools.partial(self._read, name)
                if name in _CONTAINER_METHODS
                else self.refuse(f"calling .{name} of")
            )
        member = class_member(kind, name)
        if issubclass(kind, type) and member is _MISSING:
            member = class_member(real, name)
        elif type(member) is property and is_users_function(member.fget):
            return self._method(name, member.fget)()
        is_plain = class_member(kind, "__getattribute__") in _PLAIN_LOOKUPS
        is_own = is_plain and not hasattr(type(member), "__set__") and name in self._own_attributes()
        if not is_plain or not (is_own or _is_stored(member) or name == "__name__"):
            self.refuse(f"reading .{name} of")
        if member is _MISSING and not is_own and class_member(kind, "__getattr__") is not _MISSING:
            self.refuse(f"reading .{name} of")
        if not hasattr(real, name):
            self.probes.add("is", self.probes.add("call", self.register, _has(name)), False)
        if is_users_function(member) and not is_own and not issubclass(kind, type):
            if class_member(kind, "__dict__") is not _MISSING:
                self.probes.add("absent", self.probes.add("attr", self.register, "__dict__"), name)
            return self._method(name, member)
        return self._member("attr", name, getattr(real, name), f"{self.name}.{name}")

    def inherited(self, after: type, name: str) -> Any:
        """`super().name`."""
        bases = type(self.real).__mro__
        for base in bases[bases.index(after) + 1 :] if after in bases else ():
            if is_users_function(vars(base).get(name)):
                return self._method(name, vars(base)[name], base)
            if name in vars(base):
                break
            self.probes.add("absent", self.probes.add("attr", self.probes.root(base), "__dict__"), name)
        self.refuse(f"super().{name} of")

    def store(self, op: str, key: Any, value: Any) -> None:
        """Allows only the end of `self.total += x`, which puts back the array that it has written to."""
        kind = type(self.real)
        if op == "attr":
            is_plain = class_member(kind, "__setattr__") in _PLAIN_STORES and not issubclass(kind, tuple)
            is_plain = is_plain and (key in self._own_attributes() or isinstance(class_member(kind, key), FIELD_TYPES))
        else:
            is_plain = kind in (list, dict) and type(key) is not slice
        if is_plain and type(value) is Traced and not value.scalar and value.register is not None:  # noqa: SIM102
            if value is (self.attribute(key) if op == "attr" else self._read("__getitem__", key)):
                return
        self.refuse(f"assigning to .{key} of" if op == "attr" else "assigning to an item of")

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """What an operator or a built-in function does with it."""
        member = class_member(type(self.real), name)
        if is_users_function(member):
            return self._method(name, member)(*args, **kwargs)
        if type(self.real) in (list, dict, set) or (issubclass(type(self.real), tuple) and name in vars(tuple)):
            return self._read(name, *args)
        if name == "__bool__" and member is _MISSING:
            return class_member(type(self.real), "__len__") is _MISSING or bool(self.special("__len__"))
        if name in ("__eq__", "__ne__", "__hash__") and class_member(type(self.real), "__eq__") is object.__eq__:
            self.reader.note_identity_test()
            return member(self.proxy, *args) if member is vars(object)[name] else self.refuse(f"calling .{name} of")
        self.refuse(f"calling .{name} of")

    def members(self) -> Any:
        """A built-in container with stand-ins for all the same members."""
        real, probes = self.real, self.probes
        if type(real) is set:
            if not all(type(member) is str for member in real):
                self.refuse("reading")
            probes.add("equal", probes.add("call", self.register, tuple), tuple(real))
            return real.copy()
        probes.add("len", self.register, len(real))
        self.trace.spend(READ_COST * len(real))
        if type(real) is not dict:
            return (list if type(real) is list else tuple)(map(self._item, range(len(real))))
        probes.add("keys", self.register, tuple(real))
        return {self._key(key): self._item(key) for key in list(real)}

    def _own_attributes(self) -> Any:
        kind = type(self.real)
        return () if issubclass(kind, type) or not kind.__dictoffset__ else vars(self.real)

    def _module_attribute(self, name: str) -> Any:
        members = vars(self.real)
        if name not in members:
            self.probes.add("absent", self.probes.root(members), name)
            if "__getattr__" in members:
                self.refuse(f"reading .{name} of")
            raise AttributeError(f"module {self.real.__name__!r} has no attribute {name!r}")
        is_fixed = self.real.__name__.partition(".")[0] in _FIXED_PACKAGES
        probes, thing = self.probes, members[name]
        register = probes.root(thing) if is_fixed else probes.add("item", probes.root(members), name)
        return self.reader.stand_in(thing, register, f"{self.real.__name__}.{name}", called=is_loading_callee())

    def _method(self, name: str, function: Any, owner: type | None = None) -> MethodType:
        owner = owner or type(self.real)
        self.probes.add("is", self.probes.add("attr", self.probes.root(owner), name), class_member(owner, name))
        return MethodType(self.reader.stand_in(function, self.probes.root(function), name), self.proxy)

    def _member(self, op: str, key: Any, thing: Any, name: str) -> Any:
        register = self.probes.add(op, self.register, key)
        if op == "attr":
            return self.reader.stand_in(thing, register, name, called=is_loading_callee())
        return self.reader.stand_in(thing, register, name, argument=self.argument)

    def _item(self, key: Any) -> Any:
        return self._member("item", key, self.real[key], f"{self.name}[{key!r}]")

    def _key(self, key: Any) -> Any:
        """A real key, whose hash and equality run none of the user's code."""
        if type(key) is tuple:
            return tuple(map(self._key, key))
        if type(key) is Traced:
            return key.concrete("a key of a dict", "index an array with it")
        if type(key) is TracedSize:
            return key.plain_type(key)
        if type(key) is Proxy or self.reader.stand_in(key, self.probes.root(key), "a key") is not key:
            self.refuse("using an object as a key of")
        return key

    def _contains(self, key: Any) -> bool:
        self.probes.add("item" if key in self.real else "absent", self.register, key)
        return key in self.real

    def _read(self, name: str, /, *args: Any) -> Any:
        """A method of a container that leaves it as it is. Only the members that it needs are guarded."""
        real = self.real
        if name in ("__len__", "__bool__"):
            self.probes.add("len", self.register, len(real))
            return len(real) if name == "__len__" else len(real) > 0
        if type(real) is dict and name in ("__getitem__", "get", "__contains__"):
            present = self._contains(key := self._key(args[0]))
            if name == "__contains__":
                return present
            return self._item(key) if present or name == "__getitem__" else (*args, None)[1]
        if type(real) is list and name == "__getitem__" and type(args[0]) is not slice:
            index = operator.index(args[0])
            return self._item(index if 0 <= index < len(real) else range(self._read("__len__"))[index])
        members = self.members()
        others = [other.members() if (other := capture_of(x)) and type(other.real) is type(real) else x for x in args]
        if args and isinstance(args[0], np.generic) and name in _OPERATORS:
            return _OPERATORS[name](members, args[0])
        if name == "__radd__" and type(others[0]) is type(members):
            return others[0] + members
        method = getattr(members, name, None)
        return method(*others) if method else NotImplemented if args else self.refuse(f"calling .{name} of")


@functools.lru_cache(maxsize=256)
def _has(name: str) -> Callable[[Any], bool]:
    return lambda thing: hasattr(thing, name)


class Proxy:
    """Passes for its object in `isinstance`, yet is no subclass, so that no C code can read around it."""

    __slots__ = ("capture",)

    def __getattribute__(self, name: str) -> Any:
        return _capture(self).attribute(name)

    def __setattr__(self, name: str, value: Any) -> None:
        _capture(self).store("attr", name, value)

    def __setitem__(self, key: Any, value: Any) -> None:
        _capture(self).store("item", key, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _capture(self).reader.call(_capture(self), args, kwargs)


def _capture(proxy: Proxy) -> Capture:
    return object.__getattribute__(proxy, "capture")


def capture_of(thing: Any) -> Capture | None:
    return _capture(thing) if type(thing) is Proxy else None


def _add_special_methods() -> None:
    def forwarded(name: str) -> Callable[..., Any]:
        return lambda self, /, *args: _capture(self).special(name, *args)

    def refused(what: str) -> Callable[..., Any]:
        return lambda self, /, *args: _capture(self).refuse(what)

    for name in _UNPAIRED.split() + [side + name for name in _BINARY.split() for side in ("", "r")]:
        setattr(Proxy, f"__{name}__", forwarded(f"__{name}__"))
    for name in ("delattr", "delitem", *[f"i{name}" for name in _BINARY.split()]):
        setattr(Proxy, f"__{name}__", refused("changing"))
    for name in ("enter", "exit"):
        setattr(Proxy, f"__{name}__", refused("`with` on"))


_add_special_methods()


class Super:
    """`super()` in a method whose `self` is a proxy."""

    def __init__(self, after: type, capture: Capture) -> None:
        self.inherited = functools.partial(capture.inherited, after)

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "inherited")(name)
