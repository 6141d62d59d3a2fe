"""How much a file may ask for. Without limits, a few hundred bytes could take all of a machine's time or memory."""

from xruntime.errors import GraphError, UnsupportedError

MAX_NESTING = 100  # of graphs within graphs, and of calls within functions
MAX_INLINED_NODES = 250_000
MAX_UNPACKED_BYTES = 2**30  # that weights take beyond the files that hold them
MAX_ELEMENTS = 2**31  # of a computed tensor whose size the file decides
MAX_SHAPE_ELEMENTS = 2**16  # of a tensor that gives a shape, axes or lengths
MAX_EINSUM_OPERANDS = 256
MAX_TAPS = 2**16  # of a window that is larger than its input
MAX_TREE_DEPTH = 1024  # each level is a round of gathers
MAX_PHASES = 1024  # of a transposed convolution, each of which is planned as a convolution


class LimitError(UnsupportedError, GraphError):
    """A model that is past one of the limits."""


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise LimitError(f"it is past the limit of {limit:,} {unit}")
