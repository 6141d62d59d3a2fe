"""Which plan each kind of loop gets, on any machine, and that following it gives the right values."""

import numpy as np
import pytest
from support import assert_equal, assert_same, before_guard_page, build, formula, sample, whole_numbers

import xruntime as xrt
from xruntime import _native
from xruntime.insight.tilings import plan_tilings

K, M = 1 << 10, 1 << 20
DESKTOP = _native.CpuInfo(48 * K, M, 32 * M)
SERVER = _native.CpuInfo(48 * K, M, 32 * M, 8)
SMALL_L3 = _native.CpuInfo(48 * K, M, 256 * K)  # so that small arrays count as coming from memory
SMALL_L2 = _native.CpuInfo(48 * K, 64 * K)
TINY = _native.CpuInfo(4 * K, 16 * K, 64 * K)
BACKEND = "avx2" if "avx2" in xrt.backends() else xrt.backends()[0]  # wider vectors need fewer threads
WINDOWS = "np.lib.stride_tricks.sliding_window_view"
POOL = f"{WINDOWS}(x, (3, 3), (1, 2))"


def runtime(source, arrays, **options):
    return xrt.Runtime(build(formula(source, xrt), *arrays), **options)


def tilings(rt, arrays, cpu=DESKTOP, threads=1):
    return [tiling for tiling in plan_tilings(*rt._preview(tuple(arrays), {}), threads, cpu) if tiling]


def facts(tiling):
    """Its fields, and those of the operands x, y and out."""
    named = {"x": tiling.operands[0], "y": tiling.operands[1], "out": tiling.operands[-1]}
    if tiling.operands[0].base == 1:
        named["x"], named["y"] = named["y"], named["x"]
    each = {f"{name}_{field}": value for name, operand in named.items() for field, value in vars(operand).items()}
    return vars(tiling) | each | {"bytes": tiling.height * tiling.segments * tiling.width * 4}


def case(source, *shapes, cpu=DESKTOP, threads=1, dtype=np.float32, **expected):
    return pytest.param(source, shapes, cpu, threads, dtype, expected, id=f"{source} {shapes} {list(expected)}")


