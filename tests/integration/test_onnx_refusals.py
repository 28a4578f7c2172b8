"""An ONNX file is untrusted input: what can't run is refused at the PUT, and soon."""

import numpy as np
import pytest
from support import onnx_file, wire
from support.graphs import BINARY
from support.onnx_file import fields, node, port, tensor

IMAGE = ["n", 3, "h", "w"]
CONSTANTS = {
    "w": np.ones((4, 3, 1, 1), np.float32),
    "wide": np.ones((4, 5, 1, 1), np.float32),
    "zero": np.int64(0),
    "one": np.int64(1),
    "huge": np.int64(2**62),
    "many": np.int64([2**40]),
    "five": np.int64([5]),
}


def model(*nodes, shape=IMAGE, dtype="float32", stored=(), **options):
    tensors = [tensor(name, array) for name, array in CONSTANTS.items()]
    ports = [port("x", shape, dtype)], [port("y", [], dtype)]
    return onnx_file.model(list(nodes), *ports, [*tensors, *stored], **options)


def put(daemon, content):
    return daemon.request("PUT", "/v1/bundles/refused", content)


def nested_graphs(depth):
    """Built from the inside out, in linear time: each level is a header before the last."""
    headers, size = [], 0
    for number in [1, 5, 6] * depth:
        headers.append(onnx_file.varint(number << 3 | 2) + onnx_file.varint(size))
        size += len(headers[-1])
    return b"".join(reversed(headers[:-2]))


CHAIN = [node("Transpose", [f"v{i}" if i else "x"], f"v{i + 1}") for i in range(17_000)]
BRANCHES = [node("If", ["x"], name, then_branch=b"") for name in "ab"]
FITS_NO_TRIAL, LENGTH = node("Reshape", ["x", "five"], "a"), [1, 1, "length"]
REFUSALS = {
    "each operator once": (
        model(*BRANCHES, node("LSTM", ["a"], "c"), node("Conv", ["c"], "y", ["com.example"])),
        "support: If (2), LSTM (1), com.example.Conv (1)",
    ),
    "deep graphs": (model(node("Loop", ["x"], "y", body=nested_graphs(50_000))), "Loop (1)"),
    "old broadcasting": (
        model(node("Sub", ["x", "x"], "y", broadcast=1, axis=0), opset=6),
        "Sub (1, in opset 6: it needs 7 or later)",
    ),
    "unknown attribute": (
        model(node("Conv", ["x", "w"], "y", activation="Relu")),
        'Conv node "y": the attribute activation is not supported',
    ),
    "unknown word": (model(node("Conv", ["x", "w"], "y", auto_pad="FULL")), '"FULL" is not'),
    "attribute's type": (model(node("Conv", ["x", "w"], "y", group=[1])), "the wrong type"),
    "missing attribute": (model(node("MaxPool", ["x"], "y")), "kernel_shape is missing"),
    "missing input": (model(node("Conv", ["x"], "y")), "input 1 is missing"),
    "integer convolution": (model(node("Conv", ["x", "w"], "y"), dtype="int32"), "a float type"),
    "a type past all trials": (
        model(FITS_NO_TRIAL, node("Add", ["a", "one"], "y"), shape=LENGTH),
        'Add node "y": inputs 0 and 1 must have one type, but are float32 and int64',
    ),
    "an unhonoured type past all trials": (
        model(FITS_NO_TRIAL, node("MatMul", ["a", "a"], "y"), shape=LENGTH, dtype="int32"),
        'MatMul node "y": input 0 must be a float type, but is int32',
    ),
    "output's type past all trials": (
        model(FITS_NO_TRIAL, node("Less", ["a", "a"], "y"), shape=LENGTH),
        "declared as float32, but comes out as bool",
    ),
    "strings": (model(node("Cast", ["x"], "y", to=8)), "the type string is not supported"),
    "output's type": (model(node("Shape", ["x"], "y")), "declared as float32, but comes out as"),
    "channels": (model(node("Conv", ["x", "wide"], "y")), "5 channels, but that has 3"),
    "no batch fits": (
        model(node("Reshape", ["x", "five"], "y"), shape=["n", 7]),
        "can't hold exactly",
    ),
    "index": (
        model(node("Gather", ["w", "pair"], "y"), stored=[tensor("pair", np.int64([0, 4]))]),
        "the index 4 is out of range for axis 0 of [4,3,1,1]",
    ),
    "shape from values": (
        model(node("Cast", ["x"], "sizes", to=7), node("Reshape", ["w", "sizes"], "y")),
        'depends on the values of the input "x"',
    ),
    "cycle": (model(node("Flatten", ["y"], "a"), node("Flatten", ["a"], "y")), "from itself"),
    "undefined name": (model(node("Flatten", ["z"], "y")), '"z" is not an input'),
    "repeated name": (model(node("Flatten", ["x"], "y"), node("Shape", ["x"], "y")), "twice"),
    "short tensor": (
        model(node("Flatten", ["x"], "y"), stored=[fields((1, [2**40]), (2, 1), (8, "t"))]),
        "takes 4398046511104 bytes, but the file has 0",
    ),
    "a path": (
        model(node("Flatten", ["x"], "y"), stored=[tensor("t", np.uint8([1]), location=__file__)]),
        "must be uploaded with the model",
    ),
}
LIMITS = {
    "nodes": (model(*[node("Identity", ["x"], "y")] * 65_537), "may have 65536 nodes"),
    "steps": (model(*CHAIN, node("Identity", ["x"], "y")), "may come to 16384 steps"),
    "range": (
        model(node("Range", ["zero", "huge", "one"], "r"), node("Identity", ["x"], "y")),
        "operations to compute",
    ),
    "folding": (
        model(node("Expand", ["one", "many"], "sizes"), node("Reshape", ["x", "sizes"], "y")),
        "operations to compute",
    ),
    "input": (model(node("Identity", ["x"], "y"), shape=[2**62, 3]), "is too large"),
    "merged graphs": (
        model(node("Identity", ["x"], "y")) + fields((7, fields((1, b"")))) * 20_000,
        "unpacks to over",
    ),
}


