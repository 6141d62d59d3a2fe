"""The public ops, one file for each family. Each is a rule that builds primitives."""

from typing import TYPE_CHECKING

from xruntime.graph.registry import OPS
from xruntime.ops import linalg as linalg
from xruntime.ops.activations import *  # noqa: F403
from xruntime.ops.contraction import *  # noqa: F403
from xruntime.ops.control import *  # noqa: F403
from xruntime.ops.convolution import *  # noqa: F403
from xruntime.ops.creation import *  # noqa: F403
from xruntime.ops.indexing import *  # noqa: F403
from xruntime.ops.joining import *  # noqa: F403
from xruntime.ops.layout import *  # noqa: F403
from xruntime.ops.matmuls import *  # noqa: F403
from xruntime.ops.normalization import *  # noqa: F403
from xruntime.ops.numeric import *  # noqa: F403
from xruntime.ops.padding import *  # noqa: F403
from xruntime.ops.pooling import *  # noqa: F403
from xruntime.ops.quantization import *  # noqa: F403
from xruntime.ops.reductions import *  # noqa: F403
from xruntime.ops.resizing import *  # noqa: F403
from xruntime.ops.searching import *  # noqa: F403
from xruntime.ops.selection import *  # noqa: F403
from xruntime.ops.sequences import *  # noqa: F403
from xruntime.ops.statistics import *  # noqa: F403
from xruntime.ops.taking import *  # noqa: F403
from xruntime.ops.transformer import *  # noqa: F403
from xruntime.ops.triangles import *  # noqa: F403
from xruntime.ops.ufunc_methods import *  # noqa: F403
from xruntime.ops.ufuncs import *  # noqa: F403
from xruntime.ops.windows import *  # noqa: F403

# Type checkers follow the imports above. At run time the registry says which of those names are ops.
if not TYPE_CHECKING:
    _public = {name: op for name, op in OPS.items() if "." not in name and name not in ("identity_of", "weaken")}
    globals().update(_public)
    __all__ = ["linalg", *_public]
