"""What each op must give, from PyTorch in float64. Every gradient comes from autograd."""

import math
import re

import numpy as np
import torch
import torch.nn.functional as F
from peers.sweep.windows import axes_of, fixes_output_size, per_axis, pool_axes

NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
NUMPY_MODES["symmetric"] = "symmetric"


class Unfit(Exception):
    """The job is not valid: its window doesn't fit, or its padding is too wide for its mode."""


def rank_of(op):
    digit = re.search(r"(\d)d", op)
    return int(digit[1]) if digit else None


def is_channels_last(params):
    layout = params.get("layout", "").lower()
    return layout == "channels_last" or (layout.startswith("n") and layout.endswith("c"))


class Activation:
    """Takes a tensor to (batch, channels, *spatial), and results back to its own form."""

    def __init__(self, tensor, rank, params):
        self.last = is_channels_last(params)
        self.bare = tensor.ndim == rank
        self.batched = tensor.ndim == rank + 2
        full = tensor if self.batched else tensor[None]
        self.values = full[None] if self.bare else full.movedim(-1, 1) if self.last else full
        self.channels, *self.sizes = self.values.shape[1:]

    def restore(self, result, gains_channels=False):
        if self.bare and not gains_channels:
            return result[0, 0]
        result = result.movedim(1, -1) if self.last else result
        return result if self.batched else result[0]


def padded(tensor, pairs, mode="constant", value=0.0):
    """`pairs` holds before and after for the trailing axes, in their order."""
    mode = mode.lower()
    for axis, (before, after) in enumerate(pairs, -len(pairs)):
        size = tensor.shape[axis]
        if mode in ("constant", "zeros"):
            widths = [0, 0] * (-axis - 1) + [max(before, 0), max(after, 0)]
            tensor = F.pad(tensor, widths, value=value)
            tensor = tensor.narrow(axis, max(-before, 0), before + size + after)
        elif mode != "replicate" and max(before, after) > size - (mode == "reflect"):
            raise Unfit
        else:
            sources = np.pad(np.arange(size), (before, after), NUMPY_MODES[mode])
            tensor = tensor.index_select(axis, torch.from_numpy(sources))
    return tensor


def window_padded(tensor, axes, mode="constant"):
    if min(axis.positions() for axis in axes) < 1:
        raise Unfit
    return padded(tensor, [(axis.before, axis.after) for axis in axes], mode)


def steps(axes):
    return {"stride": [a.stride for a in axes], "dilation": [a.dilation for a in axes]}


def in_torch_order(weight, channel_letters, params):
    wanted = channel_letters + "dhw"[2 - weight.ndim :]
    given = params.get("weight_layout", wanted).lower()
    return weight.permute([given.index(letter) for letter in wanted])


def conv(rank, params, input, weight, bias=None):
    x = Activation(input, rank, params)
    bare_filter = weight.ndim == rank
    if bare_filter:
        groups, weight = x.channels, weight.expand(x.channels, 1, *weight.shape)
        bias = None if bias is None else bias.expand(x.channels)
    else:
        groups, weight = params.get("groups", 1), in_torch_order(weight, "oi", params)
    if params.get("flip"):
        weight = weight.flip(list(range(2, rank + 2)))
    axes = axes_of(x.sizes, list(weight.shape[2:]), params)
    source = window_padded(x.values, axes, params.get("padding_mode", "zeros"))
    result = getattr(F, f"conv{rank}d")(source, weight, bias, groups=groups, **steps(axes))
    return {"output": x.restore(result, gains_channels=not bare_filter)}


def conv_transpose(rank, params, input, weight, bias=None):
    x = Activation(input, rank, params)
    weight = in_torch_order(weight, "io", params)
    strides = per_axis(params.get("stride", 1), rank)
    scaled = [size * stride for size, stride in zip(x.sizes, strides)]
    axes = axes_of(scaled, list(weight.shape[2:]), params)
    whole = getattr(F, f"conv_transpose{rank}d")(
        x.values, weight.contiguous(), groups=params.get("groups", 1), **steps(axes)
    )
    crops = []
    extras = per_axis(params.get("output_padding", 0), rank)
    for axis, size, extra in zip(axes, whole.shape[2:], extras):
        same = fixes_output_size(params.get("padding"))
        wanted = axis.size if same else size - axis.before - axis.after + extra
        if wanted < 1:
            raise Unfit
        crops.append((-axis.before, wanted + axis.before - size))
    result = padded(whole, crops)
    if bias is not None:
        result = result + bias.reshape(-1, *[1] * rank)
    return {"output": x.restore(result, gains_channels=True)}


def pool_extent(sizes, params):
    """The axes, their padding, and what more gives exactly the windows that count."""
    axes, counts = pool_axes(sizes, params)
    if min(counts) < 1:
        raise Unfit
    overhang = [
        (0, (count - 1) * a.stride + a.reach - a.before - a.size - a.after)
        for a, count in zip(axes, counts)
    ]
    return axes, [(a.before, a.after) for a in axes], overhang


def gathered(x, indices, nothing):
    picked = x.values.flatten(2).gather(2, indices.clamp(min=0).flatten(2))
    return picked.reshape(indices.shape).masked_fill(indices < 0, nothing)


