"""One translator for each ONNX operator. It records steps, and gives the name of the result."""

import functools
import math
from collections.abc import Callable
from typing import Any

from .batch_norm import batch_norm
from .model import UNKNOWN, Inexpressible, Model, Node

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _spatial(model: Model, op: str, rank: int) -> Callable[..., str]:
    if not 1 <= rank <= 3:
        raise Inexpressible(f"it has {rank} spatial axes, not 1 to 3")
    call: Callable[..., str] = getattr(model.graph, f"{op}{rank}d")
    return call


def _pairs(pads: list[int]) -> list[list[int]]:
    """ONNX lists every axis's start, then every end."""
    half = len(pads) // 2
    return [list(pair) for pair in zip(pads[:half], pads[half:])]


def _window(node: Node, rank: int) -> dict[str, Any]:
    automatic = node.attributes.get("auto_pad", "NOTSET")
    pairs = _pairs(node.attributes.get("pads", [0, 0] * rank))
    return {
        # ONNX's default is 1 for pooling too.
        "stride": node.attributes.get("strides", [1] * rank),
        "dilation": node.attributes.get("dilations", [1] * rank),
        "padding": pairs if automatic == "NOTSET" else automatic.lower(),
    }


def _operands(model: Model, node: Node) -> list[str | None]:
    return [model.optional_value(name) for name in node.inputs]


def _conv(model: Model, node: Node) -> str:
    rank = len(model.shape(node.inputs[1])) - 2
    params = _window(node, rank) | {"groups": node.attributes.get("group")}
    return _spatial(model, "conv", rank)(*_operands(model, node), **params)


def _conv_transpose(model: Model, node: Node) -> str:
    kernel = model.shape(node.inputs[1])[2:]
    params = _window(node, len(kernel)) | {"groups": node.attributes.get("group")}
    params["output_padding"] = node.attributes.get("output_padding", [0] * len(kernel))
    if "output_shape" in node.attributes:
        params |= _padding_for_output_shape(model, node, kernel, params)
    return _spatial(model, "conv_transpose", len(kernel))(*_operands(model, node), **params)


def _padding_for_output_shape(
    model: Model, node: Node, kernel: list[int], params: dict[str, Any]
) -> dict[str, Any]:
    sizes = model.shape(node.inputs[0])[2:]
    if UNKNOWN in sizes:
        raise Inexpressible("output_shape needs an input of known size")
    pairs, extras = [], []
    for axis, wanted in enumerate(node.attributes["output_shape"][-len(kernel) :]):
        stride, dilation, extra = (
            params[k][axis] for k in ("stride", "dilation", "output_padding")
        )
        surplus = stride * (sizes[axis] - 1) + dilation * (kernel[axis] - 1) + 1 + extra - wanted
        total = max(surplus, 0)
        before = total // 2 if params["padding"] == "same_upper" else total - total // 2
        pairs.append([before, total - before])
        extras.append(extra + total - surplus)
    return {"padding": pairs, "output_padding": extras}


def _pool(op: str, model: Model, node: Node) -> str:
    kernel = node.attributes["kernel_shape"]
    params = _window(node, len(kernel))
    params["ceil_mode"] = bool(node.attributes.get("ceil_mode"))
    if op == "avg_pool":
        params["count_include_pad"] = bool(node.attributes.get("count_include_pad"))
    return _spatial(model, op, len(kernel))(model.value(node.inputs[0]), kernel, **params)


def _global_pool(op: str, model: Model, node: Node) -> str:
    source = node.inputs[0]
    return _spatial(model, op, len(model.shape(source)) - 2)(model.value(source), 1)


def _reduce_mean(model: Model, node: Node) -> str:
    shape = model.shape(node.inputs[0])
    axes = sorted(axis % len(shape) for axis in model.setting(node, 1, "axes", []))
    if axes != list(range(2, len(shape))):
        raise Inexpressible("only the mean over all spatial axes is a pooling")
    mean = _global_pool("adaptive_avg_pool", model, node)
    return mean if node.attributes.get("keepdims", 1) else _reshaped(model, mean, shape[:2])


def _reshaped(model: Model, value: str, shape: list[int]) -> str:
    if shape.count(UNKNOWN) > 1:
        raise Inexpressible("more than one axis of its result has an unknown size")
    return model.graph.reshape(value, shape)