@pytest.mark.parametrize("name", [*REFUSALS, *LIMITS])
def test_a_model_is_refused_at_the_put(daemon, name):
    content, words = (REFUSALS | LIMITS)[name]
    reply = put(daemon, content)
    assert (reply.status, reply.json()["field"]) == (422 if name in REFUSALS else 413, "model")
    assert words in reply.json()["detail"]
    assert daemon.get("/v1/bundles/refused").status == 404


def test_a_file_that_is_cut_short_anywhere_is_refused(daemon):
    content = onnx_file.reshaper(CONSTANTS["w"])
    for size in range(3, len(content)):
        assert put(daemon, content[:size]).status == 400, size


def test_unpacking_counts_against_the_memory_budget(start_daemon):
    content = model(*[node("Identity", [], [])] * 60_000)
    reply = put(start_daemon("--max-memory", "8M", "--max-body", "2M"), content)
    assert (reply.status, "--max-memory" in reply.json()["detail"]) == (413, True)


def test_sizes_that_no_trial_has_are_left_to_the_request(start_daemon):
    daemon = start_daemon()
    content = model(node("Reshape", ["x", "five"], "y"), shape=LENGTH)
    assert put(daemon, content).status == 201
    for shape, status in [((1, 1, 5), 200), ((1, 1, 6), 422), ((1, 5), 422)]:
        body = wire.pack({"x": np.ones(shape, np.float32)})
        assert daemon.post("/v1/graph/refused", body, BINARY).status == status


def test_a_lone_free_axis_may_be_a_long_sound(start_daemon):
    daemon = start_daemon()
    frames = [tensor("frames", np.int64([-1, 400]))]
    content = model(node("Reshape", ["x", "frames"], "y"), shape=["samples"], stored=frames)
    assert put(daemon, content).status == 201
    sound = np.arange(800, dtype=np.float32)
    found = daemon.post("/v1/graph/refused", wire.pack({"x": sound}), BINARY).tensors()
    np.testing.assert_array_equal(found["y"], sound.reshape(2, 400))


def test_an_output_without_a_declared_shape_has_its_true_one(start_daemon):
    daemon = start_daemon()
    ports = [port("x", ["n", "tokens", 8])], [fields((1, "y"))]
    assert put(daemon, onnx_file.model([node("Relu", ["x"], "y")], *ports)).status == 201
    outputs = daemon.get("/v1/graph/refused").json()["outputs"]
    assert outputs == {"y": {"dtype": "float32", "shape": [-1, -1, 8]}}
