"""A sample of what the fuzzers do, and faults that they have found."""

import collections

import numpy as np
import pytest

import xruntime as xrt
from xruntime.cache.folder import Folder

from . import fuzz_cache, fuzz_models
from .models import floats, run


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_damaged_models_run_or_are_refused():
    verdicts = collections.Counter(verdict for _, verdict in fuzz_models.fuzz(range(500)))
    assert verdicts.keys() == {"ran", "refused"}


@pytest.mark.parametrize("seed", [0, 7, 16, 19])
def test_a_damaged_cache_gives_the_same_results(seed):
    fuzz_cache.fuzz(seed)


@pytest.mark.parametrize("start", [0, 5_000_000, -1024])
@pytest.mark.parametrize("damage", ["two words", "two sectors", "two signs"])
def test_changes_that_keep_a_plain_sum_are_noticed(tmp_path, damage, start):
    weights = floats(1_500_000)
    (place,) = Folder(str(tmp_path)).write_arrays("weights", [weights.view(np.uint8)])
    assert Folder(str(tmp_path)).array(place) is not None
    stored = np.fromfile(tmp_path / place.file, np.uint8)
    pair = stored[: weights.nbytes][start:][: 1024 if damage == "two sectors" else 16].reshape(2, -1)
    if damage == "two signs":
        pair[:, -1] ^= 128
    else:
        pair[:] = pair[::-1].copy()
    stored.tofile(tmp_path / place.file)
    assert Folder(str(tmp_path)).array(place) is None


@pytest.mark.parametrize(
    ("body", "arrays", "cause"),
    [
        ("CenterCropPad(a, b)", [floats(2, 2), np.array([1])], "1 sizes for 2 axes"),
        ("ReverseSequence(a, b)", [floats(2), np.array([1])], "axis 1"),
        ("MatMulInteger(a, b)", [np.array(1, np.uint8), np.ones((2, 2), np.uint8)], "a scalar has no matrix product"),
        ("Range(a, b, b)", [np.array([1, 2]), np.array(3)], "must each have one element"),
        ("ConstantOfShape<value=float[2] {1, 2}>(a)", [np.array([2])], "must have one element"),
    ],
)
def test_a_refusal_names_its_cause(body, arrays, cause):
    with pytest.raises(xrt.Error, match=cause):
        run(f"y = {body}", **dict(zip("ab", arrays, strict=False)))
