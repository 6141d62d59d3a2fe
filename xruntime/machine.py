"""What the process may use: cores and memory."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator

from xruntime import _native

_OWN_CGROUPS, _CGROUP_TREE = "/proc/self/cgroup", "/sys/fs/cgroup"


def _cgroup_words(controller: str, name: str) -> Iterator[list[str]]:
    """A control file's words, in this process's cgroup and each above it. Version 2 has no controller."""
    with contextlib.suppress(OSError), open(_OWN_CGROUPS) as groups:
        for _, controllers, path in (line.rstrip("\n").split(":", 2) for line in groups):
            parts = path.rstrip("/").split("/") if controller in controllers.split(",") else []
            for depth in range(1, len(parts) + 1):
                folder = f"{_CGROUP_TREE}/{controller}{'/'.join(parts[:depth])}"
                with contextlib.suppress(OSError), open(f"{folder}/{name}") as file:
                    yield file.read().split()


@functools.cache
def _cpu_quota() -> float:
    old = zip(_cgroup_words("cpu", "cpu.cfs_quota_us"), _cgroup_words("cpu", "cpu.cfs_period_us"), strict=False)
    limits = [*_cgroup_words("", "cpu.max"), *[quota + period for quota, period in old]]
    pairs = [words for words in limits if len(words) == 2 and all(map(str.isdigit, words))]
    return min((int(quota) / int(period) for quota, period in pairs), default=math.inf)


def default_threads() -> int:
    """The least of the CPU affinity, the cgroup's quota and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return max(1, int(min(cores, _cpu_quota(), int(asked) if asked.isdecimal() and int(asked) else math.inf)))


def _memory_limit() -> int:
    limits = [*_cgroup_words("", "memory.max"), *_cgroup_words("memory", "memory.limit_in_bytes")]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *[int(words[0]) for words in limits if words and words[0].isdigit()]])


_native.set_memory_limit(_memory_limit())
