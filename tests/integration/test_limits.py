"""Size limits, the memory budget, the queue, slow clients, deadlines and cancellation."""

import base64
import contextlib
import gzip
import http.client
import json
import select
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import wire
from support.commands import wait_until
from support.traffic import (
    CONV,
    FORM_HEADERS,
    MIB,
    TINY,
    TINY_ANSWER,
    RawClient,
    assert_problem,
    assert_serves,
    endless_job,
    form,
    metrics,
    npy,
    scaling_job,
    streamed_job,
    wait_for_metric,
)


def wait_for_memory(daemon, least):
    wait_until(lambda: metrics(daemon)["memory_in_use_bytes"] >= least)


@pytest.mark.parametrize("route", ["ops", "plan"])
@pytest.mark.parametrize(
    ("flag", "value"), [("--max-body", 50), ("--max-result", 15), ("--max-flops", 31)]
)
def test_a_limit_names_itself(start_daemon, route, flag, value):
    reply = start_daemon(flag, value).post(f"/v1/{route}/conv2d", TINY)
    assert_problem(reply, 413, "too_large", f"{flag} is {value}")


def test_a_job_exactly_at_the_limits_runs(start_daemon):
    assert_serves(start_daemon("--max-body", len(TINY), "--max-result", 16, "--max-flops", 32))


@pytest.mark.parametrize("flag", ["--max-body", "--max-memory"])
def test_an_early_refusal_reaches_clients_in_the_middle_of_an_upload(start_daemon, flag):
    daemon = start_daemon(flag, "1M")
    body = bytes(24 * MIB)
    assert_problem(daemon.post(CONV, body), 413, "too_large", flag)
    assert_problem(daemon.post(CONV, iter([body])), 413, "too_large", flag)
    bomb = gzip.compress(body[: 2 * MIB])
    assert_problem(daemon.post(CONV, bomb, {"Content-Encoding": "gzip"}), 413, "too_large", flag)
    for header in ["Expect: 100-continue", "Expect:", "Transfer-Encoding: chunked"]:
        command = ["curl", "-sS", "-w", "%{http_code}", "-H", header, "--data-binary", "@-"]
        result = subprocess.run([*command, daemon.url + CONV], input=body, capture_output=True)
        assert result.stdout.endswith(b"}\n413"), result.stderr
    assert_serves(daemon)


def test_a_declared_length_holds_no_memory(start_daemon):
    daemon = start_daemon("--max-memory", "32M", "--threads", 1)
    with contextlib.ExitStack() as stack:
        for sent in [0, 1, 100_000] * 8:
            client = stack.enter_context(RawClient(daemon))
            client.begin({"Content-Length": 15 * MIB}).send(bytes(sent))
        wait_for_memory(daemon, 800_000)
        body, check = scaling_job(10)
        check(daemon.post(CONV, body).body)


def test_a_route_that_takes_no_body_keeps_none(start_daemon):
    daemon = start_daemon()
    with RawClient(daemon) as client:
        client.begin({"Content-Length": 24 * MIB + 1}, "/healthz", "GET").send(bytes(24 * MIB))
        assert metrics(daemon)["memory_in_use_bytes"] < MIB
        assert client.send(b"x").reply().status == 200


def test_the_newest_upload_is_shed_so_that_the_oldest_finishes(start_daemon):
    daemon = start_daemon("--max-memory", "24M", "--threads", 1)
    body, check = scaling_job(8)
    with RawClient(daemon) as oldest, RawClient(daemon) as newest:
        oldest.post(body, up_to=MIB)
        wait_for_memory(daemon, MIB)
        newest.post(bytes(20 * MIB), up_to=18 * MIB)
        wait_for_memory(daemon, 19 * MIB)
        check(oldest.send(body[MIB:]).reply().body)
        assert_problem(newest.send(bytes(2 * MIB)).reply(), 503, "overloaded", "--max-memory")
    assert metrics(daemon)["jobs_shed_total"] == 1


def test_a_newer_upload_does_not_shed_an_older_one(start_daemon):
    daemon = start_daemon("--max-memory", "24M", "--threads", 1)
    body, check = scaling_job(8)
    with RawClient(daemon) as oldest:
        oldest.post(body, up_to=-1)
        wait_for_memory(daemon, 8 * MIB)
        assert_problem(daemon.post(CONV, bytes(23 * MIB)), 503, "overloaded")
        check(oldest.send(body[-1:]).reply().body)


