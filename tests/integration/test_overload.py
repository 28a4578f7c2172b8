"""More work than the daemon can do, and clients that would keep others out."""

import contextlib
import json
import resource
import time

import numpy as np
import pytest
from support import graphs, wire
from support.commands import wait_until
from support.traffic import (
    CONV,
    MIB,
    TINY,
    TINY_ANSWER,
    RawClient,
    assert_problem,
    assert_serves,
    endless_job,
    metrics,
    ramp,
    scaling_job,
    streamed_job,
    wait_for_metric,
)

MEDIUM = wire.pack(
    {"input": ramp(1, 4, 64, 64), "weight": ramp(4, 4, 24, 24)}, {"algorithm": "reference"}
)


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda daemon: stack.enter_context(RawClient(daemon))


def timing(reply):
    parts = (part.split(";dur=") for part in reply.headers["Server-Timing"].split(", "))
    return {name: float(value) / 1e3 for name, value in parts}


def jobs_taken(daemon):
    seen = metrics(daemon)
    return seen["queue_depth"] + seen["compute_seconds_count"]


def logged(daemon, reply):
    wanted = reply.headers["X-Request-Id"]
    wait_until(lambda: f'"{wanted}"' in daemon.log())
    return next(json.loads(line) for line in daemon.log().splitlines() if f'"{wanted}"' in line)


def test_like_jobs_run_one_after_another_and_their_wait_is_queue(start_daemon, connect):
    daemon = start_daemon("--threads", 1, "--log-format", "json")
    began, clients = time.monotonic(), [connect(daemon) for _ in range(8)]
    for client in clients:
        client.post(MEDIUM)
    replies = [client.reply() for client in clients]
    times, elapsed = [timing(reply) for reply in replies], time.monotonic() - began
    assert len({reply.body for reply in replies}) == 1
    compute, queue = (sum(each[name] for each in times) for name in ("compute", "queue"))
    assert compute < elapsed and compute < queue
    seen = metrics(daemon)
    assert seen["queue_seconds_sum"] == pytest.approx(queue, abs=1e-4)
    assert seen["compute_seconds_sum"] == pytest.approx(compute, abs=1e-4)
    assert logged(daemon, replies[-1])["queue_ms"] == pytest.approx(times[-1]["queue"] * 1e3)


def test_the_oldest_runs_first(start_daemon, connect):
    """The endless job slows the others, so that they pile up."""
    daemon = start_daemon("--threads", 1)
    connect(daemon).post(endless_job())
    clients = [connect(daemon) for _ in range(6)]
    for count, client in enumerate(clients, 2):
        client.begin({"Content-Length": len(MEDIUM), "X-Request-Id": f"job{count}"}).send(MEDIUM)
        while jobs_taken(daemon) < count:
            continue
    assert all(client.reply().status == 200 for client in clients)
    wait_until(lambda: daemon.log().count("request_id=job") == 6)
    places = [daemon.log().index(f"request_id=job{count}") for count in range(2, 8)]
    assert places == sorted(places)


def test_a_turn_lost_to_another_job_is_queue_too(start_daemon, connect):
    daemon = start_daemon("--threads", 1)
    connect(daemon).post(endless_job())
    wait_for_metric(daemon, "queue_depth", 1)
    times = timing(daemon.post(CONV, MEDIUM))
    assert times["queue"] > times["compute"] / 8


def test_a_job_that_the_queue_would_make_late_is_refused_at_once(start_daemon, connect):
    daemon = start_daemon("--threads", 1, "--log-format", "json")
    alone = timing(daemon.post(CONV, MEDIUM))["compute"]
    for _ in range(200):
        connect(daemon).post(MEDIUM)
    wait_until(lambda: jobs_taken(daemon) >= 201)
    refused = daemon.post(f"{CONV}?timeout={10 * alone}", MEDIUM)
    assert_problem(refused, 503, "overloaded", "would miss its deadline")
    line = logged(daemon, refused)
    assert (line["queue_ms"], line["compute_ms"]) == (0, 0)
    hopeless = daemon.post(f"{CONV}?timeout={alone / 20}", MEDIUM)
    assert_problem(hopeless, 504, "deadline_exceeded")
    assert daemon.post(f"{CONV}?timeout=60", TINY).json() == TINY_ANSWER
    seen = metrics(daemon)
    assert (seen["jobs_shed_total"], seen["jobs_timed_out_total"]) == (1, 1)


def test_a_waiting_job_holds_only_its_body_and_leaves_room_to_start(start_daemon, connect):
    daemon, body = (
        start_daemon("--threads", 1, "--max-memory", "64M", "--timeout", "100h"),
        endless_job(),
    )
    needed = daemon.post("/v1/plan/conv2d", body).json()["memory_bytes"]
    clients = []
    for count in range(1, 64):
        clients.append(connect(daemon).post(body))
        wait_until(
            lambda n=count: sum(map(metrics(daemon).get, ["queue_depth", "jobs_shed_total"])) == n
        )
        if metrics(daemon)["jobs_shed_total"]:
            break
    assert_problem(clients.pop().reply(), 503, "overloaded", "--max-memory")
    assert len(clients) > 64 * MIB / needed
    wait_for_metric(daemon, "jobs_waiting", len(clients) - 1)
    assert metrics(daemon)["memory_in_use_bytes"] < needed + len(clients) * 1.1 * len(body)
    for client in clients[:-1]:
        client.close()
    wait_for_metric(daemon, "jobs_cancelled_total", len(clients) - 1)
    wait_until(lambda: metrics(daemon)["memory_in_use_bytes"] > needed)
    assert metrics(daemon)["queue_depth"] == metrics(daemon)["jobs_shed_total"] == 1


