"""The table of dtypes agrees with NumPy, and nothing outside it passes for a dtype."""

import numpy as np
import pytest

import xruntime as xrt
from xruntime.graph.dtypes import DTYPES, INT64, TRAITS, as_dtype


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_traits(dtype):
    traits = TRAITS[dtype]
    assert traits.kind == dtype.kind
    assert traits.stored.itemsize == dtype.itemsize and np.can_cast(dtype, traits.working)
    if traits.kind in "iu":
        assert 2**traits.digits - 1 == np.iinfo(dtype).max
    elif traits.kind == "f":
        assert traits.digits == np.finfo(dtype).nmant + 1


def test_every_spelling_gives_the_tables_own_dtype():
    assert all(as_dtype(dtype.newbyteorder()) is dtype for dtype in DTYPES)
    assert all(as_dtype(spec) is INT64 for spec in ("l", "q", ">q", int, np.dtype("i8", metadata={"unit": "s"})))


@pytest.mark.parametrize("spec", ["V2", "c8", "m8[s]", "T", "O", [("a", "f4")], ("f4", 1)], ids=str)
def test_other_dtypes_are_refused(spec):
    with pytest.raises(xrt.UnsupportedError, match="the dtypes are bool, int8"):
        as_dtype(spec)
