"""ONNX's operators as rules on values, one file for each family. Importing a family enters it in the table."""

from xruntime.onnx.operators import (  # noqa: F401
    activations,
    attention,
    convolution,
    creation,
    elementwise,
    group_query_attention,
    indexing,
    layout,
    losses,
    matmuls,
    ml,
    multi_head_attention,
    normalization,
    pooling,
    quantization,
    quantized_layers,
    quantized_products,
    quantized_weights,
    reductions,
    resizing,
    sampling,
    stored_types,
    with_activation,
)
from xruntime.onnx.operators.table import OPERATORS as OPERATORS
