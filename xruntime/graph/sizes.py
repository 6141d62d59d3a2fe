"""Symbolic sizes: integer expressions over the inputs' sizes, and guards on them.

A `Size` acts like an int. Arithmetic and comparisons build expressions, which a `SizeTable` interns in a normal form,
so that `2 * n` and `n + n` are one object. Each also has a hint: its value in the call at hand, if there is one.

`bool()`, `int()` and `hash()` return the answer for the hint, and record a guard: the plan then serves only the calls
that give the same answer. So `if n > 2` is always right, but may cost another plan. Code that must add no guard
compares `key`s. Once a guard shows that a size equals a number or an older size, `resolve` gives that instead.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from xruntime.errors import ShapeError, SizeDivisionError, SizeOverflowError, UndeterminedError
from xruntime.graph import registry

# What a call supplies: an axis's length or stride, or an element of a small input. The arguments of such a size are
# the index of an input or output, and the axis or flat position.
LEAVES = ("dim", "stride", "element")
_MOST_TERMS = 16  # a longer sum or product is not expanded again, or repeated squaring would take exponential time

_EVALUATE: dict[str, Callable[..., int]] = {
    "sum": lambda constant, *pairs: constant + sum(map(operator.mul, pairs[::2], pairs[1::2])),
    "product": lambda *factors: math.prod(factors),
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
    "eq": operator.eq,
    "lt": operator.lt,
    "select": lambda condition, a, b: a if condition else b,
    "float_bits": lambda a, itemsize: int(np.array(a, f"f{itemsize}").view(f"i{itemsize}")),
    "broadcast": lambda *dims: next((d for d in dims if d != 1), 1),
}


class SizeTable:
    """Interns sizes, and collects the guards on them.

    A subgraph has one while it is built, and each replay has its own. Only a replay for a call is `lowering`.
    """

    def __init__(self, *, lowering: bool = False, graph: Any = None) -> None:
        self.lowering = lowering  # whether `assume` may add guards; without it, the result must suit all sizes
        self.graph = graph
        self.unknowns = 0
        self.guards: list[tuple[Size, int]] = []
        self.size_type = Size  # a front end may show its users a subclass
        self.products: dict[tuple[Any, ...], Dim] = {}  # a cache for `product`, which is asked thousands of times
        self.results: dict[tuple[Any, ...], Dim] = {}  # of operators, until a guard may make them simpler
        self._sizes: dict[tuple[Any, ...], Size] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Oldest first, so that pickle meets no size before its arguments.
        return {
            "_sizes": self._sizes,
            "guards": self.guards,
            "lowering": self.lowering,
            "graph": None,
            "unknowns": self.unknowns,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, size_type=Size, products={}, results={})

    def leaf(self, op: str, external: int, position: int, hint: int | None = None) -> Dim:
        return self._intern(op, (external, position), hint, natural=op == "dim")

    def leaves(self) -> list[Size]:
        return [size for size in self._sizes.values() if size.op in LEAVES]

    def unknown_index(self) -> int:
        """For the leaves of a tensor that only a run will make. It is negative, and so is no input's."""
        self.unknowns += 1
        return -self.unknowns

    def make(self, op: str, *args: Dim, natural: bool = False) -> Dim:
        hints = [hint(arg) for arg in args]
        return self._intern(op, args, None if None in hints else _EVALUATE[op](*hints), natural=natural)

    def _intern(self, op: str, args: tuple[Dim, ...], value: int | None, *, natural: bool) -> Dim:
        name = (op, *[arg.key if isinstance(arg, Size) else arg for arg in args])
        size = self._sizes.get(name)
        if size is None:
            if value is not None and not -(2**63) <= value < 2**63:
                raise SizeOverflowError(f"the size {value} does not fit in 64 bits")
            size = self._sizes[name] = self.size_type(self, len(self._sizes), op, args, value, natural)
        return resolve(size)

    def guard(self, size: Size) -> int:
        """The size's hint. The plan will serve only calls in which the size has this value."""
        if size.hint is None:
            raise UndeterminedError(
                f"the size {size} has no value until the subgraph runs; "
                "write x.shape[0] for len(x), and give sizes to xruntime's ops, such as xrt.arange and xrt.zeros"
            )
        self.guards.append((size, int(size.hint)))
        self.results.clear()
        size.same_as = size.hint
        if size.op == "eq" and size.hint:
            older, newer = sorted(map(resolve, size.args), key=lambda d: d.key if isinstance(d, Size) else (-1,))
            if isinstance(newer, Size) and newer is not older:
                newer.same_as = older
        return size.hint


