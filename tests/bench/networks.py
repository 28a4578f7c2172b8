"""Pretrained networks: convd over HTTP, against PyTorch and ONNX Runtime in this process."""

import argparse
import copy
import io
import os
import runpy
import warnings

import convd
import numpy as np
import onnxruntime
import torch
from bench.contenders import race, timed
from support.daemon import ROOT, Daemon
from torch.fx.experimental.optimization import fuse

EXAMPLE = runpy.run_path(str(ROOT / "clients/python/examples/resnet18.py"))
NETWORKS = {"ResNet-18": "timm/resnet18.a1_in1k", "ResNet-50": "timm/resnet50.a1_in1k"}
TARGETS = {("ResNet-18", 4): 1.5}


def torch_runner(folded, images, memory_format):
    """The input is already in the network's memory format when the clock starts."""
    network = copy.deepcopy(folded).to(memory_format=memory_format)
    batch = torch.from_numpy(images).contiguous(memory_format=memory_format)
    return torch.inference_mode()(lambda: network(batch).numpy())


def onnx_runner(folded, images, threads):
    exported = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            folded, torch.from_numpy(images), exported, input_names=["x"], dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(exported.getvalue(), options)
    return lambda: session.run(None, {"x": images})[0]


def measure(client, folded, batch, options):
    images = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
    runners = {
        "convd": lambda: client.run_graph("network", {"image": images})["logits"],
        "channels first": torch_runner(folded, images, torch.contiguous_format),
        "channels last": torch_runner(folded, images, torch.channels_last),
        "ONNX Runtime": onnx_runner(folded, images, options.threads),
    }
    expected = runners["channels first"]()
    for name, runner in runners.items():
        error = np.abs(runner() - expected).max() / np.abs(expected).max()
        assert error < 1e-3, f"{name} is off by {error}"
    best = race({name: timed(runner) for name, runner in runners.items()}, options.rounds)
    return best["convd"], min(best["channels first"], best["channels last"]), best["ONNX Runtime"]


def table_row(name, batch, seconds):
    speed, target = min(seconds[1:]) / seconds[0], TARGETS.get((name, batch))
    verdict = f"{target}x: {'met' if speed >= target else 'missed'}" if target else ""
    cells = [name, batch, *(f"{each * 1000:.1f}" for each in seconds), f"{speed:.2f}x", verdict]
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--batches", nargs="+", type=int, default=[4, 1])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    print(f"Best times in ms, float32, 224x224, {options.threads} threads.\n")
    print("| Network | Batch | convd over HTTP | PyTorch | ONNX Runtime | Speed | Target |")
    print("|---|--:|--:|--:|--:|--:|---|")
    with Daemon("--threads", options.threads) as daemon, convd.Client(daemon.url) as client:
        for name in options.networks:
            network = EXAMPLE["load"](NETWORKS[name])
            EXAMPLE["store"](client, "network", network)
            folded = fuse(network).eval()
            for batch in options.batches:
                print(table_row(name, batch, measure(client, folded, batch, options)), flush=True)


if __name__ == "__main__":
    main()
