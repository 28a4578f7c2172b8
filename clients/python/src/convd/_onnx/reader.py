"""From ONNX's protocol buffers to a graph and its tensors."""

from typing import Any

import numpy as np
import onnx

from .._graph import Graph
from .._safetensors import Array
from .batch_norm import fold_batch_norms
from .model import UNKNOWN, Inexpressible, Model, Node
from .nodes import TRANSLATORS
from .sizes import reshape_targets


def convert(proto: onnx.ModelProto) -> tuple[Graph, dict[str, Array]]:
    model = _read(proto)
    fold_batch_norms(model)
    used = {name for node in model.nodes for name in node.inputs}.union(model.outputs) - {""}
    faults = []
    for node in model.nodes:
        try:
            if node.op not in TRANSLATORS:
                raise Inexpressible("no op does this")
            if used.intersection(node.outputs[1:]):
                raise Inexpressible("only its first output can be computed")
            model.values[node.outputs[0]] = TRANSLATORS[node.op](model, node)
        except Inexpressible as reason:
            faults.append(f"{node.op} node {node.name!r}: {reason}")
            model.values.update(zip(node.outputs, node.outputs))
    if faults:
        raise ValueError("\n  ".join(["convd can't express these nodes:", *faults]))
    _declare_outputs(model)
    return model.graph, model.tensors


def _declare_outputs(model: Model) -> None:
    fresh = {name for step in model.graph.to_dict()["steps"] for name in step["outputs"].values()}
    for name in model.outputs:
        value = model.value(name)
        if value not in fresh:
            # An input, a constant or another output gets its second name from a copy.
            value = model.graph.pad(value, [0, 0])
        fresh.discard(value)
        model.graph.output(value, name.replace("/", "_"))


def _read(proto: onnx.ModelProto) -> Model:
    # One Reshape's target may hang on the shape of another's result.
    while True:
        proto = onnx.shape_inference.infer_shapes(proto)
        graph = proto.graph
        nodes, constants = _fold_constants(graph)
        sizes = _sizes(graph)
        if not (targets := reshape_targets(nodes, constants, sizes)):
            break
        _set_targets(graph, targets)
    shapes = {n: [s if isinstance(s, int) else UNKNOWN for s in each] for n, each in sizes.items()}
    inputs = {v.name: v.name.replace("/", "_") for v in graph.input if v.name not in constants}
    outputs = [value.name for value in graph.output]
    return Model(_needed(nodes, outputs), constants, shapes, outputs, inputs)


def _fold_constants(graph: onnx.GraphProto) -> tuple[list[Node], dict[str, Array]]:
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = []
    for node in map(_node, graph.node):
        if node.op == "Constant":
            (value,) = node.attributes.values()
            constants[node.outputs[0]] = np.asarray(value)
        elif node.op == "Identity" and node.inputs[0] in constants:
            constants[node.outputs[0]] = constants[node.inputs[0]]
        elif node.op == "Transpose" and node.inputs[0] in constants:
            order = node.attributes.get("perm")
            constants[node.outputs[0]] = constants[node.inputs[0]].transpose(order)
        else:
            nodes.append(node)
    return nodes, constants


def _sizes(graph: onnx.GraphProto) -> dict[str, list[int | str]]:
    """Unknown sizes have names, and those with the same name are equal."""
    return {
        value.name: [
            axis.dim_value or axis.dim_param or f"{value.name}[{number}]"
            for number, axis in enumerate(value.type.tensor_type.shape.dim)
        ]
        for value in (*graph.input, *graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape")
    }


def _set_targets(graph: onnx.GraphProto, targets: dict[str, list[int]]) -> None:
    for node in graph.node:
        if node.output[0] in targets:
            node.input[1] = f"{node.output[0]}.target"
            node.ClearField("attribute")  # allowzero
            target = np.array(targets[node.output[0]], np.int64)
            graph.initializer.append(onnx.numpy_helper.from_array(target, node.input[1]))


def _needed(nodes: list[Node], outputs: list[str]) -> list[Node]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(filter(None, node.inputs))
            kept.append(node)
    return kept[::-1]


def _node(node: onnx.NodeProto) -> Node:
    op = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
    attributes = {attribute.name: _attribute(attribute) for attribute in node.attribute}
    return Node(node.name or node.output[0], op, list(node.input), list(node.output), attributes)


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if attribute.type in (attribute.FLOAT, attribute.FLOATS):
        return np.float32(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