PLANS = [
    case("x * y + 1", 100, 100, method="untiled"),
    case("x[::2] + y", 200, (), method="untiled", x_buffering="tile", y_mode="scalar"),
    # Copies
    case("x[:, 1:]", (500, 300), method="copy", out_buffering="none", height=192),
    case("x.T", (300, 400), method="copy", transposed=True, bytes=16 * K, prefetcher="none"),
    case("x.T", (1500, 1500), method="copy", prefetcher="none"),
    case("x.T", (600, 700), cpu=SMALL_L3, method="buffered_copy", transposed=True, bytes=192 * K, non_temporal=True),
    case("x[:, 1:]", (500, 300), cpu=SMALL_L3, method="non_temporal_copy", non_temporal=True),
    case("x[:, 1:]", (5000, 33), cpu=SMALL_L3, method="buffered_copy", non_temporal=True, bytes=16 * K),
    case("x[:, :, :8]", (9000, 4, 9), segments=1),
    case("x[:, :4, :8]", (4000, 5, 9), segments=4, x_spacing="by_segment", bytes=256 * K),
    case("x[:, :4, :8]", (4000, 5, 9), cpu=SMALL_L3, segments=4, bytes=32 * K),
    case("x.transpose(0, 2, 1)", (4000, 3, 5), segments=5, x_spacing="by_element"),
    case("x.transpose(0, 2, 1, 3)", (4, 128, 4, 64), threads=2, bytes=16 * K),
    case("x.transpose(1, 0, 2)", (4000, 12, 32), cpu=SMALL_L3, prefetcher="executor", family=12),
    # Maps
    case("x * y + 1", 200_000, 200_000, method="map", bytes=256 * K, prefetcher="none", non_temporal=False),
    case("x * y + 1", 200_000, 200_000, cpu=SMALL_L3, x_mode="prefetched", out_mode="non_temporal"),
    case("x[::2] + 1", 400_000, cpu=SMALL_L3, x_buffering="tile", bytes=32 * K),
    case("x[::2] + 1", 40_000, x_buffering="tile", bytes=8 * K),
    case("x[::2] + 1", 40_000, cpu=_native.CpuInfo(32 * K), bytes=4 * K),
    case("x + y", (5000, 3), 3, packed=True, y_buffering="tile"),
    case("x + y", (3000, 151), 151, cpu=SMALL_L3, packed=True, height=16),
    case("x + y", (50, 1000), (50, 1), packed=False, y_mode="scalar"),
    case("x + y[1:]", (50, 1000), 1001, y_buffering="one_row"),
    case("x.T + y", (300, 400), (400, 300), transposed=True, x_buffering="tile", y_buffering="none"),
    case("x.T + y", (600, 700), (700, 600), cpu=SMALL_L3, bytes=192 * K, non_temporal=True),
    case("x[:, 1] * np.float32(2)", (9000, 3), dtype=np.uint8, x_mode="spaced_bytes"),
    case("(x + 1).astype(np.float64) * 2", 2_000_000, prefetcher="executor"),
    case("x + 1", (1000, 1001), cpu=SMALL_L3, out_buffering="none", non_temporal=True),
    case("x + y", (300, 1001), 1001, cpu=SMALL_L3, out_buffering="tile", non_temporal=True),
    case("x + y", (30, 5001), 5001, cpu=SMALL_L3, out_buffering="none", out_mode="non_temporal"),
    case("x + y", (1000, 1000), 1000, threads=2, height=64, grain=(1, 1000)),
    case("x[:, :40, :300] + 1", (12, 41, 301), threads=2, height=6, grid=(12, 7)),
    case("x[:, :, :300].transpose(1, 0, 2) + 1", (60, 3, 301), threads=2, grid=(3, 10)),
    case("x[:, :, :300].transpose(1, 0, 2) + 1", (60, 3, 301), cpu=SMALL_L2, threads=2, grid=(10, 3)),
    # Reductions along rows
    case("x.sum(-1)", (300, 100), method="rows", height=300),
    case("x[:, :50].sum(-1)", (300, 64), packed=True, x_buffering="none"),
    case("((x ^ y) + 1).sum(-1)", (300, 64), 64, dtype=np.uint8, packed=True),
    case("x.sum(-1)", (5, 6000), method="rows", height=5),
    case("x.sum(-1)", (2, 60_000), threads=2, method="long_rows", parts=1),
    case("x.sum(-1)", (3000, 3), method="short_rows"),
    case("x[:, :2].sum(-1)", (500, 3, 10), method="rows", height=500, grid=(2,)),
    case("x.sum(-1)", (3, 40_000), method="long_rows", parts=1),
    case("x.sum()", 1_000_000, threads=2, method="long_rows", parts=8),
    case("x.sum(-1)", (5000, 600), cpu=SMALL_L3, prefetcher="executor"),
    case("x.T - x.T.max(-1, keepdims=True)", (100, 300), method="rows", transposed=True),
    case("xrt.softmax(x)", (300, 512), cpu=SMALL_L3, prefetcher="kernels", prefetch_distance=6 * K, non_temporal=True),
    # Reductions down columns
    case("x.sum(0)", (1000, 64), method="columns", width=64),
    case("x.sum(0)", (96, 2048), method="short_columns", width=512),
    case("x.sum(0)", (300, 512), threads=2, method="columns", width=256),
    case("x.sum(0)", (1000, 104), threads=2, method="columns", width=104, parts=2),
    case("x.sum(0)", (20_000, 8), threads=2, method="columns", parts=5),
    case("x.sum(0)", (8, 20_480), cpu=SMALL_L3, prefetcher="kernels", prefetch_distance=2 * K),
    case("np.exp(x).max(0)", (500, 1024), cpu=SMALL_L3, prefetcher="executor", bytes=8 * K),
    case("x.sum(0)", (130, 4096), cpu=SMALL_L3, width=2048, height=64, prefetch_distance=16 * K),
    case("x.sum(1)", (3000, 2, 3), method="short_columns", width=512, x_buffering="tile"),
    case("x[y].sum(0)", (20, 64), 500, dtype=np.int64, method="columns", width=64),
    # Sliding windows
    case(f"abs({WINDOWS}(x, 17)).mean(-1)", 5000, method="short_columns", x_buffering="none"),
    case(f"abs({WINDOWS}(x, 31) - y).sum(-1)", 5000, 31, method="short_columns", x_buffering="none", y_mode="scalar"),
    case(f"np.abs({WINDOWS}(x, 20) - y).max(-1)", 5000, 20, method="short_columns"),
    case(f"abs({WINDOWS}(x, 2048)).mean(-1)", 9000, method="rows", x_buffering="none"),
    case(f"abs({WINDOWS}(x, 2048) - y).sum(-1)", 9000, 2048, method="rows", x_buffering="none", prefetcher="none"),
    case(f"{POOL}.max((3, 4))", (4, 50, 58), dtype=np.int32, method="columns", width=56, x_buffering="none"),
    case(f"abs({POOL}[:, ::2, ::2]).max((3, 4))", (4, 50, 59), method="columns", width=29),
    case(f"abs({POOL}).mean((3, 4)) + y", (4, 50, 58), (4, 1, 1), method="columns"),
]  # fmt: skip


