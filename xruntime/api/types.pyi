"""The types of the ops' arguments."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike

from xruntime.graph.sizes import Size
from xruntime.graph.symbolic import Symbolic

TensorLike: TypeAlias = Symbolic | Size | ArrayLike | Sequence[TensorLike]
"""A tensor, an array, a number, a size such as `x.shape[0]`, or nested lists of them."""

IntLike: TypeAlias = SupportsIndex | Size | Symbolic
"""An integer, a size such as `x.shape[0] // 2`, or an integer tensor with one element."""

Ints: TypeAlias = IntLike | Sequence[IntLike]
"""One integer or several, such as a shape or a tuple of axes."""

Padding: TypeAlias = IntLike | Sequence[Ints] | Literal["same", "valid"]
"""A number, one for each spatial axis, a pair for each spatial axis, "same" or "valid"."""

Index: TypeAlias = Any
"""Whatever may stand between the brackets of a NumPy array. `np.s_[1:, ::2]` makes one."""

Nested: TypeAlias = Any
"""A tensor or an array, or tuples, lists and dicts of them."""