def max_pool(rank, params, input):
    x = Activation(input, rank, params)
    axes, padding, overhang = pool_extent(x.sizes, params)

    def extended(tensor, value):
        return padded(padded(tensor, padding, value=value), overhang, value=value)

    # An input of minus infinity must still beat the padding.
    keys = extended(x.values.detach().clamp(min=torch.finfo(torch.float64).min), -math.inf)
    kernel = [axis.kernel for axis in axes]
    _, found = getattr(F, f"max_pool{rank}d")(keys, kernel, return_indices=True, **steps(axes))
    offsets = extended(torch.arange(math.prod(x.sizes)).reshape(x.sizes), -1)
    indices = offsets.flatten()[found]
    return {"output": x.restore(gathered(x, indices, -math.inf)), "indices": x.restore(indices)}


def avg_pool(rank, params, input):
    x = Activation(input, rank, params)
    axes, padding, overhang = pool_extent(x.sizes, params)

    def sums(tensor, value):
        return windows(padded(padded(tensor, padding, value=value), overhang), axes).sum(
            list(range(-rank, 0))
        )

    counted = sums(x.values.new_ones(1, 1, *x.sizes), float(params.get("count_include_pad", True)))
    divisor = params.get("divisor_override") or counted.clamp(min=1)
    return {"output": x.restore(sums(x.values, 0.0) / divisor)}


def adaptive_avg_pool(rank, params, input):
    x = Activation(input, rank, params)
    result = getattr(F, f"adaptive_avg_pool{rank}d")(x.values.contiguous(), params["output_size"])
    return {"output": x.restore(result)}


def adaptive_max_pool(rank, params, input):
    x = Activation(input, rank, params)
    pool = getattr(F, f"adaptive_max_pool{rank}d")
    _, indices = pool(x.values.detach().contiguous(), params["output_size"], return_indices=True)
    return {"output": x.restore(gathered(x, indices, -math.inf)), "indices": x.restore(indices)}


def windows(tensor, axes):
    """A view of shape (batch, channels, *positions, *kernel)."""
    for number, axis in enumerate(axes, 2):
        tensor = tensor.unfold(number, axis.reach, axis.stride)[..., :: axis.dilation]
    return tensor


def im2col(_, params, input):
    kernel = params["kernel_size"]
    rank = len(kernel) if isinstance(kernel, list) else input.ndim - 2
    x = Activation(input, rank, {})
    axes = axes_of(x.sizes, kernel, params)
    patches = windows(window_padded(x.values, axes), axes)
    columns = patches.flatten(-rank).flatten(2, -2).transpose(2, 3).flatten(1, 2)
    return {"output": x.restore(columns)}


def col2im(_, params, input):
    sizes = params["output_size"]
    kernel = per_axis(params["kernel_size"], len(sizes))
    channels = input.shape[-2] // math.prod(kernel)
    image = input.new_zeros(*input.shape[:-2], channels, *sizes).requires_grad_()
    columns = im2col(None, {**params, "kernel_size": kernel}, image)["output"]
    return {"output": torch.autograd.grad(columns, image, input)[0]}


def pad(_, params, input):
    pairs = list(zip(params["pad"][::2], params["pad"][1::2]))[::-1]
    mode, value = params.get("mode", "constant"), float(params.get("value", 0))
    return {"output": padded(input, pairs, mode, value)}


def gemm(_, params, a, b, c=None):
    a, b = (a.mT if params.get("trans_a") else a), (b.mT if params.get("trans_b") else b)
    product, beta = params.get("alpha", 1) * (a @ b), params.get("beta", 1)
    return {"output": product if c is None or beta == 0 else product + beta * c}


def cat(_, params, **tensors):
    return {"output": torch.cat(list(tensors.values()), params.get("dim", 0))}


FORWARDS = {
    function.__name__: function
    for function in (conv, conv_transpose, max_pool, avg_pool, adaptive_avg_pool, adaptive_max_pool)
} | {
    "im2col": im2col,
    "col2im": col2im,
    "pad": pad,
    "gemm": gemm,
    "cat": cat,
    "relu": lambda _, params, input: {"output": F.relu(input)},
    "reshape": lambda _, params, input: {"output": input.reshape(params["shape"])},
}


def family_of(op):
    return re.sub(r"(\dd)?(_double)?(_backward)?$", "", op, count=1)


def forward(op, inputs, params):
    """Every output of the forward op that `op` is, or belongs to."""
    return FORWARDS[family_of(op)](rank_of(op), params, **inputs)


def backward(op, inputs, params, grad_output):
    """The gradient of each input of the forward op."""
    leaves = {name: tensor.clone().requires_grad_() for name, tensor in inputs.items()}
    output = forward(op, leaves, params)["output"]
    gradients = torch.autograd.grad(output, list(leaves.values()), grad_output)
    return {f"grad_{name}": gradient for name, gradient in zip(leaves, gradients)}


def double_backward(op, inputs, params, grad_grad_input):
    rank = rank_of(op)
    indices = Activation(forward(op, inputs, params)["indices"], rank, params).values
    source = Activation(grad_grad_input, rank, params)
    return {"grad_grad_output": source.restore(gathered(source, indices, 0.0))}