@pytest.mark.parametrize(("source", "shapes", "cpu", "threads", "dtype", "expected"), PLANS)
def test_each_path_is_taken_and_right(source, shapes, cpu, threads, dtype, expected, use_cpu):
    arrays = [before_guard_page(whole_numbers(shape, dtype, seed), reverse=True) for seed, shape in enumerate(shapes)]
    rt = runtime(source, arrays, threads=threads, backend=BACKEND)
    tiling = tilings(rt, arrays, cpu, threads)[0]
    found = facts(tiling)
    assert {name: found[name] for name in expected} == expected
    usual = rt(*arrays)
    use_cpu(cpu)
    assert_same(rt(*arrays), usual)
    is_rounded = "softmax" in source or "exp" in source
    np.testing.assert_allclose(usual, formula(source)(*arrays), rtol=1e-6 * is_rounded)


@pytest.mark.parametrize(
    ("source", "shape"),
    [
        ("x + 1", (12_000_000,)),
        ("x + 1", (100_000_000,)),
        ("np.exp(x[:, :100, :100])", (160, 101, 101)),
        ("np.exp(x.T)", (1200, 1200)),
        ("x[:, 1:]", (3000, 3000)),
        ("x.T", (2000, 2000)),
        ("x.T", (8000, 8000)),
        ("x.transpose(0, 2, 1, 3)", (16, 512, 12, 64)),
        ("x.sum()", (8_000_000,)),
        ("x.sum(-1)", (3, 3_000_000)),
        ("x.sum(-1)", (300, 30_000)),
        ("x.sum(-1)", (3_000_000, 3)),
        ("x.sum(0)", (3_000_000, 3)),
        ("x.sum(0)", (120_000, 64)),
        ("x.sum(0)", (2000, 4096)),
        ("x.sum(0)", (8, 1_000_000)),
        ("xrt.softmax(x)", (4096, 1024)),
        (f"abs({WINDOWS}(x, 17)).mean(-1)", (1_000_000,)),
    ],
)
@pytest.mark.parametrize("cpu", [SERVER, _native.CpuInfo()], ids=["server", "undescribed"])
def test_large_loops_keep_64_cores_busy(source, shape, cpu):
    rt = runtime(source, [np.empty((20,) * len(shape), np.float32)], backend=BACKEND)
    tiling = tilings(rt, [np.empty(shape, np.float32)], cpu, 64)[0]
    assert tiling.threads == 64
    assert tiling.tasks >= 64


