"""The norms, resampling and the rarer pools: known values, refusals and edges."""

import numpy as np
import pytest
from support import graphs, wire
from support.graphs import step
from support.oracle import assert_same, integers

IMAGE = integers(2, 4, 6, 6)
X, FOUR = {"input": IMAGE}, np.ones(4)
DEFORM = X | {"offset": np.zeros((2, 18, 4, 4)), "weight": integers(2, 4, 3, 3)}
UNPOOL = {"input": np.ones((1, 1, 2)), "indices": np.int64([[[0, 4]]])}

# fmt: off
REFUSALS = [
    ("interpolate", X, {}, "params.size", '"size" or "scale_factor"'),
    ("interpolate", X, {"size": 3, "scale_factor": 2}, "params.scale_factor", "not both"),
    ("interpolate", X, {"size": [2, 4, 3, 3]}, "params.size", "leave out the batch"),
    ("interpolate", X, {"scale_factor": [2, 2, 2]}, "params.scale_factor", "a list of 2"),
    ("interpolate", X, {"scale_factor": 0.1}, "params.scale_factor", "leaves no output"),
    ("interpolate", X, {"scale_factor": -2}, "params.scale_factor", "leaves no output"),
    ("interpolate", X, {"size": 3, "mode": "trilinear"}, "params.mode", '"linear" takes any'),
    ("interpolate", X, {"size": 3, "align_corners": True}, "params.align_corners", "linear"),
    ("interpolate", X, {"size": 3, "mode": "area", "antialias": True}, "params.antialias", "cubic"),
    ("interpolate", X, {"size": 3, "nearest_mode": "ceil"}, "params.nearest_mode", "coordinate"),
    ("interpolate", X, {"size": 3, "roi": [0, 0, 1, 1]}, "params.roi", "tf_crop_and_resize"),
    ("interpolate_backward", {"grad_output": IMAGE}, {"size": 6}, "params.input_shape", "neither"),
    ("pixel_shuffle", X, {"upscale_factor": 3}, "inputs.input", "must divide the channels"),
    ("pixel_shuffle", {"input": IMAGE.reshape(2, 6, 6, 4)}, {"upscale_factor": 2}, "inputs.input",
     'layout "channels_last"'),
    ("pixel_unshuffle", X, {"downscale_factor": 4}, "inputs.input", "height and the width"),
    ("grid_sample", X | {"grid": np.zeros((2, 2, 3, 3))}, {}, "inputs.grid", "2 coordinates"),
    ("batch_norm", X, {}, "inputs.running_mean", "with training true"),
    ("batch_norm", {"input": np.ones((1, 4))}, {"training": True}, "inputs.input", "more than one"),
    ("batch_norm", X, {"training": True, "outputs": ["running_var"]}, "inputs.running_var",
     "missing"),
    ("batch_norm", X | {"running_mean": FOUR, "running_var": FOUR}, {"outputs": ["running_mean"]},
     "params.training", "changes only if"),
    ("instance_norm", X | {"bias": np.ones(6)}, {}, "inputs.bias", 'layout "channels_last"'),
    ("group_norm", X, {"num_groups": 3}, "params.num_groups", "divide the 4 channels"),
    ("layer_norm", X, {"normalized_shape": 4}, "params.normalized_shape", "last axes"),
    ("layer_norm", X | {"weight": FOUR}, {"normalized_shape": 6}, "inputs.weight", "[6]"),
    ("local_response_norm", {"input": FOUR}, {"size": 2}, "inputs.input", "rank 2 or more"),
    ("deform_conv2d", DEFORM | {"offset": np.zeros((2, 9, 4, 4))}, {}, "inputs.offset", "9 taps"),
    ("deform_conv2d", DEFORM, {"padding": 1}, "inputs.offset", "[2,18,6,6]"),
    ("deform_conv2d", DEFORM | {"mask": DEFORM["offset"]}, {}, "inputs.mask", "[2,9,4,4]"),
    ("deform_conv2d", DEFORM | {"weight": integers(2, 3, 3, 3)}, {}, "inputs.weight", "groups"),
    ("lp_pool2d", X, {"norm_type": 0, "kernel_size": 2}, "params.norm_type", "not 0"),
    ("max_unpool1d", UNPOOL, {"kernel_size": 2}, "inputs.indices", "from 0 to 3, but one is 4"),
    ("max_unpool1d", UNPOOL, {"kernel_size": 2, "output_size": 6}, "params.output_size", "3 to 5"),
]
# fmt: on


@pytest.mark.parametrize(("op", "inputs", "params", "field", "words"), REFUSALS)
def test_a_refusal_names_the_field_and_the_mend(daemon, op, inputs, params, field, words):
    reply = daemon.post(f"/v1/ops/{op}", wire.pack(inputs, params), graphs.BINARY)
    assert (reply.status, reply.json()["field"]) == (422, field)
    assert words in reply.json()["detail"]