def _binary(name: str, symbolic: Callable[[Any, Any], Any] | None, *, swap: bool = False) -> Any:
    """An operator of `Size`. With an int or a size it gives a size. With a float or a NumPy operand it calls an op."""
    compares = name.endswith("equal") or name in ("less", "greater")

    def method(self: Size, other: Any) -> Any:
        is_int = type(other) is int
        if symbolic and (is_int or isinstance(other, (int, Size)) or (compares and isinstance(other, np.integer))):
            a = self if self.same_as is None else resolve(self)
            b = other if is_int else resolve(other) if isinstance(other, (bool, Size)) else int(other)
            if not isinstance(a, Size):
                return symbolic(b, a) if swap else symbolic(a, b)
            question = (method, a.key, b if is_int else key(b), type(b))
            result = a.table.results.get(question)
            if result is None and isinstance(result := symbolic(b, a) if swap else symbolic(a, b), (Size, int)):
                a.table.results[question] = result
            return result
        if isinstance(other, (int, float, Size, np.generic, np.ndarray)):
            return registry.call_operator(name, *((other, self) if swap else (self, other)))
        return NotImplemented

    return method


def _both_ways(name: str, symbolic: Callable[[Any, Any], Any] | None) -> tuple[Any, Any]:
    return _binary(name, symbolic), _binary(name, symbolic, swap=True)


