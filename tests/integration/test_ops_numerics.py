"""The numerical promises on masks, fields and sound, for jobs that `auto` gives to a transform."""

import numpy as np
import pytest
from support import graphs, oracle, wire
from support.oracle import assert_same, noise

ALGORITHMS = ["auto", "direct", "gemm", "winograd", "fft", "reference"]


def run_transform(daemon, op, inputs, **params):
    plan = daemon.post(f"/v1/plan/{op}", wire.pack(inputs, params)).json()
    assert plan["algorithm"] in ("winograd", "fft")
    (result,) = daemon.run(op, inputs, **params).values()
    return result


def bell(size):
    line = np.exp(-18 * np.linspace(-0.5, 0.5, size) ** 2)
    return (np.outer(line, line) / line.sum() ** 2).astype("float32")[None, None]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mask_is_counted_exactly(daemon, dtype):
    mask, ones = np.zeros((1, 1, 300, 300), dtype), np.ones((1, 1, 17, 17), dtype)
    mask[..., 90:210, 40:160] = 1
    counts = run_transform(daemon, "conv2d", {"input": mask, "weight": ones})
    assert np.array_equal(counts, oracle.conv(mask, ones))


def test_a_layer_on_whole_numbers_is_exact_in_every_pass(daemon):
    x, w = np.rint(40 * noise(2, 48, 22, 22)), np.rint(40 * noise(48, 48, 3, 3))
    grad = np.rint(x[::-1] / 4)
    inputs = {"input": x, "weight": w}
    assert np.array_equal(
        run_transform(daemon, "conv2d", inputs, padding=1), oracle.conv(x, w, padding=1)
    )
    inputs["grad_output"] = grad
    for name, exact in zip(
        ("grad_input", "grad_weight"), oracle.conv_backward(grad, x, w, padding=1)
    ):
        assert np.array_equal(
            run_transform(daemon, "conv2d_backward", inputs, padding=1, outputs=[name]), exact
        )


@pytest.mark.parametrize("place", [np.s_[70, 90], np.s_[30:120, 100:]], ids=["one", "a coast"])
def test_fill_values_spoil_only_the_outputs_that_read_them(daemon, place):
    field = 285 + noise(1, 1, 256, 256)
    field[0, 0][place] = 1e20
    got = run_transform(daemon, "conv2d", {"input": field, "weight": bell(21)}, padding=10)
    np.testing.assert_allclose(got, oracle.conv(field, bell(21), padding=10), rtol=1e-3)


def test_blurred_points_leave_zeros_and_no_negative_value(daemon):
    points = np.float32(3.7) * (noise(1, 1, 256, 256) > 3.3)
    got = run_transform(daemon, "conv2d", {"input": points, "weight": bell(31)}, padding=15)
    np.testing.assert_allclose(got, oracle.conv(points, bell(31), padding=15), rtol=1e-3)


@pytest.mark.parametrize(
    ("op", "shape", "filters"),
    [("conv1d", (3, 1, 9000), (1, 1, 601)), ("conv2d", (3, 64, 14, 14), (64, 64, 3, 3))],
)
@pytest.mark.parametrize("factor", [1e8, 0, np.nan])
def test_an_item_keeps_its_bytes_beside_any_neighbour(daemon, op, shape, filters, factor):
    inputs = {"input": noise(*shape), "weight": noise(*filters)}
    usual = run_transform(daemon, op, inputs)
    inputs["input"][1, ..., 5:] *= factor
    assert run_transform(daemon, op, inputs)[::2].tobytes() == usual[::2].tobytes()


def test_sound_fades_into_exact_silence(daemon):
    sound, hall = noise(1, 1, 60000), noise(1, 1, 2000)
    sound *= np.logspace(0, -15, sound.size, dtype="float32")
    sound[..., 50000:] = 0
    got = run_transform(daemon, "conv1d", {"input": sound, "weight": hall})[0, 0]
    exact = np.correlate(sound[0, 0].astype(float), hall[0, 0].astype(float))
    peaks = np.lib.stride_tricks.sliding_window_view(np.abs(sound[0, 0]), hall.size)[::50].max(1)
    assert (np.abs(got - exact)[::50] <= 1e-4 * peaks * np.abs(hall).sum()).all()
    assert not got[50000:].any()


def test_a_fused_step_of_a_stored_model_keeps_a_spike_local(daemon):
    x, w, b = noise(2, 64, 24, 24), noise(64, 64, 3, 3), noise(64)
    steps = [
        graphs.step("conv2d", {"input": "x", "weight": "w", "bias": "b"}, "h", padding=1),
        graphs.step("add", {"input": "h", "other": "x"}, "s"),
        graphs.step("relu", "s", "y"),
    ]
    assert graphs.put(daemon, "spiked", {"w": w, "b": b}, steps, ["y"]).status in (200, 201)
    x[1, 3, 4, 4] = 1e12
    exact = np.maximum(oracle.conv(x, w, padding=1) + b[:, None, None] + x, 0)
    for _ in range(2):
        got = daemon.post("/v1/graph/spiked", wire.pack({"x": x}), graphs.BINARY).tensors()["y"]
        np.testing.assert_allclose(got, exact, rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("groups", [1, 4])
def test_padding_is_zeros_that_are_multiplied(daemon, algorithm, groups):
    x, w, grad = (
        np.ones((1, 4, 4, 4), "f"),
        np.ones((4, 4 // groups, 3, 3), "f"),
        np.rint(4 * noise(1, 4, 4, 4)),
    )
    w[2, 0, 0, 0] = np.inf
    params = {"padding": 1, "groups": groups}
    output = daemon.run("conv2d", {"input": x, "weight": w}, **params, algorithm=algorithm)[
        "output"
    ]
    assert (np.isnan(output).sum(), np.isinf(output).sum()) == (7, 9)

    grad[0, 1, 3, 3] = -np.inf
    inputs = {"input": x, "weight": w, "grad_output": grad}
    got = daemon.run("conv2d_backward", inputs, **params, algorithm=algorithm)
    with np.errstate(invalid="ignore"):
        for name, exact in zip(
            ("grad_input", "grad_weight"), oracle.conv_backward(grad, x, w, **params)
        ):
            assert_same(got[name], exact)


def test_only_reference_and_float64_keep_subnormal_products(daemon):
    inputs = {"input": np.float32([1e-40, 3e-40]), "weight": np.float32([1, 1])}
    exact = inputs["input"].sum()
    assert daemon.run("conv1d", inputs, algorithm="reference")["output"] == exact
    assert daemon.run("conv1d", inputs, dtype="float64")["output"] == float(exact)
    assert daemon.run("conv1d", inputs)["output"] in (0, exact)
    assert daemon.run("relu", {"input": inputs["input"]})["output"].all()


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize(
    ("shape", "filters"), [((2, 64, 28, 28), (64, 64, 3, 3)), ((2, 1, 200, 200), (1, 1, 25, 25))]
)
def test_the_guard_lets_ordinary_data_through(daemon, shape, filters, rectified):
    """A row that it had sent to the direct kernels would have their very bytes."""
    x = np.maximum(noise(*shape), 0 if rectified else -np.inf)
    inputs = {"input": x, "weight": noise(*filters)}
    (direct,) = daemon.run("conv2d", inputs, algorithm="direct").values()
    same = run_transform(daemon, "conv2d", inputs) == direct
    assert same.mean((1, 3)).max() < 0.5
