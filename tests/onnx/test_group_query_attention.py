"""GroupQueryAttention, beside ONNX Runtime."""

import numpy as np
import pytest

import xruntime as xrt

from .models import parse
from .nodes import agree, feed_of, node_model, normal, ours, reference_session

HEADS = {"num_heads": 4, "kv_num_heads": 2}
DEPTH = 32
# The lengths of the sequences after the call, the new tokens, and the length of the cache before it.
CALLS = {
    "prompt": ([5], 5, 0),
    "prompts": ([5, 5], 5, 0),
    "token": ([7], 1, 6),
    "tokens": ([7, 7], 1, 6),
    "chunk": ([9], 3, 6),
    "ragged": ([7, 3, 1], 1, 6),
    "prompt in a long cache": ([4, 4], 4, 12),
    "token in a long cache": ([7, 4], 1, 12),
    "chunk in a long cache": ([7], 3, 12),
}


def inputs(lengths, tokens, held, *, packed=False, pairs=0, dtype=np.float32, **others):
    batch = len(lengths)
    q, k, v = (normal(seed, batch, tokens, n * DEPTH, dtype=dtype) for seed, n in enumerate((4, 2, 2)))
    past = normal(3, 2, batch, 2, held, DEPTH, dtype=dtype)
    for row, length in enumerate(lengths):
        past[:, row, :, max(length - tokens, 0) :] = np.nan
    angles = normal(4, 16, pairs, dtype=dtype)
    arrays = {"q": np.concatenate([q, k, v], -1), "k": None, "v": None} if packed else {"q": q, "k": k, "v": v}
    arrays |= {"past_k": past[0], "past_v": past[1], "last": np.int32(lengths) - 1, "total": np.int32(max(lengths))}
    arrays |= {"cos": np.cos(angles) if pairs else None, "sin": np.sin(angles) if pairs else None}
    return arrays | {"places": None, "bias": None, "sink": None} | others


