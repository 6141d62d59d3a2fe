"""Which statements become regions, and which stay Python."""

import math
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from regions import Split, regions_of

from xruntime.splitting import costs

X, M = np.arange(-3.0, 5), np.arange(16.0).reshape(4, 4)


def test_a_stretch_is_one_region_and_returns_only_what_is_read_later():
    def function(x):
        a = x * 2
        b = a + 1
        c = b * b
        return np.sort(c), repr(a)

    split = Split(function)
    assert split.check(X) == ["a = x * 2; b = a + 1; c = b * b"]
    assert len(split.compiled[-1](X)) == 2


def test_array_code_inside_other_statements_fuses_with_the_lines_before():
    def function(x):
        d = x - 1
        if np.abs(d).max() > 2:
            return np.sort(x * x + 1) * 2 - x
        return None

    test, argument, rest = regions_of(function, X)
    assert test.startswith("d = x - 1; ") and test.endswith("np.abs(d).max() > 2")
    assert argument.endswith("= x * x + 1") and rest.endswith("* 2 - x")


def test_a_loop_body_is_traced_once_and_stores_in_place():
    def function(a):
        for i in range(1, len(a)):
            a[i, 1:-1] += a[i - 1, 2:] - a[i - 1, :-2]

    split = Split(function)
    assert len(split.check(np.arange(600.0).reshape(100, 6) % 7)) == 99
    assert [engine._variant_count for engine in split.compiled] == [1]


def test_the_first_call_goes_native_inside_a_long_loop():
    def function(x, dt):
        while (x * x).sum() < 1e6:
            x += dt / 2 * np.abs(x)

    assert len(Split(function).check(X, 2.0, calls=1)) > 10


def test_a_wrong_guess_leaves_each_statement_native_in_the_first_call():
    def function(x):
        history = [None] * 20
        for i in range(20):
            x = x * 2 % 7
            history[i] = x
            x = x + x * x
        return history

    assert set(Split(function).check(X, calls=1)) == {"x = x * 2 % 7", "x = x + x * x"}


def test_outer_and_einsum_fuse_but_never_lose_a_view():
    def function(m):
        m[:] = np.minimum(m, np.add.outer(m[:, 1], m[1]))
        diagonal = np.einsum("ii->i", m)
        diagonal.fill(7)
        return np.einsum("ij,ij->i", m, m)

    first, second = regions_of(function, M)
    assert "outer" in first and "ij,ij" in second


def test_a_list_comprehension_holds_a_region():
    def function(m):
        row = "mine"
        return [(row * row).sum() for row in m if row[0]], row

    assert len(regions_of(function, M)) == 3


def test_attributes_and_items_are_operands():
    def function(model, x):
        for i in range(2):
            x = x * model.layers[i] + model.table["bias"] * model.rate
        return x

    model = SimpleNamespace(layers=[X, X + 1], table={"bias": X}, rate=0.5)
    split = Split(function)
    for rate in (0.5, 0.25, 4.0, 8.0):
        model.rate = rate
        assert split(model, X).tolist() == function(model, X).tolist()
    assert len(split.ran) == 2 and split.compiled[-1]._variant_count == 1


def test_an_attribute_is_updated_in_place():
    def function(model, x):
        model.w -= 0.5 * x

    split, w = Split(function), X.copy()
    model = SimpleNamespace(w=w)
    for _ in range(4):
        split(model, X)
    assert model.w is w and w.tolist() == (-X).tolist() and len(split.ran) == 1


def test_views_and_aliases_stay_so():
    def function(m):
        doubled = m * 2 + 1
        row, same, turned = doubled[1], doubled, m.T
        other = row * row + same[0]
        return doubled, row, same, turned, other

    split = Split(function)
    assert len(split.check(M)) == 2
    doubled, row, same, turned, _ = split(M)
    assert same is doubled and row.base is not None and np.shares_memory(row, doubled) and np.shares_memory(turned, M)


def test_an_index_that_turns_from_array_to_int_gives_a_view():
    def function(m, index):
        picked = m[index]
        total = picked * 2 + 1
        return picked, total

    split = Split(function)
    assert split.check(M, np.array([1, 2])) == ["picked = m[index]; total = picked * 2 + 1"]
    for index in (1, np.int64(1), 1):
        assert np.shares_memory(split(M, index)[0], M)


@pytest.mark.parametrize(
    "function",
    [
        lambda m: m + 1,
        lambda m: m @ m,
        lambda m: m[1:].T.reshape(-1),
        lambda m: m[0, 0] * m[1, 1] + m[2, 2] * 3 - math.sqrt(m[3, 3]),
        lambda m: (m * 1j + 1) * m,
        lambda m: [1, 2] * len(m) + [3] * 2,
    ],
)
def test_code_that_gains_nothing_ends_up_as_it_was_written(function):
    split = Split(function)
    assert split.check(M, calls=costs.CALLS_BETWEEN_REVIEWS + 1) == []
    assert split.splitter.resolve(function, None) is function


def test_a_region_waits_until_its_work_pays_for_a_trace():
    split = Split(lambda x: x * 2 + 1, costs.WARM_UP_NS)
    assert split.check(X, calls=100) == [] and not split.compiled
    assert len(split.check(X, calls=2500)) == 1
    assert len(Split(split.plain, costs.WARM_UP_NS).check(np.ones(3_000_000, np.int8), calls=2)) == 1


def test_a_region_that_keeps_retracing_is_given_up():
    def function(m, count):
        for k in range(1, count):
            m = np.round(m * 1.5, k) + 1
        return m

    split = Split(function)
    split.check(np.zeros(3), 3 * costs.MOST_MISSES, calls=1)
    assert 0 < len(split.ran) <= costs.MOST_MISSES
    assert split.check(np.zeros(3), 3 * costs.MOST_MISSES) == []


def test_numpy_selects_by_a_mask_and_the_rest_still_fuses():
    [region] = regions_of(lambda x, mask: np.abs(x[mask]) * 2 + 1, X, X > 0)
    assert "mask" not in region


def test_a_selection_that_is_only_reduced_stays_in_its_region():
    def function(x, out):
        chosen = x[x > 0]
        out[0] = chosen.sum()
        out[1] = x[x < 0].max()

    first, second = regions_of(function, X, np.zeros(2))
    assert first == "chosen = x[x > 0]; out[0] = chosen.sum()" and second.endswith(" = x[x < 0].max()")


def test_one_odd_call_does_not_undo_a_region():
    split = Split(lambda x: x * 2 + 1)
    assert split.check(X) and not split.check(X * 1j) and split.check(X, calls=1)


def test_arrays_after_numbers_still_go_native():
    split = Split(lambda x: x * 2 + 1)
    assert not split.check(0.5) and split.check(X)


def test_temporaries_and_rebound_names_let_go_of_their_arrays():
    made = []

    def make():
        array = X.copy()
        made.append(weakref.ref(array))
        return array

    def function():
        t = make()
        np.sort(t)
        t = make() * 2
        y = t * t + 1
        return y, [reference() is None for reference in made[-2:]]

    split = Split(function)
    for _ in range(4):
        assert split()[1] == [True, True]
    assert split.ran


@pytest.mark.parametrize(("limit", "is_fused"), [(10_000, True), (30, False)])
def test_a_mask_that_chooses_few_elements_is_left_to_numpy(limit, is_fused):
    def function(x, limit):
        return repr(x[(x > 9) & (x < limit)].sum())

    (region,) = regions_of(function, np.arange(20_000.0), limit)
    assert ("sum" in region) == is_fused
