"""Stand-ins for modules, objects and containers. Each read becomes a guard, and each write goes through."""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from xruntime.tracing.bytecode import Use, current_use, is_loading, is_result_discarded, is_text_used
from xruntime.tracing.kinds import RANDOM_ADVICE, guard_members, has_fixed_attributes, is_library, is_random, module_of
from xruntime.tracing.scopes import is_counter

if TYPE_CHECKING:
    from xruntime.tracing.captures import Captures

_MISSING = object()
_MAPPINGS = (dict, MappingProxyType)
_SEQUENCES = (list, collections.deque)
_BY_VALUE = (set, bytearray)
_MUTATORS = {"append", "appendleft", "extend", "extendleft", "insert", "remove", "pop", "popleft", "popitem", "clear"}
_MUTATORS |= {"update", "setdefault", "add", "discard", "sort", "reverse", "rotate", "move_to_end"}
_MUTATORS |= {"difference_update", "intersection_update", "symmetric_difference_update"}
_MUTATORS |= {"__setitem__", "__delitem__", "__iadd__", "__imul__", "__ior__", "__iand__", "__isub__", "__ixor__"}
_BINARY = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
_UNPAIRED = "call len iter next reversed contains getitem setitem delitem bool int float index neg pos abs invert "
_UNPAIRED += "eq ne lt le gt ge hash enter exit"
_SPECIAL = _UNPAIRED.split() + [side + name for name in _BINARY.split() for side in ("", "r", "i")]


def class_member(kind: type, name: str, after: type | None = None) -> Any:
    bases = kind.__mro__ if after is None else kind.__mro__[kind.__mro__.index(after) + 1 :]
    return next((vars(base)[name] for base in bases if name in vars(base)), _MISSING)