@pytest.mark.parametrize(
    ("form", "attributes"),
    [
        ({}, {}),
        ({"packed": True, "pairs": 16}, {"do_rotary": 1, "scale": 0.3}),
        ({"pairs": 8}, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3}),
        ({"pairs": 8, "sink": normal(5, 4)}, {"do_rotary": 1, "softcap": 1.5, "local_window_size": 2}),
        ({}, {"smooth_softmax": 1}),
        ({}, {"causal": 0}),
    ],
)
def test_one_runtime_serves_each_kind_of_call(form, attributes):
    model = node_model(".GroupQueryAttention", inputs([1], 1, 0, **form), 3, **HEADS, **attributes)
    runtime, session = xrt.Runtime(xrt.load_onnx(model)), reference_session(model)
    for name, call in CALLS.items():
        feed = feed_of(inputs(*call, **form))
        for result, wanted in zip(runtime(**feed), session.run(None, feed), strict=True):
            np.testing.assert_allclose(result, wanted, rtol=0, atol=1e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("name", ["prompts", "chunk", "ragged"])
@pytest.mark.parametrize("softcap", [0.0, 2.0])
def test_positions_and_a_bias(name, softcap):
    lengths, tokens, _ = CALLS[name]
    places = np.arange(tokens) + np.full((len(lengths), 1), 6)
    arrays = inputs(*CALLS[name], pairs=16, places=places, bias=normal(6, len(lengths), 1, tokens, max(lengths)))
    agree(".GroupQueryAttention", arrays, 3, do_rotary=1, softcap=softcap, local_window_size=4, **HEADS)


def test_padding_on_the_right_of_a_prompt_changes_no_real_token():
    arrays = inputs([5, 2], 5, 0, pairs=16)
    model = node_model(".GroupQueryAttention", arrays, 3, do_rotary=1, **HEADS)
    results, wanted = (
        xrt.Runtime(xrt.load_onnx(model))(**feed_of(arrays)),
        reference_session(model).run(None, feed_of(arrays)),
    )
    for result, expected in zip(results, wanted, strict=True):
        np.testing.assert_allclose(result[0], expected[0], atol=1e-5)
        np.testing.assert_allclose(result[1, ..., :2, :], expected[1, ..., :2, :], atol=1e-5)


def test_a_lone_sequence_may_follow_a_padded_prompt():
    agree(".GroupQueryAttention", inputs([4], 1, 6, pairs=16, total=np.int32(7)), 3, do_rotary=1, **HEADS)


def test_without_a_past_and_without_new_keys():
    agree(".GroupQueryAttention", inputs([4, 4], 4, 0, past_k=None, past_v=None), 3, **HEADS)
    nothing, past = normal(0, 1, 0, 2 * DEPTH), normal(1, 2, 1, 2, 6, DEPTH)
    for tokens in (1, 6):
        arrays = inputs([6], tokens, 6, pairs=16, k=nothing, v=nothing, past_k=past[0], past_v=past[1])
        agree(".GroupQueryAttention", arrays, 3, do_rotary=1, **HEADS)


@pytest.mark.parametrize("name", ["token", "ragged"])
def test_float16(name):
    agree(".GroupQueryAttention", inputs(*CALLS[name], pairs=16, dtype=np.float16), 3, atol=4e-3, do_rotary=1, **HEADS)


def test_decoding_is_one_plan_with_fused_attention_and_no_scatter():
    arrays = inputs([7], 1, 6, packed=True, pairs=16)
    runtime = xrt.Runtime(xrt.load_onnx(node_model(".GroupQueryAttention", arrays, 3, do_rotary=1, **HEADS)))
    plan = runtime._plan(**feed_of(arrays))
    kinds = [step.kind for step in plan.steps]
    assert kinds.count("attention") == 1
    assert "scatter" not in kinds
    for name in ("prompt", "chunk", "token"):
        assert runtime._plan(**feed_of(inputs(*CALLS[name], packed=True, pairs=16))) is plan


@pytest.mark.parametrize("window", [-1, 3])
@pytest.mark.parametrize(("prompts", "held"), [([5], 0), ([5, 2, 4], 0), ([5, 2], 14)])
def test_a_stream_equals_feeding_back_and_keeps_its_cache_in_place(prompts, held, window, native_backend):
    form = {"packed": True, "pairs": 8}
    attributes = {"do_rotary": 1, "local_window_size": window, **HEADS}
    model = node_model(".GroupQueryAttention", inputs([1], 1, 0, **form), 3, **attributes)
    session, first = reference_session(model), inputs(prompts, 5, held, **form)
    state = {name: first[name] for name in ("past_k", "past_v")}
    runtime = xrt.Runtime(xrt.load_onnx(model), backend=native_backend)
    stream, places = runtime.stateful({"past_k": "y1", "past_v": "y2"}, initial=state), set()
    for turn in range(8):
        feed = feed_of(inputs(np.add(prompts, turn), 1 if turn else 5, 0, **form), stored=state)
        feed["q"] = feed["q"] + np.float32(turn / 8)
        with pytest.raises(xrt.ShapeError):
            stream(**feed | {"cos": feed["cos"][:, :1]})
        wanted, result = session.run(None, feed | state)[0], stream(**feed)
        expected, *presents = runtime(**feed, **state)
        state = dict(zip(state, presents, strict=True))
        np.testing.assert_allclose(result[:, :2], wanted[:, :2], rtol=0, atol=1e-5)
        np.testing.assert_equal([result, stream.state], [expected, state])
        places.add(stream._arrays["past_k"].ctypes.data if turn else None)
    assert len(places) == 2


@pytest.mark.parametrize("name", ["prompts", "ragged"])
def test_masks_take_no_memory_for_each_pair_of_tokens(name):
    arrays = inputs([2000, 1500], *{"prompts": (2000, 0), "ragged": (1000, 1000)}[name])
    model = node_model(".GroupQueryAttention", arrays, 3, local_window_size=700, **HEADS)
    assert xrt.Runtime(xrt.load_onnx(model))._report((), feed_of(arrays)).arena_bytes < 100_000 + arrays["q"].nbytes


def test_a_stream_learns_the_depth_of_its_cache_and_skips_padding():
    model = parse("""(float[1, t, 256] x, int32[1] last, int32 total, float[1, 2, n, d] k, float[1, 2, n, d] v)
        => (float[1, t, 128] y, float[] k2, float[] v2) {
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(x, , , k, v, last, total) }""")
    runtime, x = xrt.Runtime(xrt.load_onnx(model)), normal(0, 1, 6, 256)
    padded, plain = (runtime.stateful({"k": "k2", "v": "v2"}) for _ in range(2))
    padded(x=x[:, :5], last=[2], total=5)
    plain(x=x[:, :3], last=[2], total=3)
    np.testing.assert_allclose(padded(x=x[:, 5:], last=[3], total=6), plain(x=x[:, 5:], last=[3], total=4), atol=1e-6)


def test_layers_share_their_check_of_the_lengths():
    arrays = inputs([7, 5], 1, 6)
    model = node_model(".GroupQueryAttention", arrays, 3, **HEADS)
    model.graph.node.append(model.graph.node[0])
    model.graph.node[1].input[0], model.graph.node[1].output[:] = "y0", ["z"]
    model.graph.output[0].name = "z"
    kinds = [step.kind for step in xrt.Runtime(xrt.load_onnx(model))._plan(**feed_of(arrays)).steps]
    assert (kinds.count("attention"), kinds.count("check")) == (2, 1)


@pytest.mark.parametrize("last", [[6, -1], [6, 7]])
def test_a_length_outside_the_cache_is_an_error(last):
    with pytest.raises(xrt.ShapeError, match="seqlens_k"):
        ours(".GroupQueryAttention", inputs([7, 7], 1, 6, last=np.int32(last)), 3, **HEADS)


def test_a_position_beyond_the_rotary_tables_is_an_error():
    with pytest.raises(xrt.ShapeError, match="17 tokens are more than the 16 rows"):
        ours(".GroupQueryAttention", inputs([17], 1, 16, pairs=16), 3, do_rotary=1, **HEADS)


def test_a_quantised_cache_is_refused_at_load():
    arrays = inputs([1], 1, 0, k_scale=np.float32([1]))
    with pytest.raises(xrt.UnsupportedError, match=r"(?s)k_quant_type='PER_TENSOR'.*the input k_scale"):
        xrt.load_onnx(node_model(".GroupQueryAttention", arrays, 3, k_quant_type="PER_TENSOR", **HEADS))
