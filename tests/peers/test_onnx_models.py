"""ONNX as exporters and converters write it, against ONNX Runtime."""

import io
import itertools
import random

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from support import onnx_jobs, wire
from support.onnx_jobs import check, parsed
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore")


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def exported(network, shape, **options):
    file = io.BytesIO()
    free = {"x": {axis: f"size{axis}" for axis in range(len(shape)) if axis != 1}}
    torch.onnx.export(
        network.eval(),
        (torch.zeros(shape),),
        file,
        dynamo=False,
        input_names=["x"],
        dynamic_axes=free,
        **options,
    )
    return file.getvalue()


class Reshaping(nn.Module):
    """Nearly every step takes its sizes from the shape of another's result."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(
            nn.ZeroPad2d((1, 2, 0, 1)),
            nn.Conv2d(3, 16, 3, 2),
            nn.ReLU6(),
            nn.Conv2d(16, 16, 3, padding=1, padding_mode="reflect"),
            nn.Conv2d(16, 16, 3, padding=1, padding_mode="replicate", groups=16),
        )
        self.norm, self.mix = nn.LayerNorm(16), nn.Linear(16, 48)
        self.up = nn.ConvTranspose2d(16, 4, 3, 2, 1, 1)

    def forward(self, x):
        y = self.stem(x)
        n, c, h, w = y.shape
        y = y.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)
        q, k, v = self.mix(self.norm(y.flatten(2).transpose(1, 2))).chunk(3, -1)
        y = ((q @ k.transpose(1, 2)).softmax(-1) @ v).transpose(1, 2).reshape(n, c, h, w)
        y = y + torch.arange(w).float() / w + torch.ones(h, 1)
        y = functional.interpolate(self.up(y), (x.shape[2], x.shape[3]), mode="bilinear")
        return y[:, :, ::2, 1:].flip(3).repeat(1, 2, 1, 1), y[:, -1].view(n, -1)


SIZES = [{"x": normal(1, 3, 12, 14)}, {"x": normal(3, 3, 21, 9)}]


@pytest.mark.parametrize("opset", [11, 13, 17, 20])
def test_torchscripts_exporter(daemon, opset):
    check(daemon, exported(Reshaping(), (2, 3, 16, 18), opset_version=opset), *SIZES)


def test_dynamos_exporter_with_its_external_data(daemon, tmp_path):
    free = {"x": {axis: torch.export.Dim.DYNAMIC for axis in (0, 2, 3)}}
    path = tmp_path / "net.onnx"
    sample = (torch.zeros(2, 3, 16, 18),)
    torch.onnx.export(Reshaping().eval(), sample, path, dynamic_shapes=free, verbose=False)
    alone = onnx_jobs.put(daemon, path.read_bytes())
    assert (alone.status, "net.onnx.data" in alone.json()["detail"]) == (422, True)
    parts = {"model": path.read_bytes(), "net.onnx.data": (tmp_path / "net.onnx.data").read_bytes()}
    assert daemon.request("PUT", "/v1/bundles/onnx", *wire.form(**parts)).status in (200, 201)
    for inputs in SIZES:
        onnx_jobs.compare(daemon, onnx_jobs.runtime(onnx.load(path)), inputs)


@pytest.mark.parametrize("keeps_float32_ports", [False, True])
def test_a_model_converted_to_float16(daemon, keeps_float32_ports):
    """The converter leaves its casts out of order."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = onnx.load_from_string(exported(Reshaping(), (2, 3, 16, 18)))
    model = convert_float_to_float16(model, keep_io_types=keeps_float32_ports)
    dtype = np.float32 if keeps_float32_ports else np.float16
    check(daemon, model, {"x": normal(2, 3, 12, 14, dtype=dtype)}, tolerance=1e-2)


def one_node(operator, x, constants=(), opset=19, outputs=("y",), **attributes):
    names = [f"c{slot}" if each is not None else "" for slot, each in enumerate(constants)]
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *names], outputs, **attributes)],
        "g",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(c), n) for c, n in zip(constants, names) if n],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def test_transposed_convolutions_with_every_kind_of_padding(daemon):
    x, weight = normal(2, 4, 5, 4), normal(4, 3, 3, 4)
    paddings = [{"auto_pad": word} for word in ("SAME_UPPER", "SAME_LOWER", "VALID")]
    paddings += [{"pads": [0, 2, 1, 0]}, {"output_shape": [10, 11]}]
    paddings += [{"output_shape": [10, 12], "auto_pad": "SAME_UPPER"}]
    for padding, extra in itertools.product(paddings, [[0, 0], [1, 2]]):
        options = {"strides": [2, 3], "output_padding": extra, "group": 2, **padding}
        check(daemon, one_node("ConvTranspose", x, [weight], **options), {"x": x})


