"""Whole networks: convd over HTTP, against the fastest engine in this process."""

import argparse
import os
import re
import time
from pathlib import Path
from statistics import geometric_mean

import convd
import numpy as np
import openvino
import torch
from bench import chart, engines, load
from bench.contenders import race, timed
from bench.report import describe_machine, milliseconds, print_head, print_row
from support import wire
from support.daemon import Daemon
from support.models import HELD_OUT_MODELS, MODELS

TABLES = {"networks": MODELS, "held-out": HELD_OUT_MODELS}
PEERS = ("ONNX Runtime", "OpenVINO", "PyTorch")
CLIENTS, TURN_SECONDS = 8, 1.5


class Stored:
    """A model that the daemon has, as the same file that the peers get."""

    def __init__(self, daemon, model, batch):
        self.model, self.x = model, model.input(batch)
        self.file = engines.with_fixed_input(model.onnx(batch), self.x.shape)
        reply = daemon.request("PUT", "/v1/bundles/network", self.file)
        assert reply.status in (200, 201), reply.body
        (self.input_name,) = daemon.get(load.MODEL).json()["inputs"]

    def caller(self, daemon):
        return load.Caller(daemon, load.MODEL, wire.pack({self.input_name: self.x}))


def best_times(client, stored, options):
    x, feed = stored.x, {stored.input_name: stored.x}
    runners = {
        "convd": lambda: next(iter(client.run_graph("network", feed).values())),
        "ONNX Runtime": engines.onnx_runtime_runner(stored.file, x, options.threads),
        "OpenVINO": engines.openvino_runner(stored.file, x, options.threads),
    }
    in_torch = engines.torch_runners(stored.model.network(), x) if stored.model.make else {}
    expected = runners["ONNX Runtime"]()
    for name, runner in (runners | in_torch).items():
        error = np.abs(runner() - expected).max() / np.abs(expected).max()
        assert error < 1e-3, f"{name} is off by {error}"
    best = race({name: timed(run) for name, run in (runners | in_torch).items()}, options.rounds)
    best["PyTorch"] = min((best.pop(name) for name in in_torch), default=np.inf)
    return best


def chosen(table, options):
    return {name: model for name, model in TABLES[table].items() if re.search(options.only, name)}


def latencies(daemon, table, options):
    ratios = {}
    print_head(f"Best times in ms: {table}", "Network", "Batch", "convd", *PEERS, "Speed")
    with convd.Client(daemon.url) as client:
        for name, model in chosen(table, options).items():
            for batch in options.batches:
                best = best_times(client, Stored(daemon, model, batch), options)
                ratio = min(best[peer] for peer in PEERS) / best["convd"]
                ratios.setdefault(name, {})[f"batch {batch}"] = ratio
                times = (milliseconds(best[each]).replace("inf", "") for each in ("convd", *PEERS))
                print_row(name, batch, *times, f"{ratio:.2f}x")
    for batch in options.batches if ratios else ():
        mean = geometric_mean(row[f"batch {batch}"] for row in ratios.values())
        print_row("Geometric mean", batch, *[""] * 4, f"**{mean:.2f}x**")
    return ratios


def convd_rate(call):
    with load.closed_loop(call, CLIENTS) as outcomes:
        time.sleep(TURN_SECONDS)
    return len(outcomes) / (outcomes[-1].ended - min(x.ended - x.seconds for x in outcomes))


def openvino_rate(compiled, x):
    queue = openvino.AsyncInferQueue(compiled, CLIENTS)
    began, count = time.perf_counter(), 0
    while time.perf_counter() < began + TURN_SECONDS:
        queue.start_async([x], share_inputs=True)
        count += 1
    queue.wait_all()
    return count / (time.perf_counter() - began)


def throughputs(daemon, options):
    ratios = []
    print_head(f"Items a second from {CLIENTS} clients", "Network", "convd", "OpenVINO", "Speed")
    for name, model in chosen("networks", options).items():
        stored = Stored(daemon, model, 1)
        call = stored.caller(daemon)
        compiled = engines.openvino_compile(stored.file, options.threads, "THROUGHPUT")
        turns = [(convd_rate(call), openvino_rate(compiled, stored.x)) for _ in range(3)]
        ours, theirs = np.max(turns, 0)
        ratios.append(ours / theirs)
        print_row(name, f"{ours:.1f}", f"{theirs:.1f}", f"{ratios[-1]:.2f}x")
    print_row("Geometric mean", "", "", f"**{geometric_mean(ratios):.2f}x**")


def overhead(daemon):
    call = Stored(daemon, MODELS["MobileNetV2"], 1).caller(daemon)
    outside = [each.seconds - each.timing["compute"] for each in (call() for _ in range(500))]
    median = milliseconds(np.median(outside))
    print(f"\nA request of {len(call.body) // 1000} KB spends {median} ms outside `compute`.")


def main():
    parts = [*TABLES, "throughput", "overhead"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", default="", help="a pattern that networks' names must match")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--isa", default="auto", help="caps convd alone")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--chart", type=Path, help="where to draw the times")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with Daemon("--threads", options.threads, "--isa", options.isa) as daemon:
        print(machine := describe_machine(daemon), engines.VERSIONS)
        ratios = {}
        for table in (x for x in TABLES if x in options.parts):
            ratios |= latencies(daemon, table, options)
        if options.chart:
            title = f"Speed over HTTP against the fastest engine in-process. {machine}"
            options.chart.write_text(chart.draw(ratios, title))
        if "throughput" in options.parts:
            throughputs(daemon, options)
        if "overhead" in options.parts:
            overhead(daemon)


if __name__ == "__main__":
    main()