class Size:
    """An integer that may change from call to call."""

    __slots__ = ("args", "hint", "is_truth", "key", "natural", "op", "same_as", "table")
    weak = True  # as an operand of an op, it is promoted like a Python int

    def __init__(
        self, table: SizeTable, index: int, op: str, args: tuple[Dim, ...], hint: int | None, natural: bool
    ) -> None:
        self.table, self.key, self.op, self.args = table, (index,), op, args
        self.hint = hint  # the value in the call at hand, if there is one
        self.natural = natural  # known not to be negative
        self.same_as: Dim | None = None  # what a guard has shown it to equal
        # Whether it is a bool, such as `n < 3`. `min` and `max` of bools are their `and` and `or`.
        self.is_truth: bool = op in ("eq", "lt") or (op in ("min", "max") and all(map(_is_truth, args)))

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in ("table", *self.__slots__)}

    def __index__(self) -> int:
        size = resolve(self)
        return int(self.table.guard(size) if isinstance(size, Size) else size)

    def __bool__(self) -> bool:
        size = resolve(self)
        if not isinstance(size, Size):
            return bool(size)
        if size.op == "eq" and _is_truth(size.args[0]) and key(size.args[1]) in (0, 1):
            return bool(size.args[0]) == key(size.args[1])  # a guard on that itself may show two sizes to be equal
        return bool(self.table.guard(size)) if size.is_truth else not equal(size, 0)

    def __hash__(self) -> int:
        return hash(int(self))

    def __float__(self) -> float:
        return float(int(self))

    def __repr__(self) -> str:
        if self.hint is not None:
            return str(self.hint)
        if self.op in LEAVES and self.args[0] < 0:
            return "<from data>"
        return f"input{self.args[0]}.{self.op}[{self.args[1]}]" if self.op in LEAVES else f"<{self.op} of sizes>"

    def __neg__(self) -> Any:
        return _multiply(resolve(self), -1)

    def __pos__(self) -> Any:
        return self + 0 if self.is_truth else self

    def __abs__(self) -> Any:
        return maximum(self, -self)

    def __invert__(self) -> Any:
        return -self - 1

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __round__(self, digits: int | None = None) -> Any:
        return +self if not digits or digits > 0 else round(int(self), digits)

    __floor__ = __ceil__ = __trunc__ = __pos__
    __add__, __radd__ = _both_ways("add", lambda a, b: _add(a, b, 1))
    __sub__, __rsub__ = _both_ways("subtract", lambda a, b: _add(a, b, -1))
    __mul__, __rmul__ = _both_ways("multiply", lambda a, b: _multiply(a, b))
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide", lambda a, b: _divide("floordiv", a, b))
    __mod__, __rmod__ = _both_ways("remainder", lambda a, b: _divide("mod", a, b))
    __truediv__, __rtruediv__ = _both_ways("divide", None)
    __pow__, __rpow__ = _both_ways("power", lambda a, b: _power(a, int(b)))
    __lshift__, __rlshift__ = _both_ways("left_shift", lambda a, b: a * (1 << int(b)))
    __rshift__, __rrshift__ = _both_ways("right_shift", lambda a, b: a // (1 << int(b)))
    __and__, __rand__ = _both_ways("bitwise_and", lambda a, b: _logic(minimum, operator.and_, a, b))
    __or__, __ror__ = _both_ways("bitwise_or", lambda a, b: _logic(maximum, operator.or_, a, b))
    __xor__, __rxor__ = _both_ways("bitwise_xor", lambda a, b: _logic(operator.ne, operator.xor, a, b))
    __eq__ = _binary("equal", lambda a, b: equal(a, b))
    __ne__ = _binary("not_equal", lambda a, b: equal(equal(a, b), 0))
    __lt__ = _binary("less", lambda a, b: less(a, b))
    __gt__ = _binary("greater", lambda a, b: less(b, a))
    __le__ = _binary("less_equal", lambda a, b: equal(less(b, a), 0))
    __ge__ = _binary("greater_equal", lambda a, b: equal(less(a, b), 0))
    __array_ufunc__ = registry.call_ufunc
    __array_function__ = registry.call_function


Dim = int | Size
Shape = tuple[Dim, ...]


def resolve(dim: Dim) -> Dim:
    """The simplest thing that guards have shown `dim` to equal."""
    while type(dim) is not int and isinstance(dim, Size) and dim.same_as is not None:
        dim = dim.same_as
    return dim


def key(dim: Dim) -> int | tuple[int]:
    """Equal for two sizes of a table that are known to be equal; the value itself if that is known."""
    while type(dim) is not int and isinstance(dim, Size):  # a failing `isinstance` is slow, and this is hot
        if dim.same_as is None:
            return dim.key
        dim = dim.same_as
    return dim


def keys(dims: Iterable[Dim]) -> tuple[int | tuple[int], ...]:
    return tuple([dim if type(dim) is int else key(dim) for dim in dims])


def hint(dim: Dim) -> int | None:
    return dim.hint if isinstance(dim, Size) else dim


def _is_truth(dim: Dim) -> bool:
    return dim.is_truth if isinstance(dim, Size) else dim in (0, 1)


def _is_natural(dim: Dim) -> bool:
    return dim.natural if isinstance(dim, Size) else dim >= 0


def _make(op: str, *args: Dim, natural: bool = False) -> Dim:
    for arg in args:
        if isinstance(arg, Size):
            return arg.table.make(op, *args, natural=natural)
    return _EVALUATE[op](*args)


def _terms(dim: Dim) -> tuple[int, list[tuple[int, Size]]]:
    """`dim` as a constant plus multiples of terms."""
    if not isinstance(dim, Size):
        return dim, []
    if dim.op != "sum" or len(dim.args) > 2 * _MOST_TERMS:
        return 0, [(1, dim)]
    args: Any = dim.args
    return args[0], list(zip(args[1::2], args[2::2], strict=True))


def _sum(constant: int, terms: Iterable[tuple[int, Size]]) -> Dim:
    merged: dict[tuple[int], tuple[int, Size]] = {}
    for factor, term in terms:
        merged[term.key] = (factor + merged.get(term.key, (0, term))[0], term)
    kept = [merged[name] for name in sorted(merged) if merged[name][0]]
    # `1 * term` is the term itself, unless that is a bool: arithmetic on a bool must give an int.
    if not constant and len(kept) == 1 and kept[0][0] == 1 and not kept[0][1].is_truth:
        return resolve(kept[0][1])
    natural = constant >= 0 and all(factor > 0 and term.natural for factor, term in kept)
    return _make("sum", constant, *[part for pair in kept for part in pair], natural=natural)


def _add(a: Dim, b: Dim, sign: int) -> Dim:
    if isinstance(a, Size) and not a.is_truth and key(b) == 0:
        return a
    (first, left), (second, right) = _terms(a), _terms(b)
    return _sum(first + sign * second, left + [(sign * factor, term) for factor, term in right])


def _factors(dim: Dim) -> tuple[int, list[Size]]:
    """`dim` as a constant times factors."""
    if not isinstance(dim, Size):
        return dim, []
    constant, terms = _terms(dim)
    common = math.gcd(constant, *[factor for factor, _ in terms])
    rest = _sum(constant // common, [(factor // common, term) for factor, term in terms])
    if not isinstance(rest, Size):
        return common * rest, []
    if rest.op != "product" or len(rest.args) > _MOST_TERMS:
        return common, [rest]
    return common, [factor for factor in rest.args if isinstance(factor, Size)]


def _product(constant: int, factors: list[Size]) -> Dim:
    factors = sorted(factors, key=lambda size: size.key)
    whole = factors[0] if len(factors) == 1 else _make("product", *factors, natural=all(f.natural for f in factors))
    offset, terms = _terms(whole)
    return _sum(offset * constant, [(factor * constant, term) for factor, term in terms])


def _multiply(a: Dim, b: Dim) -> Dim:
    if not isinstance(a, Size):
        a, b = b, a
    if not isinstance(b, Size) and b in (0, 1):
        return +a if b else 0
    (first, left), (second, right) = _factors(a), _factors(b)
    return _product(first * second, left + right)


def _divide(op: str, a: Dim, b: Dim) -> Dim:
    if key(b) == 1:
        return 0 if op == "mod" else +a
    if assume(equal(b, 0), False):
        raise SizeDivisionError("integer division or modulo by zero")
    (top, factors), (bottom, divisors) = _factors(a), _factors(b)
    for divisor in divisors:
        rest = [i for i, factor in enumerate(factors) if factor is divisor]
        if not rest:
            break
        del factors[rest[0]]
    else:
        if top % bottom == 0:
            return 0 if op == "mod" else _product(top // bottom, factors)
    return _make(op, a, b, natural=_is_natural(b) and (op == "mod" or _is_natural(a)))


def _power(base: Dim, exponent: int) -> Any:
    if not isinstance(base, Size):
        return base**exponent
    return product([base] * exponent) if exponent >= 0 else base ** float(exponent)


def _logic(on_truths: Callable[[Dim, Dim], Dim], on_ints: Callable[[int, int], int], a: Dim, b: Dim) -> Dim:
    if not (_is_truth(a) and _is_truth(b)):
        return on_ints(int(a), int(b))
    if not isinstance(a, Size):
        return _logic(on_truths, on_ints, b, a) if isinstance(b, Size) else on_ints(a, b)
    if isinstance(b, Size):
        return on_truths(a, b)
    if_false, if_true = on_ints(False, b), on_ints(True, b)
    result = if_true if if_false == if_true else a if if_true else equal(a, 0)
    return result if isinstance(b, bool) else +result


def _at_most(a: Dim, b: Dim) -> bool:
    """Whether comparing term by term proves a <= b for all sizes. False if it cannot tell."""
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    (first, left), (second, right) = _terms(a), _terms(b)
    if first > second:
        return False
    spare = {term.key: factor for factor, term in right}
    for factor, term in left:
        spare[term.key] = spare.get(term.key, 0) - factor
    return all(spare[term.key] == 0 or (spare[term.key] > 0 and term.natural) for _, term in left + right)


def equal(a: Dim, b: Dim) -> Dim:
    a, b = resolve(a), resolve(b)
    if a is b:
        return True
    if not isinstance(a, Size) or (isinstance(b, Size) and b.key < a.key):
        a, b = b, a
    if isinstance(a, Size) and a.natural and isinstance(b, int) and b < 0:
        return False
    return _make("eq", a, b)


def less(a: Dim, b: Dim) -> Dim:
    a, b = resolve(a), resolve(b)
    if _at_most(b, a):
        return False
    if _at_most(a, b) and _terms(a)[0] < _terms(b)[0]:
        return True
    return _make("lt", a, b)


def minimum(a: Dim, b: Dim) -> Dim:
    a, b = resolve(a), resolve(b)
    if (is_first := _at_most(a, b)) or _at_most(b, a):
        return a if is_first else b
    return _make("min", a, b, natural=_is_natural(a) and _is_natural(b))


def maximum(a: Dim, b: Dim) -> Dim:
    a, b = resolve(a), resolve(b)
    if (is_second := _at_most(a, b)) or _at_most(b, a):
        return b if is_second else a
    return _make("max", a, b, natural=_is_natural(a) or _is_natural(b))


def select(condition: Dim, a: Dim, b: Dim) -> Dim:
    condition, a, b = resolve(condition), resolve(a), resolve(b)
    if not isinstance(condition, Size) or key(a) == key(b):
        return a if isinstance(condition, Size) or condition else b
    return _make("select", condition, a, b, natural=_is_natural(a) and _is_natural(b))


def float_bits(dim: Dim, itemsize: int) -> Dim:
    """The size converted to a float of `itemsize` bytes, and read back as an integer."""
    return _make("float_bits", resolve(dim), itemsize)


def product(dims: Iterable[Dim]) -> Dim:
    constant, symbolic = 1, []
    for dim in dims:
        if type(dim) is not int and isinstance(dim := resolve(dim), Size):
            symbolic.append(dim)
        else:
            constant *= dim
    if not symbolic:
        return constant
    known, name = symbolic[0].table.products, (constant, *[size.key for size in symbolic])
    if name not in known:
        known[name] = math.prod(symbolic, start=constant)
    return resolve(known[name])


def assume(condition: Dim, default: bool) -> bool:
    """Decides a condition between two ways of computing a result of the same rank and dtype.

    A lowering guards on it. While a subgraph is being built it adds no guard, since the rule will run again for each
    plan: it takes the hint, or `default` if there is none.
    """
    condition = resolve(condition)
    if not isinstance(condition, Size) or condition.table.lowering:
        return bool(condition)
    return default if condition.hint is None else bool(condition.hint)


def require(condition: Dim, message: str, error: type[Exception] = ShapeError) -> None:
    """Raises unless the condition holds. A later call that breaks it fails the guard, is replayed, and raises too."""
    if not assume(condition, True):
        raise error(message)


def broadcast_dims(a: Dim, b: Dim) -> Dim | None:
    """The size that two sizes broadcast to, or None if they clash."""
    a, b = resolve(a), resolve(b)
    if a is b or key(b) == 1:
        return a
    if key(a) == 1:
        return b
    sizes = [dim for dim in (a, b) if isinstance(dim, Size)]
    if not sizes or sizes[0].table.lowering:
        if hint(a) == hint(b):
            return resolve(a) if equal(a, b) else None
        unit, other = (a, b) if hint(a) == 1 else (b, a)
        return other if equal(unit, 1) else None
    if not {None, 1} & {hint(a), hint(b)} and hint(a) != hint(b):
        return None
    if len(sizes) == 1:
        return b if sizes[0] is a else a
    parts = {key(p): p for s in sizes for p in (s.args if s.op == "broadcast" and len(s.args) < 8 else [s])}
    return _make("broadcast", *[parts[name] for name in sorted(parts)], natural=True)


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    result: list[Dim] = [1] * rank
    for shape in shapes:
        for axis, dim in enumerate(shape, rank - len(shape)):
            joint = broadcast_dims(result[axis], dim)
            if joint is None:
                clash = f"axis {axis} of the result would be both {result[axis]} and {dim}"
                raise ShapeError(f"shapes {' and '.join(map(str, shapes))} do not broadcast: {clash}")
            result[axis] = joint
    return tuple(result)


def fold(root: Dim, done: dict[tuple[int], Any], combine: Callable[..., Any]) -> Any:
    """Calls `combine(size, *its arguments' results)` once for each size under `root`, leaves first."""
    if not isinstance(root, Size):
        return root
    stack = [] if root.key in done else [root]
    while stack:
        size = stack[-1]
        waiting = [arg for arg in size.args if isinstance(arg, Size) and arg.key not in done]
        if waiting:
            stack += waiting
            continue
        stack.pop()
        if size.key not in done:
            done[size.key] = combine(size, *[done[arg.key] if isinstance(arg, Size) else arg for arg in size.args])
    return done[root.key]


def evaluate(size: Size, *args: int) -> int:
    """For `fold`: the value of a size, from those of its arguments."""
    return _EVALUATE[size.op](*args)


def rebuild(size: Size, *args: Dim) -> Dim:
    """For `fold`: the same expression over other arguments, such as sizes of another table."""
    if size.op == "broadcast":
        return broadcast_shapes(*[(arg,) for arg in args])[0]
    if size.op in ("floordiv", "mod"):
        return _divide(size.op, *args)
    if size.op == "float_bits":
        return float_bits(args[0], int(args[1]))
    builders: dict[str, Any] = {"min": minimum, "max": maximum, "eq": equal, "lt": less, "select": select}
    built: Dim = builders.get(size.op, _EVALUATE[size.op])(*args)
    return built