def test_random_slices(daemon):
    dice, x = random.Random(0), normal(3, 1, 7, 6)
    bounds = [*range(-8, 9), 2**63 - 2, -(2**63)]
    for _ in range(150):
        axes = [axis - dice.choice([0, 4]) for axis in dice.sample(range(4), dice.randint(1, 3))]
        starts, ends = (dice.choices(bounds, k=len(axes)) for _ in range(2))
        steps = dice.choices([1, 1, 2, 3, -1, -2, 2**40], k=len(axes))
        check(daemon, one_node("Slice", x, [starts, ends, axes, steps]), {"x": x}, tolerance=0)


@pytest.mark.parametrize("x", [normal(2, 3, 4), np.arange(24).reshape(2, 3, 4) + 2**60])
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding_that_is_wider_than_its_axis_or_crops(daemon, mode, x):
    onnx_jobs.store(daemon, one_node("Pad", x, [[1, 7, -1, 0, 2, 9]], mode=mode))
    expected = np.pad(x[..., 1:], [(1, 0), (7, 2), (0, 9)], mode)
    np.testing.assert_array_equal(onnx_jobs.run(daemon, {"x": x})["y"], expected, strict=True)


@pytest.mark.parametrize("order", [0, 1])
def test_max_pools_indices_count_through_the_whole_tensor(daemon, order):
    x = normal(2, 3, 4, 5, 6)
    options = {"kernel_shape": [2, 2, 3], "storage_order": order, "outputs": ["y", "at"]}
    check(daemon, one_node("MaxPool", x, **options), {"x": x}, tolerance=0)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Slice", {"starts": [1, -3], "ends": [9, -1], "axes": [0, 3]}),
        ("Pad", {"pads": [0, 0, 1, 0, 0, 0, 2, 3], "value": 1.5}),
        ("Squeeze", {"axes": [1]}),
        ("Squeeze", {}),
        ("Unsqueeze", {"axes": [4, 0]}),
        ("Split", {"split": [1, 4], "axis": 3, "outputs": ["y", "z"]}),
        ("Dropout", {"ratio": 0.3}),
        ("AveragePool", {"kernel_shape": [2, 3], "pads": [1, 1, 0, 2]}),
    ],
)
def test_the_forms_of_opset_9(daemon, operator, attributes):
    x = normal(2, 1, 4, 5)
    check(daemon, one_node(operator, x, opset=9, **attributes), {"x": x})


def test_uint8_wraps(daemon):
    x = np.array([3, 200], np.uint8)
    check(daemon, one_node("Sub", x, [np.array([5, 1], np.uint8)]), {"x": x}, tolerance=0)


def test_an_infinity_stays_in_its_channel_of_a_batch_norm(daemon):
    x, ones = normal(2, 3), np.ones(3, np.float32)
    x[0, 1] = np.inf
    check(daemon, one_node("BatchNormalization", x, [ones * 2, ones, ones, ones]), {"x": x})


def test_outputs_that_are_inputs_constants_and_one_another(daemon):
    for name, dtype in [("float", np.float32), ("float16", np.float16)]:
        model = parsed(
            f"({name}[N,3] x) => ({name}[N,3] same, {name}[N,3] y, {name}[N,3] twin,"
            f" int64[2] sizes, {name}[2] stored, {name}[N,3] filled)",
            f"""same = Identity(x)
                y = Add(x, x)
                twin = Identity(y)
                sizes = Shape(y)
                filled = ConstantOfShape<value = {name}[1] {{0}}>(sizes)""",
            initializers={"stored": np.array([1, 2], dtype)},
        )
        check(daemon, model, *({"x": normal(n, 3, dtype=dtype)} for n in (2, 0, 5000)))


class Statistics(nn.Module):
    """Its export has ReduceProd, Sign, Trilu, And, LessOrEqual and GreaterOrEqual."""

    def forward(self, x):
        pooled = functional.lp_pool2d(x / x.std((2, 3), keepdim=True), 2, 2)
        inside = (pooled >= 1) & (pooled <= 3)
        return torch.where(inside, pooled.tril(1), pooled.prod(1, keepdim=True))


def test_operators_that_only_exporters_spell_out(daemon):
    model = exported(Statistics(), (2, 3, 6, 8))
    check(daemon, model, {"x": normal(2, 3, 6, 8)}, {"x": normal(1, 3, 10, 7)})


def test_nan_has_no_sign_and_no_order(daemon):
    signature = "(float[5] x) => (float[5] sign, bool[5] least)"
    onnx_jobs.store(daemon, parsed(signature, "sign = Sign(x) least = LessOrEqual(sign, x)"))
    found = onnx_jobs.run(daemon, {"x": np.float32([np.nan, -np.inf, -1e-30, 0, 1])})
    np.testing.assert_array_equal(found["sign"], [np.nan, -1, -1, 0, 1])
    assert found["least"].tolist() == [False, False, True, True, True]
