"""Classifies photos of any size with microsoft/resnet-50. The crop, resize and normalisation are part of the graph.

pip install huggingface_hub safetensors pillow
python examples/classify_photo.py photo.jpg [more.png ...]
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import xruntime as xrt

MODEL = "microsoft/resnet-50"
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def prepared(photo):
    """The middle of a (height, width, 3) photo of bytes, as the model was trained to see it."""
    height, width, _ = photo.shape
    side = ((height + width - abs(height - width)) // 2 * 7 + 7) // 8
    top, left = (height - side) // 2, (width - side) // 2
    square = photo[None, top : top + side, left : left + side].astype(np.float32)
    small = xrt.resize(square, (224, 224), mode="cubic", antialias=True, channels_last=True)
    return ((small / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2)


def resnet(x, weights):
    def layer(x, name, stride=1):
        """A convolution, with its batch norm folded in."""
        kernel = weights[f"{name}.convolution.weight"]
        gain, bias, mean, variance = (
            weights[f"{name}.normalization.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + 1e-5)
        scaled = kernel * scale[:, None, None, None]
        return xrt.conv(x, scaled, bias - mean * scale, stride=stride, padding=kernel.shape[-1] // 2)

    x = xrt.max_pool(xrt.relu(layer(x, "resnet.embedder.embedder", 2)), 3, stride=2, padding=1)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            name, stride = f"resnet.encoder.stages.{stage}.layers.{block}", 2 if stage and not block else 1
            y = xrt.relu(layer(xrt.relu(layer(x, f"{name}.layer.0")), f"{name}.layer.1", stride))
            x = xrt.relu(layer(y, f"{name}.layer.2") + (x if block else layer(x, f"{name}.shortcut", stride)))
    return x.mean((2, 3)) @ weights["classifier.1.weight"].T + weights["classifier.1.bias"]


def classifier():
    g = xrt.Subgraph()
    photo = g.input("photo", ["height", "width", 3], np.uint8)
    logits = resnet(prepared(photo), load_file(hf_hub_download(MODEL, "model.safetensors")))
    g.mark_output(xrt.softmax(logits[0]), "probabilities")
    return xrt.Runtime(g)


def main():
    parser = argparse.ArgumentParser(description="Prints the likeliest ImageNet classes of each photo.")
    parser.add_argument("photos", nargs="+", type=Path)
    paths = parser.parse_args().photos

    classify = classifier()
    labels = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())["id2label"]
    for path in paths:
        with Image.open(path) as image:
            probabilities = classify(np.asarray(ImageOps.exif_transpose(image).convert("RGB")))
        print(path)
        for index in np.argsort(-probabilities)[:3]:
            print(f"{probabilities[index]:6.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
