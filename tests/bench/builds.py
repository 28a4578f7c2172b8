"""This build's speed as a multiple of another's, side by side. `make bench-builds` runs it."""

import argparse
import re
import runpy
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import convd
import numpy as np
from bench.contenders import ConvdJob, load_layers, race, timed
from bench.layers import DIRECTIONS, TABLES
from bench.report import milliseconds, print_head, print_row
from support.daemon import ROOT, Daemon

EXAMPLE = runpy.run_path(str(ROOT / "clients/python/examples/resnet18.py"))
NETWORKS = {"ResNet-18": "timm/resnet18.a1_in1k", "ResNet-50": "timm/resnet50.a1_in1k"}


def race_pair(ours, other, options):
    best = race({"convd": ours, "other": other}, options.rounds)
    return best["convd"], best["other"]


def layer_rows(daemons, table, options):
    for layer in load_layers(TABLES[table][1]):
        if not re.search(options.only, layer.name):
            continue
        layer.fill()
        for direction in options.directions:
            jobs = [ConvdJob(each, layer, direction, options.channels_last) for each in daemons]
            algorithms = [job.plan["algorithm"] for job in jobs]
            if re.search(options.algorithm, algorithms[1]):
                yield layer, direction, algorithms, race_pair(*jobs, options)
        layer.tensors.clear()


def compare_layers(daemons, options):
    ratios = defaultdict(list)
    print_head("Layers", "Layer", "Pass", "Algorithm", "ms", "The other's", "Its ms", "Speed")
    for table in options.tables:
        for layer, direction, algorithms, (ours, other) in layer_rows(daemons, table, options):
            cells = algorithms[0], milliseconds(ours), algorithms[1], milliseconds(other)
            print_row(layer.name, direction, *cells, f"{other / ours:.2f}x")
            for group in (table, f"{table}, {layer.kind}", f"the other's {algorithms[1]}"):
                ratios[group].append(other / ours)
    print_head("Geometric means", "Layers", "Rows", "Speed", "Worst row")
    for group, each in sorted(ratios.items()):
        print_row(group, len(each), f"{geometric_mean(each):.3f}x", f"{min(each):.2f}x")


def compare_networks(daemons, options):
    print_head("Networks over HTTP", "Network", "Batch", "ms", "The other's", "Speed")
    clients = [convd.Client(each.url) for each in daemons]
    for name, source in NETWORKS.items():
        network = EXAMPLE["load"](source)
        for client in clients:
            EXAMPLE["store"](client, "network", network)
        for batch in (1, 8):
            images = {"image": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), "f")}
            runs = [timed(lambda c=c, x=images: c.run_graph("network", x)) for c in clients]
            ours, other = race_pair(*runs, options)
            print_row(name, batch, milliseconds(ours), milliseconds(other), f"{other / ours:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other build's convd")
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument("--only", default="", help="a pattern for layers' names")
    parser.add_argument("--algorithm", default="", help="a pattern for the other's algorithm")
    parser.add_argument("--directions", nargs="+", choices=DIRECTIONS, default=DIRECTIONS)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--networks", action="store_true")
    parser.add_argument("--isa", default="auto")
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    flags = "--isa", options.isa
    with Daemon(*flags) as ours, Daemon(*flags, program=options.other.resolve()) as other:
        if options.tables:
            compare_layers((ours, other), options)
        if options.networks:
            compare_networks((ours, other), options)


if __name__ == "__main__":
    main()
