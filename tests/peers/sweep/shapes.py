"""The ops that rearrange values, and matmul: random problems, and PyTorch's results."""

import torch
from peers.sweep import jobs


def any_shape(dice, large):
    rank = dice.randint(1, 5)
    most = round(3e5 ** (1 / rank)) if large else 5
    return dice.sizes(rank, most // 2 if large else 1, most)


def draw_params(dice, op, shape):
    rank = len(shape)
    dim = dice.randrange(-rank, rank)
    size = shape[dim]
    start = dice.randrange(size)
    axes = [axis - dice.choice([0, rank]) for axis in dice.sample(range(rank), rank)]
    bounds = {key: dice.randint(-size - 1, size + 1) for key in ("start", "end")}
    grown = [dice.randint(0, 3) if each == 1 else dice.choice([each, -1]) for each in shape]
    return {
        "flatten": dice.choice([{}, {"start_dim": dim}, {"end_dim": dim}]),
        "squeeze": dice.choice([{}, {"dim": dim}, {"dim": axes[:2]}]),
        "unsqueeze": {"dim": dice.randint(-rank - 1, rank)},
        "permute": {"dims": axes},
        "transpose": {"dim0": dim, "dim1": axes[0]},
        "flip": {"dims": axes[: dice.randint(1, rank)]},
        "slice": dice.some(0.8, **bounds, step=dice.randint(1, 3)) | {"dim": dim},
        "narrow": {"dim": dim, "start": start, "length": dice.randint(0, size - start)},
        "select": {"dim": dim, "index": start - dice.choice([0, size])},
        "expand": {"size": dice.sizes(dice.randint(0, 1), 1, 2) + grown},
        "tile": {"dims": dice.sizes(dice.randint(1, min(rank + 1, 3)), 1, 3)},
        "cast": {"to": dice.choice(["bool", "int8", "int16", "int32", "int64"])},
    }[op]


def draw_index(dice, op, shape):
    dim = dice.randrange(-len(shape), len(shape))
    sizes = [dice.randint(1, size) for size in shape]
    sizes[dim] = dice.randint(0, 2 * shape[dim])
    generator = torch.Generator().manual_seed(dice.getrandbits(32))
    sizes = sizes if op == "gather" else [sizes[dim]]
    return torch.randint(shape[dim], sizes, generator=generator), dim


def draw_factors(dice, large):
    rows, depth, columns = dice.sizes(3, 1, 300 if large else 12)
    batch = dice.sizes(dice.randint(0, 2), 1, 3)
    left = dice.choice([[depth], [rows, depth], [*batch, rows, depth], [*batch, rows, depth]])
    right = dice.choice([[depth], [depth, columns], [depth, columns], [*batch, depth, columns]])
    return left, right


FUNCTIONS = {
    **{op: getattr(torch, op) for op in ("flatten", "squeeze", "unsqueeze", "permute", "flip")},
    **{op: getattr(torch, op) for op in ("transpose", "narrow", "select", "tile", "matmul")},
    **{op: getattr(torch, op) for op in ("gather", "index_select")},
    "slice": lambda input, **params: torch.ops.aten.slice(input, **params),
    "expand": lambda input, size: input.expand(size),
    "cast": lambda input, to: input.to(getattr(torch, to)),
}


def attempt(dice, op, large):
    values = jobs.Values(dice, whole=dice.chance(0.3))
    shape = any_shape(dice, large)
    inputs, params, common = {"input": values.draw(shape)}, {}, {}
    if op == "matmul":
        inputs = dict(zip(("input", "other"), map(values.draw, draw_factors(dice, large))))
    elif op in ("gather", "index_select"):
        inputs["index"], params["dim"] = draw_index(dice, op, shape)
        common["dtype"] = str(values.dtype).removeprefix("torch.")  # Indices have no say in it.
    else:
        params = draw_params(dice, op, shape)
    expected = {"output": FUNCTIONS[op](**inputs, **params)}
    job = jobs.Job(op, inputs, params | common, expected, exact=op != "matmul")
    return jobs.finish(dice, job, values, ["auto"], large)
