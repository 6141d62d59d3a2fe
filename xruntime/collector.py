"""A pause of Python's cycle collector."""

import contextlib
import gc
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused(*, ages: bool = False) -> Iterator[None]:
    """Importing, loading and planning make many objects that stay alive, and searching them for cycles takes long.

    The switch is the whole process's, so we touch it only while no other thread could see it, set it or fork.
    With `ages`, all objects then join the oldest generation unsearched, which suits what lives as long as the process.
    """
    # sys._current_frames would count the threads too, but can deadlock on Python 3.11.
    is_alone = threading.active_count() == 1 and threading.get_ident() == threading.main_thread().ident
    pauses = is_alone and gc.isenabled()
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