@pytest.mark.parametrize("shape", [(2, 3), (4, 2, 3)])
def test_a_picture_needs_no_batch(daemon, shape):
    x = integers(*shape)
    found = daemon.run("interpolate", {"input": x}, "scale_factor=2,3")["output"]
    assert_same(found, x.repeat(2, -2).repeat(3, -1))


@pytest.mark.parametrize("channels", [1, 3, 20])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_an_infinity_reaches_only_the_outputs_that_it_has_a_part_in(daemon, channels, mode):
    x = np.ones((1, 5, 5, channels), np.float32)
    x[0, 2, 2] = np.inf
    params = {"size": 9, "mode": mode, "layout": "NHWC", "align_corners": mode != "nearest"}
    found = daemon.run("interpolate", {"input": x}, **params)["output"][0]
    reads = {"nearest": [4, 5], "bilinear": [3, 4, 5], "bicubic": [1, 3, 4, 5, 7]}[mode]
    assert not np.isfinite(found[np.ix_(reads, reads)]).any()
    found = found.copy()
    found[np.ix_(reads, reads)] = 1
    assert_same(found, np.ones_like(found))


def test_a_tie_between_two_inputs_goes_as_nearest_mode_says(daemon):
    for size in range(2, 42):
        twice_centres = (2 * np.arange(size) + 1) * 14
        for mode, nudge in ("round_prefer_floor", 1), ("round_prefer_ceil", 0):
            params = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": mode}
            found = daemon.run(
                "interpolate", {"input": np.arange(14, dtype="f4")}, size=size, **params
            )
            assert_same(found["output"], (twice_centres - nudge) // (2 * size))


def test_a_crop_may_turn_back_and_leave_the_input(daemon):
    params = {"size": 5, "mode": "linear", "roi": [1.5, -0.5], "extrapolation_value": 7}
    params["coordinate_transformation_mode"] = "tf_crop_and_resize"
    inputs = {"input": np.float32([1, 2, 4, 8])}
    assert_same(daemon.run("interpolate", inputs, **params)["output"], np.array([7, 8, 3, 1, 7]))
    inputs["grad_output"] = np.float32([1, 2, 4, 8, 16])
    found = daemon.run("interpolate_backward", inputs, **params)["grad_input"]
    assert_same(found, np.array([8, 2, 2, 2]))


def test_unpooling_keeps_the_last_of_a_repeated_index_and_skips_minus_one(daemon):
    inputs = {"input": np.float32([1, 2, 3]), "indices": np.int64([1, 1, -1])}
    found = daemon.run("max_unpool1d", inputs, kernel_size=2, stride=1)["output"]
    assert_same(found, np.array([0, 2, 0, 0]))
    steps = [step("max_unpool1d_backward", {"grad_output": "x", "indices": "i"},
                  {"grad_input": "y"}, kernel_size=2, stride=1)]  # fmt: skip
    tensors = {"x": found, "i": inputs["indices"], "grad_y": inputs["input"]}
    assert_same(graphs.run(daemon, tensors, steps, ["y"], "?gradients=x")["grad_x"], found * 1.5)


def test_a_power_that_float32_cannot_hold_pools_all_the_same(daemon):
    found = daemon.run("lp_pool1d", {"input": np.float32([3e30, 4e30])}, norm_type=2, kernel_size=2)
    np.testing.assert_allclose(found["output"], [5e30], 1e-6)


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0)])
@pytest.mark.parametrize(
    ("op", "params"),
    [("batch_norm", {"training": True}), ("instance_norm", {}), ("group_norm", {"num_groups": 2})],
)
def test_a_norm_of_nothing_gives_its_weight_no_gradient(daemon, op, params, shape):
    tensors = {"x": np.ones(shape), "w": FOUR, "grad_y": np.ones(shape)}
    steps = [step(op, {"input": "x", "weight": "w"}, "y", **params)]
    found = graphs.run(daemon, tensors, steps, ["y"], "?gradients=x,w")
    assert found["y"].shape == found["grad_x"].shape == shape
    assert_same(found["grad_w"], FOUR * 0)


def test_a_training_batch_norm_is_not_folded_into_its_convolution(daemon):
    tensors = {"x": IMAGE, "w": integers(4, 4, 1, 1), "one": FOUR}
    ports = {"input": "h", "running_mean": "one", "running_var": "one"}
    steps = [
        step("conv2d", {"input": "x", "weight": "w"}, "h"),
        step("batch_norm", ports, "y", training=True, eps=0),
    ]
    y = graphs.run(daemon, tensors, steps, ["y"])["y"]
    np.testing.assert_allclose([y.mean((0, 2, 3)), y.var((0, 2, 3))], [FOUR * 0, FOUR], atol=1e-6)
