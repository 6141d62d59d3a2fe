"""Milliseconds from opening a model to its first result, each in a new process: the best of three."""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import model_peers
import zoo
from models import decoder_inputs, generate

sys.path.append(str(Path(__file__).parents[1]))
from tables import table

NAMES = ["minilm", "resnet50", "smollm2", "mobilenet_v2", "unet", "resnet50_int8", "smollm2_int4", "piper"]


def lane(name, contestant, cache=None):
    model, path = zoo.MODELS[name], zoo.path_of(name, zoo.MODELS)
    extra = decoder_inputs(path) if model.group == "decoder" else None
    importlib.import_module(contestant)
    start = time.perf_counter()
    call = model_peers.CONTESTANTS[contestant](str(path), **{"cache": cache} if cache else {})
    generate(call, *extra, 0, 3, 1) if extra else call(next(iter(model.streams.values()))[0])
    print((time.perf_counter() - start) * 1e3)


def best(*arguments, runs=3):
    command = [sys.executable, __file__, *arguments]
    return min(float(subprocess.check_output(command).split()[-1]) for _ in range(runs))


def row(name):
    with tempfile.TemporaryDirectory() as cache:
        best(name, "xruntime", cache, runs=1)
        return zoo.MODELS[name].about, best(name, "onnxruntime"), best(name, "xruntime"), best(name, "xruntime", cache)


def main():
    table(["Model", "ONNX Runtime, ms", "xruntime, ms", "With a warm cache, ms"], map(row, NAMES))


if __name__ == "__main__":
    lane(*sys.argv[1:]) if sys.argv[1:] else main()
