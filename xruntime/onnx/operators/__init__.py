"""ONNX's operators as rules on values, one file for each family. Importing a family enters it in the table."""

from xruntime.onnx.operators import (  # noqa: F401
    activations,
    convolution,
    creation,
    elementwise,
    fourier,
    indexing,
    layout,
    losses,
    matmuls,
    normalization,
    pooling,
    randomness,
    recurrent,
    reductions,
    resizing,
    retired,
    sampling,
    selection,
    sequences,
    stored_types,
    with_activation,
)
from xruntime.onnx.operators.attention import group_query, multi_head, standard  # noqa: F401
from xruntime.onnx.operators.ml import basic, labels, support_vectors, trees  # noqa: F401
from xruntime.onnx.operators.quantized import conversions, layers, products, weights  # noqa: F401
from xruntime.onnx.operators.table import OPERATORS as OPERATORS