def test_jobs_that_wait_share_their_models_executable(start_daemon, connect):
    """That of so long a graph would be charged to the budget."""
    daemon = start_daemon("--threads", 1)
    tensors = {"w": ramp(4, 4, 128, 128)}
    steps = [graphs.step("conv2d", {"input": "x", "weight": "w"}, "h0", algorithm="reference")]
    steps += [graphs.step("relu", f"h{i}", f"h{i + 1}") for i in range(2000)]
    graphs.put(daemon, "net", tensors, steps, ["h2000"])
    body = wire.pack({"x": ramp(1, 4, 400, 400)})
    running = connect(daemon).post(body, "/v1/graph/net")
    wait_for_metric(daemon, "queue_depth", 1)
    wait_until(lambda: metrics(daemon)["memory_in_use_bytes"] > len(body) + MIB)
    before = metrics(daemon)["memory_in_use_bytes"]
    waiting = [connect(daemon).post(body, "/v1/graph/net") for _ in range(4)]
    wait_for_metric(daemon, "queue_depth", 5)
    assert metrics(daemon)["memory_in_use_bytes"] - before < 4 * (len(body) + MIB / 2)
    for client in (running, *waiting):
        client.close()
    wait_for_metric(daemon, "memory_in_use_bytes", 0)


def test_the_drain_finishes_or_answers_jobs_that_wait(start_daemon, connect):
    for body, flags, status in [(MEDIUM, [], 200), (endless_job(), ["--drain-timeout", 0], 503)]:
        daemon = start_daemon("--threads", 1, *flags)
        clients = [connect(daemon).post(body) for _ in range(4)]
        wait_until(lambda running=daemon: jobs_taken(running) >= 4)
        daemon.process.terminate()
        assert [client.reply().status for client in clients] == [status] * 4


def test_a_stream_that_waits_on_its_reader_does_not_hold_up_its_like(start_daemon, connect):
    daemon, (body, check) = start_daemon("--threads", 1), streamed_job()
    connect(daemon).post(endless_job())
    with connect(daemon).post(body).response() as stalled:
        check(daemon.post(CONV, body).body)
        check(stalled.read())


def stall(connect, daemon, op, job, query=""):
    """Gives the status, and leaves the result unread."""
    client = connect(daemon).post(json.dumps(job).encode(), f"/v1/ops/{op}?format=npy{query}")
    return int(client.socket.recv(12)[-3:])


def test_slow_readers_of_padding_hold_little(start_daemon, connect):
    daemon = start_daemon("--max-memory", "1G")
    job = {"inputs": {"input": [1]}, "params": {"pad": [0, 4_000_000_000]}}
    assert {stall(connect, daemon, "pad", job) for _ in range(31)} == {200}
    assert metrics(daemon)["memory_in_use_bytes"] < 31 * 3 * MIB


@pytest.mark.parametrize(("values", "query"), [(10**9, ""), (6 << 20, "&stream=false")])
def test_slow_readers_leave_room_for_other_jobs(start_daemon, connect, values, query):
    daemon = start_daemon("--max-memory", "160M", "--threads", 2)
    job = {"inputs": {"input": [[1, 2]]}, "params": {"output_size": values}}
    statuses = [stall(connect, daemon, "adaptive_avg_pool1d", job, query) for _ in range(7)]
    assert statuses[0] == 200 and statuses[-1] == 503
    assert metrics(daemon)["memory_for_readers_bytes"] <= 120 * MIB
    large = {"input": np.ones((1, 30 * MIB // 4), np.float32)}
    assert daemon.run("adaptive_max_pool1d", large, output_size=1)["output"] == 1
    if not query:
        body, check = scaling_job(8)
        check(daemon.post(CONV, body).body)


def test_the_longest_idle_connection_makes_way(start_daemon, connect):
    daemon = start_daemon("--max-connections", 3, "--idle-timeout", "10m")
    uploading, newer, oldest = (connect(daemon) for _ in range(3))
    uploading.post(TINY, up_to=1)
    for count, client in enumerate([oldest, newer], 1):
        assert client.post(TINY).reply().status == 200
        wait_until(lambda n=count: daemon.log().count("status=200") == n)
        time.sleep(0.15)
    assert connect(daemon).begin({}, "/readyz", "GET").reply().status == 200
    assert oldest.is_closed()
    assert newer.post(TINY).reply().json() == uploading.send(TINY[1:]).reply().json() == TINY_ANSWER


def test_a_flood_of_silent_connections_keeps_no_one_out(start_daemon, connect):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 1000:
        pytest.skip("this process may not open enough files")
    daemon = start_daemon("--max-connections", 4)
    for _ in range(600):
        connect(daemon)
    assert_serves(daemon)
    assert daemon.get("/readyz").status == daemon.get("/metrics").status == 200
