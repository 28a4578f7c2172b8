"""The norms, resampling and the rarer relatives of convolution, beyond the sweep of single ops."""

import contextlib
import io
import math

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from peers.sweep import exchange, oracle, resampling
from peers.sweep.problems import Dice
from support import graphs, onnx_jobs
from support.daemon import Daemon
from support.graphs import step
from support.onnx_jobs import check, parsed
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def in_other_order(dice, name, tensor, sent, steps):
    """Gives a view whose memory has the axis after the batch last, or the last one there."""
    if tensor.ndim < 3 or name == "indices" or dice.chance(0.4):
        sent[name] = tensor
        return name
    moves = dice.choice([(1, -1), (-1, 1)])
    sent[name] = tensor.movedim(*moves)
    back = torch.empty(list(range(tensor.ndim))).movedim(*moves[::-1]).shape
    steps.append(step("permute", name, f"{name}_view", dims=list(back)))
    return f"{name}_view"


def draw_float32_case(dice, op, large):
    while True:
        with contextlib.suppress(oracle.Unfit):
            case, values, results = resampling.draw_case(dice, op, large)
            if values.dtype == torch.float32:
                return case, results["output"], values.draw(results["output"].shape)


@pytest.fixture(scope="module")
def one_thread():
    with Daemon("--threads", 1) as running:
        yield running


@pytest.mark.parametrize("op", resampling.FORWARD_OPS)
def test_gradients_in_float32_whatever_the_order_in_memory(daemon, one_thread, op):
    for number in range(16):
        dice = Dice(f"orders {op} {number}")
        case, output, grad_output = draw_float32_case(dice, op, large=number % 4 == 0)
        gradients = case.gradients(grad_output)
        asked = dice.sample(list(gradients), dice.randint(1, len(gradients)))
        sent, steps = {"grad_y": grad_output}, []
        ports = {
            name: in_other_order(dice, name, each, sent, steps)
            for name, each in case.inputs.items()
        }
        steps.append(step(op, ports, "y", **case.params))
        arrays = {
            name: (each.float() if each.is_floating_point() else each).contiguous().numpy()
            for name, each in sent.items()
        }
        names = {name: ports[name.removeprefix("grad_")] for name in asked}
        request = (
            f"/v1/graph?gradients={','.join(names.values())}",
            graphs.body(arrays, steps, ["y"]),
        )
        reply = daemon.post(*request, graphs.BINARY)
        found = {name: torch.tensor(values) for name, values in reply.tensors().items()}
        assert exchange.difference(found["y"], output) is None, (number, steps)
        for name, port in names.items():
            fault = exchange.difference(found[f"grad_{port}"], gradients[name])
            assert fault is None, (name, number, steps)
        assert one_thread.post(*request, graphs.BINARY).body == reply.body


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_a_large_mean_or_a_first_outlier_costs_a_norm_no_precision(daemon, layout):
    x = 1e4 + normal(2, 6, 150, 150) / 100
    x[1, :, 0, 0] = 0
    expected = functional.group_norm(torch.tensor(x).double(), 3).numpy()
    axes = (0, 2, 3, 1) if layout == "channels_last" else range(4)
    found = daemon.run("group_norm", {"input": x.transpose(axes)}, num_groups=3, layout=layout)
    np.testing.assert_allclose(found["output"], expected.transpose(axes), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((1, 3, 700, 2000), {"size": [3, 2], "mode": "bicubic", "antialias": True}),
        ((1, 3, 500, 900), {"size": [112, 201], "mode": "bilinear", "antialias": True}),
        ((1, 1, 300_000), {"size": [7], "mode": "area"}),
        ((1, 2, 200_000), {"size": [31], "mode": "nearest"}),
        ((1, 9, 1, 2), {"size": [300, 301], "mode": "bilinear"}),
        ((1, 2, 9, 7), {"size": [2200, 2100], "mode": "bicubic"}),  # Which streams.
    ],
)
def test_resizing_by_large_factors(daemon, shape, params):
    x = torch.tensor(normal(*shape) + 3).double().requires_grad_()
    y = functional.interpolate(x, **params)
    (gradient,) = torch.autograd.grad(y, x, y)
    for layout, place in ("channels_first", 1), ("channels_last", -1):
        given, due, back = (each.detach().movedim(1, place) for each in (x, y, gradient))
        found = daemon.run("interpolate", {"input": given.float().numpy()}, layout=layout, **params)
        assert exchange.difference(torch.tensor(found["output"]), due) is None
        inputs = {"grad_output": found["output"], "input": given.float().numpy()}
        found = daemon.run("interpolate_backward", inputs, layout=layout, **params)
        assert exchange.difference(torch.tensor(found["grad_input"]), back) is None


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_a_grid_of_nan_or_far_points(daemon, mode, padding_mode):
    x, grid = normal(1, 2, 3, 3), np.float32([[[[math.nan, 0], [41.3, -0.2], [0, -1000.25]]]])
    params = {"mode": mode, "padding_mode": padding_mode, "align_corners": False}
    expected = functional.grid_sample(
        torch.tensor(x).double(), torch.tensor(grid).double(), **params
    )
    found = daemon.run("grid_sample", {"input": x, "grid": grid}, **params)["output"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def node_model(op, inputs, opset, outputs=1, **attributes):
    """The first input is the request's, and any other that isn't None is an initializer."""
    names = [f"in{slot}" if each is not None else "" for slot, each in enumerate(inputs)]
    kind = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    results = [f"out{slot}" for slot in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        "g",
        [helper.make_tensor_value_info("in0", kind, inputs[0].shape)],
        [helper.make_tensor_value_info(name, kind, None) for name in results],
        [
            onnx.numpy_helper.from_array(each, name)
            for name, each in zip(names[1:], inputs[1:])
            if name
        ],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])


COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def test_random_resizes_match_onnx_runtime(daemon):
    for number in range(150):
        dice = Dice(f"Resize {number}")
        x = normal(dice.randint(1, 2), dice.choice([1, 3, 18]), *dice.sizes(2, 4, 30))
        scales = np.float32([1, 1, *dice.sample([0.3, 0.5, 0.7, 1.5, 2, 2.6, 3], 2)])
        sizes = np.int64([*x.shape[:2], *(size + dice.choice([-2, 1, 9]) for size in x.shape[2:])])
        attributes = {
            "mode": dice.choice(["nearest", "linear", "cubic"]),
            "coordinate_transformation_mode": dice.choice(COORDINATES),
            "nearest_mode": dice.choice(ROUNDINGS),
        }
        if attributes["mode"] == "cubic":
            attributes |= dice.some(0.5, cubic_coeff_a=-0.5, exclude_outside=1)
        elif dice.chance(0.3):
            x, scales, sizes = x.transpose(0, 2, 3, 1), scales[[0, 2, 3, 1]], sizes[[0, 2, 3, 1]]
        if attributes["mode"] == "nearest":  # Its offset is inexact, and would decide the ties.
            attributes["coordinate_transformation_mode"] = dice.choice(
                COORDINATES[:1] + COORDINATES[2:]
            )
        target = dice.choice([[scales], [None, sizes]])
        if target[0] is None:  # Its versions differ on a tie between two inputs.
            attributes["nearest_mode"] = dice.choice(ROUNDINGS[2:])
        model = node_model("Resize", [x, None, *target], 19, **attributes)
        check(daemon, model, {"in0": np.ascontiguousarray(x)}, tolerance=2e-5)


X, NONE = normal(2, 6, 5, 7), np.float32([])
VECTORS = [normal(6), normal(6, 1)[:, 0], normal(1, 6)[0], abs(normal(6))]
PER_VALUE = [abs(normal(6, 5, 7)) + extra for extra in range(4)]
UP, MIXED = np.float32([1, 1, 2, 2.5]), np.float32([1, 1, 0.6, 1.5])
# fmt: off
FORMS = [
    ("Upsample", [X], 7, {"scales": [1.0, 1.0, 2.0, 2.5], "mode": "linear"}),
    ("Upsample", [X, UP], 9, {}),
    ("Resize", [X, MIXED], 10, {}),
    ("Resize", [X, MIXED], 10, {"mode": "linear"}),
    ("Resize", [X, NONE, UP], 11, {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}),
    ("Resize", [X, NONE, NONE, np.int64([2, 6, 3, 9])], 11, {"mode": "linear"}),
    ("Resize", [X, None, np.float32([2, 0.5, 1, 3])], 13, {}),
    ("Resize", [X[0, 0], None, np.float32([2, 3])], 13, {"mode": "linear"}),
    ("Resize", [X[:, :, :, None].repeat(10, 3)[0], None, np.float32([1, 1, 0.7, 1])], 13, {}),
    ("Resize", [(X * 20 + 100).astype("u1"), None, UP], 13, {}),
    ("BatchNormalization", [X, *PER_VALUE], 7, {"spatial": 0}),
    ("BatchNormalization", [X[:, :, 0, 0], *VECTORS], 9, {"epsilon": 0.5}),
    ("InstanceNormalization", [X, *VECTORS[:2]], 7, {}),
    ("GroupNormalization", [X, *VECTORS[:2]], 21, {"num_groups": 2}),
    ("LayerNormalization", [X, normal(5, 7)], 17, {"axis": 2}),
    ("LRN", [X], 7, {"size": 3, "alpha": 0.5, "bias": 2.0}),
    ("LpPool", [X], 7, {"kernel_shape": [2, 3], "p": 1, "pads": [1, 0, 0, 2]}),
    ("LpPool", [X], 18, {"kernel_shape": [2, 2], "p": 3, "strides": [2, 2], "ceil_mode": 1}),
    ("DepthToSpace", [normal(1, 12, 2, 3)], 7, {"blocksize": 2}),
    ("GridSample", [X, normal(2, 3, 4, 2)], 16, {"mode": "bicubic", "padding_mode": "reflection"}),
]
# fmt: on


