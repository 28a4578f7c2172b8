"""Fits the costs in src/kernels/tuning.def to this machine. `make tune` runs it.

It times every kernel on the benchmark's layers and on random ones, in both layouts, and finds the
non-negative costs whose estimates have the least relative error. Costs are relative to a product in
the GEMM core, and one that the timings say little about stays near its old value.
"""

import argparse
import random
import re
import subprocess
from collections import defaultdict
from statistics import geometric_mean

import numpy as np
from bench.contenders import Layer, load_layers
from scipy.optimize import nnls
from support.daemon import BUILD, ROOT

TABLE = ROOT / "src/kernels/tuning.def"
ROW = re.compile(r"WORK\((\w+), ([\d.]+), ([\d.]+)\)")
TIMING = re.compile(r"^(\w) .(\S+) +([\d.]+) ms .* KiB(.*)$", re.MULTILINE)
METHOD = "threads=2 ms=8 within=2 work=1 plans=5 served=1"
# One product of vectors in a full register tile, which keeps its cost of about half a cycle.
UNIT = {"GEMM_PRODUCT": 1, "GEMM_OPERAND": 10 / 24}
# The pull of each old cost, beside that of one timing.
PRIOR = 2
# An error that all the plans of one problem share changes no choice, so the rest counts for more.
CONTRAST = 2


def random_layer(dice):
    rank, channels = dice.choice([1, 2, 2, 2, 2, 3]), [3, 8, 16, 24, 32, 64, 96, 128, 256, 512]
    kernel = dice.choice([1, 1, 3, 3, 3, 5, 7] if rank < 3 else [1, 3])
    ins, outs, groups = dice.choice(channels), dice.choice(channels), 1
    if dice.random() < 0.3:
        kernel = max(kernel, 3) if rank == 3 else dice.choice([3, 5, 7, 11, 15, 21])
        groups, ins = dice.choice([1, 3, 32, 96, 240]), dice.choice([1, 1, 1, 4, 8])
        outs = ins
    pixels = 10 ** dice.uniform(7, 8.7) / (groups * ins * outs * kernel**rank)
    batch = dice.choice([1, 1, 4])
    side = max(4, round(min(pixels / batch, 4e6 / (groups * max(ins, outs) * batch)) ** (1 / rank)))
    params = {"padding": kernel // 2, "groups": groups, "stride": dice.choice([1, 1, 1, 2])}
    sizes = [batch, groups * ins, *[side] * rank]
    return Layer("", "", f"conv{rank}d", sizes, params, [groups * outs, ins, *[kernel] * rank])


def arguments_of(layer):
    """For kernel_time, which sees a transposed layer as the convolution that it transposes."""
    stride, padding = layer.per_axis("stride", 1), layer.per_axis("padding", 0)
    dilation, kernel = layer.per_axis("dilation", 1), layer.weight[2:]
    groups, sizes = layer.params.get("groups", 1), layer.input[2:]
    if "transpose" in layer.op:
        along = zip(sizes, stride, padding, dilation, kernel)
        sizes = [(n - 1) * s - 2 * p + d * (k - 1) + 1 for n, s, p, d, k in along]
    lists = {"in": sizes, "kernel": kernel, "stride": stride, "pad": padding, "dilation": dilation}
    counts = {"n": layer.input[0], "c": layer.weight[1] * groups, "k": layer.weight[0]}
    words = [f"{name}={count}" for name, count in (counts | {"groups": groups}).items()]
    return words + [f"{name}={','.join(map(str, values))}" for name, values in lists.items()]


def measure(layers, names, options):
    """For each problem, each kernel's milliseconds and its amount of each kind of work."""
    problems = defaultdict(list)
    for index, layer in enumerate(layers):
        for last in (0, 1):
            flags = f"last={last} avx2={int(options.narrow)} {METHOD}".split()
            command = [BUILD / "tests/bench/kernel_time", *arguments_of(layer), *flags]
            for found in TIMING.finditer(subprocess.check_output(command, text=True)):
                work = dict(word.split("=") for word in found[4].split())
                if found[2] != "openblas":
                    amounts = np.array([float(work.get(name, 0)) for name in names])
                    problems[index, last, found[1]].append((float(found[3]), amounts))
    return list(problems.values())


def fit(problems, old, unit):
    rates = [np.array([amounts / time for time, amounts in timings]) for timings in problems]
    scale = old / np.median(np.vstack(rates) @ old)
    shares = np.vstack(rates) * scale
    contrasts = CONTRAST * np.vstack([each - each.mean(0) for each in rates]) * scale
    pull = PRIOR * np.eye(len(old))
    targets = np.concatenate([np.ones(len(shares)), np.zeros(len(shares)), pull.sum(1)])
    factors = nnls(np.vstack([shares, contrasts, pull]), targets)[0]
    return old * factors * (unit @ old) / (unit @ (old * factors))


def regret(problems, costs):
    """The time of the kernel that these costs choose, over that of the fastest."""
    chosen = (min(timings, key=lambda timing: timing[1] @ costs)[0] for timings in problems)
    return geometric_mean(time / min(t for t, _ in each) for time, each in zip(chosen, problems))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--narrow", action="store_true", help="fit AVX2 on a wider processor")
    parser.add_argument("--layers", type=int, default=150, help="how many random ones")
    options = parser.parse_args()
    with open("/proc/cpuinfo") as cpu:
        column = 3 if "avx512vl" in cpu.read() and not options.narrow else 2
    text = TABLE.read_text()
    old = {row[1]: float(row[column]) for row in ROW.finditer(text)}
    dice, costs = random.Random(0), np.array(list(old.values()))
    layers = [x for name in ("layers", "other-layers") for x in load_layers(f"{name}.json")]
    layers = [x for x in layers if x.weight] + [random_layer(dice) for _ in range(options.layers)]
    problems = measure(layers, list(old), options)
    fitted = fit(problems, costs, np.array([UNIT.get(name, 0) for name in old]))
    print(f"auto loses {regret(problems, costs) - 1:.1%} to the fastest kernel with the old costs,")
    print(f"and {regret(problems, fitted) - 1:.1%} with the new, over {len(problems)} problems.")
    new = dict(zip(old, fitted)) | {"CYCLE": 1}

    def rewrite(row):
        cells = {2: row[2], 3: row[3], column: f"{float(f'{max(new[row[1]], 0.01):.2g}'):g}"}
        return f"WORK({row[1]}, {cells[2]}, {cells[3]})"

    TABLE.write_text(ROW.sub(rewrite, text))


if __name__ == "__main__":
    main()
