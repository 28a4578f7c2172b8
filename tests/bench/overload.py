"""What the daemon finishes when it is offered more than it can do. `make bench` runs it."""

import argparse
import os
import statistics
import time

import numpy as np
from bench import lockout
from bench.load import (
    MODEL,
    Caller,
    answered_a_second,
    closed_loop,
    images,
    open_loop,
    store_network,
)
from bench.report import print_head, print_row
from support.daemon import Daemon
from support.traffic import CONV, TINY

Options = argparse.Namespace


def closed_rate(call: Caller, clients: int, seconds: float) -> float:
    """Counted from when each client has had an answer, so that the queue is steady."""
    with closed_loop(call, clients) as outcomes:
        while len(outcomes) < clients:
            time.sleep(0.05)
        since = time.perf_counter()
        time.sleep(seconds)
        return answered_a_second(outcomes, since, time.perf_counter())


def percentiles(seconds: list[float]) -> str:
    median, high = np.percentile(seconds, [50, 95]) * 1e3
    return f"median {median:.1f} ms, p95 {high:.1f} ms"


def measure_arrivals(daemon: Daemon, options: Options) -> None:
    """Capacity is the better of one client and eight, averaged from before and after."""
    plain = Caller(daemon, MODEL, images(options.batch))
    urgent = Caller(daemon, MODEL + "?timeout=1", plain.body)

    def capacity() -> float:
        return max(closed_rate(plain, clients, options.seconds / 4) for clients in (1, 8))

    before = capacity()
    for load in (1.25, 1.6):
        began, settling = time.perf_counter(), 4
        outcomes = open_loop(urgent, load * before, settling + options.seconds)
        rate = answered_a_second(outcomes, began + settling, began + settling + options.seconds)
        after = capacity()
        mean, before = (before + after) / 2, after
        refused = [x.seconds for x in outcomes if x.status == 503]
        figure = f"{rate / mean:.0%} of {mean:.0f}/s answered; of {len(outcomes)} sent, "
        figure += f"{sum(x.status == 504 for x in outcomes)} got 504 and {len(refused)} got 503"
        figure += f" ({percentiles(refused)})" if refused else ""
        print_row(f"Arrivals at {load}x capacity, `?timeout=1`", figure, "90%; 503 in a few ms")


def measure_crowds(daemon: Daemon, options: Options) -> None:
    call = Caller(daemon, MODEL, images(options.batch))
    before = closed_rate(call, 1, options.seconds / 2)
    for clients in (64, 256):
        rate = closed_rate(call, clients, options.seconds)
        after = closed_rate(call, 1, options.seconds / 2)
        mean, before = (before + after) / 2, after
        figure = f"{rate / mean:.0%} of one client's {mean:.0f}/s; "
        figure += f"peak RSS {daemon.status_kib('VmHWM') / 1024:.0f} MiB"
        print_row(f"{clients} clients, no deadline", figure, "100%")
    with closed_loop(call, 64) as outcomes:
        time.sleep(2)
    queue, compute = (
        statistics.median(x.timing[name] for x in outcomes) * 1e3 for name in ("queue", "compute")
    )
    figure = f"queue {queue:.0f} ms, compute {compute:.0f} ms"
    print_row("Median `Server-Timing` with 64 clients", figure, "waiting is `queue`")


def measure_mixtures(daemon: Daemon, options: Options) -> None:
    large, tiny = Caller(daemon, MODEL, images(32)), Caller(daemon, CONV, TINY)
    alone = statistics.median(large().seconds for _ in range(3))
    for name, small in [("batch 1", Caller(daemon, MODEL, images(1))), ("tiny jobs", tiny)]:
        with closed_loop(small, 8):
            time.sleep(0.2)
            beside = statistics.median(large().seconds for _ in range(3))
        figure = f"{beside / alone:.1f}x its {alone * 1e3:.0f} ms alone"
        print_row(f"Batch 32 beside 8 clients of {name}", figure, "under 10x")
    with closed_loop(large, 8):
        time.sleep(0.5)
        seconds = [x.seconds for x in open_loop(tiny, 100, options.seconds / 2)]
    print_row("A tiny job beside 8 clients of batch 32", percentiles(seconds), "p95 under 20 ms")


def main() -> None:
    loads = {"arrivals": measure_arrivals, "crowds": measure_crowds, "mixtures": measure_mixtures}
    parts = [*loads, *lockout.PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=8, help="of each steady load")
    parser.add_argument("--batch", type=int, default=1, help="of the jobs in a steady load")
    options = parser.parse_args()
    print_head(f"Overloaded, with {options.threads} threads", "Load", "Figure", "Target")
    for name in options.parts:
        if name in lockout.PARTS:
            lockout.PARTS[name](options.threads)
            continue
        with Daemon("--threads", options.threads) as daemon:
            store_network(daemon)
            loads[name](daemon, options)


if __name__ == "__main__":
    main()
