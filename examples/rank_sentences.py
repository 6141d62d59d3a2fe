"""Ranks sentences against a query with all-MiniLM-L6-v2.

pip install huggingface_hub tokenizers
python examples/rank_sentences.py ["a query" "a sentence" "another" ...]
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import xruntime as xrt

MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
QUERY = "How do I make my program faster?"
SENTENCES = [
    "The museum is closed on Mondays.",
    "Profile the code first, then optimise the hottest loop.",
    "Cheetahs are the fastest animals on land.",
    "Caching results can speed up software a great deal.",
    "Simmer the sauce for twenty minutes.",
]


@xrt.compile
def pool(tokens, mask):
    """The direction of the mean of each sentence's real tokens."""
    total = (tokens * mask[:, :, None].astype(np.float32)).sum(axis=1)
    return total / np.sqrt((total * total).sum(axis=-1, keepdims=True))


class Embedder:
    def __init__(self):
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.enable_padding()  # to the longest of each batch, since any shape will do
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.encoder = xrt.Runtime(xrt.load_onnx(hf_hub_download(MODEL, "onnx/model.onnx")))

    def __call__(self, sentences):
        encoded = self.tokenizer.encode_batch(sentences)
        ids = np.array([sentence.ids for sentence in encoded])
        mask = np.array([sentence.attention_mask for sentence in encoded])
        return pool(self.encoder(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids)), mask)


def main():
    parser = argparse.ArgumentParser(description="Ranks sentences against a query.")
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    arguments = parser.parse_args()

    embed = Embedder()
    similarities = embed(arguments.sentences) @ embed([arguments.query])[0]
    print(arguments.query)
    for place in np.argsort(-similarities):
        print(f"{similarities[place]:6.2f}  {arguments.sentences[place]}")


if __name__ == "__main__":
    main()
