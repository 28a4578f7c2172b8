"""At inference a batch norm scales and shifts each channel, which a convolution can do for it."""

import collections
import contextlib

import numpy as np

from .._safetensors import Array
from .model import Inexpressible, Model, Node


def fold_batch_norms(model: Model) -> None:
    """Folds each batch norm that is the only reader of a convolution's result."""
    readers = collections.Counter(name for node in model.nodes for name in node.inputs)
    readers.update(model.outputs)
    convolutions = {n.outputs[0]: n for n in model.nodes if n.op in ("Conv", "ConvTranspose")}
    for node in [node for node in model.nodes if node.op == "BatchNormalization"]:
        source = node.inputs[0]
        if source in convolutions and readers[source] == 1:
            with contextlib.suppress(Inexpressible):
                _fold(model, convolutions[source], node)
                model.nodes.remove(node)


def batch_norm(model: Model, node: Node) -> str:
    """One that could not be folded becomes a depthwise convolution with one tap."""
    scale, shift = _scale_and_shift(model, node)
    dtype = model.constant(node.inputs[1]).dtype
    shape = model.shape(node.inputs[0])
    source = model.value(node.inputs[0])
    if len(shape) == 2:
        weight = model.store(node.inputs[1], np.diag(scale).astype(dtype))
        return model.graph.gemm(source, weight, model.store(node.inputs[2], shift.astype(dtype)))
    if len(shape) > 5:
        raise Inexpressible("it has more than three spatial axes")
    weight = model.store(node.inputs[1], scale.reshape(-1, *[1] * (len(shape) - 1)).astype(dtype))
    bias = model.store(node.inputs[2], shift.astype(dtype))
    conv = (model.graph.conv1d, model.graph.conv2d, model.graph.conv3d)[len(shape) - 3]
    return conv(source, weight, bias, groups=len(scale))


def _scale_and_shift(model: Model, node: Node) -> tuple[Array, Array]:
    if node.attributes.get("training_mode") or any(node.outputs[1:]):
        raise Inexpressible("it is in training mode")
    gain, offset, mean, variance = (model.constant(n).astype(np.float64) for n in node.inputs[1:])
    scale = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return scale, offset - mean * scale


def _fold(model: Model, conv: Node, norm: Node) -> None:
    scale, shift = _scale_and_shift(model, norm)
    weight = model.constant(conv.inputs[1])
    bias = shift + (scale * model.constant(conv.input(2)) if conv.input(2) else 0)
    if conv.op == "Conv":
        factors = scale[:, None]
    else:
        groups = conv.attributes.get("group", 1)
        factors = scale.reshape(groups, -1).repeat(len(weight) // groups, axis=0)
    factors = factors.reshape(*factors.shape, *[1] * (weight.ndim - 2))
    # Named after the result, since other nodes may share the weights.
    names = [f"{norm.outputs[0]}.weight", f"{norm.outputs[0]}.bias"]
    model.constants[names[0]] = (weight * factors).astype(weight.dtype)
    model.constants[names[1]] = bias.astype(weight.dtype)
    conv.inputs[1:], conv.outputs = names, norm.outputs
