"""Cores, caches and the limits that a container sets, read from fake system files."""

import os

import pytest
from support import build, sample

import xruntime as xrt
from xruntime import machine


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(files, cores=16):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(cores)), raising=False)

    monkeypatch.setattr(machine, "_OWN_CGROUPS", str(tmp_path / "own"))
    monkeypatch.setattr(machine, "_CGROUP_TREE", str(tmp_path))
    monkeypatch.setattr(machine, "_CPU_TREE", str(tmp_path))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    machine._cpu_quota.cache_clear()
    machine._physical_cores.cache_clear()
    yield enter
    machine._cpu_quota.cache_clear()
    machine._physical_cores.cache_clear()


def threads(**options):
    return xrt.Runtime(build(lambda x: x, sample(1)), **options).threads


VERSION_1 = {"own": "5:memory:/pod\n4:cpu,cpuacct:/pod\n0::/", "cpu/pod/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16),
        ({"own": "0::/", "cpu.max": "max 100000"}, 16),
        ({"own": "0::/", "cpu.max": "400000 100000"}, 4),
        ({"own": "0::/", "cpu.max": "250000 100000"}, 2),
        ({"own": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"own": "0::/", "cpu.max": "9900000 100000"}, 16),
        ({"own": "0::/", "cpu.max": ""}, 16),
        ({"own": "0::/a/b", "a/cpu.max": "150000 50000", "a/b/cpu.max": "800000 100000"}, 3),
        ({"own": "0::/outside/the/mount", "cpu.max": "500000 100000"}, 5),
        ({**VERSION_1, "cpu/pod/cpu.cfs_quota_us": "600000"}, 6),
        ({**VERSION_1, "cpu/pod/cpu.cfs_quota_us": "-1"}, 16),
    ],
)
def test_the_cgroup_quota(container, files, expected):
    container(files)
    assert threads() == expected


@pytest.mark.parametrize(
    ("value", "expected"), [("3", 3), (" 2,4", 2), ("64", 6), ("0", 6), ("", 6), ("-1", 6), ("x", 6)]
)
def test_affinity_and_omp_num_threads(container, monkeypatch, value, expected):
    container({}, cores=6)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert (threads(), threads(threads=9)) == (expected, 9)


@pytest.mark.parametrize(
    "files",
    [
        {"own": "0::/a/b", "a/memory.max": "1048576", "a/b/memory.max": "max"},
        {**VERSION_1, "memory/pod/memory.limit_in_bytes": "1048576"},
    ],
)
def test_the_cgroup_memory_limit(container, files):
    container(files)
    assert machine._memory_limit() == 1 << 20


def server(cores, per_l2=1):
    """Two hardware threads a core, numbered as Linux does on x86, and a last-level cache for every eight cores."""
    files = {}
    for cpu in range(2 * cores):

        def sharing(group, core=cpu % cores):
            first = core // group * group
            return f"{first}-{first + group - 1},{first + cores}-{first + cores + group - 1}"

        files[f"cpu{cpu}/topology/thread_siblings_list"] = f"{cpu % cores},{cpu % cores + cores}"
        caches = [(1, "Data", 48, 1), (1, "Instruction", 32, 1), (2, "Unified", 2048, per_l2), (3, "Unified", 32768, 8)]
        for index, (level, kind, size, group) in enumerate(caches):
            described = {"level": str(level), "type": kind, "size": f"{size}K", "shared_cpu_list": sharing(group)}
            files |= {f"cpu{cpu}/cache/index{index}/{name}": text for name, text in described.items()}
    return files


@pytest.mark.parametrize(("allowed", "cores", "groups"), [(32, 16, 2), (20, 16, 2), (6, 6, 1)])
def test_hardware_threads_of_one_core_count_once(allowed, cores, groups, container):
    container(server(16), cores=allowed)
    assert threads() == cores
    assert machine.cache_sizes() == {
        "l1_bytes": 48 << 10,
        "l2_bytes": 2 << 20,
        "l3_bytes": 32 << 20,
        "l3_count": groups,
    }


def test_cores_that_share_a_second_level_cache_each_get_a_part(container):
    container(server(8, per_l2=4))
    assert machine.cache_sizes()["l2_bytes"] == 512 << 10


def test_a_system_that_describes_no_caches_gets_the_defaults(container):
    container({})
    assert machine.cache_sizes() == {}
