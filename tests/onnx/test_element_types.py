"""The table of dtypes numbers them as ONNX does."""

import pytest
from onnx import helper

from xruntime.graph.dtypes import DTYPES, TRAITS


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype_has_its_onnx_number(dtype):
    assert TRAITS[dtype].onnx == helper.np_dtype_to_tensor_dtype(dtype)
