"""from_onnx, and what it stores, against ONNX Runtime."""

import io
import json

import convd
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support import wire
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def exported(network, shape, **options):
    """With its batch norms still in place, on statistics that matter, for any batch size."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            for tensor in (module.weight, module.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)
            for tensor in (module.bias, module.running_mean):
                nn.init.normal_(tensor, 0, 0.3)
    file = io.BytesIO()
    torch.onnx.export(
        network.eval(),
        (torch.zeros(shape),),
        file,
        dynamo=False,
        do_constant_folding=False,
        input_names=["image"],
        output_names=["scores"],
        dynamic_axes={"image": {0: "batch"}},
        **options,
    )
    return onnx.load_from_string(file.getvalue())


def assert_matches_onnx_runtime(client, name, model, shape):
    inputs = {"image": np.random.default_rng(0).standard_normal(shape, np.float32)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    actual = client.run_graph(name, inputs)
    for output, expected in zip(session.get_outputs(), session.run(None, inputs)):
        np.testing.assert_allclose(actual[output.name], expected, 0, 1e-4 * np.abs(expected).max())
    client.delete_bundle(name)


def parsed(signature, body):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 19]> g {signature} {{{body}}}'
    )


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_is_stored_as_one_ordinary_onnx_file(client, daemon, tmp_path, one_file):
    shape = 2, 3, 8, 8
    model = exported(nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU()), shape)
    model.doc_string = "kept"
    original = onnx.load_from_string(model.SerializeToString())
    options = {"all_tensors_to_one_file": one_file, "size_threshold": 0, "location": "weights"}
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, **options)
    convd.from_onnx(client, "external", tmp_path / "net.onnx")
    assert_matches_onnx_runtime(client, "external", original, shape)

    parts = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    config = {"outputs": {"scores": {"softmax": True}}}
    form = wire.form(model=parts.pop("net.onnx"), config=config, **parts)
    assert daemon.request("PUT", "/v1/bundles/external", *form).status == 201
    stored = onnx.load_from_string(client.download_bundle("external"))
    onnx.checker.check_model(stored, full_check=True)
    entry = stored.metadata_props.pop()
    assert (entry.key, json.loads(entry.value)) == ("convd_config", config)
    assert stored == original
    assert_matches_onnx_runtime(client, "external", stored, shape)


def test_batch_norms_wherever_they_stand(client):
    network = nn.Sequential(
        nn.BatchNorm2d(4),
        nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
        nn.BatchNorm2d(6),
        nn.ReLU(),
        nn.BatchNorm2d(6),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(6 * 25, 7, bias=False),
        nn.BatchNorm1d(7),
    )
    model = exported(network, (1, 4, 5, 5))
    convd.from_onnx(client, "norms", model)
    assert_matches_onnx_runtime(client, "norms", model, (3, 4, 5, 5))


def test_shapes_with_an_unknown_batch_and_outputs_that_are_copies(client):
    model = parsed(
        "(float[N,2,3,4] image) => (float[N,24] flat, float[N,2] mean, float[N,2] twin,"
        " float[N,2,3,4] same, float[N,2,3,4] less)",
        """target = Constant<value = int64[2] {0, -1}>()
           flat = Reshape(image, target)
           axes = Constant<value = int64[2] {-1, -2}>()
           mean = ReduceMean<keepdims = 0>(image, axes)
           twin = Identity(mean)
           same = Identity(image)
           half = Constant<value_float = 0.5>()
           less = Sub(image, half)""",
    )
    convd.from_onnx(client, "shapes", model)
    assert_matches_onnx_runtime(client, "shapes", model, (5, 2, 3, 4))


class Viewing(nn.Module):
    """Each view but the first takes its sizes from the result of the one before."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.mix = nn.Conv2d(2, 4, 3), nn.BatchNorm1d(36), nn.Linear(36, 4)

    def forward(self, image):
        x = self.conv(image)
        shift = self.mix(self.norm(x.view(x.size(0), -1)))
        x = x + shift.view(shift.size(0), shift.size(1), 1, 1)
        x = x.reshape(*x.shape[:2], -1)
        return x.flatten(0, 1).view(-1, x.size(2))


@pytest.mark.parametrize("operator_set", [9, 13, 17])
def test_views_whose_sizes_come_from_shapes(client, operator_set):
    model = exported(Viewing(), (1, 2, 5, 5), opset_version=operator_set)
    assert any(node.op_type == "Shape" for node in model.graph.node)
    convd.from_onnx(client, "views", model)
    assert_matches_onnx_runtime(client, "views", model, (3, 2, 5, 5))


def test_a_model_that_cannot_run_is_a_value_error(client):
    model = parsed(
        "(float[1,2,4,4] image) => (float[1,2,4,4] out)",
        """wave = Sin(image)
           kept = Relu(wave)
           again = Sin(kept)
           out = Hardmax(again)""",
    )
    with pytest.raises(ValueError, match=r"Hardmax \(1\), Sin \(2\)"):
        convd.from_onnx(client, "refused", model)
    with pytest.raises(convd.RequestError, match="404"):
        client.get_bundle("refused")
