"""Seeded random jobs for every op that the GPU has, needing only NumPy."""

import random

import numpy as np

MODES = ["constant", "reflect", "replicate", "circular", "symmetric"]


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.dtype = self.choice([np.float32, np.float32, np.float64, np.float16])
        self.large = self.random() < 0.1

    def sizes(self, count, least, most):
        return [self.randint(least, most) for _ in range(count)]

    def values(self, shape, spoil=0.0):
        array = np.random.default_rng(self.getrandbits(32)).standard_normal(shape)
        if array.size and self.random() < spoil:
            array.flat[self.randrange(array.size)] = self.choice([np.nan, np.inf])
        return array.astype(self.dtype)

    def image(self, rank, channels, params):
        side = [600, 28, 9][rank - 1]
        space = self.sizes(rank, side // 2, side) if self.large else self.sizes(rank, 1, 9)
        params["layout"] = self.choice(["channels_first", "channels_last"])
        last = params["layout"] == "channels_last"
        axes = [*space, channels] if last else [channels, *space]
        return self.values([self.randint(1, 3), *axes], spoil=0.2)

    def window(self, rank):
        pairs = [self.sizes(2, 0, 2) for _ in range(rank)]
        params = {"padding": self.choice([0, 1, pairs, "same", "same_lower"])}
        for name in ("stride", "dilation"):
            if self.random() < 0.4:
                params[name] = self.sizes(rank, 1, 3)
        return params


def convolution(draw):
    rank, transposed = draw.randint(1, 3), draw.random() < 0.3
    params = draw.window(rank)
    groups = draw.choice([1, 1, 2, 3])
    ins, outs = draw.sizes(2, 24, 40) if draw.large else draw.sizes(2, 1, 4)
    kernel = [3] * rank if draw.large else draw.sizes(rank, 1, 4)
    inputs = {"input": draw.image(rank, groups * ins, params)}
    if not transposed:
        params |= {"padding_mode": draw.choice(MODES + MODES[:1] * 6), "flip": draw.random() < 0.2}
    if not transposed and draw.random() < 0.15:
        inputs |= {"weight": draw.values(kernel), "bias": draw.values([1])}
    else:
        channels = [groups * ins, outs] if transposed else [groups * outs, ins]
        inputs |= {"weight": draw.values(channels + kernel), "bias": draw.values([groups * outs])}
        params["groups"] = groups
        if draw.random() < 0.2:
            params["weight_layout"] = "dhw"[-rank:] + ("io" if transposed else "oi")
            inputs["weight"] = np.moveaxis(inputs["weight"], (0, 1), (-2, -1))
    return f"conv{'_transpose' * transposed}{rank}d", inputs, params


def pooling(draw):
    rank, kind = draw.randint(1, 3), draw.choice(["max", "avg"])
    if draw.random() < 0.3:
        op, params = f"adaptive_{kind}_pool{rank}d", {"output_size": draw.sizes(rank, 1, 7)}
    else:
        op, params = f"{kind}_pool{rank}d", draw.window(rank)
        params |= {"kernel_size": draw.sizes(rank, 2, 4), "ceil_mode": draw.random() < 0.5}
        if kind == "avg":
            params["count_include_pad"] = draw.random() < 0.5
            params["divisor_override"] = draw.choice([None, None, 3])
    if kind == "max":
        params["return_indices"] = True
    image = draw.image(rank, draw.randint(1, 5), params)
    return op, {"input": image.round() if draw.random() < 0.5 else image}, params


def padding(draw):
    shape, mode = draw.sizes(draw.randint(1, 5), 2, 6), draw.choice(MODES)
    amounts = draw.sizes(2 * draw.randint(1, len(shape)), -(mode == "constant"), 2)
    params = {"pad": amounts, "mode": mode, "value": 1.5 * (mode == "constant")}
    return "pad", {"input": draw.values(shape)}, params


def broadcastable(draw, shape):
    return [draw.choice([1, size, size]) for size in shape][draw.randint(0, len(shape)) :]


def product(draw):
    leading = draw.sizes(draw.randint(0, 2), 1, 3)
    rows, columns, depth = draw.sizes(3, 1, 200 if draw.large else 9)
    params = {"alpha": draw.choice([1, 0, -2.5]), "beta": draw.choice([1, 0, 0.5])}
    inputs = {"c": draw.values(broadcastable(draw, [rows, columns]), spoil=0.2)}
    for name, matrix in {"a": [rows, depth], "b": [depth, columns]}.items():
        params[f"trans_{name}"] = swapped = draw.random() < 0.5
        inputs[name] = draw.values(broadcastable(draw, leading) + matrix[:: -1 if swapped else 1])
    return "gemm", inputs, params


def elementwise(draw):
    shape = draw.sizes(draw.randint(0, 4), 1, 6)
    inputs = {"input": draw.values(shape, spoil=0.3)}
    other = {"other": draw.values(broadcastable(draw, shape))}
    return draw.choice(
        [
            ("relu", inputs, {}),
            ("add", inputs | other, {"alpha": -1.5}),
            ("mul", inputs | other, {}),
            ("sigmoid", inputs, {}),
        ]
    )


def network_op(draw):
    """The other ops that networks need."""
    shape, axis = [draw.randint(1, 3), 4, *draw.sizes(2, 1, 5)], draw.randint(0, 3)
    inputs = {"input": draw.values(shape, spoil=0.1)}
    affine = {name: draw.values(shape[axis:]) for name in ("weight", "bias") if draw.random() < 0.7}
    parts = {
        f"tensors.{i}": draw.values([*shape[:axis], i + 1, *shape[axis + 1 :]]) for i in range(3)
    }
    summed = {"dim": list(range(axis, draw.randint(axis + 1, 4))), "keepdim": draw.random() < 0.5}
    return draw.choice(
        [
            ("cat", parts, {"dim": axis}),
            (draw.choice(["sum", "mean"]), inputs, summed),
            (draw.choice(["softmax", "log_softmax"]), inputs, {"dim": axis}),
            ("layer_norm", inputs | affine, {"normalized_shape": shape[axis:]}),
            ("interpolate", inputs, {"scale_factor": draw.sizes(2, 1, 3)}),
            ("pixel_shuffle", inputs, {"upscale_factor": 2, "mode": draw.choice(["CRD", "DCR"])}),
        ]
    )


def forward_job(draw):
    kinds = [convolution] * 4 + [pooling, network_op] * 3 + [padding, product, elementwise]
    return draw.choice(kinds)(draw)


def backward_jobs(draw, op, inputs, params, results):
    """The jobs for the gradients of one that gave these results."""
    if not any(kind in op for kind in ("conv", "pool", "pad", "relu")):
        return
    gradient = {"grad_output": draw.values(results["output"].shape, spoil=0.1)}
    yield f"{op}_backward", gradient | ({} if op == "pad" else inputs), params
    if "indices" in results:
        indices = {"indices": np.flip(results["indices"])}  # They need not lie in their windows.
        yield f"{op}_backward", gradient | inputs | indices, params
        if op.startswith("max"):
            again = {"grad_grad_input": draw.values(inputs["input"].shape)}
            yield f"{op}_double_backward", again | draw.choice([inputs, indices]), params
