"""Elementwise ops, reductions and losses: random inputs and params, and PyTorch's results."""

import torch
import torch.nn.functional as F
from peers.sweep import jobs
from peers.sweep.problems import any_shape, broadcastable

# Each op, with the values that its params may take.
UNARY = {
    **{
        op: {}
        for op in [
            "relu6",
            "sigmoid",
            "hardsigmoid",
            "silu",
            "hardswish",
            "mish",
            "selu",
            "tanh",
            "erf",
        ]
    },
    **{
        op: {}
        for op in ["exp", "log", "sqrt", "reciprocal", "abs", "neg", "floor", "ceil", "logical_not"]
    },
    "hardtanh": {"min_val": [-0.5, -2], "max_val": [0.25, 3]},
    "clamp": {"min": [-0.5, 0, 1], "max": [0.75, 2]},
    "leaky_relu": {"negative_slope": [0.2, -1, 3]},
    "elu": {"alpha": [0.5, -2]},
    "gelu": {"approximate": ["none", "tanh"]},
    "softplus": {"beta": [0.5, 3, -1], "threshold": [1, 50]},
}
BINARY = {
    **{
        op: {} for op in ["mul", "pow", "remainder", "fmod", "minimum", "maximum", "eq", "lt", "gt"]
    },
    "add": {"alpha": [-1.5]},
    "sub": {"alpha": [2, -0.5]},
    "div": {"rounding_mode": ["trunc", "floor"]},
}
EXACT = [
    "relu6",
    "hardtanh",
    "clamp",
    "abs",
    "neg",
    "floor",
    "ceil",
    "minimum",
    "maximum",
    "where",
    "amax",
    "amin",
    "topk",
]


def function_of(op):
    return getattr(F, op, None) or getattr(torch, op)


def some_params(dice, choices):
    return {name: dice.choice(values) for name, values in choices.items() if dice.chance(0.6)}


def unary(op, dice, draw, large):
    params = some_params(dice, UNARY[op]) or ({"max": 1} if op == "clamp" else {})
    shape = dice.choice([[], [], [], [], [0]]) + any_shape(dice, large)
    return {"input": draw(shape, spoil=True)}, params


def binary(op, dice, draw, large):
    shape = any_shape(dice, large)
    x, other = (draw(dice.choice([shape, broadcastable(dice, shape)]), spoil=True) for _ in "ab")
    params = some_params(dice, BINARY[op])
    if op in ("div", "pow"):
        # Quarters, so that no result overflows, or is rounded across a whole number.
        x, other = (x * 4).round() / 4, (other * 2).round() / 2
    return {"input": x, "exponent" if op == "pow" else "other": other}, params


def where(_, dice, draw, large):
    shape = any_shape(dice, large)
    condition, x, other = (draw(broadcastable(dice, shape), spoil=True) for _ in "abc")
    return {"condition": condition > 0, "input": x, "other": other}, {}


def prelu(_, dice, draw, large):
    shape = any_shape(dice, large)
    count = shape[1] if len(shape) > 1 and dice.chance(0.7) else 1
    return {"input": draw(shape), "weight": draw([count])}, {}


def reduction(op, dice, draw, large):
    shape = any_shape(dice, large, least_rank=1)
    axes = [axis - dice.choice([0, len(shape)]) for axis in range(len(shape))]
    dims = dice.sample(axes, dice.randint(1, len(axes)))
    params = dice.choice([{}, {"dim": dims[0]}, {"dim": dims}, {"dim": dims, "keepdim": True}])
    if op == "norm":
        params |= dice.some(0.4, p=dice.choice([1.5, 2, 3, "Infinity"]))
    # A sum is judged by its own size, so its terms must not cancel, nor overflow 16 bits.
    x = draw(shape, spoil=True)
    return {"input": x if op in EXACT else x.abs() / (64 if large else 1)}, params


def along_axis(op, dice, draw, large):
    shape = any_shape(dice, large, least_rank=1)
    params = {"dim": dice.randrange(-len(shape), len(shape))}
    if op == "argmax":
        params = dice.some(0.8, **params) | dice.some(0.4, keepdim=True)
    if op == "topk":
        params |= {"k": dice.randint(0, shape[params["dim"]])} | dice.some(0.4, largest=False)
    return {"input": draw(shape, spoil=True)}, params


def reduction_param(dice, large):
    return dice.some(0.7, reduction=dice.choice(["mean", "none"] + ["sum"] * (not large)))


def pointwise_loss(op, dice, draw, large):
    shape = any_shape(dice, large)
    inputs = {"input": draw(shape), "target": draw(shape)}
    if op != "mse_loss":
        inputs["target"] = inputs["target"].abs().clamp(max=1)
        inputs |= dice.some(
            0.4,
            **{name: draw(broadcastable(dice, shape)).abs() for name in ("weight", "pos_weight")},
        )
    return inputs, reduction_param(dice, large)


def cross_entropy(_, dice, draw, large):
    shape = any_shape(dice, large, least_rank=1)
    axis = int(len(shape) > 1)
    params = reduction_param(dice, large) | dice.some(0.4, label_smoothing=0.25)
    if dice.chance(0.3):
        target = draw(shape).abs().clamp(max=1) / (64 if large else 1)
    else:
        target = draw(shape).argmax(axis)
        params |= dice.some(0.4, ignore_index=dice.randrange(shape[axis]))
    inputs = {"input": draw(shape), "target": target}
    return inputs | dice.some(0.4, weight=draw([shape[axis]]).abs().round() + 1), params


DRAWS = {
    **dict.fromkeys(UNARY, unary),
    **dict.fromkeys(BINARY, binary),
    **dict.fromkeys(["sum", "mean", "amax", "amin", "norm"], reduction),
    **dict.fromkeys(["softmax", "log_softmax", "argmax", "topk"], along_axis),
    **dict.fromkeys(["mse_loss", "binary_cross_entropy_with_logits"], pointwise_loss),
    "where": where,
    "prelu": prelu,
    "cross_entropy": cross_entropy,
}


def results(op, inputs, params):
    if op == "topk":
        # PyTorch's own leaves the order of equal values open.
        dim, descending = params["dim"], params.get("largest", True)
        ordered = inputs["input"].sort(dim=dim, descending=descending, stable=True)
        values, indices = (each.narrow(dim, 0, params["k"]) for each in ordered)
        return {"values": values, "indices": indices}
    if op == "norm":
        params = params | {"p": float(params.get("p", 2))}
    return {"output": function_of(op)(**inputs, **params)}


def attempt(dice, op, large):
    values = jobs.Values(dice, whole=dice.chance(0.3))

    def draw(shape, spoil=False):
        tensor = values.draw(shape)
        values.spoil(tensor, 2 * (spoil and dice.chance(0.15)))
        return tensor

    inputs, params = DRAWS[op](op, dice, draw, large)
    inputs = {
        name: tensor.to(values.dtype).double() if tensor.is_floating_point() else tensor
        for name, tensor in inputs.items()
    }
    job = jobs.Job(op, inputs, params, results(op, inputs, params), exact=op in EXACT)
    if op == "cross_entropy":  # Class numbers have no say in the job's dtype.
        params["dtype"] = str(values.dtype).removeprefix("torch.")
    return jobs.finish(dice, job, values, ["auto"], large)