def _flatten(model: Model, node: Node) -> str:
    shape, axis = model.shape(node.inputs[0]), node.attributes.get("axis", 1)
    sizes = [
        UNKNOWN if UNKNOWN in part else math.prod(part) for part in (shape[:axis], shape[axis:])
    ]
    return _reshaped(model, model.value(node.inputs[0]), sizes)


def _reshape(model: Model, node: Node) -> str:
    asked = model.setting(node, 1, "shape")
    target = list(asked)
    if 0 in asked and not node.attributes.get("allowzero"):
        source = model.shape(node.inputs[0])
        target = [size or source[axis] for axis, size in enumerate(asked)]
        # The axes that are copied cancel, even those of unknown size.
        rest = [size for axis, size in enumerate(source) if asked[axis : axis + 1] != [0]]
        if -1 in asked and UNKNOWN not in rest:
            target[asked.index(-1)] = math.prod(rest) // math.prod(s for s in asked if s > 0)
    return _reshaped(model, model.value(node.inputs[0]), target)


def _gemm(model: Model, node: Node) -> str:
    return model.graph.gemm(
        model.value(node.inputs[0]),
        model.value(node.inputs[1]),
        model.optional_value(node.input(2)),
        trans_a=bool(node.attributes.get("transA")),
        trans_b=bool(node.attributes.get("transB")),
        alpha=node.attributes.get("alpha"),
        beta=node.attributes.get("beta"),
    )


def _matmul(model: Model, node: Node) -> str:
    if any(len(model.shape(name)) < 2 for name in node.inputs):
        raise Inexpressible("an operand is a vector")
    return _gemm(model, node)


def _pad(model: Model, node: Node) -> str:
    pairs = _pairs(model.setting(node, 1, "pads"))
    if node.input(3):
        rank = len(model.shape(node.inputs[0]))
        chosen = {axis % rank: pair for axis, pair in zip(model.constant(node.inputs[3]), pairs)}
        pairs = [chosen.get(axis, [0, 0]) for axis in range(rank)]
    while len(pairs) > 1 and pairs[0] == [0, 0]:
        del pairs[0]
    mode = _PAD_MODES[node.attributes.get("mode", "constant")]
    value = model.constant(node.input(2)).item() if node.input(2) else node.attributes.get("value")
    widths = [width for pair in reversed(pairs) for width in pair]
    fill = value if mode == "constant" else None
    return model.graph.pad(model.value(node.inputs[0]), widths, mode, fill)


def _col2im(model: Model, node: Node) -> str:
    size, kernel = (model.constant(name).tolist() for name in node.inputs[1:])
    return model.graph.col2im(model.value(node.inputs[0]), size, kernel, **_window(node, len(size)))


def _sum(model: Model, node: Node) -> str:
    if "axis" in node.attributes:
        raise Inexpressible("it broadcasts along an axis, as before operator set 7")
    return functools.reduce(model.graph.add, map(model.value, node.inputs))


def _sub(model: Model, node: Node) -> str:
    return model.graph.add(model.value(node.inputs[0]), model.value(node.inputs[1]), alpha=-1)


def _dropout(model: Model, node: Node) -> str:
    if model.setting(node, 2, "training_mode"):
        raise Inexpressible("it is in training mode")
    return model.value(node.inputs[0])


TRANSLATORS: dict[str, Callable[[Model, Node], str]] = {
    "Add": _sum,
    "AveragePool": functools.partial(_pool, "avg_pool"),
    "BatchNormalization": batch_norm,
    "Col2Im": _col2im,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Dropout": _dropout,
    "Flatten": _flatten,
    "Gemm": _gemm,
    "GlobalAveragePool": functools.partial(_global_pool, "adaptive_avg_pool"),
    "GlobalMaxPool": functools.partial(_global_pool, "adaptive_max_pool"),
    "Identity": lambda model, node: model.value(node.inputs[0]),
    "MatMul": _matmul,
    "MaxPool": functools.partial(_pool, "max_pool"),
    "Pad": _pad,
    "ReduceMean": _reduce_mean,
    "Relu": lambda model, node: model.graph.relu(model.value(node.inputs[0])),
    "Reshape": _reshape,
    "Sub": _sub,
    "Sum": _sum,
}
