"""Stores a pretrained ResNet in convd as a model, and classifies a photograph with it.

    pip install timm scikit-image
    python resnet18.py [--url URL] [--model timm/resnet50.a1_in1k] [PHOTO]

PyTorch only loads the weights. The whole network then runs in the daemon, in one request.
"""

import argparse
from typing import Any

import convd
import numpy as np
import skimage.data
import timm
import torch
from numpy.typing import NDArray
from PIL import Image

DEFAULT_MODEL = "timm/resnet18.a1_in1k"

Floats = NDArray[np.float32]


def load(name: str) -> Any:
    """Downloads the network from Hugging Face, or finds it in the cache."""
    return timm.create_model(f"hf-hub:{name}", pretrained=True).eval()


class Translation:
    """A timm ResNet as a graph from "image" to "logits", and the tensors that the graph names."""

    def __init__(self, network: Any) -> None:
        self.graph = convd.Graph()
        self.tensors: dict[str, Floats] = {}
        graph = self.graph

        features = graph.relu(self.convolve("image", "conv1", network.conv1, network.bn1))
        features = graph.max_pool2d(features, kernel_size=3, stride=2, padding=1)
        for stage in ("layer1", "layer2", "layer3", "layer4"):
            for index, block in enumerate(getattr(network, stage)):
                features = self.residual_block(features, f"{stage}.{index}", block)
        features = graph.adaptive_avg_pool2d(features, 1)
        features = graph.reshape(features, [-1, network.fc.in_features])
        weight = self.keep("fc.weight", network.fc.weight)
        bias = self.keep("fc.bias", network.fc.bias)
        graph.output(graph.gemm(features, weight, bias, trans_b=True), "logits")

    def keep(self, name: str, tensor: torch.Tensor) -> str:
        self.tensors[name] = tensor.detach().float().numpy()
        return name

    def convolve(self, source: str, name: str, conv: Any, norm: Any) -> str:
        """A batch norm only scales and shifts each channel, so it folds into the weights."""
        scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
        weight = self.keep(f"{name}.weight", conv.weight * scale.reshape(-1, 1, 1, 1))
        bias = self.keep(f"{name}.bias", norm.bias - norm.running_mean * scale)
        return self.graph.conv2d(
            source, weight, bias, stride=conv.stride, padding=conv.padding, groups=conv.groups
        )

    def residual_block(self, source: str, name: str, block: Any) -> str:
        shortcut = source
        if block.downsample is not None:
            shortcut = self.convolve(source, f"{name}.downsample", *block.downsample)
        branch = self.convolve(source, f"{name}.conv1", block.conv1, block.bn1)
        branch = self.convolve(self.graph.relu(branch), f"{name}.conv2", block.conv2, block.bn2)
        if hasattr(block, "conv3"):
            branch = self.convolve(self.graph.relu(branch), f"{name}.conv3", block.conv3, block.bn3)
        return self.graph.relu(self.graph.add(branch, shortcut))


def store(client: convd.Client, name: str, network: Any) -> None:
    translation = Translation(network)
    client.put_bundle(name, translation.tensors, translation.graph)


def prepare(photo: Image.Image, network: Any) -> Floats:
    """A batch of one, resized and normalised as the network expects."""
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return np.asarray(transform(photo.convert("RGB"))[None], dtype=np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Classifies a photograph with a ResNet in convd.")
    parser.add_argument("photo", nargs="?", help="an image file; by default, a cat")
    parser.add_argument("--url", help="the daemon's; by default, the client's default")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a timm ResNet on Hugging Face")
    options = parser.parse_args()

    network = load(options.model)
    photo = Image.open(options.photo) if options.photo else Image.fromarray(skimage.data.chelsea())
    name = options.model.rpartition("/")[2]
    with convd.Client(options.url) as client:
        store(client, name, network)
        logits = client.run_graph(name, {"image": prepare(photo, network)})["logits"][0]

    odds = np.exp(logits - logits.max())
    labels = timm.data.ImageNetInfo()
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {labels.index_to_description(int(index))}")


if __name__ == "__main__":
    main()
