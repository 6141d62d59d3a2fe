"""What a function captures never goes stale."""

import collections
import dataclasses
import enum
import threading
import types
import typing

import numpy as np
import pytest
from support import assert_equal, sample
from traced import agree, traces

import xruntime as xrt

X = sample((3, 4), np.float64)


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


class Pair(typing.NamedTuple):
    scale: typing.Any
    shift: float = 1.0


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float


class Dotted(dict):
    __getattr__ = dict.__getitem__


LIBRARY = """
import contextlib, enum, functools, operator
class Act(enum.Enum):
    SCALED = 1
    def apply(self, x): return x * SCALE
class Base:
    offset = 1.0
    def __init__(self, scale): self.scale = scale
    def forward(self, x): return x * self.scale + np.zeros((len(x), 1)) + SCALE
    def __call__(self, x): return self.forward(x) + self.offset
    @property
    def twice(self): return self.scale * 2
    @functools.cached_property
    def cached(self): return np.full(4, self.scale)
    @staticmethod
    def static(x): return x * SCALE
    @classmethod
    def shifted(cls, x): return x + cls.offset
class Child(Base):
    def forward(self, x): return super().forward(x) * 2
def helper(x, scale=2.0, *, shift=W): return x * scale * SCALE + shift
def outer(x): return helper(x) + 1
def power(x, n): return x * SCALE if n == 0 else power(x, n - 1) * x
def logged(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs): return f(*args, **kwargs) + SCALE
    return wrapper
decorated = logged(outer)
@functools.lru_cache
def window(n): return np.arange(n) * SCALE
@functools.singledispatch
def by_type(x): return 0
@by_type.register(np.ndarray)
def _(x): return x * SCALE
@contextlib.contextmanager
def scaled(): yield SCALE
def local_class(x):
    class Local:
        scale = SCALE
        def apply(self, x): return x * self.scale
    return Local().apply(x)
model, child = Base(2.0), Child(3.0)
bound, partial, inner = model.forward, functools.partial(helper, shift=W), xrt.compile(outer)
keyed, factors = {model: 1}, frozenset([1])
layers, get = [Base(1.0), Child(2.0)], params.get
"""


def make_module():
    scope = {name: globals()[name] for name in ("np", "xrt", "dataclasses", "Mode", "Pair")}
    config = types.ModuleType("config")
    config.scale = 2.0
    scope |= {
        "__name__": "user",
        "SCALE": 2.0,
        "W": np.arange(4.0),
        "params": {"w": np.arange(4.0), "deep": {"items": [1.0, 2.0]}},
        "numbers": [1.0, 2.0, 3.0, 4.0],
        "labels": np.array(["a", "c"]),
        "axes": (0,),
        "names": {"a"},
        "config": config,
        "space": types.SimpleNamespace(scale=2.0, act=np.tanh),
        "pair": Pair(np.ones(4)),
        "slotted": Slotted(2.0),
        "dotted": Dotted(scale=2.0),
        "ordered": collections.OrderedDict(a=1.0, b=2.0),
        "defaults": collections.defaultdict(float, a=1.0),
        "chain": collections.ChainMap({}, {"a": 1.0}),
        "queue": collections.deque([1.0, 2.0]),
        "local": threading.local(),
        "mode": Mode.UP,
        "dtype": np.float32,
        "zero": np.float32(0),
        "line": np.poly1d([2.0, 1.0]),
    }
    exec(LIBRARY, scope)
    return scope


