"""Convolutions in every rank, forward and backward, against NumPy loops."""

import numpy as np
import pytest
from support import oracle
from support.oracle import assert_same, channels_last, integers, noise

every_rank = pytest.mark.parametrize("axes", [1, 2, 3])
SIZE, KERNEL = [4, 5, 7], [2, 3, 4]
WORDS = ["valid", "same", "same_upper", "same_lower", "preserve", "full", "causal"]
ALGORITHMS = ["auto", "direct", "gemm", "reference"]


def last(values, axes):
    return values[-axes:]


def bias_gradient(grad):
    return grad.sum((0, *range(2, grad.ndim)))


def check_both_ways(daemon, op, tensors, expected, order=None, **params):
    """Takes channels-first arrays, and sends them in both layouts."""
    for layout, image in (("channels_first", np.asarray), ("channels_last", channels_last)):
        x, w, b, grad = tensors
        weight = (lambda array: array.transpose(order)) if order else np.asarray
        inputs = {"input": image(x), "weight": weight(w), "bias": b}
        output = daemon.run(op, inputs, layout=layout, **params)["output"]
        assert_same(output, image(expected[0] + b.reshape(-1, *[1] * (x.ndim - 2))))
        inputs["grad_output"] = image(grad)
        gradients = daemon.run(f"{op}_backward", inputs, layout=layout, **params)
        assert_same(gradients["grad_input"], image(expected[1]))
        assert_same(gradients["grad_weight"], weight(expected[2]))
        assert_same(gradients["grad_bias"], bias_gradient(grad))


def check_both_roles(daemon, x, w, geometry, output_padding=0, **params):
    """A layer and its transposed layer, which is the same three passes in other roles."""
    axes, params = x.ndim - 2, params | geometry
    output = oracle.conv(x, w, **geometry)
    grad = integers(*output.shape, seed=1)
    grad_input, grad_weight = oracle.conv_backward(grad, x, w, **geometry)
    tensors, expected = (x, w, integers(len(w)), grad), (output, grad_input, grad_weight)
    check_both_ways(daemon, f"conv{axes}d", tensors, expected, **params)
    params["output_padding"] = output_padding
    tensors, expected = (grad, w, integers(x.shape[1]), x), (grad_input, output, grad_weight)
    check_both_ways(daemon, f"conv_transpose{axes}d", tensors, expected, **params)


