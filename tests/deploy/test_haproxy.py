"""The real HAProxy, with the shipped configuration, in front of three replicas."""

import contextlib
import http.client
import socket
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import wire
from support.commands import wait_until
from support.daemon import ROOT

IMAGE = np.random.default_rng(0).integers(-9, 9, (2, 16, 256, 256)).astype(np.float32)  # 8 MiB
WEIGHT = np.arange(256, dtype=np.float32).reshape(16, 16, 1, 1) % 5
EXPECTED = np.einsum("nchw,oc->nohw", IMAGE, WEIGHT[:, :, 0, 0])


class Cluster:
    def __init__(self, start_daemon, folder):
        self.start_daemon, self.folder = start_daemon, folder
        self.replicas = [self.start(0) for _ in range(3)]
        stored = self.replicas[0].request("PUT", "/v1/bundles/net", wire.pack({"w": WEIGHT}))
        assert stored.status == 201
        with socket.create_server(("127.0.0.1", 0)) as front:
            self.port = front.getsockname()[1]
            addresses = {
                f"REPLICA_{i + 1}": f"127.0.0.1:{x.port}" for i, x in enumerate(self.replicas)
            }
            self.haproxy = subprocess.Popen(
                ["/usr/sbin/haproxy", "-db", "-f", ROOT / "deploy/haproxy/haproxy.cfg"],
                env={"FRONT": f"fd@{front.fileno()}", **addresses},
                pass_fds=[front.fileno()],
            )

    def start(self, port):
        flags = "--data-dir", self.folder, "--drain-delay", "2s", "--threads", 1
        return self.start_daemon(*flags, listen=f"127.0.0.1:{port}")

    def send_job(self, body, query=""):
        """One try, as a client that never retries makes it."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("POST", f"/v1/ops/conv2d?weight=net/w{query}", body)
            response = connection.getresponse()
            result = response.read()
        except (OSError, http.client.HTTPException) as error:
            return f"failed: {error!r}"
        finally:
            connection.close()
        if response.status != 200:
            return f"failed: {response.status}"
        return "right" if np.array_equal(wire.unpack(result)["output"], EXPECTED) else "wrong"


@contextlib.contextmanager
def steady_load(cluster, clients, query=""):
    """Clients that send jobs back to back. Yields their outcomes."""
    outcomes, done, body = [], threading.Event(), wire.pack({"input": IMAGE})

    def send():
        while not done.is_set() and len(outcomes) < 20_000:
            outcomes.append(cluster.send_job(body, query))

    with ThreadPoolExecutor(clients) as threads:
        senders = [threads.submit(send) for _ in range(clients)]
        try:
            yield outcomes
        finally:
            done.set()
    for sender in senders:
        sender.result()


@pytest.fixture
def cluster(start_daemon, tmp_path):
    running = Cluster(start_daemon, tmp_path)
    yield running
    running.haproxy.kill()
    running.haproxy.wait()


def has_served(replica):
    return "/v1/ops/conv2d" in replica.log()


def test_a_rolling_restart_fails_no_request(cluster):
    with steady_load(cluster, clients=4) as outcomes:
        for old in cluster.replicas:
            wait_until(lambda old=old: has_served(old))
            old.process.terminate()
            assert old.process.wait(60) == 0
            new = cluster.start(old.port)
            wait_until(lambda new=new: has_served(new))
    print(Counter(outcomes))
    assert set(outcomes) == {"right"}


def test_a_killed_replica_fails_its_jobs_visibly(cluster):
    victim = cluster.replicas[0]
    with steady_load(cluster, clients=6, query="&algorithm=reference") as outcomes:
        wait_until(lambda: has_served(victim))
        wait_until(lambda: b"\nconvd_queue_depth 0" not in victim.get("/metrics").body)
        victim.kill()
        time.sleep(1)
    outcomes = Counter(outcome.split(":")[0] for outcome in outcomes)
    assert set(outcomes) == {"right", "failed"}
    assert outcomes["failed"] <= 6
    assert cluster.send_job(wire.pack({"input": IMAGE})) == "right"