def test_stalled_uploads_that_fill_the_budget_let_a_small_job_in(start_daemon):
    daemon = start_daemon("--max-memory", "4M", "--threads", 1)
    with RawClient(daemon) as stalled:
        stalled.post(bytes(4 * MIB), up_to=-1)
        wait_for_memory(daemon, 4 * MIB)
        assert_serves(daemon)


def test_a_crowd_gets_answers_or_503s(start_daemon):
    daemon = start_daemon("--max-memory", "24M", "--threads", 2)
    body, check = scaling_job(4)
    with ThreadPoolExecutor(24) as clients:
        replies = list(clients.map(lambda _: daemon.post(CONV, body), range(24)))
    assert any(reply.status == 200 for reply in replies)
    for reply in replies:
        if reply.status == 200:
            check(reply.body)
        else:
            assert_problem(reply, 503, "overloaded")
    wait_for_metric(daemon, "memory_in_use_bytes", 0)


def test_large_listings_and_plans_count_against_the_budget(start_daemon):
    daemon = start_daemon("--max-memory", "4M")
    many = wire.pack({f"t{i}": np.zeros(1, np.float32) for i in range(1400)})
    for name in "abc":
        assert daemon.get("/v1/bundles").status == 200
        assert daemon.request("PUT", f"/v1/bundles/{name}", many).status == 201
    assert_problem(daemon.get("/v1/bundles"), 413, "too_large", "the reply", "--max-memory")
    model = json.loads(relu_chain(750, 1))["graph"]
    assert daemon.request("PUT", "/v1/bundles/model", {"graph": model}).status == 201
    wait_for_metric(daemon, "memory_in_use_bytes", 0)
    with RawClient(daemon) as stalled:
        stalled.post(bytes(7 * MIB // 4), up_to=-1)
        wait_for_memory(daemon, 7 * MIB // 4)
        plan = daemon.post("/v1/plan/graph/model", {"inputs": {"h0": {"shape": [1]}}})
        assert_problem(plan, 503, "overloaded", "the reply")
    wait_for_metric(daemon, "memory_in_use_bytes", 0)


@pytest.mark.parametrize("route", ["POST /v1/graph", "POST /v1/plan/graph", "PUT /v1/bundles/b"])
def test_a_request_that_could_never_fit_is_not_told_to_retry(start_daemon, route):
    daemon = start_daemon("--max-memory", "4M", "--threads", 1)
    statuses = set()
    for steps in range(300, 4097, 200):
        graph = json.dumps(json.loads(relu_chain(steps, 1))["graph"]).encode()
        body = form(graph=graph, h0=npy(np.zeros(MIB // 8, np.float32)))
        statuses.add(daemon.request(*route.split(), body, FORM_HEADERS).status)
        wait_for_metric(daemon, "memory_in_use_bytes", 0)
    assert statuses - {201} == {200, 413}


def test_the_queue_limit_and_cancellation(start_daemon):
    daemon = start_daemon("--max-queue", 2, "--threads", 1)
    with RawClient(daemon) as late, RawClient(daemon) as first:
        late.post(TINY, up_to=1)
        first.post(endless_job())
        wait_for_metric(daemon, "queue_depth", 1)
        assert_serves(daemon)
        with RawClient(daemon).post(endless_job()):
            wait_for_metric(daemon, "queue_depth", 2)
            assert_problem(daemon.post(CONV, TINY), 503, "overloaded", "--max-queue")
            assert_problem(late.send(TINY[1:]).reply(), 503, "overloaded", "--max-queue")
            assert daemon.post("/v1/plan/conv2d", TINY).status == 200
    wait_for_metric(daemon, "queue_depth", 0)
    assert metrics(daemon)["jobs_cancelled_total"] == 2
    assert_serves(daemon)


def test_the_connection_limit(start_daemon):
    daemon = start_daemon("--max-connections", 2, "--max-queue", 1)
    with RawClient(daemon) as first, RawClient(daemon) as second:
        for busy in [first, second]:
            busy.begin({"Content-Length": len(TINY), "Expect": "100-continue"})
            assert busy.socket.recv(100).startswith(b"HTTP/1.1 100")
        assert_problem(daemon.post(CONV, TINY), 503, "overloaded", "--max-connections")
        assert_problem(daemon.get("/readyz"), 503, "overloaded", "--max-connections")
        for path in ["/healthz", "/v2/health/live", "/metrics"]:
            alive = daemon.get(path)
            assert (alive.status, alive.headers["Connection"].lower()) == (200, "close")
        assert first.send(TINY).reply().json() == TINY_ANSWER
        second.close()
        for _ in range(20):
            assert_serves(daemon)


def test_silent_and_trickling_clients_do_not_stop_a_job(daemon):
    with contextlib.ExitStack() as stack:
        for _ in range(70):
            _silent, headers, body = (stack.enter_context(RawClient(daemon)) for _ in range(3))
            headers.send(b"POST /v1/ops/conv2d HTTP/1.1\r\nX-")
            body.post(TINY, up_to=3)
        assert_serves(daemon)


def trickle(client):
    """Sends a byte at a time until the daemon answers or hangs up."""
    for _ in range(3000):
        if select.select([client.socket], [], [], 0.02)[0]:
            return client
        with contextlib.suppress(ConnectionError):
            client.send(b"x")
    raise AssertionError("the trickle was never ended")


def test_slow_senders_are_ended(start_daemon):
    daemon = start_daemon("--idle-timeout", "500ms")
    with contextlib.ExitStack() as stack:
        silent, stalled = (stack.enter_context(RawClient(daemon)) for _ in range(2))
        stalled.post(TINY, up_to=0)
        assert trickle(stack.enter_context(RawClient(daemon)).send(b"GET /")).is_closed()
        slow = stack.enter_context(RawClient(daemon)).begin({"Content-Length": MIB})
        assert_problem(trickle(slow).reply(), 408, "request_timeout")
        assert_problem(stalled.reply(), 408, "request_timeout", "--idle-timeout")
        assert silent.is_closed()


@pytest.mark.parametrize(
    ("transport", "query"), [("tcp", ""), ("tcp", "?stream=false"), ("unix", "?stream=false")]
)
def test_a_reader_that_stops_is_cut_off(start_daemon, tmp_path, transport, query):
    listen = f"unix:{tmp_path}/s" if transport == "unix" else "127.0.0.1:0"
    daemon = start_daemon("--idle-timeout", "500ms", "--min-rate", 0, listen=listen)
    body, _ = streamed_job()
    with RawClient(daemon) as client:
        response = client.post(body, CONV + query).response()
        wait_until(lambda: "status=200" in daemon.log())
        assert "code=request_timeout" in daemon.log()
        with response, pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            response.read()


def test_a_reader_below_the_least_rate_is_cut_off(start_daemon):
    daemon = start_daemon("--idle-timeout", "500ms", "--min-rate", "100M")
    body, _ = streamed_job()
    with RawClient(daemon) as client, client.post(body).response() as response:
        while response.read(MIB // 4):
            time.sleep(0.01)
        assert response.length > 0
    wait_until(lambda: "code=request_timeout" in daemon.log())


def test_deadlines(start_daemon):
    """The job also outlasts --idle-timeout, which must not end a client that is only waiting."""
    daemon = start_daemon("--timeout", "1s", "--idle-timeout", "500ms", "--min-rate", 0)
    for query, seconds in [("?timeout=0.05", "0.05 s"), ("?timeout=1000", "1 s")]:
        assert_problem(daemon.post(CONV + query, endless_job()), 504, "deadline_exceeded", seconds)
    assert metrics(daemon)["jobs_timed_out_total"] == 2


def job_text(tensor):
    return b'{"inputs": {"input": %b}}' % tensor


def relu_chain(steps, size):
    links = [
        {"op": "relu", "inputs": {"input": f"h{i}"}, "outputs": {"output": f"h{i + 1}"}}
        for i in range(steps)
    ]
    graph = {"steps": links, "outputs": [f"h{steps}"]}
    return json.dumps({"inputs": {"h0": {"shape": [size]}}, "graph": graph}).encode()


ENCODED = b'{"shape": [%d], "dtype": "uint8", "base64": "%%b"}' % (3 * MIB // 4)
LONG_READS = {
    "numbers": lambda: job_text(b"[%b1]" % (b"1," * MIB)),
    "rows": lambda: job_text(b"[%b[1]]" % (b"[1]," * MIB)),
    "space": lambda: job_text(b"[1,%b1]" % (b" " * MIB)),
    "trailing space": lambda: job_text(b"[1]") + b" " * MIB,
    "base64": lambda: job_text(ENCODED % base64.b64encode(bytes(3 * MIB // 4))),
    "escaped base64": lambda: job_text(ENCODED % (b"\\/" * MIB)),
    "UTF-16": lambda: job_text(b"[%b1]" % (b"1," * MIB)).decode().encode("utf-16"),
    "part": lambda: form(input=b"[%b1]" % (b"1," * MIB)),
}


@pytest.mark.parametrize("kind", LONG_READS)
def test_the_deadline_stops_the_reading_of_a_body(daemon, kind):
    """A plan computes nothing, so only the reading can notice."""
    body, headers = LONG_READS[kind](), FORM_HEADERS if kind == "part" else None
    assert daemon.post("/v1/plan/relu", body, headers).status == 200
    late = daemon.post("/v1/plan/relu?timeout=1e-6", body, headers)
    assert_problem(late, 504, "deadline_exceeded")
    assert "field" not in late.json()


def test_the_deadline_stops_decoding(daemon):
    """Decoding to the end would find the value that is too large."""
    body = wire.pack({"input": np.append(np.zeros(MIB), 1e300)}, {"dtype": "float32"})
    assert_problem(daemon.post("/v1/ops/relu", body), 422, "invalid_input", "too large")
    assert_problem(daemon.post("/v1/ops/relu?timeout=1e-6", body), 504, "deadline_exceeded")


def test_planning_a_graph_stops_at_the_deadline_or_the_limit(start_daemon):
    daemon = start_daemon("--max-flops", 1000)
    late = daemon.post("/v1/plan/graph?timeout=1e-6", relu_chain(100, 1))
    assert_problem(late, 504, "deadline_exceeded")
    costly = daemon.post("/v1/plan/graph", relu_chain(100, 600))
    assert_problem(costly, 413, "too_large", "2 of its 100 steps", "--max-flops is 1000")


def test_max_flops_limits_the_work_of_the_planned_algorithm(start_daemon):
    """Twenty minutes of stereo sound, through a reverb of ten seconds."""
    daemon, samples, taps = start_daemon(), 20 * 60 * 48000, 10 * 48000
    inputs = {"input": {"shape": [2, samples]}, "weight": {"shape": [taps]}}
    params = {"padding": "full", "layout": "channels_first"}
    plan = daemon.post("/v1/plan/conv1d", {"inputs": inputs, "params": params}).json()
    assert (plan["algorithm"], plan["flops"]) == ("fft", 2 * 2 * (samples + taps - 1) * taps)
    assert plan["flops"] > daemon.get("/v1/info").json()["limits"]["max_flops"]
    direct = daemon.post("/v1/plan/conv1d?algorithm=direct", {"inputs": inputs, "params": params})
    assert_problem(direct, 413, "too_large", "--max-flops")


def test_a_client_that_leaves_stops_the_reading_of_its_body(start_daemon):
    """Reading to the end would find that the body is cut short."""
    daemon = start_daemon()
    with RawClient(daemon) as client:
        client.post(job_text(b"[%b[1]]" % (b"[1]," * 8 * MIB))[:-1], "/v1/ops/relu")
    wait_for_metric(daemon, "jobs_cancelled_total", 1)
    wait_until(lambda: "the client left while its job ran" in daemon.log())


def test_waiting_on_a_reader_does_not_count_against_the_deadline(daemon):
    body, check = streamed_job()
    started = time.monotonic()
    check(daemon.post(CONV, body).body)
    ample = 0.5 + 3 * (time.monotonic() - started)
    with RawClient(daemon) as client:
        response = client.post(body, f"{CONV}?timeout={ample}").response()
        time.sleep(ample)
        check(response.read())


def test_a_job_that_fails_after_its_status_line_is_cut(start_daemon):
    daemon = start_daemon("--drain-timeout", 0)
    with RawClient(daemon) as client:
        response = client.post(streamed_job()[0], CONV + "?format=json").response()
        assert response.status == 200
        daemon.process.terminate()
        with response, pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            response.read()


def test_leaving_frees_everything(start_daemon):
    daemon = start_daemon()
    with RawClient(daemon) as uploading, RawClient(daemon) as reading:
        uploading.post(streamed_job()[0], up_to=100_000)
        reading.post(streamed_job()[0]).response().close()
    wait_for_metric(daemon, "jobs_cancelled_total", 1)
    wait_for_metric(daemon, "memory_in_use_bytes", 0)
    wait_for_metric(daemon, 'requests_total{op="conv2d",status="499"}', 1)
