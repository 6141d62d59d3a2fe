"""String labels and ZipMap, as converters write them by default."""

import pickle

import numpy as np
import onnxruntime
import pytest
import skl2onnx
from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm

import xruntime as xrt
from xruntime import ort

from .models import floats, parse

X = floats(60, 4)
WORDS, NUMBERS = np.array(["zebra", "élan", "ant"]), np.array([7, -2, 30])


def exported(estimator, labels=WORDS):
    return skl2onnx.to_onnx(estimator.fit(X, labels[X[:, : len(labels)].argmax(1)]), X[:1]).SerializeToString()


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, list):
        assert ours == [pytest.approx(row, abs=1e-5) for row in theirs]
    elif theirs.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("labels", [WORDS, WORDS[:2], NUMBERS], ids=["words", "two words", "numbers"])
@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.GradientBoostingClassifier(n_estimators=3),
        linear_model.LogisticRegression(),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(1),
        svm.SVC(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.filterwarnings("ignore:Attribute `prob:FutureWarning")
def test_default_exports(estimator, labels):
    model = exported(estimator, labels)
    ours, theirs = ort.InferenceSession(model), onnxruntime.InferenceSession(model)
    assert [x.type for x in ours.get_outputs()] == [x.type for x in theirs.get_outputs()]
    for rows in (5, 1, 40):
        feed = {"X": floats(rows, 4)}
        for place, expected in enumerate(theirs.run(None, feed)):
            assert_same(ours.runtime(**feed)[place], expected)
            assert_same(ours.run(None, feed)[place], expected)
    assert_same(ours.run([ours.get_outputs()[1].name], feed)[0], expected)


def test_caches_pickles_and_no_rows(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(exported(linear_model.LogisticRegression()))
    expected = onnxruntime.InferenceSession(path).run(None, {"X": X})
    cached = [xrt.Runtime(path, cache=tmp_path / "cache") for _ in range(2)]
    for rt in (*cached, pickle.loads(pickle.dumps(xrt.Runtime(path))), xrt.Runtime(path, backend="reference")):
        for ours, theirs, empty in zip(rt(X), expected, rt(X[:0]), strict=True):
            assert_same(ours, theirs)
            assert_same(empty, theirs[:0])
    assert "output_probability  object (60,)" in cached[1].explain(X)
    with pytest.raises(xrt.UnsupportedError, match="Python objects"):
        rt(X, out=[np.empty(60, object), None])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("s = Gather(names, i)  y = Equal(s, s)", "dtype string"),
        ("s = Gather(names, i)  y = Cast<to = 9>(s)", "dtype string"),
        ("s = Gather(i, names)  y = Cast<to = 9>(s)", "dtype string"),
        ("m = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(x)  y = IsNaN(m)", "ZipMap"),
    ],
)
def test_other_uses_are_refused_at_load(body, message):
    model = parse(f'(int64[n] i, float[n, 2] x) => (bool[n] y) <string[2] names = {{"1", "0"}}> {{ {body} }}')
    with pytest.raises(xrt.UnsupportedError, match=message):
        xrt.load_onnx(model)
