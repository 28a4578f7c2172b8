"""Whether one client, or one file, can hold up the rest."""

import contextlib
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from bench.report import print_row
from support import graphs, wire
from support.daemon import Daemon
from support.traffic import CONV, MIB, TINY, RawClient, metrics, scaling_job


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure_readers(threads: int) -> None:
    """A reader that pauses holds what a slow one does."""
    pad = {"inputs": {"input": [1]}, "params": {"pad": [0, 4_000_000_000]}}
    conv = {"inputs": {"input": [1], "weight": [1]}, "params": {"padding": 2_000_000_000}}
    for op, job in [("pad", pad), ("conv1d", conv)]:
        with (
            Daemon("--threads", threads, "--max-memory", "1G") as daemon,
            contextlib.ExitStack() as stack,
        ):
            clients = [stack.enter_context(RawClient(daemon)) for _ in range(31)]
            for client in clients:
                client.post(json.dumps(job).encode(), f"/v1/ops/{op}?format=npy")
            streams = sum(stack.enter_context(x.response()).status == 200 for x in clients)
            held = metrics(daemon)["memory_in_use_bytes"] / MIB
            status = daemon.post(CONV, scaling_job(38)[0]).status
        figure = f"{streams} stream, and hold {held:.0f} MiB; a job of 38 MiB gets {status}"
        print_row(f"31 slow readers of a 16 GB `{op}`, under 1G", figure, "200")


def measure_idle_connections(threads: int) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Daemon("--threads", threads) as daemon, contextlib.ExitStack() as stack:
        for _ in range(1024):
            stack.enter_context(RawClient(daemon)).begin({}, "/healthz", "GET").reply()
        replies = daemon.post(CONV, TINY), daemon.get("/readyz"), daemon.get("/metrics")
    figure = ", ".join(str(reply.status) for reply in replies)
    print_row("A job, `/readyz` and `/metrics` beside 1,024 idle connections", figure, "200")


def time_folder(threads: int, count: int) -> str:
    tensors = {"w": np.zeros(16384, np.float32)}
    with tempfile.TemporaryDirectory() as folder:
        for index in range(count):
            Path(folder, f"b{index}.safetensors").write_bytes(wire.pack(tensors))
        os.sync()
        room, began = count * tensors["w"].nbytes // 2, time.perf_counter()
        with Daemon("--threads", threads, "--data-dir", folder, "--max-store", room) as daemon:
            start = time.perf_counter() - began
            listed = len(daemon.get("/v1/bundles").json()["bundles"])
            listing = seconds_of(lambda: daemon.get("/v1/bundles"))
            put = seconds_of(lambda: graphs.put(daemon, "new", tensors))
    times = {"start": start, "list": listing, "PUT": put}
    return ", ".join(f"{k} {v * 1e3:.0f} ms" for k, v in times.items()) + f"; {listed:,} listed"


def measure_many_files(threads: int) -> None:
    for count in (3000, 6000):
        print_row(f"{count:,} files, with room for half", time_folder(threads, count), "linear")


def measure_overwriting(threads: int) -> None:
    """`cp` overwrites a loaded file of 1 GiB, while jobs use it and another bundle is replaced."""
    small = {"w": np.ones(1, np.float32)}
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, ".source"), Path(folder, "large.safetensors")
        for path, value in [(target, 1), (source, 2)]:
            path.write_bytes(wire.pack(small | {"rest": np.full(1 << 28, value, np.float32)}))
        with Daemon("--threads", threads, "--data-dir", folder, "--max-store", "3G") as daemon:
            own, other = [], []
            with subprocess.Popen(["cp", "--reflink=never", source, target]) as copying:
                while copying.poll() is None:
                    seconds = seconds_of(lambda: daemon.run("relu", {}, "input=large/w"))
                    own += [seconds] if copying.poll() is None else []
            graphs.put(daemon, "small", small)
            with RawClient(daemon) as loading:
                target.touch()
                loading.post(b"{}", "/v1/ops/relu?input=large/w")
                for value in range(5):
                    Path(folder, "small.safetensors").write_bytes(
                        wire.pack({"w": small["w"] * value})
                    )
                    other.append(seconds_of(lambda: daemon.run("relu", {}, "input=small/w")))
                assert loading.reply().status == 200
    figure = f"{len(own):,} of its jobs finish, the slowest in {max(own, default=0) * 1e3:.0f} ms"
    print_row("While a 1 GiB file is overwritten", figure, "no wait")
    print_row(
        "While it is read again",
        f"another file's job takes at most {max(other) * 1e3:.1f} ms",
        "no wait",
    )


PARTS = {
    "readers": measure_readers,
    "connections": measure_idle_connections,
    "files": measure_many_files,
    "overwriting": measure_overwriting,
}
