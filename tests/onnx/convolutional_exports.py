"""Tiny vision models and speech encoders with random weights, written out by either of PyTorch's exporters."""

import warnings

import torch
import transformers

TRANSFORMER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 48}
ENCODER_DECODER = {"d_model": 32} | {
    f"{part}_{name}": size
    for part in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 48}.items()
}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2]}
CONFIGURATIONS = {
    "resnet": RESNET,
    "mobilenet_v2": {"depth_multiplier": 0.1, "finegrained_output": False},
    "efficientnet": {
        "width_coefficient": 0.25,
        "depth_coefficient": 1.0,
        "hidden_dim": 320,
        "kernel_sizes": [3, 5],
        "in_channels": [32, 16],
        "out_channels": [16, 24],
        "strides": [1, 2],
        "num_block_repeats": [1, 2],
        "expand_ratios": [1, 6],
    },
    "convnext": {"num_stages": 2, "hidden_sizes": [16, 24], "depths": [1, 1], "layer_scale_init_value": 1.0},
    "vit": {**TRANSFORMER, "image_size": 32, "patch_size": 8},
    "dinov2": {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8},
    "detr": {
        "backbone_config": transformers.ResNetConfig(**RESNET, out_features=["stage2"]),
        "num_queries": 5,
        **ENCODER_DECODER,
    },
    "whisper": {"num_mel_bins": 8, "max_source_positions": 20, **ENCODER_DECODER},
    "wav2vec2": {
        **TRANSFORMER,
        "conv_dim": [16, 16],
        "conv_stride": [5, 2],
        "conv_kernel": [10, 3],
        "num_conv_pos_embeddings": 8,
        "num_conv_pos_embedding_groups": 4,
    },
}
_IMAGES = [(2, 3, 70, 96), (3, 3, 81, 75), (1, 3, 97, 68)]
# The first is the exporter's example. An axis is free if it differs among them.
SHAPES = dict.fromkeys(CONFIGURATIONS, _IMAGES) | {
    "vit": [(2, 3, 32, 32), (1, 3, 32, 32), (3, 3, 32, 32)],
    "whisper": [(2, 8, 40), (1, 8, 40), (3, 8, 40)],
    "wav2vec2": [(2, 400), (1, 333), (3, 801)],
}


class Features(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        result = self.model(x)
        pooled = result.get("pooler_output")
        return result.last_hidden_state if pooled is None else (result.last_hidden_state, pooled)


def _model(name):
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **CONFIGURATIONS[name]))
    # The usual starting weights would leave signals too faint to compare, and norms that change nothing.
    for layer in model.modules():
        if isinstance(layer, (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Linear)):
            layer.weight.normal_(0, layer.weight[0].numel() ** -0.5)
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.uniform_(0.8, 1.4)
            layer.running_var.uniform_(0.7, 1.3)
            layer.running_mean.normal_(0, 0.2)
    return Features(model.encoder if name == "whisper" else model).eval()


def export(name, path, *, dynamo):
    torch.manual_seed(0)
    example = torch.randn(SHAPES[name][0])
    free = [axis for axis, sizes in enumerate(zip(*SHAPES[name], strict=True)) if len(set(sizes)) > 1]
    if dynamo:
        options = {"dynamic_shapes": (dict.fromkeys(free, torch.export.Dim.DYNAMIC),), "verbose": False}
    else:
        options = {"dynamic_axes": {"x": {axis: f"size{axis}" for axis in free}}}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(_model(name), (example,), path, input_names=["x"], dynamo=dynamo, **options)
    return path
