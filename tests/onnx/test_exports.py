"""Models as their exporters write them, against ONNX Runtime."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skl2onnx
from huggingface_hub import hf_hub_download
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from . import convolutional_exports, exports
from .models import Pair, floats, step_kinds

EXPORTERS = {
    f"{'dynamo' if dynamo else 'script'}-{attention}": {"dynamo": dynamo, "attention": attention}
    for dynamo in (False, True)
    for attention in ("sdpa", "eager")
}
# Dynamo takes seconds for each export, so `make test` has one for each kind of model and of attention.
QUICK_DYNAMO = {"bert-dynamo-eager", "bert-attention-op", "llama-dynamo-sdpa", "resnet-dynamo"}
BATCHES = [(2, 3), (1, 1), (3, 9), (1, 17), (5, 4), (4, 33), (2, 1), (7, 7), (1, 70)]


def cases(names, exporters):
    found = []
    for name, (exporter, options) in itertools.product(names, exporters.items()):
        label = f"{name}-{exporter}"
        is_slow = options["dynamo"] and label not in QUICK_DYNAMO
        found.append(pytest.param(name, options, id=label, marks=[pytest.mark.slow] * is_slow))
    return found


def test_all_minilm(lowerings):
    pair = Pair(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for batch, tokens in BATCHES:
        ids, mask = exports.left_padded(batch, tokens).values()
        feed = {"input_ids": ids + 2000, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        pair.check(**feed)
    assert len(lowerings) == 1
    kinds = step_kinds(pair.runtime, *feed.values())
    assert kinds.count("attention") == 6
    assert len(kinds) <= 6 * 9 + 6


@pytest.mark.parametrize(
    ("name", "options"), cases(["bert", "gpt2", "t5"], EXPORTERS | {"attention-op": {"dynamo": True, "opset": 23}})
)
def test_encoders(name, options, tmp_path, lowerings):
    pair = Pair(exports.export(name, tmp_path / "model.onnx", **options))
    for batch, tokens in BATCHES:
        pair.check(**exports.left_padded(batch, tokens))
    assert len(lowerings) <= 2
    assert step_kinds(pair.runtime, *exports.left_padded(2, 3).values()).count("attention") == exports.LAYERS


@pytest.mark.parametrize(("name", "options"), cases(["llama"], EXPORTERS))
def test_llama_decodes_from_an_empty_cache(name, options, tmp_path, lowerings):
    pair = Pair(exports.export(name, tmp_path / "model.onnx", **options))
    for batch, tokens in [(3, 6), (1, 1), (2, 20)]:
        feed = exports.left_padded(batch, tokens) | exports.empty_cache(batch)
        stream = pair.runtime.stateful({past: past.replace("past", "present") for past in list(feed)[2:]})
        for _ in range(12):
            logits, *cache = pair.check(**feed)
            np.testing.assert_array_equal(stream(feed["ids"], feed["mask"]), logits)
            mask = np.pad(feed["mask"], [(0, 0), (0, 1)], constant_values=1)
            feed = dict(zip(feed, [logits[:, -1:].argmax(-1), mask, *cache], strict=True))
    assert len(lowerings) <= 2 * 4
    kinds = step_kinds(pair.runtime, *feed.values())
    layer = ["matmul", "rotary", "attention", "matmul", "rows", "matmul", "matmul", "rows"]
    assert kinds[-9:] == [*layer, "matmul"]


@pytest.mark.parametrize(
    ("name", "options"),
    cases(convolutional_exports.CONFIGURATIONS, {"script": {"dynamo": False}, "dynamo": {"dynamo": True}}),
)
def test_convolutional_models(name, options, tmp_path, lowerings):
    pair = Pair(convolutional_exports.export(name, tmp_path / "model.onnx", **options))
    for shape in convolutional_exports.SHAPES[name]:
        pair.check(x=floats(*shape))
    assert len(lowerings) == 1


def fitted(estimator, classes):
    x = floats(60, 5) * 3 + 1
    y = x[:, 0] - x[:, 1] if classes is None else x[:, :classes].argmax(1) * 10
    return make_pipeline(StandardScaler(), estimator).fit(x, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (MLPClassifier((16, 8), max_iter=30, random_state=0), 3),
        (MLPClassifier((16,), max_iter=30, random_state=0), 2),
        (MLPRegressor(hidden_layer_sizes=(16,), max_iter=30, random_state=0), None),
        (LogisticRegression(), 2),
        (LogisticRegression(), 4),
        (Ridge(), None),
    ],
)
def test_scikit_learn(estimator, classes):
    options = {"zipmap": False} if classes else None
    pair = Pair(skl2onnx.to_onnx(fitted(estimator, classes), floats(1, 5), options=options))
    for rows in (1, 7, 300):
        pair.check(X=floats(rows, 5) * 3)


def test_simple_imputer():
    x = np.where(floats(40, 5) > 1, np.nan, floats(5, 40).T)
    pair = Pair(skl2onnx.to_onnx(SimpleImputer().fit(x), x[:1]))
    for rows in (1, 40):
        pair.check(X=x[:rows])


def test_the_example_ranks_the_relevant_sentence_first():
    example = Path(__file__).parents[2] / "examples" / "rank_sentences.py"
    sentences = ["Shares fell on Monday.", "A kitten is asleep on the sofa.", "Boil the pasta for nine minutes."]
    command = [sys.executable, example, "Where is the cat?", *sentences]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[1].endswith(sentences[1])
