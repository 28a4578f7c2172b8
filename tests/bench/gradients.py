"""A loss and all its gradients: convd over HTTP, against PyTorch in this process."""

import argparse
import copy
import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

import convd
import numpy as np
import torch
from bench import engines
from bench.contenders import race, timed
from bench.report import describe_machine, milliseconds, print_head, print_row
from support.daemon import Daemon
from support.models import MODELS, export_with_names

BATCHES = {"ResNet-18": 8, "ResNet-50": 8, "MobileNetV2": 8, "U-Net": 2}
LAYOUTS = torch.contiguous_format, torch.channels_last
MEMORY_STEPS = 3


class Problem:
    """A network with its batch norms folded, a batch, and a class for each item or pixel."""

    def __init__(self, name):
        self.network = engines.fold_batch_norms(MODELS[name].network())
        self.x = MODELS[name].input(BATCHES[name])
        with torch.no_grad():
            batch, classes, *size = self.network(torch.from_numpy(self.x)).shape
        self.target = np.random.default_rng(0).integers(classes, size=(batch, *size))
        self.file = export_with_names(self.network, self.x)

    def convd_step(self, daemon):
        assert daemon.request("PUT", "/v1/bundles/network", self.file).status in (200, 201)
        client, inputs = convd.Client(daemon.url), {"x": self.x, "target": self.target}
        return lambda: client.run_graph("network", inputs, loss="cross_entropy", gradients="x,*")


def torch_step(network, x, target, layout):
    """The network and the input are in their memory format when the clock starts."""
    network = network.to(memory_format=layout).requires_grad_()
    batch = torch.from_numpy(x).contiguous(memory_format=layout).requires_grad_()
    leaves = {"x": batch} | dict(network.named_parameters())

    def step():
        loss = torch.nn.functional.cross_entropy(network(batch), torch.from_numpy(target))
        gradients = torch.autograd.grad(loss, list(leaves.values()))
        return {"loss": loss} | {f"grad_{k}": v for k, v in zip(leaves, gradients, strict=True)}

    return step


def check(found, expected):
    """Rounding puts a few values on the other side of a ReLU, so this compares norms."""
    for name, tensor in expected.items():
        array = tensor.detach().numpy()
        error = np.linalg.norm(found[name] - array) / np.linalg.norm(array)
        assert error < 3e-2, f"{name} is off by {error}"


def best_times(problem, options):
    steps = {
        layout: torch_step(copy.deepcopy(problem.network), problem.x, problem.target, layout)
        for layout in LAYOUTS
    }
    with Daemon("--threads", options.threads, "--isa", options.isa) as daemon:
        steps["convd"] = problem.convd_step(daemon)
        check(steps["convd"](), steps[LAYOUTS[0]]())
        return race({name: timed(step) for name, step in steps.items()}, options.rounds)


def status_mb(process, field):
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def memory_of(process, prepare):
    """The process's peak while it takes steps, and how far that is above where it began."""
    idle = status_mb(process, "VmRSS")
    step = prepare()
    Path(f"/proc/{process}/clear_refs").write_text("5")  # This resets the peak.
    for _ in range(MEMORY_STEPS):
        step()
    peak = status_mb(process, "VmHWM")
    return peak, peak - idle


def torch_memory(path, layout, threads):
    torch.set_num_threads(threads)
    return memory_of(
        "self", lambda: torch_step(*torch.load(path, weights_only=False), LAYOUTS[layout])
    )


def memories(problem, layout, options):
    """Each in a new process, and PyTorch with the allocator's defaults, which keep less."""
    with Daemon("--threads", options.threads, "--isa", options.isa) as daemon:
        ours = memory_of(daemon.process.pid, lambda: problem.convd_step(daemon))
    plain = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    with (
        tempfile.NamedTemporaryFile() as file,
        mock.patch.dict(os.environ, plain, clear=True),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        torch.save((problem.network, problem.x, problem.target), file.name)
        return ours, pool.submit(
            torch_memory, file.name, LAYOUTS.index(layout), options.threads
        ).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that networks' names must match")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--isa", default="auto", help="caps convd alone")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with Daemon("--threads", options.threads, "--isa", options.isa) as daemon:
        print(describe_machine(daemon), f"PyTorch {torch.__version__}.")
    times = "convd", "PyTorch, NCHW", "PyTorch, channels last", "Speed"
    title = "A loss and all gradients: best times in ms, and peak MB (above idle)"
    print_head(title, "Network", "Batch", *times, "convd's peak", "PyTorch's peak")
    ratios = []
    for name in (name for name in BATCHES if re.search(options.only, name)):
        problem = Problem(name)
        best = best_times(problem, options)
        faster = min(LAYOUTS, key=best.get)
        ratios.append(best[faster] / best["convd"])
        peaks = (f"{peak:.0f} ({rise:.0f})" for peak, rise in memories(problem, faster, options))
        times = (milliseconds(best[each]) for each in ("convd", *LAYOUTS))
        print_row(name, BATCHES[name], *times, f"{ratios[-1]:.2f}x", *peaks)
    print_row("Geometric mean", *[""] * 4, f"**{geometric_mean(ratios):.2f}x**", "", "")


if __name__ == "__main__":
    main()