def check_conv(daemon, axes, size=SIZE, flip=False, order=None, extra=None, **params):
    x = integers(2, 4, *last(size, axes))
    w = integers(6, 4 // params.get("groups", 1), *last(KERNEL, axes))
    turn = (lambda array: np.flip(array, range(2, 2 + axes))) if flip else np.asarray
    output = oracle.conv(x, turn(w), **params)
    grad = integers(*output.shape, seed=1)
    grad_input, grad_weight = oracle.conv_backward(grad, x, turn(w), **params)
    expected = output, grad_input, turn(grad_weight)
    tensors = x, w, integers(6), grad
    check_both_ways(
        daemon, f"conv{axes}d", tensors, expected, order, flip=flip, **params, **(extra or {})
    )


def check_transposed(daemon, axes, order=None, extra=None, **params):
    x = integers(2, 4, *last([2, 3, 4], axes))
    w = integers(4, 6 // params.get("groups", 1), *last(KERNEL, axes))
    output = oracle.conv_transpose(x, w, **params)
    grad = integers(*output.shape, seed=1)
    geometry = {name: value for name, value in params.items() if name != "output_padding"}
    sums = oracle.conv(grad, w, **geometry)
    spread = oracle.pad(x, [[0, more - n] for more, n in zip(sums.shape[2:], x.shape[2:])])
    grad_weight = oracle.conv_backward(spread, grad, w, **geometry)[1]
    expected = output, sums[tuple(map(slice, x.shape))], grad_weight
    tensors = x, w, integers(6), grad
    check_both_ways(
        daemon, f"conv_transpose{axes}d", tensors, expected, order, **params, **(extra or {})
    )


@every_rank
def test_stride_dilation_groups_and_uneven_padding(daemon, axes):
    for algorithm in ALGORITHMS:
        params = {
            "stride": last([1, 3, 2], axes),
            "dilation": last([2, 1, 2], axes),
            "padding": last([[0, 1], 1, [3, 0]], axes),
            "groups": 2,
            "extra": {"algorithm": algorithm},
        }
        check_conv(daemon, axes, **params)
        check_transposed(daemon, axes, output_padding=1, **params)


@every_rank
def test_padding_words(daemon, axes):
    for word in WORDS:
        check_conv(daemon, axes, padding=word)
        check_conv(daemon, axes, padding=word, stride=2, dilation=2)
    check_conv(daemon, axes, padding="same", stride=5)
    for word in WORDS[:4]:
        check_transposed(daemon, axes, padding=word, stride=2, dilation=last([1, 1, 2], axes))
    check_transposed(daemon, axes, padding="same", stride=last([3, 2, 6], axes))


@every_rank
def test_padding_modes(daemon, axes):
    for mode in oracle.NUMPY_MODES:
        widest = [[n - (mode == "reflect"), 1] for n in last(SIZE, axes)]
        check_conv(daemon, axes, padding_mode=mode, padding=widest, stride=2, groups=2)
        check_conv(daemon, axes, padding_mode=mode, padding="same", flip=True)
    check_conv(daemon, axes, size=[1, 1, 1], padding_mode="replicate", padding=3)


@every_rank
def test_padding_wider_than_the_kernel_leaves_the_bias(daemon, axes):
    check_conv(daemon, axes, size=[1, 2, 1], padding=5, stride=2)


@pytest.mark.parametrize(
    ("batch", "size", "geometry"),
    [
        (2, [300], {"dilation": 200, "padding": [[200, 450]]}),
        (2, [20, 21], {"dilation": 18, "padding": 18}),
        (4, [21, 20], {"dilation": 19, "padding": 19, "stride": 2}),
        (2, [6, 7, 8], {"dilation": [6, 7, 6], "padding": [6, 7, 6]}),
        (200, [1, 2], {"padding": 1}),
    ],
)
def test_layers_that_are_mostly_padding(daemon, batch, size, geometry):
    """These are large enough to be cut into regions, each with only its live taps."""
    x, w = integers(batch, 40, *size), integers(48, 40, *[3] * len(size))
    output_padding = [(n - 1) % geometry.get("stride", 1) for n in size]
    check_both_roles(daemon, x, w, geometry, output_padding, algorithm="direct")


@every_rank
@pytest.mark.parametrize("groups", [1, 3])
def test_a_window_that_covers_its_input(daemon, axes, groups):
    """Such a layer is fully connected, and its input gradient runs as a 1x1 layer."""
    size = last(KERNEL, axes)
    x, w = integers(5, 12 * groups, *size), integers(18, 12, *size)
    check_both_roles(daemon, x, w, {"groups": groups})


@pytest.mark.parametrize("padding", [0, 40])
def test_overlapping_frames_of_a_signal(daemon, padding):
    """Its input gradient, like an inverse STFT, runs with each frame as one pixel."""
    x, w = integers(2, 1, 40 * 30), integers(50, 1, 40 * 3)
    check_both_roles(daemon, x, w, {"stride": 40, "padding": padding})


@every_rank
def test_weight_layouts(daemon, axes):
    space = last("dhw", axes)
    for letters in (f"{space}io", f"o{space}i", f"i{space[::-1]}o"):
        extra = {"weight_layout": letters.upper()}
        order = [f"oi{space}".index(letter) for letter in letters]
        check_conv(daemon, axes, order=order, extra=extra, groups=2, flip=True)
        order = [f"io{space}".index(letter) for letter in letters]
        check_transposed(daemon, axes, order=order, extra=extra, groups=2, stride=2)


@every_rank
@pytest.mark.parametrize("channels", [1, 3])
def test_a_bare_filter_is_applied_to_each_channel(daemon, axes, channels):
    x, w = integers(2, channels, *last(SIZE, axes)), integers(*last(KERNEL, axes))
    stacked = np.broadcast_to(np.flip(w), (channels, 1, *w.shape))
    params = {"padding": 1, "padding_mode": "reflect"}
    output = oracle.conv(x, stacked, channels, **params)
    grad = integers(*output.shape, seed=1)
    grad_input, grad_weight = oracle.conv_backward(grad, x, stacked, channels, **params)
    for layout, image in (("NCHW", np.asarray), ("nhwc", channels_last)):
        inputs = {"input": image(x), "weight": w, "bias": np.float32([2])}
        sent = {"layout": layout, "flip": True, **params}
        assert_same(daemon.run(f"conv{axes}d", inputs, **sent)["output"], image(output + 2))
        got = daemon.run(f"conv{axes}d_backward", {**inputs, "grad_output": image(grad)}, **sent)
        assert_same(got["grad_input"], image(grad_input))
        assert_same(got["grad_weight"], np.flip(grad_weight.sum((0, 1))))
        assert_same(got["grad_bias"], [grad.sum()])


@every_rank
def test_axes_that_are_left_out_stay_out(daemon, axes):
    x, w = integers(1, 1, *last(SIZE, axes)), integers(3, 1, *last(KERNEL, axes))
    output = oracle.conv(x, w)
    grad = integers(*output.shape)
    grad_input, grad_weight = oracle.conv_backward(grad, x, w)
    for part in (0, (0, 0)):
        inputs = {"input": x[part], "weight": w}
        assert_same(daemon.run(f"conv{axes}d", inputs)["output"], output[0])
        got = daemon.run(f"conv{axes}d_backward", {**inputs, "grad_output": grad[0]})
        assert_same(got["grad_input"], grad_input[part])
        assert_same(got["grad_weight"], grad_weight)
        got = daemon.run(f"conv_transpose{axes}d", {"input": x[part], "weight": w.swapaxes(0, 1)})
        assert_same(got["output"], oracle.conv_transpose(x, w.swapaxes(0, 1))[0])
    bare = daemon.run(f"conv{axes}d", {"input": x[0, 0], "weight": w[0, 0]})
    assert_same(bare["output"], output[0, 0])


@pytest.mark.parametrize("op", ["conv2d", "conv_transpose2d"])
def test_a_backward_op_returns_what_its_inputs_allow(daemon, op):
    x, w = integers(2, 3, 5, 5), integers(3, 3, 2, 2)
    grad = {"grad_output": daemon.run(op, {"input": x, "weight": w})["output"]}
    full = daemon.run(f"{op}_backward", {**grad, "input": x, "weight": w})
    for inputs, params, names in (
        ({"weight": w}, {"input_shape": x.shape}, ["grad_input", "grad_bias"]),
        ({"input": x}, {"weight_shape": w.shape}, ["grad_weight", "grad_bias"]),
        ({"weight": w}, {}, ["grad_bias"]),
        ({"input": x}, {}, ["grad_bias"]),
        ({}, {}, ["grad_bias"]),
        (
            {"input": x, "weight": w},
            {"outputs": ["grad_bias", "grad_input"]},
            ["grad_input", "grad_bias"],
        ),
    ):
        got = daemon.run(f"{op}_backward", {**grad, **inputs}, **params)
        assert list(got) == names
        for name in names:
            assert_same(got[name], full[name])


@every_rank
def test_non_finite_values_reach_only_what_depends_on_them(daemon, axes):
    x, w = integers(1, 2, *last([4, 6, 9], axes)), integers(2, 2, *[3] * axes) + 5
    x.flat[[1, -2]] = np.nan, np.inf
    grad = integers(*oracle.conv(x, w, padding=1).shape)
    grad.flat[[0, -3]] = -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        output = oracle.conv(x, w, padding=1)
        grad_input = oracle.conv_backward(grad, x, w, padding=1)[0]
    for algorithm in ALGORITHMS:
        inputs = {"input": x, "weight": w}
        got = daemon.run(f"conv{axes}d", inputs, padding=1, algorithm=algorithm)
        assert_same(got["output"], output)
        inputs["grad_output"] = grad
        got = daemon.run(f"conv{axes}d_backward", inputs, padding=1, algorithm=algorithm)
        assert_same(got["grad_input"], grad_input)


def test_the_plan_gives_padding_flops_and_the_algorithm(daemon):
    inputs = {"input": {"shape": [2, 4, 8, 9]}, "weight": {"shape": [6, 2, 3, 3]}}
    params = {"padding": "same", "stride": 2, "groups": 2, "algorithm": "gemm", "dtype": "half"}
    plan = daemon.post("/v1/plan/conv2d", {"inputs": inputs, "params": params}).json()
    assert plan.pop("memory_bytes") > 0
    assert plan == {
        "outputs": {"output": {"dtype": "float16", "shape": [2, 6, 4, 5]}},
        "padding": [[0, 1], [1, 1]],
        "algorithm": "gemm",
        "kernel": "openblas",
        "flops": 2 * (2 * 6 * 4 * 5) * (2 * 3 * 3),
        "device": "cpu",
    }


@pytest.mark.parametrize(
    ("algorithm", "input_shape", "weight_shape"),
    [
        ("winograd", (2, 24, 301), (20, 24, 3)),
        ("winograd", (2, 24, 29, 31), (20, 24, 3, 3)),
        ("winograd", (1, 16, 6, 11, 13), (16, 16, 3, 3, 3)),
        ("fft", (2, 2, 5000), (2, 2, 129)),
        ("fft", (1, 1, 90, 100), (2, 1, 17, 19)),
    ],
)
def test_a_transform_keeps_non_finite_values_local(daemon, algorithm, input_shape, weight_shape):
    op = f"conv{len(input_shape) - 2}d"
    x, w = noise(*input_shape), noise(*weight_shape)
    grad = noise(input_shape[0], weight_shape[0], *input_shape[2:])
    x.flat[[7, x.size // 2 + 40]] = np.nan, np.inf
    grad.flat[[grad.size // 3, -50]] = -np.inf, np.nan
    for name, inputs in ((op, {}), (f"{op}_backward", {"grad_output": grad})):
        inputs |= {"input": x, "weight": w}
        got = daemon.run(name, inputs, padding="same", algorithm=algorithm)
        for output, exact in daemon.run(
            name, inputs, padding="same", algorithm="reference"
        ).items():
            finite = np.isfinite(exact)
            assert not finite.all()
            assert finite.any() or output in ("grad_weight", "grad_bias")
            tolerance = 1e-4 * np.abs(exact[finite]).max(initial=0)
            np.testing.assert_allclose(got[output], exact, rtol=0, atol=tolerance)
