"""Random shapes and params for each family of ops. A large one reaches the tuned kernels."""

import math
import random
from dataclasses import dataclass

from peers.sweep.oracle import Unfit
from peers.sweep.windows import axes_of

WORDS = ["valid", "same", "same_upper", "same_lower", "preserve", "full", "causal"]
MODES = ["reflect", "replicate", "circular", "symmetric"]
LARGEST_SIDE = {1: 3000, 2: 64, 3: 18}
MOST_MULTIPLY_ADDS = 60e6


@dataclass
class Problem:
    shapes: dict[str, list[int]]
    params: dict


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def sizes(self, count, least, most):
        return [self.randint(least, most) for _ in range(count)]

    def word(self, words):
        word = self.choice(words)
        return word.upper() if self.chance(0.2) else word

    def per_axis(self, rank, choices):
        """One integer, or one for each axis."""
        if self.chance(0.5):
            return self.choice(choices)
        return [self.choice(choices) for _ in range(rank)]

    def some(self, probability, **params):
        return {name: value for name, value in params.items() if self.chance(probability)}


def spatial_sizes(dice, rank, large):
    most = LARGEST_SIDE[rank] if large else {1: 40, 2: 12, 3: 7}[rank]
    return dice.sizes(rank, most // 4 if large else 1, most)


def padding(dice, limits, words=WORDS):
    """Padding in one of its forms, with at most `limits` on each side of each axis."""
    return dice.choice(
        [
            dice.randint(0, min(limits)),
            [dice.randint(0, limit) for limit in limits],
            [dice.sizes(2, 0, limit) for limit in limits],
            dice.word(words),
            dice.word(words),
        ]
    )


def activation(dice, channels, sizes, params, large, needs_layout=False):
    """The shape of an input, in a layout that is added to `params`."""
    if channels == 1 and dice.chance(0.4):
        return sizes
    last = dice.chance(0.4)
    letters = "DHW"[-len(sizes) :]
    if last:
        params["layout"] = dice.word(["channels_last", f"N{letters}C"])
    elif needs_layout or dice.chance(0.2):
        params["layout"] = dice.word(["channels_first", f"NC{letters}"])
    batch = dice.choice([[1], [2], [3], []] * 5 + ([] if large else [[0]]))
    return [*batch, *sizes, channels] if last else [*batch, channels, *sizes]


def conv_design(dice, rank, large):
    """Groups, the channels of each going in and coming out, the kernel, and its steps."""
    steps = dice.some(
        0.3 if large else 0.6,
        stride=dice.per_axis(rank, [1, 2, 2, 3, 4]),
        dilation=dice.per_axis(rank, [1, 2, 2, 3]),
    )
    if not large:
        groups = dice.choice([1, 1, 1, 2, 3, 5])
        return groups, *dice.sizes(2, 1, dice.choice([1, 3, 9])), dice.sizes(rank, 1, 4), steps
    wide = dice.sizes(2, 8, dice.choice([24, 72, 160]))
    side = dice.choice([3, 3, 5, 7] if rank < 3 else [3])
    long_kernel = dice.sizes(rank, 5, {1: 400, 2: 33, 3: 7}[rank])
    return dice.choice(
        [
            (1, *wide, [3] * rank, {}),
            (dice.choice([1, 1, 2]), *wide, [side] * rank, steps),
            (1, *wide, [1] * rank, steps),
            (dice.choice([1, 4]), *dice.sizes(2, 2, 40), dice.sizes(rank, 1, 7), steps),
            (1, *dice.sample([dice.randint(1, 4), wide[0]], 2), [side] * rank, steps),
            (wide[0], 1, dice.choice([1, 1, 1, 2]), [side] * rank, steps),
            (dice.choice([1, 3]), 1, 1, long_kernel, dice.choice([{}, steps])),
        ]
    )


def weight_shape(dice, letters, channels, kernel, params):
    sizes = dict(zip(letters + "dhw"[-len(kernel) :], [*channels, *kernel]))
    order = list(sizes)
    if dice.chance(0.3):
        dice.shuffle(order)
        params["weight_layout"] = dice.word(["".join(order)])
    return [sizes[letter] for letter in order]


def convolution(dice, rank, large, transposed):
    groups, fan_in, fan_out, kernel, params = conv_design(dice, rank, large)
    sizes = spatial_sizes(dice, rank, large)
    if groups * fan_in * fan_out * math.prod(kernel + sizes) > MOST_MULTIPLY_ADDS:
        raise Unfit
    words = WORDS[:4] if transposed else WORDS
    params = params | dice.some(0.85, padding=padding(dice, [3] * rank, words))
    bare = not transposed and fan_in == fan_out == 1 and dice.chance(0.6)
    shapes = {"input": activation(dice, groups * fan_in, sizes, params, large, needs_layout=bare)}
    if bare:
        return Problem(shapes | {"weight": kernel, "bias": [1]}, params)
    channels = (groups * fan_in, fan_out) if transposed else (groups * fan_out, fan_in)
    shapes["weight"] = weight_shape(dice, "io" if transposed else "oi", channels, kernel, params)
    if groups > 1 or dice.chance(0.2):
        params["groups"] = groups
    return Problem(shapes | {"bias": [groups * fan_out]}, params)


def conv(dice, rank, large):
    problem = convolution(dice, rank, large, transposed=False)
    problem.params |= dice.some(0.3, padding_mode=dice.word(["zeros", *MODES]), flip=True)
    return problem


def conv_transpose(dice, rank, large):
    problem = convolution(dice, rank, large, transposed=True)
    if "same" not in str(problem.params.get("padding")).lower() and dice.chance(0.6):
        axes = axes_of([1] * rank, 1, problem.params)
        problem.params["output_padding"] = [dice.randrange(max(a.stride, a.dilation)) for a in axes]
    return problem


def window(dice, rank):
    params = {"kernel_size": dice.per_axis(rank, [1, 2, 2, 3, 3, 4, 5])}
    params |= dice.some(0.6, stride=dice.per_axis(rank, [1, 1, 2, 2, 3, 4]))
    params |= dice.some(0.3, dilation=dice.per_axis(rank, [1, 2, 3]))
    limits = [axis.reach - 1 for axis in axes_of([1] * rank, params["kernel_size"], params)]
    return params | dice.some(0.8, padding=padding(dice, limits))


def pooling(dice, rank, large, params):
    channels = dice.randint(8, 70) if large else dice.choice([1, 1, 2, 3, 9])
    shape = activation(dice, channels, spatial_sizes(dice, rank, large), params, large)
    return Problem({"input": shape}, params)


def max_pool(dice, rank, large):
    params = window(dice, rank) | dice.some(0.6, ceil_mode=dice.chance(0.7))
    return pooling(dice, rank, large, params)


def avg_pool(dice, rank, large):
    problem = max_pool(dice, rank, large)
    problem.params |= dice.some(0.6, count_include_pad=dice.chance(0.3))
    problem.params |= dice.some(0.15, divisor_override=dice.choice([1, 3, 7, -2]))
    return problem


def adaptive_pool(dice, rank, large):
    return pooling(dice, rank, large, {"output_size": dice.per_axis(rank, [1, 1, 2, 3, 5, 7, 14])})


def im2col(dice, _, large):
    rank = dice.randint(1, 3)
    params = window(dice, rank)
    # Only a list of kernel sizes tells an unbatched input from one with fewer axes.
    batches = [[1], [2], [0]] + [[]] * isinstance(params["kernel_size"], list)
    shape = [*dice.choice(batches), dice.randint(1, 4), *spatial_sizes(dice, rank, large)]
    return Problem({"input": shape}, params)


def col2im(dice, _, large):
    rank = dice.randint(1, 3)
    params = window(dice, rank) | {"output_size": spatial_sizes(dice, rank, large)}
    axes = axes_of(params["output_size"], params["kernel_size"], params)
    if min(axis.positions() for axis in axes) < 1:
        raise Unfit
    rows = dice.randint(1, 4) * math.prod(axis.kernel for axis in axes)
    columns = math.prod(axis.positions() for axis in axes)
    return Problem({"input": [*dice.choice([[1], [2], [0], []]), rows, columns]}, params)


def any_shape(dice, large, least_rank=0):
    rank = dice.randint(max(least_rank, large), 5)
    most = round(1e6 ** (1 / rank)) if large else 5
    return dice.sizes(rank, most // 2 if large else 1, most)


def pad(dice, _, large):
    shape = any_shape(dice, large, least_rank=1)
    sizes = shape[::-1][: dice.randint(1, len(shape))]
    if len(sizes) < len(shape) and dice.chance(0.1):
        shape[0] = 0
    if dice.chance(0.6):
        widths = [width for size in sizes for width in dice.sizes(2, 0, min(size, 5))]
        return Problem({"input": shape}, {"pad": widths, "mode": dice.word(MODES)})
    widths = [width for size in sizes for width in dice.sizes(2, -min((size - 1) // 2, 3), 3)]
    params = {"pad": widths} | dice.some(0.5, mode=dice.word(["constant", "zeros"]))
    if params.get("mode", "").lower() != "zeros":
        params |= dice.some(0.7, value=dice.choice([1.5, -3, "-Infinity"]))
    return Problem({"input": shape}, params)


def broadcastable(dice, shape):
    return [1 if dice.chance(0.3) else size for size in shape[dice.randint(0, len(shape)) :]]


def gemm(dice, _, large):
    rows, depth, columns = dice.sizes(3, 1, 400 if large else 12)
    batch = dice.sizes(dice.randint(0, 2), 1, 3)
    params = dice.some(0.4, trans_a=True, trans_b=True, alpha=-0.5, beta=dice.choice([0, 2]))
    a_batch, b_batch = dice.sample([batch, broadcastable(dice, batch)], 2)
    shapes = {
        "a": a_batch + ([depth, rows] if params.get("trans_a") else [rows, depth]),
        "b": b_batch + ([columns, depth] if params.get("trans_b") else [depth, columns]),
    }
    return Problem(shapes | dice.some(0.7, c=broadcastable(dice, [*batch, rows, columns])), params)


def relu(dice, _, large):
    return Problem({"input": dice.choice([[], [], [], [], [0]]) + any_shape(dice, large)}, {})


def cat(dice, _, large):
    shape = any_shape(dice, large, least_rank=1)
    dim = dice.randrange(-len(shape), len(shape))
    shapes = {f"tensors.{item}": list(shape) for item in range(dice.randint(1, 4))}
    for each in shapes.values():
        each[dim] = dice.randint(0, shape[dim])
    return Problem(shapes, {"dim": dim} if dim else {})


def reshape(dice, _, large):
    shape = any_shape(dice, large, least_rank=1)
    target = dice.sample(shape, len(shape))
    if dice.chance(0.6):
        start = dice.randrange(len(target))
        target[start : start + dice.randint(1, 3)] = [-1]
    return Problem({"input": shape}, {"shape": target})


FAMILIES = (
    {
        draw.__name__: draw
        for draw in (conv, conv_transpose, max_pool, avg_pool, im2col, col2im, pad, gemm, relu)
    }
    | {"cat": cat}
    | {"reshape": reshape, "adaptive_avg_pool": adaptive_pool, "adaptive_max_pool": adaptive_pool}
)
