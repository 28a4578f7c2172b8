"""Random jobs for the norms, resampling and the rarer relatives of convolution and pooling.

Each family gives its inputs, its params, and the op as a function of those inputs, in PyTorch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
import torchvision
from peers.sweep import oracle
from peers.sweep.jobs import LARGEST_OUTPUT, Job, Values, finish, some_of
from peers.sweep.problems import any_shape, spatial_sizes
from peers.sweep.windows import axes_of


@dataclass
class Case:
    inputs: dict[str, torch.Tensor]
    params: dict
    function: Callable  # Gives `output`, or a dict of all the outputs.
    exact: bool = False

    def results(self, inputs=None):
        results = self.function(**(inputs or self.inputs))
        return results if isinstance(results, dict) else {"output": results}

    def gradients(self, grad_output):
        leaves = {
            name: tensor.clone().requires_grad_()
            for name, tensor in self.inputs.items()
            if tensor.is_floating_point() and not name.startswith("running")
        }
        output = self.results(self.inputs | leaves)["output"]
        found = torch.autograd.grad(output, list(leaves.values()), grad_output)
        return {f"grad_{name}": gradient for name, gradient in zip(leaves, found)}


def in_either_layout(dice, case, images=("input",)):
    """At times, moves the channels of these inputs and of the output to the end."""
    if not dice.chance(0.45):
        return case

    def function(**inputs):
        first = {
            name: inputs[name].movedim(-1, 1).contiguous() for name in images if name in inputs
        }
        results = case.results(inputs | first)
        output = results["output"]
        if output.requires_grad:  # instance_norm misreads a channels-last gradient of one item.
            output.register_hook(lambda each: each.clone(memory_format=torch.contiguous_format))
        return results | {"output": output.movedim(1, -1)}

    last = {name: case.inputs[name].movedim(1, -1) for name in images if name in case.inputs}
    return Case(case.inputs | last, case.params | {"layout": "channels_last"}, function, case.exact)


def image_shape(dice, rank, large, multiple=1):
    channels = dice.randint(8, 70) if large else dice.choice([1, 1, 2, 3, 3, 9, 17])
    return [dice.randint(1, 3), channels * multiple, *spatial_sizes(dice, rank, large)]


def affine(dice, values, shape):
    return dice.some(0.7, weight=values.draw(shape), bias=values.draw(shape))


def off_centre(dice, values, shape):
    """With few values to a variance, a gradient is mostly cancellation."""
    if values.whole:
        raise oracle.Unfit
    return (values.draw(shape) + dice.choice([0, 0, 20])).to(values.dtype).double()


def running_norm(dice, values, large, function, flag, usual):
    shape = image_shape(dice, dice.randint(1, 3), large)
    measures = dice.chance(0.7)
    if function is F.batch_norm and dice.chance(0.2):
        shape = [dice.randint(4, 600), shape[1]]
    elif math.prod(shape[2:]) < 4:
        raise oracle.Unfit
    params = dice.some(0.4, eps=0.25, momentum=0.5) | {flag: measures}
    inputs = {"input": off_centre(dice, values, shape)} | affine(dice, values, shape[1:2])
    if not measures or dice.chance(0.5):
        inputs["running_mean"] = values.draw(shape[1:2])
        inputs["running_var"] = values.draw(shape[1:2]).abs()

    def normalise(input, running_mean=None, running_var=None, **rest):
        if running_mean is None or not measures:
            return function(input, running_mean, running_var, **rest, **params)
        running = {"running_mean": running_mean.clone(), "running_var": running_var.clone()}
        return {"output": function(input, **running, **rest, **params)} | running

    sent = {name: value for name, value in params.items() if name != flag or value != usual}
    return in_either_layout(dice, Case(inputs, sent, normalise))


def batch_norm(dice, values, _, large):
    return running_norm(dice, values, large, F.batch_norm, "training", usual=False)


def instance_norm(dice, values, _, large):
    return running_norm(dice, values, large, F.instance_norm, "use_input_stats", usual=True)


def group_norm(dice, values, _, large):
    shape = image_shape(dice, dice.randint(1, 3), large)[: dice.choice([2, 5, 5, 5])]
    groups = dice.choice([each for each in range(1, shape[1] + 1) if shape[1] % each == 0])
    if math.prod(shape[1:]) < 4 * groups:
        raise oracle.Unfit
    params = {"num_groups": groups} | dice.some(0.4, eps=0.25)
    inputs = {"input": off_centre(dice, values, shape)} | affine(dice, values, shape[1:2])

    def normalise(input, weight=None, bias=None):
        weight = input.new_ones(shape[1]) if weight is None else weight
        return F.group_norm(input, weight=weight, bias=bias, **params)

    return in_either_layout(dice, Case(inputs, params, normalise))


def layer_norm(dice, values, _, large):
    shape = any_shape(dice, large, least_rank=1)
    last = shape[-dice.randint(1, len(shape)) :]
    if math.prod(last) < 4:
        raise oracle.Unfit
    params = dice.some(0.4, eps=0.25)
    inputs = {"input": off_centre(dice, values, shape)} | affine(dice, values, last)
    sizes = last[0] if len(last) == 1 and dice.chance(0.5) else last
    return Case(
        inputs,
        params | {"normalized_shape": sizes},
        lambda input, **rest: F.layer_norm(input, last, **rest, **params),
    )


def interpolate(dice, values, _, large):
    rank = dice.choice([1, 2, 2, 2, 3])
    shape = image_shape(dice, rank, large)
    linear = ["linear", "bilinear", "trilinear"][rank - 1]
    mode = dice.choice(["nearest", "nearest-exact", "area", linear, linear] + ["bicubic"] * 2)
    mode = linear if mode == "bicubic" and rank != 2 else mode
    params = {"mode": mode}
    if dice.chance(0.5):
        params["size"] = [dice.randint(1, 2 * size + 3) for size in shape[2:]]
    else:
        params["scale_factor"] = dice.per_axis(rank, [2, 2, 3, 0.5, 0.3, 0.7, 1, 1.05, 1.2, 2.5])
        params |= dice.some(0.3, recompute_scale_factor=dice.chance(0.7))
    if "linear" in mode or "cubic" in mode:
        params |= dice.some(0.5, align_corners=dice.chance(0.7))
        params |= dice.some(0.4 * (rank == 2), antialias=True)
    try:
        # Which input is nearest depends on the type in which that is worked out.
        held = torch.promote_types(values.dtype, torch.float32)
        places = torch.arange(math.prod(shape[2:]), dtype=held).reshape(1, 1, *shape[2:])
        nearest = F.interpolate(places, **params).long()[0, 0]
    except RuntimeError as error:
        raise oracle.Unfit from error
    if not nearest.numel():
        raise oracle.Unfit

    def resize(input):
        return (
            input.flatten(2)[..., nearest] if "nearest" in mode else F.interpolate(input, **params)
        )

    sent = params | {"dtype": str(values.dtype).removeprefix("torch.")}
    case = Case({"input": values.draw(shape)}, sent, resize, exact="nearest" in mode)
    return in_either_layout(dice, case)


def shuffle(dice, values, large, widens):
    factor = dice.choice([1, 2, 2, 2, 3, 4])
    shape = image_shape(dice, 2, large, factor**2 if widens else 1)
    shape[2:] = [size * (1 if widens else factor) for size in shape[2:]]
    params = {"upscale_factor" if widens else "downscale_factor": factor}
    params |= dice.some(0.4, mode=dice.word(["CRD", "DCR", "DCR"]))

    def move(input):
        moved = input if widens else F.pixel_unshuffle(input, factor)
        if params.get("mode") == "DCR":
            halves = (factor**2, -1) if widens else (-1, factor**2)
            moved = moved.unflatten(-3, halves).transpose(-3, -4).flatten(-4, -3)
        return F.pixel_shuffle(moved, factor) if widens else moved

    if dice.chance(0.2):
        leading = dice.choice([[], [2, 1], [1, 2, 3]])
        return Case({"input": values.draw(leading + shape[1:])}, params, move, exact=True)
    return in_either_layout(dice, Case({"input": values.draw(shape)}, params, move, exact=True))


def pixel_shuffle(dice, values, _, large):
    return shuffle(dice, values, large, widens=True)


def pixel_unshuffle(dice, values, _, large):
    return shuffle(dice, values, large, widens=False)


def local_response_norm(dice, values, _, large):
    shape = image_shape(dice, dice.randint(1, 3), large)
    params = {"size": dice.choice([1, 2, 3, 4, 5, 5, 40])}
    params |= dice.some(0.6, alpha=0.7, beta=dice.choice([0.5, 1.3]), k=2)
    case = Case(
        {"input": values.draw(shape)}, params, lambda input: F.local_response_norm(input, **params)
    )
    return in_either_layout(dice, case)


def grid_sample(dice, values, _, large):
    rank = dice.choice([2, 2, 3])
    shape = image_shape(dice, rank, large)
    params = dice.some(
        0.7,
        mode=dice.choice(["bilinear", "nearest", "bicubic"][: 5 - rank]),
        padding_mode=dice.choice(["zeros", "border", "reflection"]),
        align_corners=dice.chance(0.6),
    )
    grid = values.draw([shape[0], *spatial_sizes(dice, rank, large), rank])
    # Coarser values would fall on the ties and kinks, where rounding decides.
    if values.whole or values.dtype.itemsize == 2:
        grid = (grid * 8).round().clamp(-20, 20) / 8 + 1 / 64
    inputs = {"input": values.draw(shape), "grid": grid * dice.choice([0.5, 1, 4])}
    sample = partial(F.grid_sample, **{"align_corners": False} | params)
    return in_either_layout(dice, Case(inputs, params, sample))


def deform_conv(dice, values, _, large):
    groups, offset_groups = dice.choice([1, 1, 2, 3]), dice.choice([1, 1, 2, 3])
    channels = math.lcm(groups, offset_groups) * dice.randint(1, 24 if large else 3)
    kernel, sizes = dice.sizes(2, 1, 3), spatial_sizes(dice, 2, large)
    params = dice.some(
        0.5,
        stride=dice.per_axis(2, [1, 2]),
        padding=dice.per_axis(2, [0, 1, 2]),
        dilation=dice.per_axis(2, [1, 2]),
    )
    output = [axis.positions() for axis in axes_of(sizes, kernel, params)]
    if min(output) < 1:
        raise oracle.Unfit
    batch, taps = dice.randint(1, 2), offset_groups * math.prod(kernel)
    outputs = groups * dice.randint(1, 30 if large else 3)
    inputs = {
        "input": values.draw([batch, channels, *sizes]),
        "offset": values.draw([batch, 2 * taps, *output]),
        "weight": values.draw([outputs, channels // groups, *kernel]),
    } | dice.some(0.6, bias=values.draw([outputs]), mask=values.draw([batch, taps, *output]))
    case = Case(inputs, params, lambda **given: torchvision.ops.deform_conv2d(**given, **params))
    return in_either_layout(dice, case, ("input", "offset", "mask"))


def pool_window(dice, rank):
    kernel = {"kernel_size": dice.sizes(rank, 1, 3)}
    return kernel | dice.some(0.6, stride=dice.sizes(rank, 1, 3))


def lp_pool(dice, values, rank, large):
    shape, params = image_shape(dice, rank, large), pool_window(dice, rank)
    if any(size < kernel for size, kernel in zip(shape[2:], params["kernel_size"])):
        raise oracle.Unfit
    params |= {"norm_type": dice.choice([1, 2, 2, 3, 1.5, 4])} | dice.some(0.4, ceil_mode=True)
    given = values.draw(shape)
    window = {name: value[0] for name, value in params.items() if isinstance(value, list)}
    pool = partial(getattr(F, f"lp_pool{rank}d"), **params | (window if rank == 1 else {}))
    inputs = {"input": given.abs() if params["norm_type"] in (3, 1.5) else given}
    return in_either_layout(dice, Case(inputs, params, pool))


def max_unpool(dice, values, rank, large):
    shape, params = image_shape(dice, rank, large), pool_window(dice, rank)
    if any(size < kernel for size, kernel in zip(shape[2:], params["kernel_size"])):
        raise oracle.Unfit
    params |= dice.some(0.4, padding=[kernel // 2 for kernel in params["kernel_size"]])
    pool = getattr(F, f"max_pool{rank}d")
    pooled, indices = pool(values.draw(shape), **params, return_indices=True)
    params["output_size"] = shape[2:]
    unpool = partial(getattr(F, f"max_unpool{rank}d"), **params)
    case = Case({"input": pooled, "indices": indices}, params, unpool, exact=True)
    return in_either_layout(dice, case, ("input", "indices"))


NORMS = [batch_norm, instance_norm, group_norm, layer_norm, local_response_norm]
RESAMPLERS = [interpolate, grid_sample, pixel_shuffle, pixel_unshuffle]
FAMILIES = {each.__name__: each for each in [*NORMS, *RESAMPLERS, deform_conv, lp_pool, max_unpool]}
FORWARD_OPS = [
    *(each.__name__ for each in NORMS + RESAMPLERS),
    "deform_conv2d",
    *(f"{pool}{rank}d" for pool in ("lp_pool", "max_unpool") for rank in (1, 2, 3)),
]
BACKWARD_OPS = [f"{op}_backward" for op in FORWARD_OPS if "norm" not in op]


def draw_case(dice, op, large):
    values = Values(dice, whole=dice.chance(0.2))
    case = FAMILIES[oracle.family_of(op)](dice, values, oracle.rank_of(op), large)
    if max(tensor.numel() for tensor in case.inputs.values()) > LARGEST_OUTPUT:
        raise oracle.Unfit
    results = case.results()
    if results["output"].numel() > LARGEST_OUTPUT:
        raise oracle.Unfit
    return case, values, results


def backward_job(dice, op, case, grad_output):
    sent, params = {"grad_output": grad_output, **case.inputs}, dict(case.params)
    gradients = case.gradients(grad_output)
    if "shuffle" in op:
        del sent["input"]
    elif op.startswith("interpolate") and dice.chance(0.5):
        params["input_shape"] = list(sent.pop("input").shape)
    wanted = list(gradients)
    if dice.chance(0.3) or (op.startswith("deform") and "bias" not in sent):
        wanted = params["outputs"] = some_of(dice, wanted)
    return Job(op, sent, params, {name: gradients[name] for name in wanted}, "shuffle" in op)


def attempt(dice, op, large):
    case, values, results = draw_case(dice, op, large)
    if op.endswith("backward"):
        job = backward_job(dice, op, case, values.draw(results["output"].shape))
    else:
        wanted = {"outputs": some_of(dice, list(results))} if len(results) > 1 else {}
        expected = {name: results[name] for name in wanted.get("outputs", results)}
        job = Job(op, case.inputs, case.params | wanted, expected, case.exact)
    return finish(dice, job, values, ["auto", "auto"], large)
