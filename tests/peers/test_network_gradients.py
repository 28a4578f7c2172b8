"""The benchmark's networks, as ONNX files with their batch norms, against autograd."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from support.commands import output_of
from support.daemon import ROOT
from support.models import MODELS, export_with_names

SMALL_SIZES = {1: (4,), 2: (64, 32), 3: (2, 16, 16)}


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.make])
def test_a_network_has_autograds_gradients(client, name):
    model = replace(MODELS[name], size=SMALL_SIZES[len(MODELS[name].size)])
    network, x = model.network(), model.input(2)
    with torch.no_grad():  # The exporter would store equal tensors as one.
        for parameter in network.parameters():
            parameter += 1e-3 * parameter.abs().mean().clamp(1e-3) * torch.randn_like(parameter)
    client.put_bundle("network", export_with_names(network, x))

    leaves = {"x": torch.from_numpy(x).double().requires_grad_()}
    y = network.double()(leaves["x"])
    leaves |= network.named_parameters()
    weight = torch.randn_like(y)
    gradients = torch.autograd.grad(y, list(leaves.values()), weight)

    # In float32, rounding puts a few values on the other side of a ReLU.
    for dtype, tolerance in (("float64", 1e-4), ("float32", 5e-2)):
        inputs = {"x": x, "grad_y": weight.numpy()}
        found = client.run_graph("network", inputs, gradients="x,*", dtype=dtype)
        for leaf, expected in zip(leaves, gradients, strict=True):
            gradient = found[f"grad_{leaf}"]
            assert gradient.dtype == dtype
            assert np.linalg.norm(gradient - expected.numpy()) <= tolerance * expected.norm(), leaf
        assert not any("running_" in name for name in found)
    client.delete_bundle("network")


def test_the_text_detector_has_the_slopes_of_its_own_output(client):
    """It comes only as a file, which PyTorch can't read."""
    model, rng = MODELS["Text detector"], np.random.default_rng(0)
    client.put_bundle("text", model.onnx())
    described = client.describe_model("text")
    (input,), (output,) = described["inputs"], described["outputs"]
    x = model.input(1, (64, 64)).astype(np.float64)
    weight = rng.standard_normal((1, 1, 64, 64))
    found = client.run_graph(
        "text", {input: x, f"grad_{output}": weight}, gradients=[input, "*"], dtype="float64"
    )
    stored = {
        name: value for name, value in client.get_bundle("text").items() if f"grad_{name}" in found
    }
    assert len(stored) > 100
    for tensors in ({input: x}, stored):
        moves = {name: 1e-8 * rng.standard_normal(value.shape) for name, value in tensors.items()}
        after, before = (
            client.run_graph(
                "text",
                {input: x} | {k: tensors[k] + sign * moves[k] for k in moves},
                dtype="float64",
            )[output]
            for sign in (1, -1)
        )
        slope = sum((found[f"grad_{name}"] * move).sum() for name, move in moves.items())
        assert slope / (((after - before) * weight).sum() / 2) == pytest.approx(1, abs=1e-4)
    client.delete_bundle("text")


def test_the_saliency_example_marks_the_cats_face(start_daemon, tmp_path):
    example, picture = ROOT / "clients/python/examples/saliency.py", tmp_path / "saliency.png"
    environment = {"PYTHONPATH": str(ROOT / "clients/python/src"), "CONVD_URL": start_daemon().url}
    output_of(sys.executable, example, "--output", picture, env=environment)
    saliency = np.asarray(Image.open(picture), float)
    assert saliency.shape == (224, 224)
    assert saliency[56:168, 56:168].mean() > 1.3 * saliency.mean()


def test_the_javascript_example_learns(start_daemon):
    printed = output_of(
        "node", ROOT / "clients/js/examples/train.js", env={"CONVD_URL": start_daemon().url}
    )
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", printed)]
    assert losses[0] > 1 and losses[-1] < 0.1
    assert float(re.search(r"([\d.]+)% right", printed)[1]) > 95