class Tracker:
    """Does a proxy's work, so that the proxy itself has no names that could hide the object's."""

    def __init__(self, captures: Captures, real: Any, register: int, name: str, *, argument: bool) -> None:
        self.captures, self.probes, self.real = captures, captures.probes, real
        self.register, self.name, self.argument = register, name, argument
        kind: type = type(real)
        self.proxy: Any = object.__new__(_proxy_type(kind))
        object.__setattr__(self.proxy, "tracker", self)

    def attribute(self, name: str) -> Any:
        real, name = self.real, sys.intern(name)
        if name == "__class__":  # which `isinstance` asks for too
            return self.kind() if is_loading(name) else type(real)
        if isinstance(real, ModuleType) and has_fixed_attributes(real):
            return self.captures.builtin(getattr(real, name), current_use())
        if name in ("__array_interface__", "__array_struct__"):
            raise AttributeError(name)
        if name == "__dataclass_fields__":
            return real.__dataclass_fields__
        own = getattr(real, "__dict__", None)
        member = _MISSING if isinstance(real, (type, ModuleType)) else class_member(type(real), name)
        if isinstance(member, property) or (_is_method(member) and (own is None or name not in own)):
            if not is_library(module_of(type(real))) and not isinstance(member, property) and own is not None:
                self.probes.add("absent", self.probes.add("attr", self.register, "__dict__"), name)
            return self.bind(type(real), name, member)
        if not hasattr(real, name):
            self.probes.add("is", self.probes.add("call", self.register, _has(name)), False)
        return self._member("attr", name, getattr(real, name), f"{self.name}.{name}")

    def kind(self) -> Any:
        """The object's class, as a capture in its own right."""
        kind = type(self.real)
        return self.captures.stand_in(kind, self.probes.root(kind), kind.__name__, current_use())

    def bind(self, kind: type, name: str, member: Any) -> Any:
        """A method or a property that the class has."""
        if is_random(self.real) or name == "rvs":
            raise self.captures.trace.refuse(RANDOM_ADVICE)
        function = member.fget if isinstance(member, property) else member
        if not isinstance(function, FunctionType):
            if isinstance(member, property):
                return self._member("attr", name, getattr(self.real, name), f"{self.name}.{name}")
            return functools.partial(self._call_native, name, member)
        if not is_library(module_of(function)):
            self.probes.add("is", self.probes.add("attr", self.probes.root(kind), name), member)
        elif not isinstance(member, property):
            return functools.partial(self._call_library, function)
        method = MethodType(self.captures.scopes.copy(function), self.proxy)
        return method() if isinstance(member, property) else method

    def set_attribute(self, name: str, value: Any, after: type | None = None) -> None:
        setter, member = class_member(type(self.real), "__setattr__", after), class_member(type(self.real), name)
        if isinstance(member, property) and isinstance(member.fset, FunctionType):
            self.captures.scopes.copy(member.fset)(self.proxy, value)
            return
        if self._holds_already("attr", name, value):
            return
        setter(self.real, name, self.captures.export_assigned(value))
        self._store(name, value)

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__call__" and isinstance(self.real, (type, FunctionType)):
            return self.captures.stand_in(self.real, self.register, self.name, Use.CALL)(*args, **kwargs)
        return self.bind(type(self.real), name, class_member(type(self.real), name))(*args, **kwargs)

    def snapshot(self) -> Any:
        """A built-in container with the same members, all of them guarded."""
        real, probes = self.real, self.probes
        self._read_whole()
        if isinstance(real, _BY_VALUE):
            plain = set if isinstance(real, set) else bytearray
            probes.add("equal", self.register, type(real)(real))
            if isinstance(real, set):
                guard_members(probes, real, self.register)
            return plain(real)
        if isinstance(real, _MAPPINGS):
            # An OrderedDict keeps an order of its own.
            listed = self.register if type(real) is dict else probes.add("call", self.register, dict)
            probes.add("keys", listed, tuple(real))
            return {self.captures.key(key): self._item(key) for key in list(real)}
        probes.add("len", self.register, len(real))
        items = [self._item(index) for index in range(len(real))]
        return items if isinstance(real, list) else collections.deque(items, real.maxlen)

    def converted(self, convert: Callable[[Any], Any]) -> Any:
        """The result of a function of the object, worked out again on every call."""
        self._read_whole()
        register = self.probes.add("call", self.register, convert)
        return self.captures.stand_in(convert(self.real), register, self.name, argument=True)

    def _member(self, op: str, key: Any, value: Any, name: str) -> Any:
        captures, place, use = self.captures, (id(self.real), key), current_use()
        is_data = self.argument and op == "item"
        if place not in captures.stored and is_counter(value, use) and not is_data:
            captures.counters.add(place)
            return value
        captures.single_use |= place in captures.counters and use is not Use.UPDATE
        if place in captures.stored:
            return captures.stored[place]
        register = self.probes.add(op, self.register, key)
        return captures.stand_in(value, register, name, use, argument=is_data)

    def _store(self, key: Any, value: Any) -> None:
        self.captures.stored[id(self.real), key] = value

    def _item(self, key: Any) -> Any:
        if id(self.real) in self.captures.reshaped:
            self._read_whole()
            return self.captures.stand_in(self.real[key], self.probes.root(self.real[key]), self.name)
        if isinstance(self.real, _MAPPINGS) and type(self.real) is not dict and key in self.real:
            self._contains(key)  # so that the probe adds nothing to a defaultdict
        try:
            value = _native(self.real, "__getitem__")(self.real, key)
        except LookupError:
            self._contains(key) if isinstance(self.real, _MAPPINGS) else self._length()
            raise
        if type(self.real).__getitem__ is not _native(self.real, "__getitem__"):
            fetch = functools.partial(_native_item, key)
            return self.captures.stand_in(value, self.probes.add("call", self.register, fetch), self.name)
        return self._member("item", key, value, f"{self.name}[{key!r}]")

    def _contains(self, key: Any) -> bool:
        if id(self.real) in self.captures.reshaped:
            self._read_whole()
        present = key in self.real
        if not present:
            self.probes.add("absent", self.register, key)
        elif type(self.real) is dict:
            self.probes.add("item", self.register, key)
        else:
            self.probes.add("is", self.probes.add("call", self.register, _holds(key)), True)
        return present

    def _length(self) -> int:
        self._read_whole()
        self.probes.add("len", self.register, len(self.real))
        return len(self.real)

    def _read_whole(self) -> None:
        self.captures.single_use |= id(self.real) in self.captures.reshaped

    def _call_library(self, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        if is_result_discarded() or function.__name__ in ("__enter__", "__exit__"):
            self.captures.reshaped.add(id(self.real))
            return self._side_effect(function, args, kwargs)
        is_numeric = module_of(function).startswith("scipy")
        if is_numeric and all(type(x) in (int, float, str, bool) for x in (*args, *kwargs.values())):
            return self.converted(lambda real: function(real, *args, **kwargs))
        return self.captures.scopes.copy(function)(self.proxy, *args, **kwargs)

    def _side_effect(self, method: Any, args: Any, kwargs: Any) -> Any:
        export = self.captures.export
        result = method(self.real, *export(args), **export(kwargs))
        return self.proxy if result is self.real else result

    def _call_native(self, name: str, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        real = self.real
        if name in ("__eq__", "__ne__", "__hash__") and method is getattr(object, name):
            self.captures.compares_identity = True
            self.probes.add("is", self.register, real)
            return method(real, *map(self.captures.original, args))
        if name in ("__getattribute__", "__setattr__"):
            return self.attribute(*args) if name == "__getattribute__" else self.set_attribute(*args)
        if isinstance(real, _MAPPINGS + _SEQUENCES + _BY_VALUE):
            return self._mutate(name, method, args, kwargs) if name in _MUTATORS else self._read(name, args, kwargs)
        if is_result_discarded() or name in ("__enter__", "__exit__"):
            return self._side_effect(method, args, kwargs)
        raise self.captures.trace.refuse(
            f"{self.name} is a {type(real).__name__}, and what its {name} gives could change unseen; "
            "call it outside the function, and pass the result in"
        )

    def _read(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name == "__len__":
            return self._length()
        if isinstance(self.real, _MAPPINGS) and name in ("__getitem__", "get", "__contains__"):
            key = self.captures.key(args[0])
            if name == "__getitem__":
                return self._item(key)
            present = self._contains(key)
            return present if name == "__contains__" else self._item(key) if present else (*args, None)[1]
        if isinstance(self.real, _SEQUENCES) and name == "__getitem__" and not isinstance(args[0], slice):
            index = operator.index(args[0])
            return self._item(index + self._length() if -len(self.real) <= index < 0 else index)
        others = [tracker.snapshot() if (tracker := container_tracker(other)) else other for other in args]
        return getattr(self.snapshot(), name)(*others, **kwargs)

    def _holds_already(self, op: str, key: Any, value: Any) -> bool:
        is_assigned = (id(self.real), key) in self.captures.stored
        return not is_assigned and self.captures.is_array_from(value, op, self.register, key)

    def _set_item(self, method: Any, key: Any, value: Any) -> None:
        is_mapping = isinstance(self.real, _MAPPINGS)
        if not is_mapping and -len(self.real) <= key < 0:
            key += len(self.real)
        if self._holds_already("item", key, value):
            return
        self.captures.single_use |= self.argument
        if is_mapping and key not in self.real:
            self.captures.reshaped.add(id(self.real))
        method(self.real, key, self.captures.export_assigned(value))
        self._store(key, value)

    def _mutate(self, name: str, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name == "setdefault" and self._contains(key := self.captures.key(args[0])):
            return self._item(key)
        if name == "__setitem__" and not isinstance(args[0], slice):
            self._set_item(method, self.captures.key(args[0]), args[1])
            return None
        self.captures.single_use |= self.argument  # each caller's container has to change
        self.captures.reshaped.add(id(self.real))
        result = self._side_effect(method, args, kwargs)
        if result is None or result is self.proxy or is_result_discarded():
            return result
        self.captures.single_use = True
        return self.captures.stand_in(result, self.probes.root(result), self.name)


def _is_method(member: Any) -> bool:
    return isinstance(member, (FunctionType, type(list.append), type(list.__len__))) or (
        type(member).__name__ in ("cython_function_or_method", "instancemethod")
    )


def _native(container: Any, name: str) -> Any:
    return next(getattr(kind, name) for kind in _MAPPINGS + _SEQUENCES if isinstance(container, kind))


def _native_item(key: Any, container: Any) -> Any:
    return _native(container, "__getitem__")(container, key)


@functools.lru_cache(maxsize=256)
def _has(name: str) -> Callable[[Any], bool]:
    return lambda thing: hasattr(thing, name)


def _holds(key: Any) -> Callable[[Any], bool]:
    return operator.methodcaller("__contains__", key)


class Proxy:
    """Passes for its object in `isinstance`, yet is no subclass, so that no C code can read around it."""

    __slots__ = ("tracker",)

    def __getattribute__(self, name: str) -> Any:
        return _tracker(self).attribute(name)

    def __setattr__(self, name: str, value: Any) -> None:
        _tracker(self).set_attribute(name, value)

    def __delattr__(self, name: str) -> None:
        _tracker(self).captures.single_use = True
        delattr(_tracker(self).real, name)

    def __repr__(self) -> str:
        tracker = _tracker(self)
        is_guarded = not tracker.captures.trace.closed and is_text_used(sys._getframe(1))
        return tracker.converted(repr) if is_guarded else repr(tracker.real)


def _tracker(proxy: Proxy) -> Tracker:
    return object.__getattribute__(proxy, "tracker")


def tracker_of(thing: Any) -> Tracker | None:
    return _tracker(thing) if issubclass(type(thing), Proxy) else None


def container_tracker(thing: Any) -> Tracker | None:
    tracker = tracker_of(thing)
    return tracker if tracker and isinstance(tracker.real, _MAPPINGS + _SEQUENCES + _BY_VALUE) else None


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: _tracker(self).special(name, *args, **kwargs)


@functools.lru_cache(maxsize=256)
def _proxy_type(kind: type) -> type:
    """Has the special methods that `kind` has, since the interpreter looks for those on the type."""
    names = [f"__{name}__" for name in _SPECIAL]
    members: dict[str, Any] = {
        name: _forward(name) for name in names if class_member(kind, name) not in (None, _MISSING)
    }
    members |= {name: getattr(kind, name) for name in ("__dataclass_fields__", "__match_args__") if hasattr(kind, name)}
    if issubclass(kind, list):
        members["__radd__"] = lambda self, other: other + list(self) if isinstance(other, list) else NotImplemented
    members["__new__"] = lambda cls, *args, **kwargs: kind(*args, **kwargs)  # for `type(x)(...)`
    made = type(kind.__name__, (Proxy,), {"__slots__": (), **members})
    for protocol in (collections.abc.Mapping, collections.abc.Sequence):  # for `match`
        if issubclass(kind, protocol):
            protocol.register(made)
    return made


class Super:
    """`super()` in a method whose `self` is a proxy."""

    def __init__(self, after: type, tracker: Tracker) -> None:
        object.__setattr__(self, "state", (after, tracker))

    def __getattribute__(self, name: str) -> Any:
        after, tracker = object.__getattribute__(self, "state")
        if name == "__setattr__":
            return functools.partial(tracker.set_attribute, after=after)
        bases = type(tracker.real).__mro__
        owner = next((base for base in bases[bases.index(after) + 1 :] if name in vars(base)), None)
        member = vars(owner)[name] if owner else None
        if owner and (isinstance(member, property) or _is_method(member)):
            return tracker.bind(owner, name, member)
        return tracker.converted(lambda real: getattr(super(after, real), name))
