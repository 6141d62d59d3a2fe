"""Variants and traces: a rotation is planned once, a stream is bounded, and dead weights go."""

import functools
import gc
import warnings
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from isolated import in_new_process, linux_only, status, unsanitized

import xruntime as xrt
from xruntime.backends import planning
from xruntime.tracing import compiled, proxies

pytestmark = pytest.mark.filterwarnings("ignore::xruntime.tracing.compiled.RetraceWarning")
MOST_VARIANTS = 1280
X = np.ones(4, np.float32)


@pytest.fixture
def made(monkeypatch):
    counts = SimpleNamespace(make_plan=0, record=0)

    def counting(function, *args, **kwargs):
        vars(counts)[function.__name__] += 1
        return function(*args, **kwargs)

    monkeypatch.setattr(planning, "make_plan", functools.partial(counting, planning.make_plan))
    monkeypatch.setattr(compiled, "record", functools.partial(counting, compiled.record))
    return counts


def test_a_runtime_plans_a_rotation_once(made):
    g = xrt.Subgraph()
    g.mark_output(g.input("a", [1]) + g.input("b", [1]) + g.input("c", [1]))
    rt = xrt.Runtime(g, backend="reference")
    calls = [[np.ones([1] * rank, np.float32) for rank in ranks] for ranks in np.ndindex(10, 10, 10)]
    for count in (65, 200, 1000, 1000):
        for arrays in calls[:count] * 2:
            result = rt(*arrays)
            assert (result.ndim, result.item()) == (max(x.ndim for x in arrays), 3)
    assert made.make_plan == 1000


def scaled(x, factor):
    return x * float(factor)


def test_a_compiled_function_traces_a_rotation_once(made):
    function = xrt.compile(scaled, strict=True)
    for count in (65, 200, 1000):
        for factor in [*range(count)] * 2:
            assert function(X, str(factor))[0] == factor
        assert (made.record, made.make_plan) == (count, count)


def test_a_large_cache_is_not_searched(monkeypatch):
    tested = []
    monkeypatch.setattr(proxies, "_has", lambda name: lambda thing: tested.append(name) or False)

    def shifted(x, settings, names):
        return x * getattr(settings, "gain", 2) + float(names[0])

    function, settings = xrt.compile(shifted, strict=True), SimpleNamespace()
    names = [[str(number)] for number in range(100)]
    for name in names * 2:
        function(X, settings, name)
    tested.clear()
    assert [function(X, settings, name)[0] for name in names] == [2 + number for number in range(100)]
    assert len(names) <= len(tested) <= 2 * len(names)


def test_a_rotation_that_does_not_fit_is_mostly_still_served(made):
    function, count = xrt.compile(scaled, strict=True, backend="reference"), MOST_VARIANTS + 10
    for factor in [*range(count)] * 2:
        assert function(X, str(factor))[0] == factor
    assert function._variant_count == MOST_VARIANTS
    assert count + 10 <= made.make_plan < count + 100


def test_variants_with_large_constants_are_bounded_by_their_bytes():
    weights = [xrt.constant(np.full(1 << 20, number, np.float32)) for number in range(80)]
    function = xrt.compile(lambda x, model: x + model.weight[:4], strict=True)
    for number, weight in enumerate(weights):
        assert function(X, Model(weight))[0] == number + 1
    assert function._variant_count == 64


class Model:
    def __init__(self, weight):
        self.weight = weight

    def apply(self, x):
        return x @ self.weight


def in_an_attribute(weight):
    model = Model(weight)
    return lambda x: x @ model.weight, lambda weight: setattr(model, "weight", weight)


def in_a_variable(weight):
    def replace(new):
        nonlocal weight
        weight = new

    return lambda x: x @ weight.T.T * 1, replace


def in_a_list(weight):
    layers = [(weight, None)]
    return lambda x: sum(x @ w for w, _ in layers), lambda weight: layers.__setitem__(0, (weight, None))


def in_a_dict(weight):
    weights = {"w": weight}
    return lambda x: x @ weights["w"], lambda weight: weights.update(w=weight)


def in_an_object_that_is_replaced(weight):
    models = [Model(weight)]
    return lambda x: models[0].apply(x) * {models[0]: 1}[models[0]], lambda weight: models.__setitem__(0, Model(weight))


def in_a_function_that_is_replaced(weight):
    model = SimpleNamespace()
    return lambda x: model.layer(x), lambda weight: setattr(model, "layer", lambda x, w=weight: x @ w + weight[0] * 0)


@pytest.mark.parametrize(
    "holder",
    [
        in_an_attribute,
        in_a_variable,
        in_a_list,
        in_a_dict,
        in_an_object_that_is_replaced,
        in_a_function_that_is_replaced,
    ],
)
def test_trim_frees_replaced_weights(holder, backend):
    plain, replace = holder(None)
    functions, references = [xrt.compile(plain, strict=True, backend=backend) for _ in range(2)], []
    for number in range(4):
        weight = xrt.constant(np.full((4, 4), number, np.float32))
        references.append(weakref.ref(weight))
        replace(weight)
        assert [function(X)[0] for function in functions] == [4 * number] * 2
    for function in functions:
        function.trim()
    assert [reference() is None for reference in references] == [True, True, True, False]


def test_weights_stay_packed_while_their_owner_has_them(made):
    function = xrt.compile(lambda x, model: x @ model.weight, strict=True)
    models = [Model(xrt.constant(np.full((4, 4), number, np.float32))) for number in range(3)]
    for _ in range(2):
        assert [function(X, model)[0] for model in models] == [0, 4, 8]
        function.trim()
    assert made.make_plan == 3
    first = weakref.ref(models.pop(0).weight)
    function.trim()
    assert first() is None and function._variant_count == 2


@linux_only
@unsanitized
@in_new_process
def test_replaced_weights_do_not_pile_up_without_trim():
    warnings.simplefilter("ignore")
    plain, replace = in_a_function_that_is_replaced(None)
    function, x, before = xrt.compile(plain, strict=True, threads=1), np.ones(2048, np.float32), status("VmRSS")
    gc.set_threshold(10**9)
    for number in range(16):
        replace(xrt.constant(np.broadcast_to(np.float32(number), (2048, 2048))))
        assert function(x)[0] == 2048 * number
    assert status("VmHWM") < before + 150 * 1024
    function.trim()
    assert status("VmRSS") < before + 70 * 1024
