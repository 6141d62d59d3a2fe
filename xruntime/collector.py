"""A pause of Python's cycle collector."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused(*, ages: bool = False) -> Iterator[None]:
    """Importing, loading and planning make many objects that stay alive, and searching them for cycles takes long.

    The switch is the whole process's, so we touch it only while no other thread could see it, set it or fork.
    With `ages`, all objects then join the oldest generation unsearched, which suits what lives as long as the process.
    """
    pauses = gc.isenabled() and len(sys._current_frames()) == 1
    try:
        if pauses:
            gc.disable()
        yield
    finally:
        if pauses:
            if ages and not gc.get_freeze_count():  # what the program has frozen must stay so
                gc.freeze()
                gc.unfreeze()
            gc.enable()
