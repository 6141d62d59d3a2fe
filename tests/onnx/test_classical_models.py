"""Trees, support vector machines and encoders, beside ONNX Runtime."""

import numpy as np
import pytest
import skl2onnx
from sklearn import ensemble, svm, tree
from sklearn.preprocessing import OneHotEncoder

import xruntime as xrt

from .models import Pair, floats, step_kinds
from .nodes import agree, node_model, ours

X = floats(120, 4)
SIGNAL = X[:, 0] * X[:, 1] + X[:, 2]
TARGETS = {"two": 7 * (SIGNAL > 0), "three": 5 - np.digitize(SIGNAL, [-0.5, 0.5]), "number": SIGNAL, "pair": X[:, :2]}
FEW = {"n_estimators": 5, "random_state": 0}


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (tree.DecisionTreeClassifier(random_state=0), "two"),
        (ensemble.RandomForestClassifier(**FEW), "two"),
        (ensemble.RandomForestClassifier(**FEW), "three"),
        (ensemble.ExtraTreesRegressor(**FEW), "pair"),
        (ensemble.GradientBoostingClassifier(**FEW), "two"),
        (ensemble.GradientBoostingClassifier(**FEW), "three"),
        (ensemble.GradientBoostingRegressor(**FEW), "number"),
        (svm.SVC(), "two"),
        (svm.SVC(kernel="poly"), "three"),
        (svm.SVC(kernel="linear", decision_function_shape="ovo"), "three"),
        (svm.SVR(kernel="sigmoid", C=0.1), "number"),
        (svm.OneClassSVM(), "number"),
    ],
)
@pytest.mark.filterwarnings("ignore:Attribute `prob:FutureWarning")
def test_scikit_learn(estimator, target, lowerings):
    options = {"zipmap": False} if target in ("two", "three") else None
    pair = Pair(skl2onnx.to_onnx(estimator.fit(X, TARGETS[target]), X[:1], options=options))
    for rows in (7, 1, 300):
        pair.check(X=floats(rows, 4))
    assert len(lowerings) <= 2


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_of_a_support_vector_machine(classes):
    pairs, count = classes * (classes - 1) // 2, 2 * classes
    arrays = {"support_vectors": floats(count, 4), "coefficients": floats(classes - 1, count), "rho": floats(pairs)}
    arrays |= {"prob_a": -abs(floats(pairs, 1)), "prob_b": floats(1, pairs)}
    lists = {name: array.ravel().tolist() for name, array in arrays.items()}
    lists |= {
        "vectors_per_class": [2] * classes,
        "classlabels_ints": [*range(classes)],
        "kernel_params": [0.2, 0.0, 3.0],
    }
    agree("ml.SVMClassifier", {"x": X}, 2, kernel_type="RBF", **lists)


MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
EDGES = np.float32([-np.inf, -1, 0, 1, np.inf, np.nan])
GRID = np.stack(np.meshgrid(EDGES, EDGES), -1).reshape(-1, 2)


def random_trees(seed, modes, missing):
    """Four trees of three branches and four leaves."""
    random = np.random.default_rng(seed)
    return {
        "nodes_treeids": np.repeat(range(4), 7).tolist(),
        "nodes_nodeids": [*range(7)] * 4,
        "nodes_featureids": random.integers(0, 2, 28).tolist(),
        "nodes_modes": [str(random.choice(modes)) if node % 7 < 3 else "LEAF" for node in range(28)],
        "nodes_values": random.choice(EDGES[:-1], 28).tolist(),
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * 4,
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 4,
        "nodes_missing_value_tracks_true": random.choice(missing, 28).tolist(),
        "target_treeids": np.repeat(range(4), 4).tolist(),
        "target_nodeids": [3, 4, 5, 6] * 4,
        "target_ids": random.integers(0, 3, 16).tolist(),
        "target_weights": random.normal(size=16).tolist(),
        "n_targets": 3,
    }