CHANGES = [
    ("x * SCALE", "SCALE = 3.0"),
    ("(x > 0) * SCALE", "SCALE = 2"),
    ("x + W", "W = -W"),
    ("x + W", "W[1] = 9"),
    ("x + W", "W = np.ones((3, 1), np.float32)"),
    ("x + np.exp(W).sum()", "W *= 0.5"),
    ("W[(x > 0).astype(int)]", "W += 1"),
    ("x + params['w']", "params['w'] = np.ones(4)"),
    ("x + params['w']", "params = {'w': np.ones(4)}"),
    ("x + params['deep']['items'][-1]", "params['deep']['items'].append(5.0)"),
    ("x + params.get('bias', 0)", "params['bias'] = 2"),
    ("x + get('bias', 0)", "params['bias'] = 2"),
    ("x + ('w' in params)", "del params['w']"),
    ("x + len(params)", "params['more'] = 1"),
    ("x + sum(len(name) for name, _ in params.items())", "params['more'] = 1"),
    ("x + {**params}['w']", "params['w'][0] = 7"),
    ("x + numbers", "numbers[0] = 9.0"),
    ("x + np.array(numbers)", "numbers[0] = 9.0"),
    ("x + np.sum(numbers) + max(numbers)", "numbers.append(9.0)"),
    ("x + sum([1.0] + numbers[1:] + numbers)", "numbers.pop()"),
    ("x * (numbers == [1.0, 2.0, 3.0, 4.0])", "numbers.reverse()"),
    ("x.sum(axes)", "axes = (1,)"),
    ("x * ('b' in names)", "names.add('b')"),
    ("x * config.scale", "config.scale = 5.0"),
    ("space.act(x) * space.scale", "space.act = np.exp"),
    ("x * (space.act is np.tanh)", "space.act = np.exp"),
    ("x * getattr(space, 'gain', 1)", "space.gain = 4"),
    ("x * pair.scale + pair.shift", "pair.scale[0] = 4"),
    ("x * pair.scale + pair.shift", "pair = pair._replace(shift=3.0)"),
    ("x * slotted.scale", "slotted.scale = 4"),
    ("x if mode is Mode.UP else -x", "mode = Mode.DOWN"),
    ("x.astype(dtype) + dtype(1)", "dtype = np.float64"),
    ("np.copysign(x, zero)", "zero = -zero"),
    ("x * len(str(numbers))", "numbers[0] = 1.25"),
    ("(lambda kind: kind.static(x))(type(child))", "SCALE = 5.0"),
    ("(lambda kind: kind.forward(model, x))(Base)", "SCALE = 5.0"),
    ("Act.SCALED.apply(x)", "SCALE = 5.0"),
    ("abs(x)", "abs = np.negative"),
    ("outer(x)", "SCALE = 5.0"),
    ("outer(x)", "W[0] = 5"),
    ("outer(x)", "helper = np.sin"),
    ("outer(x)", "helper.__defaults__ = (7.0,)"),
    ("outer(x)", "outer.__code__ = (lambda x: x).__code__"),
    ("power(x, 2)", "SCALE = 0.5"),
    ("decorated(x)", "SCALE = 5.0"),
    ("partial(x)", "W[0] = 5"),
    ("partial(x)", "partial.keywords['scale'] = 5"),
    ("inner(x) + 1", "SCALE = 5.0"),
    ("model(x)", "model.scale = 5.0"),
    ("model(x)", "Base.offset = 5.0"),
    ("model(x)", "model.offset = 5.0"),
    ("x + child.offset + Child.offset", "Child.offset = 5.0"),
    ("child(x)", "Child.__call__ = lambda self, x: x"),
    ("model(x)", "model.forward = np.sin"),
    ("model(x)", "Base.forward = lambda self, x: x"),
    ("model(x)", "model = child"),
    ("child(x)", "SCALE = 5.0"),
    ("child(x)", "Base.forward = lambda self, x: x"),
    ("x * model.twice", "model.scale = 5.0"),
    ("x * model.cached", "model.cached[0] = 5"),
    ("x * isinstance(model, Child)", "model = child"),
    ("model.static(x) + Base.static(x)", "SCALE = 5.0"),
    ("model.shifted(x) + Child.shifted(x)", "Base.offset = 5.0"),
    ("bound(x)", "model.scale = np.ones(4)"),
    ("functools.reduce(lambda h, layer: layer(h), layers, x)", "layers[1].scale = 5.0"),
    ("functools.reduce(lambda h, layer: layer(h), layers, x)", "layers.pop()"),
    ("Pair(x, SCALE)", "SCALE = 5.0"),
]
CHANGES_IN_PYTHON = [
    ("x * vars(space)['scale']", "space.scale = 4"),
    ("x * dotted.scale", "dotted['scale'] = 4"),
    ("x * next(iter(ordered.values()))", "ordered.move_to_end('a')"),
    ("x + defaults['a'] + defaults.get('b', 0)", "defaults['b'] += 4"),
    ("x + chain['a']", "chain['a'] = 4"),
    ("x + queue[0] + sum(queue)", "queue.rotate()"),
    ("x + getattr(local, 'shift', 0)", "local.shift = 1"),
    ("line(x)", "line.coeffs[0] = 5"),
    ("x * (labels[0] == 'a')", "labels[0] = 'b'"),
    ("x * globals().get('GAIN', 1)", "GAIN = 3"),
    ("x * dataclasses.asdict(slotted)['scale']", "slotted.scale = 4"),
    ("x + type(model).offset + model.__class__.offset", "Base.offset = 5.0"),
    ("type(model)(2.0)(x) * (type(model) is Base)", "SCALE = 5.0"),
    ("x + operator.attrgetter('scale')(model)", "model.scale = 5.0"),
    ("x + window(x.shape[1])", "window(4)[0] = 5"),
    ("x + window(4)", "SCALE = 5.0; window.cache_clear()"),
    ("by_type(x)", "SCALE = 5.0"),
    ("x * scaled().__enter__()", "SCALE = 5.0"),
    ("local_class(x)", "SCALE = 5.0"),
    ("Child(W)(x)", "W[0] = 5"),
    ("Child(2.0)(x)", "SCALE = 5.0"),
    ("Child(2.0)(x)", "SCALE = W"),
    ("Child(2.0)(x)", "Base.offset = 5.0"),
    ("x + sum(key.scale for key in keyed)", "model.scale = 5.0"),
    ("x * max(factors)", "factors = frozenset([1.0])"),
]


