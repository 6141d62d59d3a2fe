"""Tiny transformers with random weights, written out by either of PyTorch's exporters."""

import warnings

import numpy as np
import torch
import transformers

LAYERS, HEADS, KV_HEADS, HEAD_SIZE, VOCABULARY = 2, 4, 2, 8, 100
WIDTH = HEADS * HEAD_SIZE


class Encoder(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


class Decoder(Encoder):
    def forward(self, ids, mask, past):
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        result = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        return result.logits, *[part for layer in cache.layers for part in (layer.keys, layer.values)]


def _model(name, attention, changes):
    shared = {"vocab_size": VOCABULARY, "attn_implementation": attention}
    sizes = {
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "intermediate_size": 2 * WIDTH,
        "initializer_range": 0.2,
    }
    if name == "bert":
        return Encoder(transformers.BertModel(transformers.BertConfig(**shared, **sizes)))
    if name == "gpt2":
        config = transformers.GPT2Config(**shared, **sizes, use_cache=False, bos_token_id=0, eos_token_id=0)
        return Encoder(transformers.GPT2Model(config))
    if name == "t5":
        config = transformers.T5Config(
            **shared, d_model=WIDTH, d_kv=HEAD_SIZE, d_ff=2 * WIDTH, num_layers=LAYERS, num_heads=HEADS
        )
        return Encoder(transformers.T5EncoderModel(config))
    config = transformers.LlamaConfig(**shared | sizes | {"num_key_value_heads": KV_HEADS} | changes)
    return Decoder(transformers.LlamaForCausalLM(config))


def _cache_parts(layers):
    return [f"{part}{layer}" for layer in range(layers) for part in ("key", "value")]


def export(name, path, *, dynamo, attention="sdpa", opset=None, **changes):
    """`changes` apply to Llama's configuration."""
    torch.manual_seed(0)
    model = _model(name, attention, changes).eval()
    past = 3 if name == "llama" else 0
    arguments = [torch.randint(VOCABULARY, (2, 5)), torch.ones(2, 5 + past, dtype=torch.int64)]
    axes = {"ids": {0: "batch", 1: "tokens"}, "mask": {0: "batch", 1: "total"}}
    outputs = ["result"]
    if past:
        config = model.model.config
        parts = _cache_parts(config.num_hidden_layers)
        arguments.append([torch.randn(2, config.num_key_value_heads, past, config.head_dim) for _ in parts])
        axes |= {f"past_{part}": {0: "batch", 2: "past"} for part in parts}
        outputs += [f"present_{part}" for part in parts]
    if dynamo:
        ids, mask, *cache = [dict.fromkeys(changing, torch.export.Dim.DYNAMIC) for changing in axes.values()]
        options = {"dynamic_shapes": (ids, mask, cache) if past else (ids, mask), "verbose": False}
    else:
        options = {"dynamic_axes": axes}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            model,
            tuple(arguments),
            path,
            input_names=list(axes),
            output_names=outputs,
            dynamo=dynamo,
            opset_version=opset,
            **options,
        )
    return path


def left_padded(batch, tokens):
    """Row i starts with i tokens of padding."""
    ids = np.random.default_rng(tokens).integers(0, VOCABULARY, (batch, tokens))
    padding = np.minimum(np.arange(batch), tokens - 1)[:, None]
    return {"ids": ids, "mask": (np.arange(tokens) >= padding).astype(np.int64)}


def empty_cache(batch):
    return {f"past_{part}": np.zeros((batch, KV_HEADS, 0, HEAD_SIZE), np.float32) for part in _cache_parts(LAYERS)}
