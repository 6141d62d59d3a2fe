"""What each precision gains and costs on real text, which is the reference manual that comes with Python."""

import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import zoo
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import xruntime as xrt

sys.path.append(str(Path(__file__).parents[1]))
from tables import table
from timing import seconds

PRECISIONS = (None, "bfloat16", "int8", "int4")
TEXT = " ".join(" ".join(topics[name].split()) for name in sorted(topics))
SENTENCES = re.findall(r"(?<=\. )[A-Z][a-z ,]{60,200}\.", TEXT)[:200]
PASSAGES, PASSAGE_TOKENS = 8, 256


def embeddings(runtime, encoded):
    vectors = []
    for ids in encoded:
        tokens = runtime(input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))
        vectors.append(tokens[0].mean(0))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def minilm():
    tokenizer = Tokenizer.from_file(hf_hub_download(zoo.MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    encoded = [np.array([tokenizer.encode(sentence).ids]) for sentence in SENTENCES]
    exact = None
    for precision in PRECISIONS:
        runtime = xrt.Runtime(zoo.path_of("minilm", zoo.MODELS), precision=precision)
        vectors = embeddings(runtime, encoded)
        exact = vectors if exact is None else exact
        cosines = (vectors * exact).sum(1)
        each = seconds(lambda runtime=runtime: embeddings(runtime, encoded)) / len(encoded)
        yield precision or "float32", each * 1e3, f"{cosines.mean():.5f}", f"{cosines.min():.5f}"


def milliseconds_a_token(stream, ids, cached=64, tokens=32):
    def call(start, end):
        stream(input_ids=ids[:, start:end], attention_mask=np.ones((1, end), np.int64))

    def decode():
        stream.truncate(cached)
        for position in range(cached, cached + tokens):
            call(position, position + 1)

    call(0, cached)
    return seconds(decode) / tokens * 1e3


def smollm2():
    path = zoo.path_of("smollm2", zoo.MODELS)
    ids = np.array(Tokenizer.from_file(str(path.with_name("tokenizer.json"))).encode(" ".join(SENTENCES)).ids)
    passages = ids[: PASSAGES * PASSAGE_TOKENS].reshape(PASSAGES, 1, -1)
    exact = None
    for precision in PRECISIONS:
        runtime = xrt.Runtime(path, precision=precision)
        picks = np.array([runtime.stateful()(input_ids=x, attention_mask=np.ones_like(x)).argmax(-1) for x in passages])
        exact = picks if exact is None else exact
        each = milliseconds_a_token(runtime.stateful(), passages[0])
        yield precision or "float32", each, f"{(picks == exact).mean():.1%}"


if __name__ == "__main__":
    table(["MiniLM in", "A sentence, ms", "Mean cosine with float32", "Worst"], minilm())
    table(["SmolLM2 in", "A token, ms", "Picks the same token as float32"], smollm2())
