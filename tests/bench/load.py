"""A stored network, and clients that offer it to a daemon in a closed or an open loop."""

import contextlib
import re
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from support import graphs, wire
from support.daemon import Daemon

MODEL = "/v1/graph/network"


def store_network(daemon: Daemon) -> None:
    """ResNet-18's layers, with random weights."""
    rng, tensors, steps = np.random.default_rng(0), {}, []

    def add(op: str, inputs: object, **params: object) -> str:
        steps.append(graphs.step(op, inputs, name := f"h{len(steps)}", **params))
        return name

    def weight(*shape: int) -> str:
        scale = np.float32(np.prod(shape[1:]) ** -0.5)
        tensors[name := f"w{len(tensors)}"] = rng.standard_normal(shape, np.float32) * scale
        return name

    def conv(x: str, ins: int, outs: int, size: int, stride: int) -> str:
        inputs = {"input": x, "weight": weight(outs, ins, size, size)}
        return add("conv2d", inputs, stride=stride, padding=size // 2)

    x, ins = add("relu", conv("image", 3, 64, 7, 2)), 64
    x = add("max_pool2d", x, kernel_size=3, stride=2, padding=1)
    for outs in (64, 64, 128, 128, 256, 256, 512, 512):
        branch = conv(add("relu", conv(x, ins, outs, 3, outs // ins)), outs, outs, 3, 1)
        shortcut = x if ins == outs else conv(x, ins, outs, 1, 2)
        x, ins = add("relu", add("add", {"input": branch, "other": shortcut})), outs
    x = add("reshape", add("adaptive_avg_pool2d", x, output_size=1), shape=[-1, 512])
    logits = add("gemm", {"a": x, "b": weight(1000, 512)}, trans_b=True)
    assert graphs.put(daemon, "network", tensors, steps, [logits]).status == 201


def images(batch: int) -> bytes:
    shape = batch, 3, 224, 224
    return wire.pack({"image": np.random.default_rng(1).standard_normal(shape, np.float32)})


@dataclass
class Outcome:
    status: int
    ended: float
    seconds: float
    timing: dict[str, float]


class Caller:
    """Sends one request from any number of threads, each on its own connection. Every answer must
    have the bytes of the first. It shares the daemon's cores, so it does without http.client."""

    def __init__(self, daemon: Daemon, path: str, body: bytes) -> None:
        self.address, self.body = (daemon.host, daemon.port), body
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self.request = head.encode() + body
        self.local = threading.local()
        self.expected = daemon.post(path.partition("?")[0], body).body

    def __call__(self) -> Outcome:
        if not hasattr(self.local, "socket"):
            self.local.socket = socket.create_connection(self.address)
        link: socket.socket = self.local.socket
        began = time.perf_counter()
        link.sendall(self.request)
        head, _, content = link.recv(1 << 16).partition(b"\r\n\r\n")
        if missing := int(re.findall(rb"Content-Length: (\d+)", head)[0]) - len(content):
            content += link.recv(missing, socket.MSG_WAITALL)
        status, ended = int(head[9:12]), time.perf_counter()
        assert status in (503, 504) or content == self.expected, content[:200]
        timing = {k.decode(): float(v) / 1e3 for k, v in re.findall(rb"(\w+);dur=([\d.]+)", head)}
        return Outcome(status, ended, ended - began, timing)


@contextlib.contextmanager
def closed_loop(call: Caller, clients: int) -> Iterator[list[Outcome]]:
    """Each client sends its next request as soon as it has an answer. The list grows meanwhile."""
    outcomes: list[Outcome] = []
    stopping = threading.Event()

    def keep_calling() -> None:
        while not stopping.is_set():
            outcomes.append(call())

    with ThreadPoolExecutor(clients) as threads:
        running = [threads.submit(keep_calling) for _ in range(clients)]
        try:
            yield outcomes
        finally:
            stopping.set()
        for client in running:
            client.result()


def open_loop(call: Caller, rate: float, seconds: float) -> list[Outcome]:
    """Requests arrive evenly, whether or not earlier ones have been answered."""
    began, sent = time.perf_counter(), []
    with ThreadPoolExecutor(1000) as threads:
        for index in range(int(rate * seconds)):
            time.sleep(max(began + index / rate - time.perf_counter(), 0))
            sent.append(threads.submit(call))
    return [request.result() for request in sent]


def answered_a_second(outcomes: list[Outcome], since: float, until: float) -> float:
    return sum(x.status == 200 and since <= x.ended < until for x in outcomes) / (until - since)