def test_non_temporal_stores_start_where_the_last_level_caches_end():
    x = np.empty(5 * M, np.float32)
    rt = runtime("x + 1", [x[:1]])
    assert tilings(rt, [x], DESKTOP, 8)[0].non_temporal
    assert tilings(rt, [x], SERVER, 1)[0].non_temporal
    assert not tilings(rt, [x], SERVER, 2)[0].non_temporal
    assert not tilings(rt, [x[: 4 * M]], DESKTOP, 1)[0].non_temporal


@pytest.mark.parametrize("source", ["x.sum()", "x.sum(0)", "(x * x).sum(1)", "np.exp(x).sum(0)", "xrt.softmax(x)"])
def test_bits_depend_neither_on_caches_nor_on_threads(source, native_backend, use_cpu):
    arrays = [sample(shape) for shape in [(5, 40_001), (3001, 70), (90, 1100)]]
    alone, shared = (runtime(source, arrays[:1], backend=native_backend, threads=n) for n in (1, 5))
    expected = [alone(x) for x in arrays]
    for cpu in (TINY, SMALL_L3, _native.CpuInfo(128 * K, 16 * M, 64 * M)):
        use_cpu(cpu)
        for x, result in zip(arrays, expected, strict=True):
            assert_same(alone(x), result)
            assert_same(shared(x), result)


@pytest.mark.parametrize("width", [2, 5, 17, 32, 33, 64, 65, 600])
@pytest.mark.parametrize("step", [1, 2, 3])
def test_windows_have_the_bits_of_their_copies(width, step, native_backend):
    x, taps = before_guard_page(sample(width + 1500)), sample(width, seed=1)
    windows = np.lib.stride_tricks.sliding_window_view(x, width)[::step]
    for source in ("(x * y).sum(-1)", "np.sqrt(((x - y) ** 2).mean(-1)) + x[:, 0]", "(x + y).max(-1) > x.sum(-1)"):
        rt = runtime(source, [windows, taps], backend=native_backend, threads=2)
        assert_same(rt(windows, taps), rt(windows.copy(), taps))


@pytest.mark.parametrize("source", ["x + 1", "x * 2 + 1", "np.fmod(x + 9, 7)", "x - x.max(-1, keepdims=True) + 1"])
@pytest.mark.parametrize("cpu", [DESKTOP, TINY], ids=["cached", "from_memory"])
def test_a_loop_in_place_computes_no_element_from_its_result(source, cpu, native_backend, use_cpu):
    use_cpu(cpu)
    rt = runtime(source, [whole_numbers((2, 2))], backend=native_backend, threads=2)
    for rows, cols in [(1, 11), (1, 127), (1, 70_001), (300, 259), (3000, 37)]:
        for x in (whole_numbers((rows, cols)), whole_numbers((rows, cols + 3))[:, :cols]):
            expected = formula(source)(x)
            assert rt._preview((x,), {"out": x})[2][1] is x or "max" in source
            assert_equal(rt(x, out=x), expected)


@pytest.mark.parametrize("source", ["x + 1", "x * x - 3", "np.fmod(x + 9, 7)", "np.where(x > 0, x, 2)"])
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_results_from_memory_may_start_anywhere_in_a_cache_line(source, dtype, native_backend, use_cpu):
    use_cpu(TINY)
    x = before_guard_page(whole_numbers(40_003, dtype))
    rt = runtime(source, [x], backend=native_backend, threads=2)
    for start in (0, 1, 3, 8, 13):
        whole = np.full(x.size + 20, 99, dtype)
        expected = whole.copy()
        expected[start : start + x.size] = formula(source)(x)
        rt(x, out=whole[start : start + x.size])
        assert_equal(whole, expected)
        part = whole[start : start + x.size]
        part[:] = x
        rt(part, out=part)
        assert_equal(whole, expected)