@pytest.mark.parametrize("modes", [*[[mode] for mode in MODES], MODES])
@pytest.mark.parametrize("missing", [[0], [1], [0, 1]])
def test_each_comparison_with_ties_infinities_and_nan(modes, missing):
    agree("ml.TreeEnsembleRegressor", {"x": GRID}, **random_trees(len(missing), modes, missing))


@pytest.mark.parametrize("aggregate", ["AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX"])
def test_aggregates(aggregate, transform):
    options = {"aggregate_function": aggregate, "post_transform": transform} | random_trees(0, MODES, [0])
    agree("ml.TreeEnsembleRegressor", {"x": GRID}, **options)
    one_target = {"n_targets": 1, "target_ids": [0] * 16, "base_values": [2.0]}
    if transform == "NONE":
        agree("ml.TreeEnsembleRegressor", {"x": GRID}, **options | one_target)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [1, 3, 9, 0, 0, 0, 0] * 4}, "lacks a node"),
        ({"nodes_truenodeids": [1, 0, 5, 0, 0, 0, 0] * 4}, "may have a cycle"),
        ({"nodes_values": [1.0]}, "differ in length"),
        ({"nodes_modes": ["BRANCH"] * 28}, "unknown mode"),
        ({"nodes_featureids": [-1] * 28}, "feature is out of range"),
        ({"target_ids": [3] * 16}, "none of the 3 targets"),
        ({"target_ids": [-1] * 16}, "none of the 3 targets"),
        ({"target_nodeids": [7] * 16}, "a node that no tree has"),
        ({"n_targets": 2**31}, "cannot have"),
    ],
)
def test_broken_trees_are_refused_at_load(changes, message):
    with pytest.raises(xrt.GraphError, match=message):
        xrt.load_onnx(node_model("ml.TreeEnsembleRegressor", {"x": GRID}, **random_trees(0, MODES, [0]) | changes))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_forests_bits_depend_on_neither_batch_nor_threads_nor_strides(dtype):
    x = floats(2003, 4).astype(dtype)
    forest = ensemble.ExtraTreesRegressor(11, random_state=0).fit(X, X[:, :3])
    model = skl2onnx.to_onnx(forest, x[:1])
    expected = xrt.Runtime(model, backend="reference")(x)
    np.testing.assert_allclose(expected, forest.predict(x), atol=1e-5)
    for threads in (1, 3):
        rt = xrt.Runtime(model, threads=threads)
        assert "forest" in step_kinds(rt, x)
        for rows in (np.s_[:], np.s_[:0], np.s_[5:6], np.s_[:15], np.s_[::-3]):
            np.testing.assert_array_equal(rt(x[rows]), expected[rows], strict=True)
        np.testing.assert_array_equal(rt(np.asfortranarray(x)), expected)


def test_too_few_features_are_an_error():
    with pytest.raises(xrt.ShapeError, match="the trees test 2 features"):
        ours("ml.TreeEnsembleRegressor", {"x": GRID[:, :1]}, **random_trees(0, MODES, [0]))


def test_one_hot_encoder():
    x = np.random.default_rng(0).integers(0, 4, (20, 2))
    Pair(skl2onnx.to_onnx(OneHotEncoder(handle_unknown="ignore").fit(x), x[:1])).check(X=x + 1)
    with pytest.raises(ValueError, match="no category"):
        ours("ml.OneHotEncoder", {"x": x}, cats_int64s=[0, 1], zeros=0)


def test_label_encoder():
    agree(
        "ml.LabelEncoder",
        {"x": np.arange(-1, 9)},
        keys_int64s=[7, 0, 3],
        values_floats=[1.5, 2.0, 3.0],
        default_float=9.0,
    )
    agree("ml.LabelEncoder", {"x": GRID}, keys_floats=[1.0, np.nan, -np.inf], values_int64s=[4, 5, 6])


def test_feature_vectorizer():
    agree("ml.FeatureVectorizer", {"a": X, "b": X[:, :2]}, inputdimensions=[3, 4])
