"""What awkward data costs the layers that `auto` gives to a transform. `make bench` runs it."""

import argparse
import dataclasses
import re
from collections import defaultdict
from statistics import geometric_mean

import numpy as np
from bench.contenders import ConvdJob, Layer, load_layers, race
from bench.layers import DIRECTIONS
from bench.report import milliseconds, print_head, print_row
from support.daemon import Daemon

RANDOM = np.random.default_rng(0)


def spiked(values, spike):
    values = values.copy()
    values.flat[values.size // 3] = spike
    return values


def silent(values):
    values = values.copy()
    values[..., values.shape[-1] // 2 :] = 0
    return values


def ramp(values):
    return values * np.logspace(-12, 12, values.shape[-1], dtype=values.dtype)


def masked(weight):
    return weight * (np.arange(weight[0, 0].size).reshape(weight.shape[2:]) % 3 > 0)


def unchanged(values):
    return values


# What is done to the images, and to the weights.
KINDS = {
    "sparse": (lambda x: x * (RANDOM.random(x.shape) < 1e-3), unchanged),
    "whole": (lambda x: np.rint(40 * x), lambda w: np.rint(40 * w)),
    "non-negative": (np.abs, np.abs),
    "one spike": (lambda x: spiked(x, 1e20), unchanged),
    "one NaN": (lambda x: spiked(x, np.nan), unchanged),
    "half silent": (silent, unchanged),
    "24 decades": (ramp, unchanged),
    "masked filter": (unchanged, masked),
}
SUBNORMAL = {
    "subnormal images": (lambda x: x * np.float32(1e-40), unchanged),
    "subnormal weights": (unchanged, lambda w: w * np.float32(1e-40)),
}


def changed(layer, change_images, change_weight, **params):
    tensors = {
        name: (change_weight if name == "weight" else change_images)(values).astype("float32")
        for name, values in layer.tensors.items()
    }
    return dataclasses.replace(layer, tensors=tensors, params=layer.params | params)


def time_over(job, usual, rounds):
    best = race({"convd": job, "usual": usual}, rounds)
    return best["convd"] / best["usual"]


def layer_costs(daemon, layer, direction, rounds):
    """For each kind: its time over `direct`'s, or a subnormal one's over the usual data's."""
    usual = ConvdJob(daemon, layer, direction)
    for kind, changes in SUBNORMAL.items():
        job = ConvdJob(daemon, changed(layer, *changes), direction)
        yield f"{kind}, to usual data", time_over(job, usual, rounds)
    if usual.plan["algorithm"] == "direct":
        return
    direct = ConvdJob(daemon, changed(layer, unchanged, unchanged, algorithm="direct"), direction)
    jobs = {k: ConvdJob(daemon, changed(layer, *how), direction) for k, how in KINDS.items()}
    best = {kind: race({"convd": job}, rounds)["convd"] for kind, job in jobs.items()}
    direct_time = race({"convd": direct}, rounds)["convd"]
    for kind, seconds in best.items():
        yield f"{kind} under {usual.plan['algorithm']}, to direct", seconds / direct_time


def awkward_layers(daemon, options):
    costs = defaultdict(dict)
    for layer in load_layers("layers.json"):
        if layer.weight and re.search(options.only, layer.name):
            layer.fill()
            for direction in DIRECTIONS:
                for kind, cost in layer_costs(daemon, layer, direction, options.rounds):
                    costs[kind][f"{layer.name}, {direction}"] = cost
    print_head("Time on awkward data", "Data", "Geometric mean", "Worst row")
    for kind, rows in costs.items():
        worst = max(rows, key=rows.get)
        print_row(kind, f"{geometric_mean(rows.values()):.2f}x", f"{rows[worst]:.2f}x ({worst})")


def lone_outliers(daemon, options):
    print_head("One outlier in 2M samples", "Taps", "Clean, ms", "NaN", "Infinity", "1e20")
    for taps in (513, 4097, 32769, 262145):
        layer = Layer("", "", "conv1d", [1, 1, 1 << 21], {}, [1, 1, taps])
        layer.tensors = {
            "input": RANDOM.standard_normal(layer.input, "float32"),
            "weight": RANDOM.standard_normal(layer.weight, "float32"),
        }
        jobs = {"convd": ConvdJob(daemon, layer, "forward")}
        for spike in (np.nan, np.inf, 1e20):
            spoilt = changed(layer, lambda x, spike=spike: spiked(x, spike), unchanged)
            jobs[spike] = ConvdJob(daemon, spoilt, "forward")
        clean, *others = (race({"convd": job}, options.rounds)["convd"] for job in jobs.values())
        print_row(taps, milliseconds(clean), *(f"{each / clean:.2f}x" for each in others))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for layers' names")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    with Daemon() as daemon:
        awkward_layers(daemon, options)
        lone_outliers(daemon, options)


if __name__ == "__main__":
    main()
