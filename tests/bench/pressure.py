"""What the daemon promises about time and memory, measured."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from bench.report import print_head, print_row
from support import wire
from support.daemon import Daemon
from support.traffic import (
    CONV,
    TINY,
    TINY_ANSWER,
    RawClient,
    assert_problem,
    assert_serves,
    metrics,
    ramp,
    scaling_job,
    wait_for_metric,
)

ALGORITHMS = ("direct", "gemm", "fft", "reference")


def cpu_seconds(daemon):
    """Of the threads that are alive, to the nanosecond."""
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def measure_idle(daemon):
    assert_serves(daemon)
    time.sleep(0.1)
    before = cpu_seconds(daemon)
    time.sleep(2)
    share = (cpu_seconds(daemon) - before) / 2
    print_row("Idle RSS", f"{daemon.status_kib('VmRSS') / 1024:.1f} MiB", "under 20 MiB")
    print_row("Idle CPU", f"{share:.3%} of a core", "none")


def tiny_job_p95(daemon):
    seconds = []
    for _ in range(40):
        time.sleep(0.003)
        start = time.perf_counter()
        assert daemon.post(CONV, TINY).json() == TINY_ANSWER
        seconds.append(time.perf_counter() - start)
    return np.percentile(seconds, 95)


def beside_a_long_job(daemon, algorithm):
    """A tiny job's p95, and the time from leaving to the end of the long job's last tile."""
    tensors = {"input": ramp(8, 64, 256, 256), "weight": ramp(64, 64, 63, 63)}
    with RawClient(daemon) as client:
        params = {"padding": "same", "algorithm": algorithm}
        client.post(wire.pack(tensors, params), CONV + "?stream=false")
        wait_for_metric(daemon, "queue_depth", 1)
        wait = tiny_job_p95(daemon)
        assert metrics(daemon)["queue_depth"] == 1, "the long job was not long enough"
        left = time.perf_counter()
    wait_for_metric(daemon, "queue_depth", 0)
    return wait, time.perf_counter() - left


def measure_beside_long_jobs(daemon):
    waits, stops = (
        ", ".join(f"{name} {seconds * 1e3:.0f} ms" for name, seconds in zip(ALGORITHMS, column))
        for column in zip(*(beside_a_long_job(daemon, name) for name in ALGORITHMS))
    )
    print_row("A tiny job's p95 beside a long one", waits, "under 20 ms")
    print_row("A job stops after its client leaves", stops, "under 100 ms")


def best_seconds(daemon, body):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        assert daemon.post("/v1/ops/relu", body).status in (200, 422)
        times.append(time.perf_counter() - start)
    return min(times)


def measure_growth(daemon):
    """The body with many tensors is read whole before it is refused."""
    bodies = {
        "values": lambda scale: {"input": [0.25] * 100_000 * scale},
        "rows": lambda scale: {"input": [[0.25]] * 100_000 * scale},
        "tensors": lambda scale: {f"t{i}": [1] for i in range(6000 * scale)},
    }
    for name, inputs in bodies.items():
        small, large = (
            best_seconds(daemon, json.dumps({"inputs": inputs(scale)}).encode())
            for scale in (1, 10)
        )
        print_row(f"Time for JSON with 10x the {name}", f"{large / small:.1f}x", "about 10x")


def measure_crowd(threads):
    body, check = scaling_job(38)
    with Daemon("--threads", threads, "--max-memory", "256M") as daemon:
        with ThreadPoolExecutor(32) as clients:
            replies = list(clients.map(lambda _: daemon.post(CONV, body), range(32)))
        peak = daemon.status_kib("VmHWM") / 1024
    for reply in replies:
        if reply.status == 200:
            check(reply.body)
        else:
            assert_problem(reply, 503, "overloaded")
    finished = sum(reply.status == 200 for reply in replies)
    figure = f"{peak:.0f} MiB; {finished} right answers, {32 - finished} 503s"
    print_row("Peak RSS for 32 jobs of 38 MiB at once under 256M", figure, "under 320 MiB")


def report(threads):
    print_head("Under pressure", "Measure", "Figure", "Target")
    with Daemon("--threads", threads) as daemon:
        measure_idle(daemon)
        measure_beside_long_jobs(daemon)
        measure_growth(daemon)
    measure_crowd(threads)
