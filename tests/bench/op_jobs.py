"""A job of a given size for any op of the daemon's table, with the same work for PyTorch.

An op with no entry here gets an image for each input that it requires and its example's params, and
PyTorch's function of the same name. A backward op follows from its forward one.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import scipy.signal
import torch
import torch.nn.functional as F
import torchvision

# By the number of spatial axes: 256 values, and about a million.
SHAPES = {
    "small": {1: [1, 4, 64], 2: [1, 4, 8, 8], 3: [1, 4, 4, 4, 4]},
    "large": {1: [4, 32, 8000], 2: [4, 32, 90, 90], 3: [4, 32, 20, 20, 20]},
}


@dataclass
class Job:
    op: str
    label: str
    inputs: dict[str, torch.Tensor]
    params: dict
    peer: Callable[[], object]


def draw(*shape):
    return torch.randn(shape)


def positive(*shape):
    return torch.rand(shape) * 4 + 0.1


def along_axes(x, **params):
    """Over the channels, the last axis, and a last axis of 2."""
    return {
        "dim 1": ({"input": x}, params | {"dim": 1}),
        "last dim": ({"input": x}, params | {"dim": -1}),
        "last dim of 2": ({"input": x.reshape(-1, 2)}, params | {"dim": -1}),
    }


def problems(family, x):
    """The inputs and params of each of an op's jobs, by label; None if the usual ones will do."""
    batch, channels, *sizes = x.shape
    rank, image, window = len(sizes), {"input": x}, {"kernel_size": 3, "stride": 2}
    weight, side = draw(channels, channels, *[3] * rank), math.isqrt(x.numel() // 4)
    affine = {"weight": draw(channels), "bias": draw(channels)}
    match family:
        case "conv":
            return {"": (image | {"weight": weight}, {"padding": 1})}
        case "conv_transpose":
            return {"": (image | {"weight": weight}, {"stride": 2 if rank < 3 else 1})}
        case "deform_conv":
            offset = draw(batch, 18, *sizes)
            return {"": (image | {"offset": offset, "weight": weight}, {"padding": 1})}
        case "max_pool" | "min_pool" | "avg_pool" | "median_pool":
            return {"": (image, window)}
        case "lp_pool":
            return {"": (image, window | {"norm_type": 2})}
        case "adaptive_avg_pool" | "adaptive_max_pool":
            return {"": (image, {"output_size": [size // 3 for size in sizes]})}
        case "max_unpool":
            pooled, indices = getattr(F, f"max_pool{rank}d")(x, 2, return_indices=True)
            return {"": ({"input": pooled, "indices": indices}, {"kernel_size": 2})}
        case "gaussian_filter":
            return {"": (image, {"sigma": 0.75, "padding_mode": "reflect"})}
        case "resample_poly":
            return {"": ({"input": x.reshape(2, -1)}, {"up": 3, "down": 2})}
        case "pad":
            return {m: (image, {"pad": [2] * 4, "mode": m}) for m in ("constant", "reflect")}
        case "im2col":
            return {"": (image, window)}
        case "col2im":
            return {"": ({"input": F.unfold(x, **window)}, window | {"output_size": sizes})}
        case "gemm":
            return {"": ({name: draw(side, side) for name in "abc"}, {})}
        case "matmul":
            square = {name: draw(side, side) for name in ("input", "other")}
            return {"square": (square, {}), "batched": (image | {"other": draw(*x.shape)}, {})}
        case "interpolate":
            modes = "nearest", "bilinear", "bicubic"
            return {mode: (image, {"scale_factor": 1.5, "mode": mode}) for mode in modes}
        case "grid_sample":
            grid = torch.rand(batch, *sizes, 2) * 2 - 1
            return {"": (image | {"grid": grid}, {"align_corners": False})}
        case "batch_norm":
            running = {"running_mean": draw(channels), "running_var": positive(channels)}
            return {"": (image | running | affine, {})}
        case "instance_norm":
            return {"": (image | affine, {})}
        case "group_norm":
            return {"": (image | affine, {"num_groups": 2})}
        case "layer_norm":
            rows = {"weight": draw(sizes[-1]), "bias": draw(sizes[-1])}
            return {"": (image | rows, {"normalized_shape": sizes[-1:]})}
        case "prelu":
            return {"": (image | {"weight": draw(channels)}, {})}
        case "log" | "sqrt":
            return {"": ({"input": positive(*x.shape)}, {})}
        case "pow":
            return {"": ({"input": positive(*x.shape), "exponent": draw(*x.shape)}, {})}
        case "logical_not":
            return {"": ({"input": x > 0}, {})}
        case "where":
            return {"": ({"condition": draw(*x.shape) > 0, **image, "other": draw(*x.shape)}, {})}
        case "sum" | "mean" | "amax" | "amin" | "norm" | "argmax" | "softmax" | "log_softmax":
            return along_axes(x)
        case "topk":
            return along_axes(x, k=2)
        case "cross_entropy":
            target = torch.randint(channels, (batch, *sizes))
            return {"": (image | {"target": target}, {"dtype": "float32"})}
        case "binary_cross_entropy_with_logits":
            return {"": (image | {"target": torch.rand(x.shape)}, {})}
        case "reshape":
            return {"": (image, {"shape": [channels, -1]})}
        case "permute":
            return {"": (image, {"dims": [0, 2, 3, 1]})}
        case "transpose":
            return {"": (image, {"dim0": 2, "dim1": 3})}
        case "flip":
            return {"dim 1": (image, {"dims": [1]}), "last dim": (image, {"dims": [-1]})}
        case "slice":
            return {"": (image, {"dim": -1, "start": 1, "step": 2})}
        case "narrow":
            return {"": (image, {"dim": -1, "start": 1, "length": sizes[-1] - 2})}
        case "select":
            return {"": (image, {"dim": 0, "index": -1})}
        case "expand":
            return {"": ({"input": draw(batch, channels, 1, 1)}, {"size": list(x.shape)})}
        case "index_select" | "gather":
            shape = x.shape if family == "gather" else sizes[-1:]
            index = {"index": torch.randint(min(channels, sizes[-1]), shape)}
            dims = {"dim 1": 1, "last dim": -1}
            return {k: (image | index, {"dim": v, "dtype": "float32"}) for k, v in dims.items()}
        case "cat":
            return {"": ({"tensors.0": x, "tensors.1": draw(*x.shape)}, {"dim": 1})}
    return None


def median_pool(rank, input, kernel_size, stride):
    for axis in range(2, 2 + rank):
        input = input.unfold(axis, kernel_size, stride)
    return input.flatten(-rank).median(-1).values


def gaussian_filter(rank, input, sigma, padding_mode):
    radius, channels = int(4 * sigma + 0.5), input.shape[1]
    taps = torch.softmax(-((torch.arange(-radius, radius + 1) / sigma) ** 2) / 2, 0)
    result = F.pad(input, [radius] * 2 * rank, padding_mode)
    for axis in range(rank):
        shape = [-1 if each == axis else 1 for each in range(rank)]
        weight = taps.reshape(shape).expand(channels, 1, *shape)
        result = getattr(F, f"conv{rank}d")(result, weight, groups=channels)
    return result


def resample_poly(_, input, up, down):
    half = 10 * max(up, down)
    taps = scipy.signal.firwin(2 * half + 1, 1 / max(up, down), window=("kaiser", 5.0))
    weight = torch.from_numpy(up * taps).float()[None, None]
    return F.conv_transpose1d(input[:, None], weight, None, up, half, up - 1)[:, 0, ::down]


# Where PyTorch has another name for an op, or must compose it. Each takes the rank first.
PEERS = {
    "median_pool": median_pool,
    "gaussian_filter": gaussian_filter,
    "resample_poly": resample_poly,
    "min_pool": lambda rank, input, **params: -getattr(F, f"max_pool{rank}d")(-input, **params),
    "deform_conv": lambda _, **given: torchvision.ops.deform_conv2d(**given),
    "im2col": lambda _, **given: F.unfold(**given),
    "col2im": lambda _, **given: F.fold(**given),
    "gemm": lambda _, a, b, c: torch.addmm(c, a, b),
    "slice": lambda _, input, **params: torch.ops.aten.slice(input, **params),
    "expand": lambda _, input, size: input.expand(size),
    "cast": lambda _, input, to: input.to(getattr(torch, to)),
    "cat": lambda _, dim, **tensors: torch.cat(list(tensors.values()), dim),
}


def forward_of(op):
    return re.sub(r"(_double)?_backward$", "", op)


def family_of(op):
    return re.sub(r"\dd$", "", forward_of(op))


def storage_of(tensor):
    return None if tensor is None else tensor.untyped_storage().data_ptr()


def peer_of(op, rank, params):
    """A function of the forward op's inputs. A view is copied, as a response must be."""
    name, family = forward_of(op), family_of(op)
    function = partial(PEERS[family], rank) if family in PEERS else getattr(F, name, None)
    function = function or getattr(torch, name)
    keywords = {key: value for key, value in params.items() if key != "dtype"}

    def run(**inputs):
        result = function(**inputs, **keywords)
        is_view = torch.is_tensor(result) and storage_of(result) == storage_of(inputs.get("input"))
        return result.clone(memory_format=torch.contiguous_format) if is_view else result

    return run


def backward_job(op, forward, function):
    """Autograd has what it saved, so a max pool's gradient is sent the indices."""
    floats = {k: v for k, v in forward.inputs.items() if v.is_floating_point()}
    leaves = {name: tensor.clone().requires_grad_() for name, tensor in floats.items()}
    output = function(**forward.inputs | leaves)
    available = forward.inputs | {"grad_output": draw(*output.shape)}
    if "max_pool" in op["name"]:
        pool = getattr(F, forward.op)
        available["indices"] = pool(**forward.inputs, **forward.params, return_indices=True)[1]
    wanted, weights = list(leaves.values()), available["grad_output"]
    if op["name"].endswith("double_backward"):
        wanted = [weights.requires_grad_()]
        (output,) = torch.autograd.grad(output, leaves["input"], weights, create_graph=True)
        weights = available["grad_grad_input"] = draw(*output.shape)
    names = [port["name"] for port in op["inputs"]]
    inputs = {name: available[name] for name in names if name in available}
    peer = partial(torch.autograd.grad, output, wanted, weights, retain_graph=True)
    return Job(op["name"], forward.label, inputs, forward.params, peer)


def jobs_of(op, table, size):
    """`op` is a row of /v1/ops, and `table` has all of them by name."""
    forward = table[forward_of(op["name"])]
    rank = forward.get("spatial_axes") or 2
    torch.manual_seed(0)
    x = draw(*SHAPES[size][rank])
    required = {port["name"]: draw(*x.shape) for port in forward["inputs"] if port["required"]}
    usual = {"": (required, forward["example"].get("params", {}))}
    for label, (inputs, params) in (problems(family_of(op["name"]), x) or usual).items():
        function = peer_of(op["name"], rank, params)
        job = Job(forward["name"], label, inputs, params, partial(function, **inputs))
        yield job if op is forward else backward_job(op, job, function)
