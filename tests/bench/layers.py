"""Single layers against the fastest peer, as Markdown tables. `make bench` runs it."""

import argparse
import dataclasses
import math
import os
import re
import subprocess
from statistics import geometric_mean

import numpy as np
import scipy
import torch
from bench.contenders import (
    ConvdJob,
    check_against_torch,
    load_layers,
    peers,
    race,
    timed,
    torch_backward,
    torch_forward,
)
from bench.engines import VERSIONS
from bench.report import describe_machine, milliseconds, print_head, print_row
from support.daemon import BUILD, Daemon

DIRECTIONS = ("forward", "backward")
TABLES = {
    "layers": ("Benchmark layers", "layers.json"),
    "other": ("Other layers", "other-layers.json"),
    "held-out": ("Held-out layers", "held-out-layers.json"),
    "weak": ("Where convd is slower", "weak-layers.json"),
}
MOST_UNFOLDED_BYTES = 1 << 30


def unfolded_bytes(layer):
    """About what PyTorch allocates for a float64 convolution, whose input it unfolds whole."""
    return layer.tensors["input"].nbytes * math.prod(layer.weight[2:]) if layer.weight else 0


class Bench:
    def __init__(self, daemon, options):
        self.daemon, self.options = daemon, options
        info = daemon.get("/v1/info").json()
        self.isa, self.threads = info["isa"], options.threads
        peaks = subprocess.check_output([BUILD / "tests/bench/peak", self.isa, str(self.threads)])
        self.peak_gflops, self.peak_gbps = map(float, peaks.split())

    def describe_machine(self):
        peaks = f"Measured peaks: {self.peak_gflops:.0f} GFLOP/s and {self.peak_gbps:.0f} GB/s."
        print(describe_machine(self.daemon), peaks, VERSIONS, f"SciPy {scipy.__version__}.")

    def layers(self, table="layers"):
        return [x for x in load_layers(TABLES[table][1]) if re.search(self.options.only, x.name)]

    def rate(self, job, seconds):
        """Against whichever peak the job is nearer to. Transforms can pass the FMA peak."""
        gflops, gbps = job.plan["flops"] / seconds / 1e9, job.bytes_moved / seconds / 1e9
        if gflops / self.peak_gflops > gbps / self.peak_gbps:
            return f"{gflops:.0f} GFLOP/s ({gflops / self.peak_gflops:.0%})"
        return f"{gbps:.0f} GB/s ({gbps / self.peak_gbps:.0%})"

    def race_row(self, layer, direction):
        job = ConvdJob(self.daemon, layer, direction)
        check_against_torch(job, layer, direction)
        best = race({"convd": job, **peers(layer, direction, self.threads)}, self.options.rounds)
        ours, peer = best.pop("convd"), min(best, key=best.get)
        print_row(
            *(layer.name, direction, job.plan["algorithm"], milliseconds(ours)),
            *(
                self.rate(job, ours),
                peer,
                milliseconds(best[peer]),
                f"**{best[peer] / ours:.2f}x**",
            ),
        )
        return best[peer] / ours, best["PyTorch"] / ours

    def against_peers(self, table):
        columns = "Algorithm", "ms", "Rate (of peak)", "Fastest peer", "Its ms", "Ratio"
        print_head(TABLES[table][0], "Layer", "Pass", *columns)
        results = {}
        for layer in self.layers(table):
            layer.fill()
            for direction in DIRECTIONS:
                results[layer.kind, layer.name, direction] = self.race_row(layer, direction)
            layer.tensors.clear()
        print_head(
            "Geometric means", "Layers", *DIRECTIONS, "both", "both, to PyTorch", "Worst row"
        )
        for kind in sorted({key[0] for key in results}):
            rows = {key: ratios for key, ratios in results.items() if key[0] == kind}
            figures = [
                geometric_mean(ratios[0] for key, ratios in rows.items() if key[2] in wanted)
                for wanted in (["forward"], ["backward"], DIRECTIONS)
            ]
            figures += [geometric_mean(r[1] for r in rows.values()), min(rows.values())[0]]
            print_row(kind, *(f"{figure:.2f}x" for figure in figures))

    def speed_of(self, variant, usual):
        best = race({"variant": variant, "usual": usual}, self.options.rounds)
        return best["usual"] / best["variant"]

    def layout_ratios(self):
        ratios = {}
        for layer in self.layers() + self.layers("other"):
            layer.fill()
            for direction in DIRECTIONS:
                jobs = (ConvdJob(self.daemon, layer, direction, last) for last in (True, False))
                ratios[f"{layer.name}, {direction}"] = self.speed_of(*jobs)
            layer.tensors.clear()
        return ratios

    def dtype_ratios(self):
        """float16 against convd's own float32, and float64 against PyTorch's."""
        halved, doubled = {}, {}
        for layer in self.layers():
            narrow, wide = layer.fill(), dataclasses.replace(layer).fill(np.float64)
            half = dataclasses.replace(layer, tensors=dict(narrow.tensors))
            for name in half.tensors.keys() - {"indices"}:
                half.tensors[name] = half.tensors[name].astype(np.float16)
            for direction, in_torch in zip(DIRECTIONS, (torch_forward, torch_backward)):
                row = f"{layer.name}, {direction}"
                jobs = (ConvdJob(self.daemon, x, direction) for x in (half, narrow))
                halved[row] = self.speed_of(*jobs)
                if unfolded_bytes(wide) <= MOST_UNFOLDED_BYTES:
                    jobs = {"convd": ConvdJob(self.daemon, wide, direction)}
                    best = race(jobs | {"PyTorch": timed(in_torch(wide))}, 3)
                    doubled[row] = best["PyTorch"] / best["convd"]
            layer.tensors.clear()
        return halved, doubled

    def variants(self):
        last, (halved, doubled) = self.layout_ratios(), self.dtype_ratios()
        print_head("Layouts and dtypes", "Speed of", "Geometric mean", "Worst row", "Best row")
        titles = "channels last to channels first", "float16 to float32", "float64 to PyTorch's"
        for title, ratios in zip(titles, (last, halved, doubled), strict=True):
            if ratios:
                ends = min(ratios, key=ratios.get), max(ratios, key=ratios.get)
                mean = geometric_mean(ratios.values())
                print_row(title, f"{mean:.2f}x", *(f"{ratios[x]:.2f}x ({x})" for x in ends))

    def growth(self):
        columns = "10x batch", "10x area", "Scratch, MiB", f"{self.threads} threads to 1"
        print_head("Growth, forward", "Layer", *columns)
        wanted = "at 56, batch 1", "stride 2", "ConvNeXt", "2049", "max pool"
        with Daemon("--threads", 1, "--isa", self.isa) as alone:
            for layer in (x for x in self.layers() if any(part in x.name for part in wanted)):
                batch, channels, length, *rest = layer.input
                shapes = {
                    "base": layer.input,
                    "batch": [10 * batch, channels, length, *rest],
                    "area": [batch, channels, 10 * length, *rest],
                }
                jobs = {
                    name: ConvdJob(
                        self.daemon, dataclasses.replace(layer, input=x).fill(), "forward"
                    )
                    for name, x in shapes.items()
                }
                scratch = (job.plan["memory_bytes"] - len(job.reply.body) for job in jobs.values())
                scratch = " / ".join(f"{size / 2**20:.0f}" for size in scratch)
                jobs_and_alone = jobs | {"alone": ConvdJob(alone, layer.fill(), "forward")}
                best = race(jobs_and_alone, self.options.rounds)
                batch, area, threads = (f"{best[x] / best['base']:.1f}x" for x in list(best)[1:])
                print_row(layer.name, batch, area, scratch, threads)


def main():
    parts = [*TABLES, "variants", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", default="", help="a pattern that layers' names must match")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--isa", default="auto", help="caps convd alone")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    with Daemon("--threads", options.threads, "--isa", options.isa) as daemon:
        bench = Bench(daemon, options)
        bench.describe_machine()
        for table in (x for x in TABLES if x in options.parts):
            bench.against_peers(table)
        if "variants" in options.parts:
            bench.variants()
        if "growth" in options.parts:
            bench.growth()


if __name__ == "__main__":
    main()
