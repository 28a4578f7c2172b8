"""Whole requests beside a FastAPI and PyTorch server, as a Markdown table, and then the daemon's
behaviour under pressure. `make bench` runs it."""

import argparse
import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile

import numpy as np
import torch
from bench import pressure
from bench.contenders import Layer, load_layers, race, timed, torch_forward
from bench.report import milliseconds, print_head, print_row
from support import wire
from support.commands import output_of
from support.daemon import Daemon, Reply
from support.traffic import CONV

JSON = "application/json"


@contextlib.contextmanager
def fastapi_server(processes, threads):
    """Yields its port. Requests wait in the socket's backlog until it has started."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        command = [sys.executable, "-m", "uvicorn", "bench.fastapi_peer:app", "--log-level=error"]
        command += [f"--fd={listener.fileno()}", "--timeout-keep-alive=600"]
        options = {
            "pass_fds": [listener.fileno()],
            "env": os.environ | {"PEER_THREADS": str(threads)},
        }
        servers = [subprocess.Popen(command, **options) for _ in range(processes)]
        try:
            yield listener.getsockname()[1]
        finally:
            for server in servers:
                server.kill()
                server.wait()


def conv_layer(image, weight, **params):
    return Layer("", "dense", "conv2d", image, params, weight).fill()


class Exchange:
    """One layer's request, on a connection that stays open. Its first answer is checked."""

    def __init__(self, port, layer, media_type):
        tensors = {name: layer.tensors[name] for name in ("input", "weight")}
        if media_type == JSON:
            inputs = {k: {"shape": v.shape, "data": v.ravel().tolist()} for k, v in tensors.items()}
            self.body = json.dumps({"inputs": inputs, "params": layer.params}).encode()
        else:
            self.body = wire.pack(tensors, layer.params)
        self.port, self.media_type = port, media_type
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        expected = torch_forward(layer)().numpy()
        error = np.abs(self().tensors()["output"] - expected).max()
        assert error < 2e-4 * np.abs(expected).max()

    def __call__(self):
        self.connection.request("POST", CONV, self.body, {"Content-Type": self.media_type})
        response = self.connection.getresponse()
        assert response.status == 200
        return Reply(response.status, response.headers, response.read())

    def jobs_a_second(self, seconds):
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            script.write(f"wrk.method = 'POST'\nwrk.body = [=[{self.body.decode()}]=]\n")
            script.write(f"wrk.headers['Content-Type'] = '{self.media_type}'\n")
            script.flush()
            url = f"http://127.0.0.1:{self.port}{CONV}"
            report = output_of("wrk", "-t1", "-c64", f"-d{seconds}s", "-s", script.name, url)
        assert "Non-2xx" not in report and "Socket errors" not in report, report
        return float(re.search(r"Requests/sec:\s*([\d.]+)", report)[1])


def race_tiny_jobs(daemon, options):
    """Against one process of the peer, and against one for each of convd's threads."""
    layer = conv_layer([1, 1, 5, 5], [1, 1, 3, 3])
    for name in ("input", "weight"):
        layer.tensors[name] = layer.tensors[name].round()
    with fastapi_server(1, 1) as one, fastapi_server(options.threads, 1) as many:
        exchanges = [Exchange(port, layer, JSON) for port in (daemon.port, one, many)]
        laps = [[each.jobs_a_second(1) for each in exchanges] for _ in range(options.rounds)]
    ours, *peers = map(max, zip(*laps))
    for name, theirs in zip(["FastAPI", f"FastAPI, {options.threads} processes"], peers):
        figures = f"{ours:,.0f}/s", name, f"{theirs:,.0f}/s", f"**{ours / theirs:.2f}x**"
        print_row("Tiny JSON jobs, 64 connections", *figures)


def print_race(title, ours, peer_name, peer, rounds):
    best = race({"convd": timed(ours), "peer": timed(peer)}, rounds)
    times = f"{milliseconds(best['convd'])} ms", peer_name, f"{milliseconds(best['peer'])} ms"
    print_row(title, *times, f"**{best['peer'] / best['convd']:.2f}x**")


def race_single_jobs(daemon, options):
    resnet = next(x for x in load_layers("layers.json") if x.name == "ResNet 3x3 at 56")
    rows = [
        ("[2,64,56,56] by [64,64,3,3], JSON", conv_layer([2, 64, 56, 56], [64, 64, 3, 3]), JSON),
        (f"{resnet.name}, safetensors", resnet.fill(), wire.SAFETENSORS),
    ]
    with fastapi_server(1, options.threads) as port:
        for title, layer, media_type in rows:
            ours, theirs = (Exchange(at, layer, media_type) for at in (daemon.port, port))
            print_race(title, ours, "FastAPI", theirs, options.rounds)
    layer = conv_layer([8, 256, 28, 28], [256, 256, 3, 3], padding=1)
    title = "[8,256,28,28] by [256,256,3,3], safetensors"
    ours = Exchange(daemon.port, layer, wire.SAFETENSORS)
    print_race(title, ours, "PyTorch in-process", torch_forward(layer), options.rounds)


def main():
    races = {"tiny": race_tiny_jobs, "single": race_single_jobs}
    parts = [*races, "pressure"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    if chosen := [run for name, run in races.items() if name in options.parts]:
        print_head("Over HTTP, end to end", "Request", "convd", "Peer", "Its figure", "Ratio")
        with Daemon("--threads", options.threads) as daemon:
            for run in chosen:
                run(daemon, options)
    if "pressure" in options.parts:
        pressure.report(options.threads)


if __name__ == "__main__":
    main()
