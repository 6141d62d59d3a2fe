"""What the process may use: cores, caches and memory."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator

from xruntime import _native

_OWN_CGROUPS, _CGROUP_TREE = "/proc/self/cgroup", "/sys/fs/cgroup"
_CPU_TREE = "/sys/devices/system/cpu"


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


def _allowed_cpus() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def _about_cpu(cpu: int, name: str) -> str:
    """Empty where the system does not say."""
    with contextlib.suppress(OSError), open(f"{_CPU_TREE}/cpu{cpu}/{name}") as file:
        return file.read().strip()
    return ""


def _sharing(cpu: int, name: str) -> set[int]:
    """The CPUs that share something with this one, from a list such as "0-3,8"."""
    ends = [list(map(int, part.split("-"))) for part in _about_cpu(cpu, name).split(",") if part]
    return {cpu}.union(*[range(span[0], span[-1] + 1) for span in ends])


def _count_groups(cpus: frozenset[int], name: str) -> int:
    left, groups = set(cpus), 0
    while left:
        left -= _sharing(min(left), name)
        groups += 1
    return groups


@functools.cache
def _physical_cores(cpus: frozenset[int]) -> int:
    """A core's hardware threads share its vector units, so a second one adds little but waiting."""
    return _count_groups(cpus, "topology/thread_siblings_list")


def cache_sizes() -> dict[str, int]:
    """The fields of a `CpuInfo` that the system describes."""
    cpus = _allowed_cpus()
    cpu, found = min(cpus), {}
    for index in range(4):
        level, kind, size = (_about_cpu(cpu, f"cache/index{index}/{name}") for name in ("level", "type", "size"))
        if level in ("1", "2", "3") and kind != "Instruction" and size.endswith("K") and int(size[:-1]):
            found[f"l{level}_bytes"], users = int(size[:-1]) << 10, f"cache/index{index}/shared_cpu_list"
            if level == "2":  # several cores may share one
                found["l2_bytes"] //= _physical_cores(frozenset(_sharing(cpu, users)))
            elif level == "3":
                found["l3_count"] = _count_groups(cpus, users)
    return found


def default_threads() -> int:
    """The least of the physical cores within the CPU affinity, the cgroup's quota and OMP_NUM_THREADS."""
    cores = _physical_cores(_allowed_cpus())
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return max(1, int(min(cores, _cpu_quota(), int(asked) if asked.isdecimal() and int(asked) else math.inf)))


def _memory_limit() -> int:
    limits = [*_cgroup_words("", "memory.max"), *_cgroup_words("memory", "memory.limit_in_bytes")]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *[int(words[0]) for words in limits if words and words[0].isdigit()]])


_native.set_memory_limit(_memory_limit())
_native.set_cpu(_native.CpuInfo(**cache_sizes()))
