"""Whole networks as graphs, against PyTorch."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image
from support import graphs
from support.daemon import ROOT
from support.graphs import step
from torch.nn import functional

EXAMPLE = ROOT / "clients/python/examples/resnet18.py"


def assert_close(actual, expected, tolerance):
    expected = expected.detach().numpy()
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def test_resnet18_gives_pytorchs_logits(client, record_property):
    example = runpy.run_path(str(EXAMPLE))
    network = example["load"](example["DEFAULT_MODEL"])
    example["store"](client, "resnet18", network)
    photos = [skimage.data.chelsea(), skimage.data.coffee(), skimage.data.astronaut()]
    images = np.concatenate([example["prepare"](Image.fromarray(p), network) for p in photos])
    with torch.inference_mode():
        expected = network(torch.from_numpy(images))
    for count in (1, 3):
        logits = client.run_graph("resnet18", {"image": images[:count]})["logits"]
        assert_close(logits, expected[:count], 1e-4)
    record_property("ResNet-18's largest logit error", np.abs(logits - expected.numpy()).max())
    client.delete_bundle("resnet18")


def test_the_example_sees_a_cat(start_daemon, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "clients/python/src"))
    command = [sys.executable, EXAMPLE, "--url", start_daemon().url]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert any(word in lines.splitlines()[0] for word in ("cat", "tabby"))


def conv(source, layer, target, **params):
    inputs = {"input": source, "weight": f"w{layer}", "bias": f"b{layer}"}
    return step("conv2d", inputs, target, **params)


def conv_backward(gradient, source, layer, **params):
    inputs = {"grad_output": gradient, "input": source, "weight": f"w{layer}"}
    outputs = {"grad_input": f"d{source}", "grad_weight": f"dw{layer}", "grad_bias": f"db{layer}"}
    return step("conv2d_backward", inputs, outputs, **params)


def backward(op, gradient, source, **params):
    inputs = {"grad_output": gradient, "input": source}
    return step(f"{op}_backward", inputs, {"grad_input": f"d{source}"}, **params)


# The loss is half the squared distance from "target", so its gradient is their difference.
TRAINING_STEP = [
    conv("x", 1, "a", padding=1),
    step("relu", "a", "b"),
    step("max_pool2d", "b", "c", kernel_size=2),
    conv("c", 2, "e", stride=2),
    step("relu", "e", "f"),
    step("adaptive_avg_pool2d", "f", "g", output_size=2),
    step("reshape", "g", "flat", shape=[4, -1]),
    step("gemm", {"a": "flat", "b": "w3"}, "y", trans_b=True),
    step("add", {"input": "y", "other": "target"}, "dy", alpha=-1),
    step("gemm", {"a": "dy", "b": "flat"}, "dw3", trans_a=True),
    step("gemm", {"a": "dy", "b": "w3"}, "dflat"),
    step("reshape", "dflat", "dg", shape=[4, -1, 2, 2]),
    backward("adaptive_avg_pool2d", "dg", "f", output_size=2),
    backward("relu", "df", "f") | {"outputs": {"grad_input": "de"}},
    conv_backward("de", "c", 2, stride=2),
    backward("max_pool2d", "dc", "b", kernel_size=2),
    backward("relu", "db", "a"),
    conv_backward("da", "x", 1, padding=1),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-12)])
def test_one_request_gives_autograds_gradients(daemon, dtype, tolerance):
    torch.manual_seed(0)
    shapes = {"x": (4, 3, 22, 22), "w1": (16, 3, 3, 3), "b1": (16,), "w2": (24, 16, 3, 3)}
    shapes |= {"b2": (24,), "w3": (10, 96), "target": (4, 10)}
    t = {name: torch.randn(size, dtype=dtype, requires_grad=True) for name, size in shapes.items()}
    hidden = functional.max_pool2d(functional.conv2d(t["x"], t["w1"], t["b1"], padding=1).relu(), 2)
    hidden = functional.conv2d(hidden, t["w2"], t["b2"], stride=2).relu()
    y = functional.adaptive_avg_pool2d(hidden, 2).flatten(1) @ t["w3"].T
    ((y - t["target"]).square().sum() / 2).backward()

    expected = {"y": y} | {f"d{name}": t[name].grad for name in shapes if name != "target"}
    arrays = {name: tensor.detach().numpy() for name, tensor in t.items()}
    outputs = graphs.run(daemon, arrays, TRAINING_STEP, list(expected))
    for name, tensor in expected.items():
        assert_close(outputs[name], tensor, tolerance)
