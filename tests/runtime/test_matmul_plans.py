"""The planners of matmul and attention, for machines that we need not have. A wrong choice is only slow."""

import itertools

import numpy as np
import pytest
from support import assert_same, build, sample

import xruntime as xrt
from xruntime import _native
from xruntime._native import BAccess, CpuInfo, DType, Encoding, KernelTraits, plan_attention, plan_matmul

FLOATS = (*[DType.float32] * 3, Encoding.plain)
AVX512 = KernelTraits(FLOATS, mr=6, nr=64, kr=1, lanes=16, reads_unpacked_b=True, nanoseconds=1 / 96)
AVX2 = KernelTraits(FLOATS, mr=6, nr=16, kr=1, lanes=8, reads_unpacked_b=True, nanoseconds=1 / 48)
BYTES = KernelTraits(
    (DType.uint8, DType.int8, DType.int32, Encoding.plain), 6, 64, 4, 16, reads_unpacked_b=False, nanoseconds=1 / 384
)
ZEN5 = CpuInfo(l1_bytes=48 << 10, l2_bytes=1 << 20)
SMALL = CpuInfo(l1_bytes=16 << 10, l2_bytes=128 << 10)
MODELS = [(128, 1536, 384), (128, 3072, 768), (196, 2304, 256), (512, 768, 768), (2048, 2048, 2048)]  # m, k, n


def plan(m, k, n, *, batches=1, kernel=AVX512, cpu=ZEN5, threads=1, **options):
    return plan_matmul(m, n, k, batches, kernel, cpu, threads, **options)


def assert_covers_once(tasks, shape):
    counts = np.zeros(shape, np.uint8)
    for batch, first_row, rows, first_col, cols in tasks:
        assert counts[batch, first_row : first_row + rows, first_col : first_col + cols].size == rows * cols > 0
        counts[batch, first_row : first_row + rows, first_col : first_col + cols] += 1
    assert (counts == 1).all()


def efficiency(tasks, threads):
    """If each thread takes as many tasks as any other, and none is stolen."""
    work = np.array([rows * cols for _, _, rows, _, cols in tasks])
    return work.sum() / threads / max(share.sum() for share in np.array_split(work, threads))


@pytest.mark.parametrize("threads", [1, 2, 3, 16, 64])
def test_tasks_cover_the_result_once(threads):
    rng = np.random.default_rng(threads)
    for kernel, cpu, _ in itertools.product([AVX512, AVX2, BYTES], [ZEN5, SMALL], range(25)):
        batches, m, k, n = (int(top ** rng.random()) for top in (12, 700, 9000, 900))
        found = plan(m, k, n, batches=batches, kernel=kernel, cpu=cpu, threads=threads, weight_bytes=m % 2)
        assert_covers_once(found["tasks"], (batches, m, n))


@pytest.mark.parametrize("threads", [16, 64])
@pytest.mark.parametrize("kernel", [AVX512, AVX2], ids=["avx512", "avx2"])
@pytest.mark.parametrize(("m", "k", "n"), MODELS)
def test_many_threads_get_even_shares_that_are_not_tiny(m, k, n, kernel, threads):
    found = plan(m, k, n, kernel=kernel, threads=threads, weight_bytes=1)
    assert found["threads"] == threads
    assert efficiency(found["tasks"], threads) >= 0.65
    assert found["block_rows"] >= 12
    assert found["block_rows"] * found["block_cols"] >= min(m * n / threads / 3, 128 * 128)


def test_few_rows_are_split_by_columns_and_few_columns_by_rows():
    assert len(plan(1, 4096, 4096, threads=64, weight_bytes=1)["tasks"]) == 64
    assert efficiency(plan(10_000, 512, 10, threads=64)["tasks"], 64) > 0.9


def test_a_small_matmul_is_one_task():
    found = plan(16, 64, 64, threads=64)
    assert (found["threads"], len(found["tasks"])) == (1, 1)


def test_many_batches_are_not_split():
    assert len(plan(60, 64, 64, batches=640, threads=64)["tasks"]) == 640


def test_two_threads_halve_the_rows_unless_both_would_read_a_large_b_for_few():
    for m, k, n, outermost, block in [(128, 1536, 384, True, (66, 192)), (32, 1536, 256, False, (36, 128))]:
        found = plan(m, k, n, threads=2)
        assert (found["rows_outermost"], (found["block_rows"], found["block_cols"])) == (outermost, block)
    assert plan(32, 256, 256, threads=2)["block_rows"] == 16


def test_blocks_follow_the_cache_and_the_element_sizes():
    def block(**options):
        found = plan(1920, 1000, 2048, **options)
        return found["block_rows"], found["block_cols"]

    assert block() == (192, 256)
    assert block(cpu=SMALL) == (54, 64)
    assert block(cpu=SMALL, kernel=BYTES) == (192, 64)
    assert plan(1, 1000, 2048)["block_cols"] == 2048


@pytest.mark.parametrize(
    ("sizes", "options", "access", "packs_b_once"),
    [
        ((18, 99, 255), {}, BAccess.in_place, False),
        ((18, 99, 256), {}, BAccess.bands, False),
        ((19, 99, 256), {}, BAccess.per_panel, False),
        ((1, 99, 256), {"b_col_stride": 396}, BAccess.per_panel, False),
        ((1, 99, 256), {"kernel": BYTES}, BAccess.per_panel, False),
        ((500, 99, 256), {"weight_bytes": 1}, BAccess.packed, False),
        ((500, 99, 256), {}, BAccess.packed, True),
        ((500, 99, 256), {"batches": 3}, BAccess.per_panel, False),
        ((500, 990, 256), {"batches": 3}, BAccess.packed, True),
        ((500, 990, 256), {"batches": 99, "threads": 64}, BAccess.per_panel, False),
    ],
)
def test_how_b_is_read(sizes, options, access, packs_b_once):
    found = plan(*sizes, **options)
    assert (found["b_access"], found["packs_b_once"]) == (access, packs_b_once)


