"""Writes small ONNX files, for the suites that lack the onnx package."""

import numpy as np

TYPES = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "float16": 10, "float64": 11}


def varint(number):
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def fields(*pairs):
    """A protobuf message from (number, value) pairs, where a list is a repeated field."""
    message = b""
    for number, values in pairs:
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                message += varint(number << 3) + varint(value % 2**64)
            else:
                data = value.encode() if isinstance(value, str) else value
                message += varint(number << 3 | 2) + varint(len(data)) + data
    return message


def entries(pairs):
    return [fields((1, key), (2, str(value))) for key, value in pairs.items()]


def tensor(name, array, **external):
    values = [(13, entries(external)), (14, 1)] if external else [(9, array.tobytes())]
    return fields((1, list(array.shape)), (2, TYPES[array.dtype.name]), (8, name), *values)


def port(name, shape, dtype="float32"):
    """A size that is a string is free."""
    sizes = [fields((2 if isinstance(size, str) else 1, size)) for size in shape]
    return fields((1, name), (2, fields((1, fields((1, TYPES[dtype]), (2, fields((1, sizes))))))))


def attribute(name, value):
    """From an integer, a list of them, a string, or the bytes of a graph."""
    number, kind = {int: (3, 2), list: (8, 7), str: (4, 3), bytes: (6, 5)}[type(value)]
    return fields((1, name), (number, value), (20, kind))


def node(op, inputs, output, domain=(), **attributes):
    listed = [attribute(*pair) for pair in attributes.items()]
    return fields((1, inputs), (2, output), (4, op), (5, listed), (7, list(domain)))


def model(nodes, inputs, outputs, tensors=(), opset=17, **metadata):
    graph = fields((1, nodes), (2, "test"), (5, list(tensors)), (11, inputs), (12, outputs))
    return fields((1, 8), (7, graph), (8, fields((2, opset))), (14, entries(metadata)))


def classifier(weight, shape=("batch", 3, 1, 1), stored=None, **metadata):
    """y = flatten(features = conv(x, w)), for a 1x1 `weight`."""
    nodes = [node("Conv", ["x", "w"], "features"), node("Flatten", ["features"], "y")]
    dtype = weight.dtype.name
    ports = [port("x", shape, dtype)], [port("y", [shape[0], len(weight)], dtype)]
    return model(nodes, *ports, [stored or tensor("w", weight)], **metadata)


def reshaper(weight):
    """A convolution, and a view of its result whose sizes come from that one's shape."""
    nodes = [
        node("Conv", ["x", "w"], "features", pads=[1, 0, 0, 1]),
        node("Shape", ["features"], "sizes"),
        node("Gather", ["sizes", "order"], "target"),
        node("Reshape", ["features", "target"], "view"),
        node("Transpose", ["view"], "y"),
    ]
    tensors = [tensor("w", weight), tensor("order", np.int64([0, 3, 2, 1]))]
    inputs = [port("x", ["n", weight.shape[1], "h", "w"])]
    return model(nodes, inputs, [port("y", list("abcd"))], tensors)
