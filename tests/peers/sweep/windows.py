"""Where a window lies on each axis, for every way of giving padding."""

import math
from dataclasses import dataclass


@dataclass
class Axis:
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int = 0
    after: int = 0

    @property
    def reach(self):
        return self.dilation * (self.kernel - 1) + 1

    def positions(self, ceil_mode=False):
        slack = self.before + self.size + self.after - self.reach
        if not ceil_mode:
            return slack // self.stride + 1
        count = math.ceil(slack / self.stride) + 1
        starts_past_input = (count - 1) * self.stride >= self.before + self.size
        return count - starts_past_input

    def pad_as(self, word):
        outputs = self.size if word == "preserve" else math.ceil(self.size / self.stride)
        total = max((outputs - 1) * self.stride + self.reach - self.size, 0)
        less, more = total // 2, total - total // 2
        self.before, self.after = {
            "valid": (0, 0),
            "same": (less, more),
            "same_upper": (less, more),
            "same_lower": (more, less),
            "preserve": (more, less),
            "full": (self.reach - 1, self.reach - 1),
            "causal": (self.reach - 1, 0),
        }[word]


def per_axis(value, rank):
    return list(value) if isinstance(value, list) else [value] * rank


def axes_of(sizes, kernel, params, default_stride=1):
    rank = len(sizes)
    settings = kernel, params.get("stride", default_stride), params.get("dilation", 1)
    axes = [Axis(*each) for each in zip(sizes, *(per_axis(value, rank) for value in settings))]
    for axis, padding in zip(axes, per_axis(params.get("padding", 0), rank)):
        if isinstance(padding, str):
            axis.pad_as(padding.lower())
        else:
            axis.before, axis.after = per_axis(padding, 2)
    return axes


def fixes_output_size(padding):
    return str(padding).lower().startswith(("same", "preserve"))


def pool_axes(sizes, params):
    """The axes of a pooling, and the output's size along each."""
    axes = axes_of(sizes, params["kernel_size"], params, params["kernel_size"])
    ceil_mode = params.get("ceil_mode") and not fixes_output_size(params.get("padding"))
    return axes, [axis.positions(ceil_mode) for axis in axes]
