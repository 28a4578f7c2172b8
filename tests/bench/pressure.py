"""What the daemon promises about time and memory, measured."""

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
    ramp,
    scaling_job,
    wait_for_metric,
)

# Jobs that take every worker for many seconds: the input's shape, the weight's, and the params.
LONG_JOBS = {
    algorithm: ([1, 64, 256, 256], [64, 64, 63, 63], {"padding": "same", "algorithm": algorithm})
    for algorithm in ("direct", "gemm", "reference")
}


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
    for _ in range(100):
        time.sleep(0.003)
        start = time.perf_counter()
        assert daemon.post(CONV, TINY).json() == TINY_ANSWER
        seconds.append(time.perf_counter() - start)
    return np.percentile(seconds, 95)


def measure_beside_long_jobs(daemon):
    """A job leaves the queue only once its last tile has finished."""
    waits, stops = [], []
    for image, weight, params in LONG_JOBS.values():
        with RawClient(daemon) as client:
            client.post(wire.pack({"input": ramp(*image), "weight": ramp(*weight)}, params))
            wait_for_metric(daemon, "queue_depth", 1)
            waits.append(tiny_job_p95(daemon))
            wait_for_metric(daemon, "queue_depth", 1)
            left = time.perf_counter()
        wait_for_metric(daemon, "queue_depth", 0)
        stops.append(time.perf_counter() - left)
    print_row("A tiny job's p95 beside a long one", f"{max(waits) * 1e3:.1f} ms", "under 20 ms")
    print_row("A job stops after its client leaves", f"{max(stops) * 1e3:.0f} ms", "under 100 ms")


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
    measure_crowd(threads)
