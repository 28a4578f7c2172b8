"""The benchmark layers as jobs, and the promises that only jobs of that size put to the test."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from gpu.comparison import differs
from support import graphs, wire
from support.daemon import ROOT

CLIENTS = 4


@dataclass
class LayerJob:
    layer: dict
    op: str
    tensors: dict
    params: dict

    def body(self, **params):
        return wire.pack(self.tensors, self.params | params)

    def results(self, daemon, tensors, **params):
        return daemon.run(self.op, tensors, **self.params, **params)


def layer_jobs(daemon, pattern):
    """Forward and backward, for each layer whose name matches."""
    for layer in json.loads((ROOT / "tests/bench/layers.json").read_text()):
        if not re.search(pattern, layer["name"]):
            continue
        random = np.random.default_rng(0)
        names = [name for name in ("input", "weight") if name in layer]
        tensors = {name: random.standard_normal(layer[name], np.float32) for name in names}
        forward = LayerJob(layer, layer["op"], tensors, layer["params"])
        yield forward
        shape = forward.results(daemon, tensors)["output"].shape
        gradient = {"grad_output": random.standard_normal(shape, np.float32)}
        wanted = {"outputs": [f"grad_{name}" for name in names]}
        yield LayerJob(layer, f"{forward.op}_backward", tensors | gradient, forward.params | wanted)


def agrees_with_cpu(daemon, job, tensors, exactly=False):
    """Only the CPU has these two algorithms."""
    algorithm = "gemm" if "weight" in tensors else "reference"
    expected = job.results(daemon, tensors, algorithm=algorithm, dtype="float64")
    same = np.array_equal if exactly else lambda *pair: not differs(*pair)
    return all(
        same(actual, expected[name].astype(np.float32))
        for name, actual in job.results(daemon, tensors).items()
    )


def repeats_under_load(daemon, job):
    body = job.body()
    paths = [f"/v1/ops/{job.op}?stream={stream}" for stream in ("true", "false") * CLIENTS]
    with ThreadPoolExecutor(CLIENTS) as threads:
        replies = threads.map(lambda path: daemon.post(path, body, graphs.BINARY), paths)
        answers = {(reply.status, reply.body) for reply in replies}
    return [status for status, _ in answers] == [200]


def with_nan(tensors):
    name = "grad_output" if "grad_output" in tensors else "input"
    spoiled = tensors[name].copy()
    spoiled.flat[spoiled.size // 3] = np.nan
    return tensors | {name: spoiled}


def keeps_local_bounds(daemon, job, tensors):
    """The sum of a result's products' magnitudes is at most its M times its W, so this bound is
    the stricter."""
    wide = {"algorithm": "gemm", "dtype": "float64"}
    expected = job.results(daemon, tensors, **wide)
    sizes = job.results(daemon, {name: np.abs(each) for name, each in tensors.items()}, **wide)
    return all(
        (np.abs(actual - expected[name]) <= 1e-4 * sizes[name]).all()
        for name, actual in job.results(daemon, tensors).items()
    )


def awkward_data(tensors):
    name = "grad_output" if "grad_output" in tensors else "input"
    spiked, silent = tensors[name].copy(), tensors[name].copy()
    spiked.flat[spiked.size // 3] = 1e20
    silent[..., : silent.shape[-1] // 2] = 0
    yield "flat", {name: np.full_like(values, 0.1) for name, values in tensors.items()}
    yield "spiked", tensors | {name: spiked}
    yield "half-silent", tensors | {name: silent}


def broken_promises(daemon, job):
    positive = {name: np.abs(values) for name, values in job.tensors.items()}
    integers = {name: values.round() for name, values in job.tensors.items()}
    kept = {
        "the error bound": agrees_with_cpu(daemon, job, job.tensors),
        "the error bound on positive data": agrees_with_cpu(daemon, job, positive),
        "a NaN that stays local": agrees_with_cpu(daemon, job, with_nan(job.tensors)),
        "exact integers": agrees_with_cpu(daemon, job, integers, exactly=True),
        "the same bytes under load": repeats_under_load(daemon, job),
    }
    for kind, tensors in awkward_data(job.tensors) if "weight" in job.tensors else ():
        kept[f"the local bounds on {kind} data"] = keeps_local_bounds(daemon, job, tensors)
    return [f"{job.layer['name']}, {job.op}: {what}" for what, held in kept.items() if not held]