@pytest.mark.parametrize(("op", "inputs", "opset", "attributes"), FORMS)
def test_old_and_odd_forms_match_onnx_runtime(daemon, op, inputs, opset, attributes):
    check(daemon, node_model(op, inputs, opset, **attributes), {"in0": inputs[0].copy()})


def test_forms_that_onnx_runtime_lacks_or_rounds(daemon):
    def result(op, inputs, opset, **attributes):
        onnx_jobs.store(daemon, node_model(op, inputs, opset, **attributes))
        return onnx_jobs.run(daemon, {"in0": inputs[0].copy()})["out0"]

    x, (scale, bias) = torch.tensor(X), normal(2, 3)
    expected = functional.group_norm(
        x, 3, *(torch.tensor(each.repeat(2)) for each in (scale, bias))
    )
    found = result("GroupNormalization", [X, scale, bias], 18, num_groups=3)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    found = result("InstanceNormalization", [X[:1, :3, :1, :1], scale, bias], 7)
    np.testing.assert_array_equal(found.ravel(), bias)
    expected = functional.local_response_norm(x.flip(1), 4, 0.5).flip(1)
    np.testing.assert_allclose(result("LRN", [X], 13, size=4, alpha=0.5), expected, atol=1e-6)
    expected = functional.layer_norm(x, [7]).numpy() * normal(6, 1, 1) + normal(7)
    found = result("LayerNormalization", [X, normal(6, 1, 1), normal(7)], 17)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_unpooling_follows_the_indices_of_max_pool(daemon):
    window = "<kernel_shape = [2, 2], strides = [2, 2]>"
    body = f"p, i = MaxPool {window} (x) s = Shape(x) y = MaxUnpool {window} (p, i, s)"
    check(daemon, parsed("(float[n,6,h,w] x) => (float[n,6,h,w] y)", body), {"x": X})


class Norms(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.convolutions = nn.ModuleList(nn.Conv2d(32, 32, 3, padding=1) for _ in range(5))
        self.group, self.layer = nn.GroupNorm(4, 32), nn.LayerNorm(32)
        self.weight, self.bias = nn.Parameter(torch.ones(32)), nn.Parameter(torch.ones(32))
        for each in self.parameters():
            nn.init.normal_(each, std=0.1 if each.ndim > 1 else 1)

    def by_hand(self, x):
        mean = x.mean(1, keepdim=True)
        x = (x - mean) / torch.sqrt((x - mean).pow(2).mean(1, keepdim=True) + 1e-6)
        return self.weight[:, None, None] * x + self.bias[:, None, None]

    def by_rsqrt(self, x):
        x = x - x.mean(1, keepdim=True)
        return torch.rsqrt((x * x).mean(1, keepdim=True) + 1e-3) * x

    def forward(self, x):
        def last(x):
            return self.layer(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

        for convolution, norm in zip(
            self.convolutions, (self.group, last, self.by_hand, self.by_rsqrt)
        ):
            x = norm(convolution(x))
        return self.convolutions[-1](x)


def test_spelled_out_norms_run_as_one_step_each_with_no_copy(daemon):
    x, file = normal(2, 32, 6, 5), io.BytesIO()
    torch.onnx.export(
        Norms(), (torch.tensor(x),), file, dynamo=False, input_names=["x"], opset_version=13
    )
    check(daemon, file.getvalue(), {"x": x})
    reply = daemon.post("/v1/graph/onnx?profile=true", {"inputs": {"x": x.tolist()}})
    ran = [each["op"] for each in reply.json()["profile"] if each["op"] != "conv2d"]
    assert ran == ["group_norm", *["layer_norm"] * 3]