@pytest.mark.parametrize(("source", "change"), CHANGES)
def test_a_change_is_seen_and_no_change_costs_no_trace(source, change):
    scope = make_module()
    compiled = xrt.compile(eval(f"lambda x: {source}", scope), strict=True)
    for _ in range(3):
        agree(compiled, X)
    assert traces(compiled) == 1
    exec(change, scope)
    agree(compiled, X)


@pytest.mark.parametrize(("source", "change"), CHANGES_IN_PYTHON)
def test_what_no_guard_covers_is_read_by_python(source, change):
    scope = make_module()
    compiled = xrt.compile(eval(f"lambda x: {source}", scope))
    agree(compiled, X)
    assert compiled._refusal(X)
    exec(change, scope)
    agree(compiled, X)


def test_a_closure_variable():
    scale = 2.0
    compiled = xrt.compile(lambda x: x * scale, strict=True)
    agree(compiled, X)
    scale = 3.0
    agree(compiled, X)


def test_a_read_only_array_is_read_on_every_call(tmp_path):
    weights, stored = np.ones(4), np.memmap(tmp_path / "weights", np.float64, "w+", shape=4)
    mapped = np.memmap(tmp_path / "weights", np.float64, "r")
    compiled = xrt.compile(lambda x: x * np.exp(weights) + mapped, strict=True)
    for value in (1, 2):
        weights.flags.writeable = True
        weights[:] = stored[:] = value
        weights.flags.writeable = False
        agree(compiled, X)
    assert traces(compiled) == 1


def test_a_constant_is_a_copy_that_stays_read_only():
    source = np.arange(6.0).reshape(2, 3).T
    fixed = xrt.constant(source)
    source += 1
    assert_equal(fixed, source - 1)
    assert type(fixed) is np.ndarray and xrt.constant(fixed) is fixed
    for array in (fixed, fixed[1:]):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_only_a_constant_is_folded():
    def steps(weights):
        captured = xrt.compile(lambda x: x @ np.exp(weights), strict=True)
        passed = xrt.compile(lambda x, w: x @ np.exp(w), strict=True)
        agree(captured, X)
        agree(passed, X, weights)
        return len(captured._plan(X).steps), len(passed._plan(X, weights).steps)

    weights = sample((4, 40), np.float64)
    weights.flags.writeable = False
    assert (steps(weights), steps(xrt.constant(weights))) == ((2, 2), (1, 1))


def test_identity_of_arguments():
    compiled = xrt.compile(lambda x, y: x + 1 if x is y else x - y, strict=True)
    y = X + 1
    for first, second, expected in [(X, y, X - y), (X, X, X + 1), (y, X, y - X), (y, y, y + 1)]:
        assert_equal(compiled(first, second), expected)
    assert traces(compiled) == 2

    def same(a, b):
        return a is b

    compiled = xrt.compile(lambda x, y: x + same(x, y), strict=True)
    for other in (X, y, X):
        assert_equal(compiled(X, other), X + (other is X))


def test_identity_of_objects_and_tuples():
    default, other = Pair(2.0), Pair(2.0)
    compiled = xrt.compile(lambda x, pair, held: x * (pair is default) + (held[0] is held[1]), strict=True)
    first, second = Slotted(1), Slotted(1)
    for pair, held in [(default, [first, second]), (other, [first, first]), (default, [second, second])] * 2:
        assert_equal(compiled(X, pair, held), compiled.__wrapped__(X, pair, held))
