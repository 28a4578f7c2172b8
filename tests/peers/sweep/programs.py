"""Random graphs of differentiable ops, built beside the same calls in PyTorch, in float64."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.ndimage
import scipy.signal
import torch
import torch.nn.functional as F
import torchvision
from support.graphs import step


@dataclass
class Value:
    name: str
    tensor: torch.Tensor


class Program:
    """Every layer takes an image in the program's layout, and gives one."""

    def __init__(self, dice):
        self.dice, self.steps, self.leaves, self.made = dice, [], {}, []
        self.generator = torch.Generator().manual_seed(dice.getrandbits(32))
        self.axes, self.last = dice.choice([1, 2, 2, 2, 3]), dice.chance(0.4)
        self.layout = "channels_last" if self.last else "channels_first"
        sizes = [dice.randint(3, 12 - 2 * self.axes) for _ in range(self.axes)]
        self.images = [self.leaf(*self.ordered(dice.randint(1, 3), self.some_channels(), sizes))]

    def some_channels(self):
        """From 16 on, the daemon keeps them last and fuses more."""
        return self.dice.choice([1, 3, 4, 16, 16, 20, 32])

    def ordered(self, batch, channels, sizes):
        return (batch, *sizes, channels) if self.last else (batch, channels, *sizes)

    def first(self, tensor):
        return tensor.movedim(-1, 1) if self.last else tensor

    def random(self, shape):
        return torch.randn(shape, generator=self.generator, dtype=torch.float64)

    def given(self, tensor):
        value = Value(f"t{len(self.leaves)}", tensor)
        self.leaves[value.name] = tensor
        return value

    def leaf(self, *shape, scale=1):
        return self.given((scale * self.random(shape)).requires_grad_())

    def record(self, op, inputs, result, port="output", **params):
        def name_of(value):
            if isinstance(value, list):
                return list(map(name_of, value))
            return getattr(value, "name", value)

        value = Value(f"v{len(self.steps)}", result)
        names = {key: name_of(each) for key, each in inputs.items()}
        self.steps.append(step(op, names, {port: value.name}, **params))
        self.made.append(value)
        return value

    def call(self, op, inputs, function=None, **params):
        """The op and PyTorch's function of that name take the same arguments."""
        function = function or getattr(F, op, None) or getattr(torch, op)
        tensors = [getattr(each, "tensor", each) for each in inputs.values()]
        return self.record(op, inputs, function(*tensors, **params), **params)

    def on_image(self, op, inputs, function=None, **params):
        image, *rest = [getattr(each, "tensor", each) for each in inputs.values()]
        result = (function or getattr(F, op))(self.first(image).contiguous(), *rest, **params)
        if result.requires_grad:  # PyTorch's instance norm misreads a channels-last gradient.
            result.register_hook(lambda gradient: gradient.contiguous())
        result = result.movedim(1, -1) if self.last else result
        return self.record(op, inputs, result, layout=self.layout, **params)

    def channels(self, x):
        return self.first(x.tensor).shape[1]

    def sizes(self, x):
        return list(self.first(x.tensor).shape[2:])

    def partner(self, x):
        """An earlier image that broadcasts with x, or a new tensor that does."""
        shape = x.tensor.shape
        fitting = [
            each
            for each in self.images
            if all(a == b or 1 in (a, b) for a, b in zip(each.tensor.shape, shape, strict=True))
        ]
        if self.dice.chance(0.6):
            return self.dice.choice(fitting[-4:])
        kept = shape[self.dice.randint(0, len(shape)) :]
        return self.leaf(*(size if self.dice.chance(0.6) else 1 for size in kept))

    def positive(self, x):
        return self.call("add", {"input": self.call("sigmoid", {"input": x}), "other": 0.5})

    def axis(self, x):
        return self.dice.randrange(-x.tensor.ndim, x.tensor.ndim)


