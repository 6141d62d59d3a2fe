"""The types of the ops' results."""

from typing import Any, TypeAlias

import numpy as np

from xruntime.graph.subgraph import Tensor

class TensorOrArray(Tensor, np.ndarray[Any, Any]):  # type: ignore[misc, override]
    """A `Tensor` if any operand is one, and otherwise a NumPy array. Type checkers accept it as either."""

Out: TypeAlias = Tensor | np.ndarray[Any, Any] | None
"""Where a result goes: a tensor from `Subgraph.output` or `Subgraph.internal`, or an array if the operands are."""
