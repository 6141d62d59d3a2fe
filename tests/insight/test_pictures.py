import json
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import xruntime as xrt
from xruntime.insight.layers import Box, lay_out

SVG = "{http://www.w3.org/2000/svg}"


def parsed(picture):
    return ElementTree.fromstring(picture._repr_svg_())


def texts(picture):
    return [element.text for element in parsed(picture).iter(f"{SVG}text")]


def chain(links, **options):
    g = xrt.Subgraph()
    x = first = g.input("x", [16, 16])
    for _ in range(links):
        x = np.tanh(x @ first + x)
    g.mark_output(x, "y")
    return xrt.Runtime(g, **options)


def test_the_graph_groups_fused_ops(tmp_path):
    picture = chain(2).draw_graph()
    groups = [[text.text for text in group.iter(f"{SVG}text")] for group in parsed(picture).findall("./*/*")]
    steps = [group for group in groups if "tanh" in group]
    assert [step[0] for step in steps] == ["1 matmul", "2 matmul"]
    assert all(step[2:5] == ["matmul", "add", "tanh"] and step[5].startswith("test_pictures.py:") for step in steps)
    assert {"x", "y"} <= set(texts(picture))
    picture.save(tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text().strip() == picture.svg
    assert __file__ not in picture.svg


def test_the_arena_has_a_block_for_each_buffer_and_none_overlap():
    rt = chain(3, fuse=False)
    blocks = parsed(rt.draw_arena()).findall(f"./{SVG}g/{SVG}rect")
    assert len(blocks) == rt.explain().count("arena offset") == 8
    areas = [[float(block.get(name)) for name in ("x", "y", "width", "height")] for block in blocks]
    for (x, y, w, h), (p, q, r, s) in combinations(areas, 2):
        assert x + w <= p or p + r <= x or y + h <= q or q + s <= y


def test_an_empty_arena_says_so():
    assert texts(chain(1).draw_arena()) == ["This plan needs no arena."]


def test_a_thousand_steps_stay_drawable():
    rt = chain(334, fuse=False)
    graph, arena = rt.draw_graph(), rt.draw_arena()
    assert "1,002 steps; only the first" in texts(graph)[0]
    assert int(parsed(graph).get("width")) < 1500 and int(parsed(graph).get("height")) < 32_768
    assert int(parsed(arena).get("width")) < 1000
    assert len(graph.svg) + len(arena.svg) < 1_000_000


@pytest.mark.parametrize("seed", range(5))
def test_boxes_never_overlap_and_edges_run_down(seed):
    rng, boxes = np.random.default_rng(seed), []
    for count in range(40):
        sources = [boxes[i] for i in rng.permutation(count)[: rng.integers(3)]]
        boxes.append(Box(rng.uniform(50, 200), rng.uniform(30, 90), sources))
    placed = lay_out(boxes)
    assert all(source.row + 1 == box.row and source.y < box.y for box in placed for source in box.sources)
    for a, b in combinations(placed, 2):
        assert a.row != b.row or abs(a.x - b.x) > (a.width + b.width) / 2


def test_names_and_file_names_stay_text():
    name, g = "</text><b x='\"'>&\x1b[2J\0\n\u202e\ud800", xrt.Subgraph()
    code = compile("(x @ x) @ x", "<i>&\x1b[1m.py", "eval")
    g.mark_output(eval(code, {"x": g.input(name, [4, 4])}), name + "y")
    rt = xrt.Runtime(g)
    shown = "</text><b x='\"'>&\\x1b[2J\\x00\\n\\u202e\\ud800"
    profile = rt.profile(repeat=1)
    for text in (rt.explain(), str(profile), rt.draw_graph().svg, rt.draw_arena().svg, repr(rt)):
        assert text.replace("\n", "").isprintable()
    assert shown in rt.explain()
    graph = parsed(rt.draw_graph())
    assert {element.tag.removeprefix(SVG) for element in graph.iter()} == {"svg", "title", "g", "rect", "text", "path"}
    assert f"input {shown}: float32 (4, 4)" in [title.text for title in graph.iter(f"{SVG}title")]
    assert json.loads(json.dumps(profile.chrome_trace()))["traceEvents"][1]["name"] == "1 matmul <i>&\\x1b[1m.py:1"
