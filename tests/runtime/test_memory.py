import functools
import gc
import resource
import tracemalloc

import numpy as np
import pytest
from isolated import in_new_process, linux_only, status, unsanitized
from support import assert_same, build, sample, whole_numbers

import xruntime as xrt
from xruntime import _native, machine

pytestmark = [linux_only, unsanitized]
MEGABYTE = 1 << 20


def resident_megabytes():
    return status("VmRSS") / 1024


def two_passes(x):
    """Has an arena as large as its input."""
    return x.cumsum(-1) * 2


@in_new_process
def test_memory_is_flat_over_a_million_shapes():
    rt, data = xrt.Runtime(build(two_passes, sample((1, 1, 1))), threads=1), sample((4, 100, 100))

    def stream(depths):
        for depth in depths:
            for rows in range(100):
                for cols in range(100):
                    rt.reshape_input("x", (depth, rows, cols))
                    rt.reshape_runtime()
                rt(data[: depth % 4, :rows, :depth])

    stream(range(96, 100))
    before = resident_megabytes()
    stream(range(96))
    assert resident_megabytes() < before + 2


@in_new_process
def test_memory_is_flat_when_every_call_needs_a_new_variant():
    g = xrt.Subgraph()
    g.mark_output(functools.reduce(np.add, [g.input(name, [1]) for name in "abcdef"]))
    rt, all_ranks = xrt.Runtime(g, threads=1), np.random.default_rng(0).permutation([*np.ndindex((4,) * 6)])

    def stream(calls):
        for batch in np.split(calls, 10):
            for ranks in batch:
                rt(*[np.ones([1] * rank, np.float32) for rank in ranks])
            gc.collect()
        return rt._variant_count, resident_megabytes()

    full, later = stream(all_ranks[:1500]), stream(all_ranks[1500:2000])
    assert later[0] == full[0] and later[1] < full[1] + 2


@in_new_process
def test_trim_and_deletion_give_memory_back():
    x = np.ones((4096, 4096), np.float32)
    rt = xrt.Runtime(build(two_passes, x[:1]), threads=1)
    before = resident_megabytes()
    rt(x)
    assert resident_megabytes() > before + 100
    rt.trim()
    assert resident_megabytes() < before + 4
    assert rt(x)[-1, -1] == 8192
    del rt
    assert resident_megabytes() < before + 4


@in_new_process
def test_a_steady_stream_allocates_only_its_results():
    x = sample((1000, 1000))
    rt = xrt.Runtime(build(two_passes, x), threads=2)
    views = [x[rows:] for rows in range(0, 500, 10)] + [x.T, x[::-1], x[:, ::2]]
    outs = [np.ones(view.shape, np.float32) for view in views]
    for view in views:
        rt(view)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for view in views * 3:
        rt(view)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt < faults + 50
    tracemalloc.start()
    for view, out in zip(views, outs, strict=True):
        rt(view, out=out)
    assert tracemalloc.get_traced_memory()[1] < 2000


@in_new_process
def test_ordinary_strides_cost_no_copy():
    x = np.ones((4096, 4096), np.float32)
    rt = xrt.Runtime(build(lambda x: (x * 2).sum(0), x), threads=1)
    before = status("VmHWM")
    for view in (x.T, x[::-1, ::-1], x[:, ::2], np.broadcast_to(x[0], x.shape)):
        assert rt(view)[0] == 8192
    assert status("VmHWM") < before + 8 * 1024


def test_buffers_that_fit_only_one_at_a_time_are_refused():
    x = np.broadcast_to(np.float32(1), (6, MEGABYTE))
    rt = xrt.Runtime(build(lambda x: (two_passes(x), -x), x[:1, :1]))
    _native.set_memory_limit(64 * MEGABYTE)
    try:
        with pytest.raises(MemoryError):
            rt(x)
        assert rt(x[:4])[1].shape == (4, MEGABYTE)
    finally:
        _native.set_memory_limit(machine._memory_limit())


@in_new_process
def test_a_limited_address_space_is_used_to_the_full():
    rt = xrt.Runtime(build(lambda x: -x, sample(1)), threads=1)
    room = status("VmSize") * 1024 + 100 * MEGABYTE
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    x = np.broadcast_to(np.float32(1), 200 * MEGABYTE // 4)
    for megabytes in (20, 85, 30):
        assert rt(x[: megabytes * MEGABYTE // 4])[-1] == -1
    with pytest.raises(MemoryError):
        rt(x)


@in_new_process
def test_a_packed_weight_is_held_once_for_all_runtimes_and_variants():
    weight, x = whole_numbers((2048, 4096)), whole_numbers((3, 2048))
    expected = x @ weight
    before = resident_megabytes()
    g = build(lambda x: x @ weight, x)
    runtimes = [xrt.Runtime(g, threads=1, fuse=fuse) for fuse in (True, False)]
    for rt in runtimes:
        assert_same(rt(x[None])[0], expected)
        assert_same(rt(x[0]), expected[0])
    assert resident_megabytes() < before + 1.25 * weight.nbytes / MEGABYTE
