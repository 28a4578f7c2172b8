"""Equal terms all round the same way, so on flat data a long float32 sum drifts. It must still
keep the error bound."""

import math

import numpy as np
import pytest
from support import wire

LEVELS = np.float32([0.8449323, 0.1, 0.7000122])


def flat_channels(shape):
    """Channels last, each at one of the levels."""
    return np.broadcast_to(np.resize(LEVELS, shape[-1]), shape)


@pytest.mark.parametrize(
    ("algorithm", "shape", "kernel"),
    [
        ("direct", (4, 256, 256, 16), 1),
        ("direct", (4, 256, 256, 16), 3),
        ("gemm", (80_000, 1, 1, 3), 1),
    ],
)
def test_a_weight_gradient_over_many_pixels(daemon, algorithm, shape, kernel):
    batch, height, width, channels = shape
    outputs = batch, height - kernel + 1, width - kernel + 1
    got = daemon.run(
        "conv2d_backward",
        {"input": flat_channels(shape), "grad_output": np.ones((*outputs, channels), np.uint8)},
        outputs=["grad_weight"],
        weight_shape=[channels, 1, kernel, kernel],
        groups=channels,
        layout="channels_last",
        algorithm=algorithm,
    )["grad_weight"]
    exact = math.prod(outputs) * flat_channels((kernel**2, channels)).T.astype(np.float64)
    np.testing.assert_allclose(got.reshape(exact.shape), exact, rtol=1e-4)


def many_channels(channels):
    return {
        "input": np.broadcast_to(LEVELS[:, None, None], (len(LEVELS), channels, 4)),
        "weight": np.ones((1, channels, 3), np.uint8),
    }


@pytest.mark.parametrize(
    ("algorithm", "channels"),
    [("auto", 400_000), ("gemm", 400_000), ("winograd", 65_536), ("fft", 30_000)],
)
def test_an_output_over_many_channels(daemon, algorithm, channels):
    got = daemon.run("conv1d", many_channels(channels), algorithm=algorithm)["output"]
    exact = 3 * channels * np.broadcast_to(LEVELS[:, None, None].astype(np.float64), got.shape)
    np.testing.assert_allclose(got, exact, rtol=1e-4)


def test_winograd_refuses_a_sum_that_it_would_get_wrong(daemon):
    body = wire.pack(many_channels(400_000), {"algorithm": "winograd"})
    reply = daemon.post("/v1/ops/conv1d", body, {"Content-Type": wire.SAFETENSORS})
    assert (reply.status, reply.json()["field"]) == (422, "params.algorithm")


@pytest.mark.parametrize(("length", "status"), [(10**7, 200), (2 * 10**8, 422)])
def test_winograd_refuses_a_weight_gradient_that_would_drift(daemon, length, status):
    inputs = {"input": {"shape": [1, 1, length]}, "grad_output": {"shape": [1, 1, length - 8]}}
    params = {"weight_shape": [1, 1, 9], "outputs": ["grad_weight"], "algorithm": "winograd"}
    reply = daemon.post("/v1/plan/conv1d_backward", {"inputs": inputs, "params": params})
    assert reply.status == status
    assert status == 200 or reply.json()["field"] == "params.algorithm"
