"""Runs any function as Python, with each stretch of array code in it as one native call."""

from collections.abc import Callable
from typing import Any


def split(
    function: Callable[..., Any], compile_region: Callable[[Callable[..., Any]], Any], *, at_once: bool = False
) -> Callable[..., Any]:
    """A callable that does what `function` does, with each stretch of array code as one call of a compiled region.

    With `at_once`, a region is compiled after its first run, and not only when that pays.
    """
    # At first need, so that `import xruntime` does not pay for it.
    from xruntime.splitting.costs import WARM_UP_NS
    from xruntime.splitting.functions import Splitter
    from xruntime.splitting.site import Settings

    return Splitter(function, Settings(compile_region, 0 if at_once else WARM_UP_NS)).call
