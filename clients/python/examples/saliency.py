"""Draws the pixels on which a pretrained ResNet-18's answer depends most.

    pip install timm onnx scikit-image
    python saliency.py [--output saliency.png] [PHOTO]

PyTorch only exports the network. The gradient is one request to the daemon at CONVD_URL.
"""

import argparse
import io

import convd
import numpy as np
import skimage.data
import timm
import torch
from PIL import Image

parser = argparse.ArgumentParser(description="Draws a saliency map with convd.")
parser.add_argument("photo", nargs="?", help="an image file; by default, a cat")
parser.add_argument("--output", default="saliency.png")
options = parser.parse_args()

network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
photo = Image.open(options.photo) if options.photo else Image.fromarray(skimage.data.chelsea())
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
x = prepare(photo.convert("RGB"))[None]
exported = io.BytesIO()
torch.onnx.export(network, (x,), exported, input_names=["x"], output_names=["y"], dynamo=False)

with convd.Client() as client:
    client.put_bundle("resnet18", exported.getvalue())
    scores = client.run_graph("resnet18", {"x": x.numpy()})["y"]
    # A weight of 1 on the best score, and 0 on the rest, differentiates that score.
    inputs = {"x": x.numpy(), "grad_y": scores == scores.max()}
    gradient = client.run_graph("resnet18", inputs, gradients="x")["grad_x"]

saliency = np.abs(gradient[0]).max(axis=0)
brightness = np.clip(saliency / np.percentile(saliency, 99), 0, 1)
Image.fromarray((255 * brightness).astype(np.uint8)).save(options.output)
print(f"{options.output}: {timm.data.ImageNetInfo().index_to_description(int(scores.argmax()))}")
