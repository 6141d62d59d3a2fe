"""Transcribes a recording with Whisper.

pip install transformers scipy "optimum-onnx[onnxruntime]"
optimum-cli export onnx -m openai/whisper-tiny whisper
python examples/transcribe.py whisper recording.wav [--language de]

The folder holds encoder_model.onnx, decoder_model_merged.onnx and their JSON files. A recording is cut every 30
seconds, so a word that lies across a cut may be lost.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

import xruntime as xrt


def read_sound(path, rate):
    """One channel of floats from -1 to 1."""
    own_rate, samples = wavfile.read(path)
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        samples = np.interp(samples, [limits.min, limits.max + 1], [-1, 1])
    return resample_poly(samples.mean(1) if samples.ndim > 1 else samples, rate, own_rate)


class Whisper:
    def __init__(self, folder):
        self.features = WhisperFeatureExtractor.from_pretrained(folder)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.settings = json.loads((folder / "generation_config.json").read_text())
        self.encoder = xrt.Runtime(folder / "encoder_model.onnx")
        self.decoder = xrt.Runtime(folder / "decoder_model_merged.onnx")

    def prompt(self, language):
        """Models for English alone take no language and no task."""
        settings, task = self.settings, []
        if settings["is_multilingual"]:
            task = [settings["lang_to_id"][f"<|{language}|>"], settings["task_to_id"]["transcribe"]]
        return [settings["decoder_start_token_id"], *task, settings["no_timestamps_token_id"]]

    def transcribe(self, sound, prompt):
        """The likeliest token each time, for up to 30 seconds of sound."""
        spectrum = self.features(sound, sampling_rate=self.features.sampling_rate, return_tensors="np").input_features
        heard, stream = self.encoder(spectrum), self.decoder.stateful()
        tokens, seen = list(prompt), 0
        while len(tokens) < self.settings["max_length"] and tokens[-1] != self.settings["eos_token_id"]:
            # The first call fills the caches, and the later ones take the graph's other branch.
            feed = {"input_ids": [tokens[seen:]], "encoder_hidden_states": heard, "use_cache_branch": [seen > 0]}
            if "cache_position" in self.decoder.input_names:
                feed["cache_position"] = np.arange(seen, len(tokens))
            logits = stream(**feed)[0, -1]
            logits[
                self.settings["suppress_tokens"] + ([] if seen else self.settings["begin_suppress_tokens"])
            ] = -np.inf
            seen = len(tokens)
            tokens.append(int(logits.argmax()))
        return self.tokenizer.decode(tokens).strip()


def main():
    parser = argparse.ArgumentParser(description="Transcribes a WAV file with Whisper.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--language", default="en")
    arguments = parser.parse_args()

    whisper = Whisper(arguments.folder)
    try:
        prompt = whisper.prompt(arguments.language)
    except KeyError as error:
        parser.error(f"the model does not know {error}")
    sound, window = read_sound(arguments.recording, whisper.features.sampling_rate), whisper.features.n_samples
    for start in range(0, len(sound), window):
        print(whisper.transcribe(sound[start : start + window], prompt), flush=True)


if __name__ == "__main__":
    main()
