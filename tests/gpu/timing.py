"""The benchmark layers on a GPU, beside PyTorch if it has one. Both count the copies to and from
the host, use only deterministic algorithms, and keep float32's precision."""

import json
import re
import time
from statistics import geometric_mean

import numpy as np
from support import graphs, wire
from support.daemon import ROOT

ROUNDS = 5


def load_torch():
    try:
        import torch
    except ImportError:
        return None
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    return torch if torch.cuda.is_available() else None


def convd_seconds(daemon, op, body):
    reply = daemon.post(f"/v1/ops/{op}?stream=false", body, graphs.BINARY)
    assert reply.status == 200, reply.body
    return float(re.search(r"compute;dur=([\d.]+)", reply.headers["Server-Timing"])[1]) / 1000


def torch_seconds(torch, device, layer, tensors):
    """For gradients, the forward pass that autograd needs is left out of the time."""
    start = time.perf_counter()
    given = {name: torch.from_numpy(values).to(device) for name, values in tensors.items()}
    gradient = given.pop("grad_output", None)
    arguments = [each.requires_grad_(gradient is not None) for each in given.values()]
    torch.cuda.synchronize(device)
    uploaded = time.perf_counter()
    results = [getattr(torch.nn.functional, layer["op"])(*arguments, **layer["params"])]
    if gradient is not None:
        torch.cuda.synchronize(device)
        start += time.perf_counter() - uploaded
        results = torch.autograd.grad(results, arguments, gradient)
    for result in results:
        result.cpu()
    return time.perf_counter() - start


def passes_of(daemon, layer):
    random = np.random.default_rng(0)
    names = [name for name in ("input", "weight") if name in layer]
    tensors = {name: random.standard_normal(layer[name], np.float32) for name in names}
    yield layer["op"], tensors, layer["params"]
    output = daemon.run(layer["op"], tensors, **layer["params"])["output"]
    tensors["grad_output"] = random.standard_normal(output.shape, np.float32)
    wanted = {"outputs": [f"grad_{name}" for name in names]}
    yield f"{layer['op']}_backward", tensors, layer["params"] | wanted


def print_table(daemon, device, pattern):
    torch, dense_ratios = load_torch(), []
    print(torch.cuda.get_device_name(device) if torch else "PyTorch has no GPU here.")
    print("| Layer | Op | Device | convd, ms | PyTorch, ms |\n" + "|---" * 5 + "|")
    for layer in json.loads((ROOT / "tests/bench/layers.json").read_text()):
        for op, tensors, params in (
            passes_of(daemon, layer) if re.search(pattern, layer["name"]) else []
        ):
            body = wire.pack(tensors, params)
            place = daemon.post(f"/v1/plan/{op}", body, graphs.BINARY).json()["device"]
            ours = theirs = float("inf")
            for _ in range(ROUNDS):
                ours = min(ours, convd_seconds(daemon, op, body))
                if torch:
                    theirs = min(theirs, torch_seconds(torch, device, layer, tensors))
            peer = f"{theirs * 1e3:.2f}" if torch else ""
            print(f"| {layer['name']} | {op} | {place} | {ours * 1e3:.2f} | {peer} |")
            if torch and layer["class"] == "dense":
                dense_ratios.append(theirs / ours)
    if dense_ratios:
        print(f"Dense layers: {geometric_mean(dense_ratios):.2f}x PyTorch's speed.")