@pytest.mark.parametrize(
    ("sizes", "options", "packs_a"),
    [
        ((64, 360, 256), {}, False),
        ((64, 3, 256), {}, False),
        ((64, 360, 256), {"a_k_stride": 256}, True),
        ((64, 360, 256), {"a_run": 9}, False),
        ((64, 360, 256), {"a_run": 3}, True),
        ((2, 360, 256), {"a_run": 9}, True),
        ((64, 360, 256), {"a_run": 12, "kernel": BYTES}, False),
        ((64, 360, 256), {"a_run": 9, "kernel": BYTES}, True),
        ((64, 2048, 256), {}, True),
        ((64, 2048, 128), {}, False),
    ],
)
def test_when_a_is_packed(sizes, options, packs_a):
    assert plan(*sizes, **options)["packs_a"] == packs_a


def test_only_what_overflows_the_cache_is_prefetched():
    def prefetches(*sizes, **options):
        found = plan(*sizes, **options)
        return found["prefetches_a"], found["prefetches_b"]

    assert prefetches(128, 384, 384, weight_bytes=600_000) == (False, False)
    assert prefetches(128, 384, 384, weight_bytes=800_000) == (False, True)
    assert prefetches(128, 384, 384, weight_bytes=600_000, cpu=SMALL) == (True, True)
    assert prefetches(128, 1536, 384) == (True, False)
    assert prefetches(9000, 32, 64) == (False, False)


def test_post_ops_need_a_last_kernel_call():
    sizes = [(19, 99, 256), (18, 99, 256), (19, 0, 256)]
    assert [plan(*each, has_post_ops=True)["uses_post_ops"] for each in sizes] == [True, False, False]
    assert not plan(*sizes[0])["uses_post_ops"]


def attention_plan(heads, queries, keys, *, cpu=ZEN5, threads=64):
    return plan_attention(heads, queries, keys, 64, AVX512, cpu, threads)


@pytest.mark.parametrize("threads", [1, 2, 16, 64])
def test_attention_tasks_cover_each_score_once(threads):
    for shape in itertools.product([1, 3, 12], [1, 13, 130], [1, 512, 513, 2100]):
        assert_covers_once(attention_plan(*shape, threads=threads)["tasks"], shape)


def test_one_query_over_many_keys_uses_many_threads():
    found = attention_plan(4, 1, 8192)
    assert (found["splits_keys"], found["threads"], found["packs_values"]) == (True, 64, False)
    assert efficiency(found["tasks"], 64) == 1


def test_keys_are_split_only_where_heads_and_queries_leave_threads_idle():
    cases = [(1, 1, 1), (1, 1, 2), (2, 1, 2), (3, 1, 2), (64, 1, 64), (12, 1000, 64)]
    splits = [attention_plan(heads, queries, 8192, threads=threads)["splits_keys"] for heads, queries, threads in cases]
    assert splits == [False, True, False, True, False, False]


def test_blocks_of_queries_follow_the_cache_and_the_threads():
    found = attention_plan(12, 128, 128, threads=2)
    assert (found["block_queries"], found["key_blocks"], found["packs_values"]) == (48, 1, True)
    assert attention_plan(12, 128, 128, threads=2, cpu=SMALL)["block_queries"] == 36
    assert efficiency(attention_plan(12, 128, 128)["tasks"], 64) > 0.75


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, y: np.maximum(x @ y + y[0], 0), [(130, 800), (800, 300)]),
        (lambda x, y: np.tanh(x @ y), [(3, 9, 800), (3, 800, 700)]),
        (xrt.attention, [(2, 1, 32), (2, 5000, 32), (2, 5000, 32)]),
        (lambda *xs: xrt.attention(*xs, causal=True), [(1, 40, 16), (1, 1040, 16), (1, 1040, 16)]),
    ],
)
def test_bits_depend_on_neither_threads_nor_caches(function, shapes, use_cpu):
    arrays = [sample(shape, seed=seed) for seed, shape in enumerate(shapes)]
    graph = build(function, *arrays)
    expected = xrt.Runtime(graph, threads=1)(*arrays)
    for cpu, threads in itertools.product([ZEN5, SMALL], [1, 2, 3, 16]):
        use_cpu(cpu)
        assert_same(xrt.Runtime(graph, threads=threads)(*arrays), expected)


@pytest.mark.parametrize("backend", _native.Backend.names())
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unpacking_undoes_packing(backend, dtype):
    kernel = _native.Backend.named(backend), (*[DType[np.dtype(dtype).name]] * 3, Encoding.plain)
    for shape, order in itertools.product([(1, 1), (385, 7), (9, 131), (800, 64)], "CF"):
        matrix, restored = np.asarray(sample((2, *shape), dtype), order=order), np.empty((2, *shape), dtype, order)
        _native.unpack_matrices(*kernel, _native.pack_matrices(*kernel, matrix), restored)
        assert_same(restored, matrix)
    with pytest.raises(ValueError, match="not that of these matrices"):
        _native.unpack_matrices(*kernel, np.zeros(3, np.uint8), restored)
