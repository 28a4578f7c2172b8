"""Bounded, mixed load on a daemon of its own, whose RSS, threads and descriptors must stay flat."""

import argparse
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import NamedTuple

from support.commands import wait_until
from support.daemon import Daemon
from support.mixed_load import ACTIONS
from support.traffic import metrics, wait_for_metric

BUDGET_MIB = 128
# Stacks, socket buffers and the program itself are outside the budget.
OVERHEAD_MIB = 48
DRIFT_MIB = 2


class Footprint(NamedTuple):
    rss_mib: float
    threads: int
    descriptors: int


def footprint(daemon):
    counts = (len(os.listdir(f"/proc/{daemon.process.pid}/{name}")) for name in ("task", "fd"))
    return Footprint(round(daemon.status_kib("VmRSS") / 1024, 1), *counts)


def apply_load(daemon, clients, seconds, seed):
    """Returns how many things the clients did."""
    end = time.monotonic() + seconds

    def keep_going(client):
        rng, done = random.Random(seed * clients + client), 0
        while time.monotonic() < end:
            rng.choice(ACTIONS)(daemon)
            done += 1
        return done

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(keep_going, range(clients)))


def come_to_rest(daemon, fresh):
    """A thread, a descriptor or a charge to the budget that has leaked makes this time out."""
    for name in ("queue_depth", "memory_in_use_bytes", "memory_cached_bytes"):
        wait_for_metric(daemon, name, 0)
    wait_until(lambda: footprint(daemon)[1:] == fresh[1:])
    time.sleep(3)  # For the allocator to be trimmed.
    return footprint(daemon)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="at least 2")
    parser.add_argument("--seconds", type=float, default=15, help="of load in each round")
    parser.add_argument("--clients", type=int, default=8)
    options = parser.parse_args()
    with Daemon("--max-memory", f"{BUDGET_MIB}M", "--threads", 2) as daemon:
        fresh = footprint(daemon)
        print(f"fresh: {fresh}", flush=True)
        sizes = []
        for number in range(options.rounds):
            done = apply_load(daemon, options.clients, options.seconds, number)
            rest = come_to_rest(daemon, fresh)
            sizes.append(rest.rss_mib)
            print(f"after {done} more actions: {rest}", flush=True)
        peak, half = daemon.status_kib("VmHWM") / 1024, len(sizes) // 2
        seen = metrics(daemon)
        print(
            f"peak RSS {peak:.0f} MiB under a budget of {BUDGET_MIB}; "
            f"{seen['jobs_shed_total']:.0f} shed, {seen['jobs_cancelled_total']:.0f} cancelled"
        )
    assert peak < BUDGET_MIB + OVERHEAD_MIB, "RSS passed the budget"
    assert median(sizes[half:]) - median(sizes[:half]) < DRIFT_MIB, "RSS at rest grew"


if __name__ == "__main__":
    main()