def convolution(p, x):
    dice, channels = p.dice, p.channels(x)
    groups = dice.choice([1, 1, 1, channels, math.gcd(channels, 2)])
    each = dice.randint(1, 2) if groups == channels > 1 else max(p.some_channels() // groups, 1)
    size, transposed = dice.randint(1, 3), max(p.sizes(x)) < 8 and dice.chance(0.3)
    outer = (channels, each) if transposed else (groups * each, channels // groups)
    weight = p.leaf(*outer, *[size] * p.axes, scale=(channels / groups * size**p.axes) ** -0.5)
    inputs = {
        "input": x,
        "weight": weight,
        "bias": p.leaf(groups * each) if dice.chance(0.7) else None,
    }
    padding = (size - 1) // 2 if transposed else size // 2
    params = {"stride": dice.choice([1, 1, 1, 2]), "padding": padding, "groups": groups}
    if transposed or min(p.sizes(x)) < 2 or dice.chance(0.8):
        return p.on_image(f"conv{'_transpose' * transposed}{p.axes}d", inputs, **params)

    def padded(image, *operands, padding, padding_mode, **rest):
        image = F.pad(image, [padding] * 2 * p.axes, padding_mode)
        return getattr(F, f"conv{p.axes}d")(image, *operands, **rest)

    mode = dice.choice(["reflect", "replicate", "circular"])
    return p.on_image(f"conv{p.axes}d", inputs, padded, padding_mode=mode, **params)


def batch_norm(p, x):
    count = p.channels(x)
    statistics = {
        "running_mean": p.given(p.random([count])),
        "running_var": p.given(p.random([count]).exp()),
    }
    affine = {"weight": p.leaf(count), "bias": p.leaf(count)} if p.dice.chance(0.8) else {}
    return p.on_image("batch_norm", {"input": x, **statistics, **affine})


ACTIVATIONS = "relu6 hardtanh leaky_relu elu selu sigmoid hardsigmoid silu hardswish gelu mish"
UNARY = [*ACTIVATIONS.split(), "softplus", "tanh", "erf", "abs", "neg", "floor", "ceil"]


def unary(p, x):
    op = p.dice.choice([*UNARY, "clamp", "exp", "log", "sqrt", "reciprocal"])
    if op == "hardsigmoid":  # PyTorch's own gradient has a sixth in float32.
        return p.call(op, {"input": x}, lambda tensor: F.relu6(tensor + 3) / 6)
    if op == "clamp":
        return p.call(op, {"input": x}, min=-0.5, max=0.7)
    return p.call(op, {"input": x if op in UNARY else p.positive(x)})


def block(p, x):
    """What the passes fold and fuse."""
    y = convolution(p, x)
    y = batch_norm(p, y) if p.dice.chance(0.4) else y
    if y.tensor.shape == x.tensor.shape and p.dice.chance(0.7):
        y = p.call("add", {"input": y, "other": x})
    return p.call("relu", {"input": y}) if p.dice.chance(0.6) else unary(p, y)


def binary(p, x):
    op = p.dice.choice(
        [
            "add",
            "add",
            "sub",
            "mul",
            "mul",
            "div",
            "pow",
            "minimum",
            "maximum",
            "remainder",
            "fmod",
            "where",
        ]
    )
    a, b = p.dice.sample([x, p.partner(x)], 2)
    if op == "where":
        mask = p.call("gt", {"input": a, "other": 0.1})
        return p.call(op, {"condition": mask, "input": a, "other": b})
    if op == "pow":
        return p.call(op, {"input": p.positive(a), "exponent": p.positive(b)})
    params = {"alpha": -1.5} if op in ("add", "sub") and p.dice.chance(0.3) else {}
    divides = op in ("div", "remainder", "fmod")
    return p.call(op, {"input": a, "other": p.positive(b) if divides else b}, **params)


def prelu(p, x):
    return p.on_image("prelu", {"input": x, "weight": p.leaf(p.dice.choice([1, p.channels(x)]))})


def pooling(p, x):
    kind = p.dice.choice(["max", "avg"])
    if p.dice.chance(0.4):
        size = p.dice.choice([1, 1, 2, 3])
        return p.on_image(f"adaptive_{kind}_pool{p.axes}d", {"input": x}, output_size=size)
    size = min(p.dice.randint(2, 3), *p.sizes(x))
    window = {"kernel_size": size, "stride": p.dice.randint(1, 2), "padding": size // 3}
    return p.on_image(f"{kind}_pool{p.axes}d", {"input": x}, **window)


def reduction(p, x):
    op = p.dice.choice(["sum", "mean", "amax", "amin", "norm"])
    dims = p.dice.sample(range(x.tensor.ndim), p.dice.randint(1, 2))
    reduced = p.call(op, {"input": p.positive(x) if op == "norm" else x}, dim=dims, keepdim=True)
    return p.call("mul", {"input": x, "other": p.call("tanh", {"input": reduced})})


def softmax(p, x):
    return p.call(p.dice.choice(["softmax", "log_softmax"]), {"input": x}, dim=p.axis(x))


def product(p, x):
    *leading, rows, depth = x.tensor.shape
    columns, trans_b = p.dice.choice([2, 7, 16]), p.dice.chance(0.5)
    trans_a = p.dice.chance(0.2)
    depth = rows if trans_a else depth
    stack = leading[-1:] if p.dice.chance(0.3) else []
    b = p.leaf(*stack, *((columns, depth) if trans_b else (depth, columns)), scale=depth**-0.5)

    def gemm(a, b, c, trans_a, trans_b, alpha, beta):
        return alpha * (a.mT if trans_a else a) @ (b.mT if trans_b else b) + beta * c

    scales = {"alpha": p.dice.choice([1, 1, 0.5]), "beta": p.dice.choice([1, 1, -2])}
    inputs = {"a": x, "b": b, "c": p.leaf(p.dice.choice([1, columns]))}
    return p.call("gemm", inputs, gemm, trans_a=trans_a, trans_b=trans_b, **scales)


def padding(p, x):
    return p.call("pad", {"input": x}, pad=[p.dice.randint(0, 2) for _ in range(4)], value=0.5)


def join(p, x):
    alike = [each for each in p.images if each.tensor.shape == x.tensor.shape]
    parts = [x, *p.dice.choices(alike, k=p.dice.randint(1, 2))]
    dim = (-1 if p.last else 1) if p.dice.chance(0.7) else p.axis(x)
    return p.record(
        "cat", {"tensors": parts}, torch.cat([each.tensor for each in parts], dim), dim=dim
    )


def reshape(p, x):
    return p.call("reshape", {"input": x}, shape=p.dice.sample(list(x.tensor.shape), x.tensor.ndim))


def view(p, x):
    dice, rank, axis = p.dice, x.tensor.ndim, p.axis(x)
    size = x.tensor.shape[axis]
    start = dice.randrange(size)
    op, params = dice.choice(
        [
            ("permute", {"dims": dice.sample(range(rank), rank)}),
            ("transpose", {"dim0": axis, "dim1": p.axis(x)}),
            ("flip", {"dims": [axis]}),
            ("narrow", {"dim": axis, "start": start, "length": dice.randint(1, size - start)}),
            ("tile", {"dims": dice.sizes(2, 1, 2)}),
            ("slice", {"dim": axis, "start": start, "end": size, "step": dice.randint(1, 3)}),
        ]
    )
    return p.call(op, {"input": x}, torch.ops.aten.slice if op == "slice" else None, **params)


def reordering(p, x):
    """An axis goes, and comes back."""
    axis = p.dice.randrange(x.tensor.ndim)
    if p.dice.chance(0.5):
        row = p.call("select", {"input": x}, dim=axis, index=-1)
    else:
        least = p.call("amin", {"input": x}, dim=axis, keepdim=True)
        row = p.call("squeeze", {"input": least}, dim=axis)
    row = p.call("unsqueeze", {"input": row}, dim=axis)
    return p.call("expand", {"input": row}, torch.broadcast_to, size=list(x.tensor.shape))


def indexing(p, x):
    op, axis = p.dice.choice(["gather", "index_select"]), p.axis(x)
    shape = x.tensor.shape if op == "gather" else [p.dice.randint(1, 4)]
    index = p.given(torch.randint(x.tensor.shape[axis], shape, generator=p.generator))
    result = getattr(torch, op)(x.tensor, axis, index.tensor)
    return p.record(op, {"input": x, "index": index}, result, dim=axis)


def matmul(p, x):
    depth = x.tensor.shape[-1]
    other = p.leaf(depth, 16, scale=depth**-0.5)
    if p.dice.chance(0.5):
        other = p.call("transpose", {"input": p.call("tanh", {"input": x})}, dim0=-1, dim1=-2)
    return p.call("matmul", {"input": x, "other": other})


def norm(p, x):
    op, count = (
        p.dice.choice(["layer_norm", "group_norm", "instance_norm", "batch_norm"]),
        p.channels(x),
    )
    count = x.tensor.shape[-1] if op == "layer_norm" else count
    inputs = {"input": x, "weight": p.leaf(count), "bias": p.leaf(count)}

    def function(image, weight, bias, **params):
        statistics = (None, None) if op == "batch_norm" else ()
        return getattr(F, op)(image, *statistics, weight=weight, bias=bias, **params)

    if op == "layer_norm":
        return p.call(op, inputs, function, normalized_shape=[count], eps=0.1)
    if math.prod(p.sizes(x)) == 1:
        return x
    own = {"group_norm": {"num_groups": math.gcd(count, 4)}, "batch_norm": {"training": True}}
    return p.on_image(op, inputs, function, eps=0.1, **own.get(op, {}))


def resampling(p, x):
    if p.axes == 2 and p.channels(x) % 4 == 0 and p.dice.chance(0.4):
        y = p.on_image("pixel_shuffle", {"input": x}, upscale_factor=2)
        return (
            y
            if p.dice.chance(0.5)
            else p.on_image("pixel_unshuffle", {"input": y}, downscale_factor=2)
        )
    linear = ["linear", "bilinear", "trilinear"][p.axes - 1]
    mode = p.dice.choice(["nearest", "area", linear, "bicubic" if p.axes == 2 else linear])
    return p.on_image("interpolate", {"input": x}, size=p.dice.sizes(p.axes, 2, 7), mode=mode)


def local_response(p, x):
    return p.on_image("local_response_norm", {"input": x}, size=p.dice.randint(1, 5), alpha=0.5)


def sampling(p, x):
    batch, count = len(x.tensor), p.channels(x)
    if p.axes == 1:
        return x
    if p.axes == 3 or p.dice.chance(0.5):
        grid = p.leaf(batch, *p.dice.sizes(p.axes, 1, 5), p.axes, scale=0.7)
        return p.on_image("grid_sample", {"input": x, "grid": grid}, align_corners=False)
    predictor = p.leaf(18, count, 1, 1, scale=count**-0.5)
    offset = p.on_image("conv2d", {"input": x, "weight": predictor, "bias": p.leaf(18)})
    weight = p.leaf(p.some_channels(), count, 3, 3, scale=(9 * count) ** -0.5)

    def deform(image, offset, weight, padding):
        return torchvision.ops.deform_conv2d(image, p.first(offset), weight, padding=padding)

    inputs = {"input": x, "offset": offset, "weight": weight}
    return p.on_image("deform_conv2d", inputs, deform, padding=1)


def rare_pooling(p, x):
    window = {"kernel_size": min(2, *p.sizes(x))}
    if p.dice.chance(0.5):
        return p.on_image(f"lp_pool{p.axes}d", {"input": p.positive(x)}, norm_type=3, **window)
    pool = getattr(F, f"max_pool{p.axes}d")
    _, found = pool(p.random(p.first(x.tensor).shape), return_indices=True, **window)
    indices = p.given((found.movedim(1, -1) if p.last else found).contiguous())
    pooled = p.on_image(f"avg_pool{p.axes}d", {"input": x}, **window)

    def unpool(image, _, **params):
        return getattr(F, f"max_unpool{p.axes}d")(image, found, **params)

    inputs = {"input": pooled, "indices": indices}
    return p.on_image(f"max_unpool{p.axes}d", inputs, unpool, output_size=p.sizes(x), **window)


def spelled_norm(p, x):
    """A layer norm over any axes, in the ways that exporters write one."""
    dice, shape = p.dice, x.tensor.shape
    dims = dice.sample(range(len(shape)), dice.randint(1, 2))
    centred = p.call(
        "sub", {"input": x, "other": p.call("mean", {"input": x}, dim=dims, keepdim=True)}
    )
    squares = p.call("pow", {"input": centred, "exponent": 2})
    variance = p.call("mean", {"input": squares}, dim=dims, keepdim=True)
    root = p.call("sqrt", {"input": p.call("add", {"input": variance, "other": 0.125})})
    y = p.call("div", {"input": centred, "other": root})
    along = [size if axis in dims or dice.chance(0.1) else 1 for axis, size in enumerate(shape)]
    for op in dice.sample(["mul", "add"], dice.randint(0, 2)):
        y = p.call(op, {"input": y, "other": p.leaf(*along)})
    return y


def along(matrix, tensor, axis):
    return (tensor.movedim(axis, -1) @ torch.from_numpy(matrix)).movedim(-1, axis)


def filtering(p, x):
    """SciPy gives a linear filter's matrix."""
    kind = p.dice.choice(["gaussian_filter", "min_pool", "median_pool", "resample_poly", "topk"])
    if kind == "topk":
        count = p.dice.randint(1, x.tensor.shape[-1])
        spread = p.call("add", {"input": x, "other": p.leaf(*x.tensor.shape)})  # Without ties.
        return p.record(kind, {"input": spread}, spread.tensor.topk(count)[0], "values", k=count)
    if kind == "resample_poly":
        matrix = scipy.signal.resample_poly(np.eye(x.tensor.shape[-1]), 2, 3, axis=1)
        return p.record(kind, {"input": x}, along(matrix, x.tensor, -1), up=2, down=3)

    def gaussian(image, sigma):
        for axis in range(2, image.ndim):
            matrix = scipy.ndimage.gaussian_filter1d(np.eye(image.shape[axis]), sigma)
            image = along(matrix, image, axis)
        return image

    def ranked(image, kernel_size):
        for axis in range(2, image.ndim):
            image = image.unfold(axis, kernel_size, kernel_size)
        windows = image.flatten(-p.axes)
        return (windows.min if kind == "min_pool" else windows.median)(-1)[0]

    if kind == "gaussian_filter":
        return p.on_image(f"{kind}{p.axes}d", {"input": x}, gaussian, sigma=0.8)
    spread = p.call("add", {"input": x, "other": p.leaf(*x.tensor.shape)})
    return p.on_image(
        f"{kind}{p.axes}d", {"input": spread}, ranked, kernel_size=min(2, *p.sizes(x))
    )


def loss(p, x):
    op = p.dice.choice(["mse_loss", "binary_cross_entropy_with_logits", "cross_entropy"])
    target = p.call("sigmoid", {"input": p.leaf(*x.tensor.shape)})
    if op == "cross_entropy" and p.dice.chance(0.5):
        batch, classes, *rest = x.tensor.shape
        target = p.given(torch.randint(classes, (batch, *rest), generator=p.generator))
    return p.call("add", {"input": x, "other": p.call(op, {"input": x, "target": target})})


LAYERS = [*[block] * 8, *[binary] * 4, *[pooling] * 3, unary, unary, join, join, batch_norm]
LAYERS += [prelu, reduction, softmax, product, padding, reshape, view, view, reordering]
LAYERS += [indexing, matmul, norm, norm, resampling, loss]
LAYERS += [local_response, sampling, rare_pooling, spelled_norm, filtering]
LARGEST_IMAGE = 20_000


def random_program(dice):
    """Most layers follow the last, and the rest branch from an earlier image."""
    program = Program(dice)
    for _ in range(dice.randint(2, 8)):
        source = program.images[-1] if dice.chance(0.8) else dice.choice(program.images)
        image = dice.choice(LAYERS)(program, source)
        if image.tensor.numel() <= LARGEST_IMAGE:
            program.images.append(image)
    return program
