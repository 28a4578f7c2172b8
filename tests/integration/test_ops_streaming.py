"""Large results: right, the same bytes however they are made, and in bounded memory."""

import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support import wire
from support.daemon import SANITIZED, Daemon
from support.oracle import assert_same, integers, noise

HEADERS = {"Content-Type": wire.SAFETENSORS}
MIB = 2**20

# A square of this side is a little over 32 MiB in float64, which is where streaming begins.
SIDE = 2060
ROW = integers(1, SIDE, dtype=np.float64)
COLUMN = integers(SIDE, 1, dtype=np.float64)
WIDE = {"kernel_size": SIDE, "input_shape": [1, SIDE**2]}


def square():
    return (COLUMN + ROW).astype(np.int8)


def first_of_each_window():
    return np.pad(ROW.T, [(0, 0), (0, SIDE - 1)])


# fmt: off
LARGE = {
    "conv1d": lambda: ({"input": ROW.T, "weight": COLUMN[..., None]}, {"layout": "NWC"},
                       ROW.T * COLUMN.T),
    "conv_transpose1d": lambda: ({"input": COLUMN[..., None], "weight": ROW[..., None]}, {},
                                 COLUMN * ROW),
    "conv1d_backward": lambda: ({"grad_output": COLUMN, "input": ROW.T},
                                {"weight_shape": [SIDE, SIDE, 1]}, COLUMN * ROW),
    "adaptive_max_pool1d": lambda: ({"input": COLUMN},
                                    {"output_size": SIDE, "return_indices": True},
                                    COLUMN.repeat(SIDE, 1)),
    "max_pool1d_backward": lambda: ({"grad_output": ROW, "indices": np.arange(SIDE)[None] * SIDE},
                                    WIDE, first_of_each_window()),
    "avg_pool1d_backward": lambda: ({"grad_output": ROW}, {**WIDE, "divisor_override": 1},
                                    ROW.repeat(SIDE)),
    "pad": lambda: ({"input": ROW}, {"pad": [0, 0, 0, SIDE - 1], "mode": "replicate"},
                    ROW.repeat(SIDE, 0)),
    "pad_backward": lambda: ({"grad_output": COLUMN}, {"pad": [0, 1 - SIDE]},
                             np.pad(COLUMN, [(0, 0), (0, SIDE - 1)])),
    "im2col": lambda: ({"input": ROW[None]}, {"kernel_size": SIDE, "padding": "causal"},
                       sliding_window_view(np.pad(ROW[0], (SIDE - 1, 0)), SIDE)),
    "col2im": lambda: ({"input": ROW}, {"kernel_size": 1, "stride": SIDE, "output_size": [SIDE**2]},
                       first_of_each_window()),
    "gemm": lambda: ({"a": COLUMN, "b": ROW, "c": ROW}, {}, COLUMN * ROW + ROW),
    "add": lambda: ({"input": COLUMN, "other": ROW}, {}, COLUMN + ROW),
    "relu": lambda: ({"input": square()}, {"dtype": "float64"}, np.maximum(square(), 0)),
    "cat": lambda: ({"tensors.0": square(), "tensors.1": COLUMN}, {"dim": 1},
                    np.hstack([square(), COLUMN])),
    "batch_norm": lambda: ({"input": square(), "running_mean": ROW[0], "running_var": ROW[0] * 0},
                           {"eps": 4}, COLUMN.repeat(SIDE, 1) / 2),
}
# fmt: on


@pytest.mark.parametrize("op", LARGE)
def test_each_op_streams_a_large_result(daemon, op):
    inputs, params, expected = LARGE[op]()
    reply = daemon.post(f"/v1/ops/{op}", wire.pack(inputs, params), HEADERS)
    assert "Server-Timing" not in reply.headers
    first, *rest = reply.tensors().values()
    assert np.array_equal(first.ravel(), expected.ravel())
    if op == "conv1d_backward":
        assert_same(rest[0], COLUMN.ravel())
    if op == "adaptive_max_pool1d":
        assert not rest[0].any()


@pytest.fixture(scope="module")
def other_daemons():
    with Daemon("--threads", 1) as one, Daemon("--threads", 7) as seven:
        yield one, seven


@pytest.mark.parametrize(("dtype", "batch"), [("float32", 9), ("float16", 17)])
def test_bytes_depend_on_neither_streaming_nor_threads(daemon, other_daemons, dtype, batch):
    inputs = {"input": noise(batch, 2, 128, 128), "weight": noise(64, 2, 2, 1), "bias": noise(64)}
    body = wire.pack(inputs, {"dtype": dtype})
    streamed = daemon.post("/v1/ops/conv2d", body, HEADERS)
    assert len(streamed.body) > 32 * MIB
    assert "Server-Timing" not in streamed.headers
    for other, query in zip(other_daemons, ("?stream=false", "")):
        same = other.post(f"/v1/ops/conv2d{query}", body, HEADERS).body == streamed.body
        assert same


