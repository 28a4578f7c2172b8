"""Exporters write `x.view(x.size(0), -1)` as nodes that compute a Reshape's target at run time.
This works such targets out beforehand."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._safetensors import Array
from .model import UNKNOWN, Node


def _concat(node: Node, *parts: Array) -> Array:
    return np.concatenate(parts)


def _slice(node: Node, sizes: Array, *bounds: Array) -> Any:
    starts, ends, *rest = bounds or (node.attributes["starts"], node.attributes["ends"])
    return sizes[starts[0] : ends[0] : rest[1][0] if len(rest) == 2 else 1]


# On single sizes and lists of them. A size is a number, or the name of an unknown one.
_LIST_OPS: dict[str, Callable[..., Any]] = {
    "Concat": _concat,
    "Gather": lambda node, sizes, indices: sizes[indices.astype(int)],
    "Reshape": lambda node, sizes, *_: sizes.reshape(-1),
    "Slice": _slice,
    "Squeeze": lambda node, sizes, *_: sizes.squeeze(),
    "Unsqueeze": lambda node, sizes, *_: sizes[None],
}


def reshape_targets(
    nodes: list[Node], constants: dict[str, Array], shapes: dict[str, list[int | str]]
) -> dict[str, list[int]]:
    """For each Reshape whose target is picked out of shapes, by its output, a constant target
    that does the same. A 0 in it copies the input's size."""
    lists = {
        name: array.astype(object)
        for name, array in constants.items()
        if array.dtype == np.int64 and array.ndim <= 1
    }
    targets = {}
    for node in nodes:
        source, result = node.input(0), node.outputs[0]
        if node.op == "Shape" and source in shapes:
            axes = slice(node.attributes.get("start"), node.attributes.get("end"))
            lists[result] = np.array(shapes[source][axes], object)
        elif node.op in _LIST_OPS and all(name in lists for name in node.inputs):
            # A bound or an index that is itself unknown leaves the result unknown.
            with contextlib.suppress(TypeError, ValueError, IndexError):
                operands = (lists[name] for name in node.inputs)
                lists[result] = np.array(_LIST_OPS[node.op](node, *operands), object)
        elif node.op == "Reshape" and node.input(1) in lists and node.input(1) not in constants:
            target = _as_numbers(lists[node.input(1)].tolist(), shapes.get(source, []))
            if target.count(UNKNOWN) <= 1:
                targets[result] = target
    return targets


def _as_numbers(asked: list[int | str], source: list[int | str]) -> list[int]:
    return [
        size if isinstance(size, int) else 0 if source[axis : axis + 1] == [size] else UNKNOWN
        for axis, size in enumerate(asked)
    ]
