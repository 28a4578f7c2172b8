"""Every op of the daemon's table through each client, beside PyTorch, as Markdown tables.
`make bench-ops` runs it.

"Compute" is the daemon's own time, and the ratio is PyTorch's to that. A client's time is the whole
call, and for curl and convctl the whole process. Each is the best of a few runs, and each result is
first checked against PyTorch's.
"""

import argparse
import contextlib
import math
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from bench.contenders import SETTLE_SECONDS, timed
from bench.op_clients import CLIENTS, Request, post
from bench.op_jobs import SHAPES, jobs_of
from bench.report import describe_machine, print_head, print_row
from support import wire
from support.daemon import Daemon

MOST_RUNS, LAPS = 30, 2
CORES = sorted(os.sched_getaffinity(0))
GAPS_SHOWN = 15
# Server-Timing counts whole microseconds.
TIMING_STEP = 1e-6


def best_of(contender, seconds):
    end = time.perf_counter() + seconds
    times = [contender(), contender()]
    while len(times) < MOST_RUNS and time.perf_counter() < end:
        times.append(contender())
    return min(times)


def pin_torch_workers():
    """Left alone, PyTorch's threads often wake on one core, where each op takes milliseconds."""
    others = set(os.listdir("/proc/self/task"))
    torch.zeros(1 << 20).exp()
    workers = set(os.listdir("/proc/self/task")) - others
    for worker, core in zip(workers, CORES[1:]):
        os.sched_setaffinity(int(worker), [core])


def time_peer(job, seconds):
    os.sched_setaffinity(0, CORES[:1])
    best = best_of(timed(job.peer), seconds)
    os.sched_setaffinity(0, CORES)
    return best


def check(job, results):
    expected = job.peer()
    expected = [expected] if torch.is_tensor(expected) else expected
    # A convolution's backward op adds the gradient of a bias, which comes last.
    assert len(results) >= len(expected), job.op
    for ours, theirs in zip(results.values(), expected):
        theirs = theirs.detach().double().numpy()
        # Rounding may decide a few values, as at a kink or a tie.
        close = np.abs(ours - theirs) <= 1e-3 * np.abs(theirs).max()
        assert ours.shape == theirs.shape and close.mean() > 0.999, (job.op, job.label)


def measure(job, connection, clients, file, seconds):
    arrays = {name: tensor.detach().numpy() for name, tensor in job.inputs.items()}
    body, path = wire.pack(arrays, job.params), f"/v1/ops/{job.op}?stream=false"

    def compute():
        timing = post(connection, path, body)[0].headers["Server-Timing"]
        return max(float(re.search(r"compute;dur=([\d.]+)", timing)[1]) / 1000, TIMING_STEP)

    check(job, wire.unpack(post(connection, path, body)[1]))
    times = {"PyTorch": math.inf, "Compute": math.inf}
    for _ in range(LAPS):
        times["PyTorch"] = min(times["PyTorch"], time_peer(job, seconds / LAPS))
        time.sleep(SETTLE_SECONDS)
        times["Compute"] = min(times["Compute"], best_of(compute, seconds))
    if clients:
        file.write_bytes(body)
    request = Request(job.op, arrays, job.params, file)
    return times | {name: best_of(client(request), seconds) for name, client in clients.items()}


def print_times(title, times):
    ratio = times["PyTorch"] / times["Compute"]
    print_row(title, f"{ratio:.2f}x", *(f"{1000 * each:.3f}" for each in times.values()))


def report(size, jobs, measure_job, columns):
    columns = "Op", "Ratio", "PyTorch", "Compute", *columns
    print_head(f"Every op on a {size} input, {SHAPES[size][2]}, in ms", *columns)
    rows = {}
    for job in jobs:
        title = ", ".join(filter(None, [job.op, job.label]))
        rows[title] = measure_job(job)
        print_times(title, rows[title])
    means = {c: statistics.geometric_mean(row[c] for row in rows.values()) for c in columns[2:]}
    print_times(f"**Geometric mean of {len(rows)}**", means)
    print_head(f"The widest gaps on a {size} input", *columns)
    for title in sorted(rows, key=lambda k: rows[k]["PyTorch"] / rows[k]["Compute"])[:GAPS_SHOWN]:
        print_times(title, rows[title])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the ops' names")
    parser.add_argument("--sizes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--clients", nargs="*", choices=CLIENTS, default=list(CLIENTS))
    parser.add_argument("--seconds", type=float, default=0.01, help="for each figure")
    parser.add_argument("--threads", type=int, default=len(CORES))
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    pin_torch_workers()
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(Daemon("--threads", options.threads))
        connection = stack.enter_context(contextlib.closing(daemon.connect()))
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "job.safetensors")
        clients = {name: stack.enter_context(CLIENTS[name](daemon)) for name in options.clients}
        table = {op["name"]: op for op in daemon.get("/v1/ops").json()["ops"]}
        chosen = [op for name, op in table.items() if re.search(options.only, name)]
        print(describe_machine(daemon), f"PyTorch {torch.__version__}.")
        for size in options.sizes:
            jobs = (job for op in chosen for job in jobs_of(op, table, size))
            report(
                size,
                jobs,
                lambda job: measure(job, connection, clients, file, options.seconds),
                clients,
            )


if __name__ == "__main__":
    main()