def test_bytes_depend_on_neither_outputs_nor_threads(daemon, other_daemons):
    x, w = noise(3, 16, 30, 30), noise(24, 16, 3, 3)
    backward = {"grad_output": noise(3, 24, 30, 30), "input": x, "weight": w}
    jobs = [
        ("conv2d_backward", backward, {"padding": 1, "padding_mode": "reflect"}),
        *(
            ("conv2d_backward", backward, {"padding": 1, "algorithm": algorithm})
            for algorithm in ("direct", "gemm", "winograd", "fft")
        ),
        ("conv2d_backward", {**backward, "weight": w[:, :2]}, {"padding": 1, "groups": 8}),
        ("max_pool2d", {"input": x}, {"kernel_size": 3, "return_indices": True}),
        ("avg_pool2d", {"input": x}, {"kernel_size": 5, "stride": 1}),
        ("gemm", {"a": noise(300, 700), "b": noise(700, 280)}, {}),
    ]
    for op, inputs, params in jobs:
        for name, values in daemon.run(op, inputs, **params).items():
            for other in other_daemons:
                alone = other.run(op, inputs, outputs=[name], **params)[name]
                assert alone.tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("op", "shapes", "params"),
    [
        ("conv2d", {"input": [64, 1, 256, 256], "weight": [64, 1, 3, 3]}, {"padding": 1}),
        ("conv2d", {"input": [1, 1, 2048, 2048], "weight": [64, 1, 3, 3]}, {"padding": 1}),
        (
            "conv2d",
            {"input": [1, 2048, 2048, 1], "weight": [64, 1, 3, 3]},
            {"padding": 1, "layout": "NHWC", "padding_mode": "circular"},
        ),
        ("conv1d", {"input": [4], "weight": [3]}, {"padding": 2**27, "padding_mode": "replicate"}),
        ("conv_transpose1d", {"input": [2**22], "weight": [1, 1, 64]}, {"stride": 64}),
        (
            "conv_transpose2d",
            {"input": [1, 64, 256, 256], "weight": [64, 4, 32, 32]},
            {"stride": 32},
        ),
        (
            "conv2d_backward",
            {"grad_output": [1, 2048, 2048, 1], "weight": [1, 64, 3, 3]},
            {
                "input_shape": [1, 2048, 2048, 64],
                "padding": 1,
                "layout": "NHWC",
                "padding_mode": "circular",
            },
        ),
        ("adaptive_max_pool1d", {"input": [2**22]}, {"output_size": 2**28, "return_indices": True}),
        (
            "avg_pool1d_backward",
            {"grad_output": [2**22]},
            {"kernel_size": 64, "input_shape": [2**28]},
        ),
        ("pad", {"input": [1]}, {"pad": [0, 2**28]}),
    ],
)
def test_a_gibibyte_result_is_planned_in_bounded_memory(daemon, op, shapes, params):
    inputs = {name: {"shape": shape} for name, shape in shapes.items()}
    plan = daemon.post(f"/v1/plan/{op}", {"inputs": inputs, "params": params}).json()
    assert np.prod(next(iter(plan["outputs"].values()))["shape"]) >= 2**28 - 64
    assert plan["memory_bytes"] < 224 * MIB


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's own memory would count")
@pytest.mark.parametrize("shape", [(64, 1, 256, 256), (1, 1, 2048, 2048)])
def test_a_gibibyte_result_streams_in_a_quarter_of_that(start_daemon, shape):
    daemon, x = start_daemon("--threads", 2), integers(*shape)
    weight = np.arange(64, dtype=np.float32).reshape(64, 1, 1, 1)
    connection = daemon.connect()
    connection.request("POST", "/v1/ops/conv2d", wire.pack({"input": x, "weight": weight}), HEADERS)
    response = connection.getresponse()
    header = json.loads(response.read(int.from_bytes(response.read(8), "little")))
    assert header["output"]["data_offsets"] == [0, 1024 * MIB]
    plane = np.empty(shape[2:], np.float32)
    for item, channel in np.ndindex(shape[0], 64):
        assert response.readinto(memoryview(plane).cast("B")) == plane.nbytes
        assert np.array_equal(plane[::61, ::67], x[item, 0, ::61, ::67] * channel)
    connection.close()
    assert daemon.status_kib("VmHWM") < 256 * 1024
