r"""Chats with SmolLM2, or another model that takes its template, and shows the tokens a second.

pip install tokenizers onnxruntime-genai onnx onnx-ir torch transformers
python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o smollm2 -p fp32 -e cpu \
    --extra_options hf_token=false
python examples/chat.py smollm2 ["a question" "the next" ...] [--top-p 0.9] [--precision int4]

The folder holds model.onnx and tokenizer.json. Without questions, it reads them from the terminal.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import xruntime as xrt

START, END = "<|im_start|>", "<|im_end|>"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


def sample(logits, top_p, rng):
    """One of the fewest likeliest tokens whose probabilities reach `top_p`. With 0, that is the likeliest."""
    if not top_p:
        return int(logits.argmax())
    order = np.argsort(-logits)
    totals = np.cumsum(np.exp(logits[order] - logits.max(), dtype=np.float64))
    kept = totals[np.searchsorted(totals, top_p * totals[-1])]
    return int(order[np.searchsorted(totals, rng.random() * kept)])


class Chat:
    def __init__(self, folder, precision=None):
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.runtime = xrt.Runtime(xrt.load_onnx(folder / "model.onnx"), precision=precision)
        self.stream = self.runtime.stateful()
        self.seen = 0  # tokens in the stream's cache
        self.unread = self.tokenizer.encode(f"{START}system\n{SYSTEM}{END}\n").ids

    def next_logits(self):
        start, end = self.seen, self.seen + len(self.unread)
        feed = {"input_ids": [self.unread], "attention_mask": np.ones((1, end), np.int64)}
        if "position_ids" in self.runtime.input_names:
            feed["position_ids"] = np.arange(start, end)[None]
        logits = self.stream(**feed)
        self.seen, self.unread = end, []
        return logits[0, -1]

    def answer(self, question, choose, most_tokens):
        """Yields the text of each token, which is empty while a character is incomplete."""
        self.unread += self.tokenizer.encode(f"{START}user\n{question}{END}\n{START}assistant\n").ids
        text = DecodeStream(skip_special_tokens=True)
        for _ in range(most_tokens):
            token = choose(self.next_logits())
            if token == self.tokenizer.token_to_id(END):
                break
            self.unread.append(token)
            yield text.step(self.tokenizer, token) or ""
        self.unread += self.tokenizer.encode(f"{END}\n").ids


def main():
    parser = argparse.ArgumentParser(description="Chats with a language model.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("questions", nargs="*")
    parser.add_argument("--top-p", type=float, default=0, help="the default, 0, takes the likeliest token")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--precision", choices=["bfloat16", "int8", "int4"])
    arguments = parser.parse_intermixed_args()
    if not 0 <= arguments.top_p <= 1:
        parser.error("--top-p is between 0 and 1")

    chat, rng = Chat(arguments.folder, arguments.precision), np.random.default_rng(arguments.seed)
    if not arguments.questions:
        print("Type a question on each line, and Ctrl-D to end.", file=sys.stderr)
    for question in arguments.questions or map(str.strip, sys.stdin):
        times = [time.perf_counter()]
        for piece in chat.answer(question, lambda logits: sample(logits, arguments.top_p, rng), arguments.max_tokens):
            print(piece, end="", flush=True)
            times.append(time.perf_counter())
        print()
        if len(times) > 2:
            rate = (len(times) - 2) / (times[-1] - times[1])
            print(f"[first token after {times[1] - times[0]:.2f} s, then {rate:.0f} a second]", file=sys.stderr)


if __name__ == "__main__":
    main()
