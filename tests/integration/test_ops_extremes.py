"""Steps and padding far past the tensors' sizes, and jobs far too long to finish."""

import numpy as np
import pytest
from support import wire
from support.oracle import assert_same, integers

HUGE = [2**15, 2**31, 2**32 + 1, 2**46]
ALGORITHMS = ["auto", "gemm", "reference"]


def along_one_axis(axes, axis, value, usual):
    return [value if other == axis else usual for other in range(axes)]


def both_ways(daemon, op, inputs, **params):
    outputs = daemon.run(op, inputs, **params)
    grad = integers(*outputs["output"].shape, seed=1)
    return outputs | daemon.run(f"{op}_backward", {**inputs, "grad_output": grad}, **params)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(
    ("op", "weight", "names"),
    [
        ("conv", (9, 8), ["stride"]),
        ("conv", (9, 8), ["stride", "padding"]),
        ("conv", (9, 8), ["dilation", "padding"]),
        ("conv", (8, 1), ["stride", "dilation", "padding"]),
        ("conv_transpose", (8, 9), ["dilation", "padding"]),
        ("max_pool", None, ["stride", "dilation", "padding"]),
        ("median_pool", None, ["stride", "dilation", "padding"]),
        ("min_pool", None, ["stride"]),
        ("avg_pool", None, ["dilation", "padding"]),
    ],
)
def test_any_step_past_the_input_gives_the_same_result(daemon, axes, op, weight, names):
    inputs, fixed = {"input": integers(2, 8, *[3, 4, 5][-axes:])}, {"kernel_size": 3, "stride": 1}
    if weight:
        inputs["weight"] = integers(*weight, *[3] * axes)
        fixed = {"groups": 8 if weight[1] == 1 else 1}
    elif op == "avg_pool":
        fixed["divisor_override"] = 4

    def run(axis, size, algorithm):
        far = {name: along_one_axis(axes, axis, size, 1) for name in names}
        return both_ways(daemon, f"{op}{axes}d", inputs, algorithm=algorithm, **fixed | far)

    for axis in range(axes):
        expected, size = run(axis, 20, "reference"), HUGE[(axes + axis) % len(HUGE)]
        for algorithm in ALGORITHMS if weight else ["auto", "reference"]:
            for name, values in run(axis, size, algorithm).items():
                assert_same(values, expected[name])


def ones(*shape):
    return np.ones(shape, np.uint8)


def test_huge_padding_beside_many_channels(daemon):
    """Such a padding times a pixel's channels overflows, which the sanitizers would report."""
    channels, far = 24576, 2**48
    inputs = {"grad_output": ones(1, 1, 1, channels), "weight": ones(channels, 1, 3, 3)}
    params = {"groups": channels, "stride": far, "padding": [[far - 16, 0]] * 2}
    params |= {"input_shape": [1, 3, 1, channels], "layout": "channels_last"}
    got = daemon.run("conv2d_backward", inputs, outputs=["grad_input"], **params)["grad_input"]
    assert_same(got, np.zeros(params["input_shape"]))


# Each takes far longer than the deadline below.
ENDLESS = {
    "conv1d": ({"input": ones(2**20), "weight": ones(2**20)}, {"padding": "full"}),
    "conv2d": (
        {"input": ones(1024, 1024), "weight": ones(1024, 1024)},
        {"padding": "same", "padding_mode": "reflect", "dtype": "bfloat16"},
    ),
    "gemm": ({"a": ones(16, 1, 64, 1024), "b": ones(1024, 1024, 4)}, {}),
    "avg_pool1d_backward": (
        {"grad_output": ones(2**20), "input": ones(2**20)},
        {"kernel_size": 2**20, "stride": 1, "padding": "same", "padding_mode": "circular"},
    ),
    "max_pool1d": (
        {"input": ones(2**21)},
        {"kernel_size": 2**20, "stride": 1, "return_indices": True},
    ),
    "median_pool3d": ({"input": ones(200, 200, 200)}, {"kernel_size": 100, "stride": 1}),
    "gaussian_filter1d": ({"input": ones(2**21)}, {"sigma": 2**17}),
    "resample_poly": ({"input": ones(2**20), "weight": ones(2**20)}, {"up": 2, "down": 1}),
}


@pytest.mark.parametrize("op", ENDLESS)
def test_a_long_job_stops_at_its_deadline(daemon, op):
    inputs, params = ENDLESS[op]
    for algorithm in ("direct" if "conv" in op else "auto", "reference"):
        path = f"/v1/ops/{op}?timeout=0.05&stream=false&algorithm={algorithm}"
        reply = daemon.post(path, wire.pack(inputs, params), {"Content-Type": wire.SAFETENSORS})
        assert reply.status == 504, reply.body[:300]


@pytest.mark.parametrize("algorithm", ["auto", "direct"])
def test_a_wide_filter_on_one_pixel_costs_no_more_than_its_flops_say(daemon, algorithm):
    """Visiting every tap for every result would take 10^11 steps, far past the deadline."""
    weight = np.arange(601 * 601 * 4, dtype=np.float32).reshape(1, 4, 601, 601)
    inputs = {"input": np.full((1, 1, 1, 1), 2, np.float32), "weight": weight}
    params = {"algorithm": algorithm, "dilation": 2, "padding": 300}
    output = daemon.run("conv_transpose2d", inputs, "timeout=60", **params)["output"]
    expected = np.zeros((1, 4, 1201, 1201), np.float32)
    expected[..., ::2, ::2] = 2 * weight
    assert np.array_equal(output, expected[..., 300:-300, 300:-300])
