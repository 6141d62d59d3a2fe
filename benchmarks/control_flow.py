"""Trees, an LSTM, a detector's selection of boxes and a small loop as ONNX models, beside ONNX Runtime."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort
import skl2onnx
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from tables import summarise, table
from timing import seconds

import xruntime as xrt

PASSES = 10_000
LSTM = "(float[t, n, 128] x) => (float[t, 1, n, 256] y) { y = LSTM<hidden_size = 256>(x, w, r, b) }"
SELECTION = """(float[1, n, 4] boxes, float[1, 1, n] scores) => (int64[m, 3] y)
    <float least = {0.5}, float overlap = {0.5}, int64[1] k = {1000}, int64[1] most = {100}, int64[1] flat = {-1}> {
        likely = Greater(scores, least)
        mask = Reshape(likely, flat)
        kept_boxes = Compress<axis = 1>(boxes, mask)
        kept_scores = Compress<axis = 2>(scores, mask)
        best_scores, places = TopK(kept_scores, k)
        order = Reshape(places, flat)
        best_boxes = Gather<axis = 1>(kept_boxes, order)
        y = NonMaxSuppression(best_boxes, best_scores, most, overlap)
    }"""
LOOP = """(int64 passes, float[16] x) => (float[16] y) <bool go = {1}, float half = {0.5}> {
        y = Loop(passes, go, x) <body = body (int64 i, bool on, float[16] old) => (bool still, float[16] new) {
            still = Identity(on)
            halved = Mul(old, half)
            new = Add(halved, x)
        }>
    }"""


def parsed(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def cases():
    """The group, the name, the model and its inputs."""
    rng = np.random.default_rng(0)
    features, labels = make_classification(15_000, 30, n_informative=15, random_state=0)
    features = features.astype(np.float32)
    for name, trees in (("random forest", RandomForestClassifier), ("boosted trees", GradientBoostingClassifier)):
        fitted = trees(random_state=0).fit(features[-5000:], labels[-5000:])
        model = skl2onnx.to_onnx(fitted, features[:1], options={"zipmap": False})
        for rows in (1, 10_000):
            yield "Trees", f"{name}, batch {rows:,}", model, {"X": features[:rows]}
    shapes = {"w": (1, 1024, 128), "r": (1, 1024, 256), "b": (1, 2048)}
    model = parsed(LSTM, **{name: rng.standard_normal(shape, np.float32) / 16 for name, shape in shapes.items()})
    for batch in (1, 32):
        x = rng.standard_normal((100, batch, 128), np.float32)
        yield "LSTM and boxes", f"LSTM, 100 steps, batch {batch}", model, {"x": x}
    corners, sizes = rng.random((2, 1, 10_000, 2), np.float32)
    boxes, scores = np.concatenate([corners, corners + sizes / 4], 2), rng.random((1, 1, 10_000), np.float32)
    yield "LSTM and boxes", "filter, TopK and suppression", parsed(SELECTION), {"boxes": boxes, "scores": scores}
    yield "Loop", f"loop, {PASSES:,} passes", parsed(LOOP), {"passes": np.array(PASSES), "x": features[0, :16]}


def main():
    leads, rows = {}, []
    for group, name, model, feed in cases():
        rt = xrt.Runtime(model)
        ours, results = seconds(lambda rt=rt, feed=feed: rt(**feed), 0.3), rt(**feed)
        session = ort.InferenceSession(model.SerializeToString())
        theirs = seconds(lambda session=session, feed=feed: session.run(None, feed), 0.3)
        last = results[-1] if isinstance(results, tuple) else results
        np.testing.assert_allclose(last, session.run(None, feed)[-1], 1e-4, 1e-4)
        del session  # whose threads would go on spinning
        leads.setdefault(group, {})[name] = theirs / ours
        rows.append((name, ours * 1e6, f"{theirs / ours:.2f}x"))
    table(["Model", "Time, us", "Lead over ONNX Runtime"], rows)
    for group, cells in leads.items():
        summarise(group, cells)


if __name__ == "__main__":
    main()
