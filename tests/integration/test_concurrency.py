"""Jobs, graphs, bundles, cancellations, shedding and shutdown at once, for SANITIZE=thread too."""

import http.client
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support import wire
from support.commands import wait_until
from support.mixed_load import ACTIONS, replace_weights, run_graph
from support.traffic import CONV, assert_serves, metrics, ramp, wait_for_metric

CLIENTS = 8


def test_concurrent_jobs_give_the_bytes_of_a_lone_one(start_daemon):
    daemon = start_daemon("--threads", 4)
    rng = np.random.default_rng(1)
    bodies = [
        wire.pack({"input": rng.random((2, 8, n, n), np.float32), "weight": ramp(16, 8, 3, 3)})
        for n in (8, 24, 48, 64)
    ]
    alone = [daemon.post(CONV, body).body for body in bodies]
    assert all(wire.unpack(result)["output"].min() > 0 for result in alone)
    with ThreadPoolExecutor(CLIENTS) as clients:
        together = list(clients.map(lambda body: daemon.post(CONV, body).body, bodies * 12))
    assert together == alone * 12


def test_a_queue_with_deadlines_gives_the_same_bytes_or_a_refusal(start_daemon):
    daemon = start_daemon("--threads", 3)
    bodies = [
        wire.pack(
            {"input": ramp(1, 2, n, n), "weight": ramp(2, 2, 9, 9)}, {"algorithm": "reference"}
        )
        for n in (24, 32, 96)
    ]
    alone = {body: daemon.post(CONV, body).body for body in bodies}

    def ask(body, timeout):
        reply = daemon.post(f"{CONV}?timeout={timeout}", body)
        assert reply.body == alone[body] or (reply.status in (503, 504) and timeout < 1)

    with ThreadPoolExecutor(3 * CLIENTS) as clients:
        list(clients.map(ask, bodies * 32, [600, 0.002, 0.02, 600] * 24))
    wait_for_metric(daemon, "memory_in_use_bytes", 0)
    assert metrics(daemon)["jobs_waiting"] == 0


def test_files_come_and_go_while_they_are_listed_and_looked_up(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path, "--max-store", "200K")
    content = wire.pack({"w": ramp(16384)})

    def act(turn):
        name = "abcde"[turn % 5]
        if turn % 4 == 0:
            (tmp_path / f"{name}.safetensors").write_bytes(content)
        elif turn % 4 == 1:
            assert daemon.request("DELETE", f"/v1/bundles/{name}").status in (204, 404)
        elif turn % 4 == 2:
            assert daemon.get("/v1/bundles").status == 200
        reply = daemon.get(f"/v1/bundles/{name}")
        assert reply.body == content or reply.status in (404, 507)

    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(act, range(200)))


def test_graphs_run_while_their_bundle_is_replaced(start_daemon, tmp_path):
    daemon = start_daemon("--threads", 3, "--data-dir", tmp_path)
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(lambda act: act(daemon), [replace_weights, *[run_graph] * 7] * 6))
    assert metrics(daemon)['requests_total{op="graph",status="200"}'] > 0


def test_mixed_traffic_leaves_nothing_behind(start_daemon):
    daemon = start_daemon("--threads", 3, "--max-memory", "64M", "--max-queue", 5)
    actions = [*ACTIONS, lambda _: daemon.process.send_signal(signal.SIGHUP)] * 6
    random.Random(2).shuffle(actions)
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(lambda action: action(daemon), actions))
    for name, value in [("connections", 1), ("queue_depth", 0), ("memory_in_use_bytes", 0)]:
        wait_for_metric(daemon, name, value)
    assert_serves(daemon)


def test_stopping_in_the_middle_of_mixed_traffic(start_daemon):
    daemon = start_daemon("--threads", 3, "--drain-delay", "50ms", "--drain-timeout", "20ms")
    stopping = threading.Event()
    done = []

    def keep_going(seed):
        rng = random.Random(seed)
        try:
            while daemon.process.poll() is None:
                done.append(rng.choice(ACTIONS)(daemon))
        except (OSError, http.client.HTTPException):
            assert stopping.is_set()

    with ThreadPoolExecutor(CLIENTS) as clients:
        running = [clients.submit(keep_going, seed) for seed in range(CLIENTS)]
        try:
            wait_until(lambda: len(done) >= 30)
        finally:
            stopping.set()
            daemon.process.terminate()
        for client in running:
            client.result()
    assert daemon.process.wait(60) == 0
