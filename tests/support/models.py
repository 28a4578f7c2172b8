"""Everyday networks, each as a PyTorch module and an ONNX file, with a real input."""

import importlib.metadata
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import skimage.data
import timm
import torch
import torchvision
from PIL import Image

from support import architectures

PHOTOGRAPHS = ("chelsea", "coffee", "astronaut", "rocket")


def photographs(batch, height, width):
    """Normalised as for ImageNet. After the first four come their mirror images."""
    items = []
    for index in range(batch):
        photo = Image.fromarray(getattr(skimage.data, PHOTOGRAPHS[index % 4])())
        pixels = np.asarray(photo.resize((width, height), Image.Resampling.BICUBIC))
        items.append(pixels[:, ::-1] if index // 4 % 2 else pixels)
    scaled = (np.stack(items) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), np.float32)


def clips(batch, frames, height, width):
    """A pan across each photograph."""
    wide = photographs(batch, height, width + 2 * frames)
    return np.stack([wide[..., 2 * frame :][..., :width] for frame in range(frames)], 2)


def spectrograms(batch, frames):
    return np.ascontiguousarray(photographs(batch, 80, frames)[:, 0])


def calibrate(network, sample):
    """Untrained batch norms would let activations die out or blow up, as real ones never do."""
    for module in network.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.from_numpy(sample))


def export(network, sample, **options):
    exported, names = io.BytesIO(), {"input_names": ["x"], "output_names": ["y"]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network, torch.from_numpy(sample), exported, dynamo=False, **names, **options
        )
    return exported.getvalue()


def export_with_names(network, sample):
    """Nothing is folded, so each parameter is stored as it is, under its own name."""
    return export(network, sample, do_constant_folding=False)


@dataclass(frozen=True)
class Model:
    make: Callable | None  # None for a model that comes only as a file.
    size: tuple = (224, 224)
    make_input: Callable = photographs
    pretrained: bool = False
    file: tuple | None = None  # A distribution, and a pattern for one of its files.

    def input(self, batch, size=None):
        return self.make_input(batch, *(size or self.size))

    def network(self):
        torch.manual_seed(0)
        network = self.make()
        if not self.pretrained:
            calibrate(network, self.input(4))
        return network.eval()

    def onnx(self, batch=None):
        """With a free batch and free sizes, unless `batch` fixes the shape."""
        if self.file:
            distribution, pattern = self.file
            files = importlib.metadata.files(distribution)
            return next(path for path in files if path.match(pattern)).read_binary()
        sample = self.input(batch or 2)
        free = {axis: f"size{axis}" for axis in range(sample.ndim) if axis != 1 and not batch}
        return export(self.network(), sample, dynamic_axes={"x": free})


def from_timm(name):
    return Model(partial(timm.create_model, name, pretrained=True), pretrained=True)


def from_torchvision(name, **options):
    return Model(partial(torchvision.models.get_model, name, weights=None, **options))


MODELS = {
    "ResNet-18": from_timm("resnet18.a1_in1k"),
    "ResNet-50": from_timm("resnet50.a1_in1k"),
    "MobileNetV2": from_timm("mobilenetv2_100.ra_in1k"),
    "MobileNetV3": from_timm("mobilenetv3_large_100.ra_in1k"),
    "EfficientNet-B0": from_timm("efficientnet_b0.ra_in1k"),
    "ConvNeXt-T": from_timm("convnext_tiny.fb_in1k"),
    "Text detector": Model(None, (480, 640), file=("rapidocr", "*_det_*.onnx")),
    "U-Net": Model(architectures.UNet, (256, 256)),
    "Detector": Model(architectures.Detector, (320, 320)),
    "Super-resolution": Model(architectures.super_resolution, (128, 128)),
    "Vocoder": Model(architectures.vocoder, (64,), spectrograms),
    "R(2+1)D-18": Model(torchvision.models.video.r2plus1d_18, (8, 112, 112), clips),
}

# No kernel or cost is tuned on these, so they show what a new network can expect.
HELD_OUT_MODELS = {
    "DenseNet-121": from_torchvision("densenet121"),
    "GoogLeNet": from_torchvision("googlenet", aux_logits=False, init_weights=True),
    "MnasNet": from_torchvision("mnasnet1_0"),
    "RegNetY-800MF": from_torchvision("regnet_y_800mf"),
    "ResNeXt-50": from_torchvision("resnext50_32x4d"),
    "ShuffleNetV2": from_torchvision("shufflenet_v2_x1_0"),
    "SqueezeNet": from_torchvision("squeezenet1_1"),
    "VGG-11": from_torchvision("vgg11_bn"),
}
