"""Token-by-token decoding with a growing KV cache, beside ONNX Runtime. Each runs in its own process.

The model is a Llama with random weights, which PyTorch exports first.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# "135m" has the sizes of SmolLM2-135M.
FIELDS = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
MODELS = {
    "tiny": dict(zip(FIELDS, (4, 128, 352, 4, 2), strict=True), vocab_size=2048),
    "15m": dict(zip(FIELDS, (6, 288, 768, 6, 6), strict=True), vocab_size=32000),
    "135m": dict(zip(FIELDS, (30, 576, 1536, 9, 3), strict=True), vocab_size=49152),
}
PASSES = 4


def onnxruntime(path, threads):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def xruntime(path, threads):
    import xruntime as xrt

    return xrt.Runtime(xrt.load_onnx(path), threads=threads)


CONTESTANTS = {contestant.__name__: contestant for contestant in (onnxruntime, xruntime)}


def export(args):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "onnx"))
    import exports

    exports.export("llama", args.path, dynamo=args.dynamo, initializer_range=0.02, **MODELS[args.model])


def decode(call, args):
    """Seconds for the prompt and for each later token, and the last logits. The tokens are fixed beforehand."""
    layers, width, _, heads, kv_heads = (MODELS[args.model][field] for field in FIELDS)
    ids = np.random.default_rng(0).integers(0, 1000, (args.batch, args.prompt + args.tokens))
    cache = [np.zeros((args.batch, kv_heads, 0, width // heads), np.float32)] * (2 * layers)
    seconds, seen = [], 0
    for end in range(args.prompt, ids.shape[1] + 1):
        new, mask = ids[:, seen:end].copy(), np.ones((args.batch, end), np.int64)
        start = time.perf_counter()
        logits, *cache = call(new, mask, *cache)
        seconds.append(time.perf_counter() - start)
        seen = end
    return seconds[0], float(np.mean(seconds[1:])), logits[0, -1, :256].tolist()


def race(args):
    __import__(args.lane)
    start = time.perf_counter()
    call = CONTESTANTS[args.lane](args.path, args.threads)
    loading = time.perf_counter() - start
    prompts, tokens, logits = zip(*[decode(call, args) for _ in range(PASSES)], strict=True)
    cells = {
        "first token ms": (loading + prompts[0]) * 1e3,
        "prompt ms": np.median(prompts[1:]) * 1e3,
        "ms/token": np.median(tokens[1:]) * 1e3,
        "ms/token, first pass": tokens[0] * 1e3,
    }
    print(json.dumps([cells, logits[-1]]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="15m")
    parser.add_argument("--dynamo", action="store_true", help="use PyTorch's newer exporter")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--prompt", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--lane", help=argparse.SUPPRESS)
    parser.add_argument("--path", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.lane:
        return export(args) if args.lane == "export" else race(args)

    cells, logits = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, *sys.argv[1:], "--path", f"{folder}/model.onnx", "--lane"]
        subprocess.run([*command, "export"], check=True)
        for name in CONTESTANTS:
            output = subprocess.run([*command, name], stdout=subprocess.PIPE, text=True, check=True).stdout
            cells[name], logits[name] = json.loads(output.splitlines()[-1])
            print(f"{name:12}", "  ".join(f"{title} {value:.3f}" for title, value in cells[name].items()))
    lead = cells["onnxruntime"]["ms/token"] / cells["xruntime"]["ms/token"]
    error = np.abs(np.subtract(*logits.values())).max()
    print(f"lead {lead:.2f}x, largest difference in the last logits {error:.1e}")
    sys.exit(int(not error < 1e-4))


if __name__ == "__main__":
    main()
