"""Data as awkward as real data, and the bounds of docs/ops.md for each element of a result."""

import torch
from peers.sweep import oracle


def ramp(x, dice):
    decades = dice.uniform(2, 12)
    return x * torch.logspace(-decades, decades, x.shape[-1], dtype=x.dtype)


def silent_in_places(x, dice):
    axis = dice.randrange(x.ndim)
    start = dice.randrange(x.shape[axis])
    return x.index_fill(axis, torch.arange(start, dice.randint(start, x.shape[axis])), 0)


def spiked(x, dice):
    places = torch.tensor([dice.randrange(x.numel()) for _ in range(3)])
    return x.flatten().index_fill(0, places, 10 ** dice.uniform(2, 20)).reshape(x.shape)


def sparse(x, dice):
    return x * (x.abs() > dice.uniform(1.5, 3.5))


def whole(x, dice):
    return (x * dice.choice([1, 30, 1000])).round()


def same(x, _):
    return x


# What is done to normal noise, for the data and for the filter.
KINDS = {
    "sparse": (sparse, same),
    "whole": (whole, whole),
    "non-negative": (lambda x, dice: sparse(x, dice).abs(), lambda w, _: w.abs() ** 6),
    "spiked": (spiked, same),
    "silent in places": (silent_in_places, same),
    "masked filter": (spiked, same),
    "many decades": (ramp, same),
}


def spatial_mask(dice, shape, name, rank, params):
    """Zeros at some positions along the last spatial axis, in every channel."""
    axis = -1
    if name == "weight" and "weight_layout" in params:
        axis = params["weight_layout"].lower().index("w")
    elif name != "weight" and oracle.is_channels_last(params) and len(shape) > rank:
        axis = -2
    dead = torch.tensor([dice.chance(0.4) for _ in range(shape[axis])]).nonzero().flatten()
    return torch.ones(shape, dtype=torch.float64).index_fill(axis, dead, 0)


def pass_of(op, wanted, shapes, params):
    """One pass, as a function of its data and its filter, and the names of those two."""

    def gradient(**given):
        grad_output = given.pop("grad_output")
        unknown = wanted.removeprefix("grad_")
        given[unknown] = torch.zeros(shapes[unknown], dtype=torch.float64)
        return oracle.backward(op, given, params, grad_output)[wanted]

    def forward(**given):
        return oracle.forward(op, given, params)["output"]

    names = {"output": ("input", "weight"), "grad_input": ("grad_output", "weight")}.get(
        wanted, ("grad_output", "input") if "transpose" in op else ("input", "grad_output")
    )
    function = forward if wanted == "output" else gradient
    return lambda *pair: function(**dict(zip(names, pair))), names


def allowed_error(product, data, filter_, live, dtype):
    """`live` is 1 where the filter is part of a window. A window's 8-norm stands in for its largest
    value, which it passes by a factor of 3 at most."""
    share, whole_limit = (1e-12, 2**53) if dtype == torch.float64 else (1e-4, 2**24)
    sizes, taps = data.abs(), filter_.abs()
    largest = product(sizes**8, live) ** (1 / 8)
    allowed = share * largest * product(torch.ones_like(sizes), taps).max()
    total = product(sizes, taps)
    if data.min() >= 0 and filter_.min() >= 0:
        allowed = allowed.minimum(10 * share * total)
    if not data.frac().any() and not filter_.frac().any():
        allowed = allowed.where(total >= whole_limit, 0)
    return allowed + torch.finfo(dtype).tiny * (total > 0) * (1 + taps.numel() + taps.sum())
