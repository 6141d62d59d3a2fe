"""A second suite for `models.py`. It stands for models that nobody tuned for, so time it only to report."""

import numpy as np
from zoo import BERT, Model, enliven, exported, images, tokens, torch_decoder, vision

TEXT_AXES = {0: "batch", 1: "tokens"}


def pretrained(repository, kind="AutoModel"):
    return lambda _, hf: getattr(hf, kind).from_pretrained(repository)


def efficientnet_b0(torch, hf):
    config = hf.EfficientNetConfig(width_coefficient=1.0, depth_coefficient=1.0, hidden_dim=1280, num_labels=1000)
    model = hf.EfficientNetForImageClassification(config)
    model.efficientnet.pooler = torch.nn.AdaptiveAvgPool2d(1)  # OpenVINO refuses a window larger than the image
    return enliven(torch, model)


def resnet18(torch, hf):
    config = hf.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=100)
    return enliven(torch, hf.ResNetForImageClassification(config))


def speech(*seconds):
    return [{"x": np.random.default_rng(0).standard_normal((1, int(16_000 * s)), np.float32)} for s in seconds]


MODELS = {
    "dinov2": Model(
        "DINOv2-small",
        "transformer",
        vision(pretrained("facebook/dinov2-small")),
        {"small": images((1, 112, 140), (1, 126, 98)), "photo": images((1, 224, 224), (1, 196, 280))},
    ),
    "wav2vec2": Model(
        "wav2vec 2.0 base",
        "transformer",
        exported(pretrained("facebook/wav2vec2-base-960h", "AutoModelForCTC"), speech(1)[0], {1: "samples"}),
        {"word": speech(0.6, 0.9), "sentence": speech(2.5, 3.7)},
    ),
    "efficientnet": Model(
        "EfficientNet-B0",
        "conv",
        vision(efficientnet_b0),
        {"photo": images((1, 240, 240), (1, 200, 300)), "batch": images((4, 160, 160), (6, 128, 160))},
    ),
    "resnet18": Model(
        "ResNet-18, from dynamo",
        "conv",
        exported(resnet18, images((2, 128, 160))[0], {0: "batch", 2: "height", 3: "width"}, dynamo=True),
        {"thumbnails": images((32, 64, 64), (20, 64, 80)), "batch": images((4, 192, 192), (6, 160, 176))},
    ),
    "t5_encoder": Model(
        "T5-small's encoder",
        "encoder",
        exported(pretrained("google-t5/t5-small", "T5EncoderModel"), tokens(2, [5], BERT)[0], TEXT_AXES),
        {"sentence": tokens(1, (18, 33, 51), BERT), "passage": tokens(1, (210, 390), BERT)},
    ),
    "mpnet": Model(
        "MPNet-base",
        "encoder",
        exported(pretrained("sentence-transformers/all-mpnet-base-v2"), tokens(2, [5], BERT)[0], TEXT_AXES),
        {"query": tokens(1, (7, 11, 19), BERT), "batch": tokens(6, (25, 38), BERT)},
    ),
    "reranker": Model(
        "MiniLM cross-encoder, from dynamo",
        "encoder",
        exported(
            pretrained("cross-encoder/ms-marco-MiniLM-L6-v2", "AutoModelForSequenceClassification"),
            tokens(2, [5])[0],
            TEXT_AXES,
            dynamo=True,
        ),
        {"few": tokens(3, (70, 110)), "many": tokens(24, (55, 85))},
    ),
    "distilgpt2": Model(
        "DistilGPT2",
        "decoder",
        torch_decoder("distilbert/distilgpt2"),
        {"prompt": [(0, 45, 1), (0, 130, 1)], "token": [(200, 1, 16)]},
    ),
}
