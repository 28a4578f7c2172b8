"""Metrics and logs."""

import json
import os
import shutil
import subprocess
from urllib.parse import quote

import pytest
from support.commands import wait_until
from support.daemon import BUILD
from support.traffic import CONV, TINY, RawClient, metrics


def test_metrics_count_what_happened(start_daemon):
    daemon = start_daemon()
    sent = sum(len(daemon.post(CONV, TINY).body) for _ in range(3))
    sent += len(daemon.post(CONV, b"{").body)
    for name in ["a", "b%22%0a"]:
        sent += len(daemon.post(f"/v1/ops/{name}", b"").body)
    request_lines(daemon, 6)
    seen = metrics(daemon)
    assert {name: n for name, n in seen.items() if name.startswith("requests_total") and n} == {
        'requests_total{op="conv2d",status="200"}': 3,
        'requests_total{op="conv2d",status="400"}': 1,
        'requests_total{op="none",status="404"}': 2,
    }
    assert seen["flops_total"] == 3 * 32
    assert seen["received_bytes_total"] == 3 * len(TINY) + 1
    assert seen["sent_bytes_total"] == sent
    assert seen["queue_depth"] == seen["memory_in_use_bytes"] == 0
    for name in ["queue_seconds", "compute_seconds"]:
        assert seen[f"{name}_count"] == seen[name + '_bucket{le="+Inf"}'] == 3
    assert seen["compute_seconds_sum"] > 0


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_metrics_pass_promtool(daemon):
    daemon.post(CONV, TINY)
    subprocess.run(["promtool", "check", "metrics"], input=daemon.get("/metrics").body, check=True)


def request_lines(daemon, count):
    def lines():
        return [line for line in daemon.log().splitlines() if "request_id" in line]

    wait_until(lambda: len(lines()) >= count)
    return lines()


def test_json_logs_hold_one_object_a_request(start_daemon):
    daemon = start_daemon("--log-format", "json")
    with RawClient(daemon) as client:
        client.begin({"Content-Length": len(TINY), "X-Request-Id": "mine"})
        good = client.send(TINY).reply()
        bad = client.begin({}, "/%0a%22%5c%ff%e2%82%ac" + "%01" * 2000, "GET").reply()
    first, second = map(json.loads, request_lines(daemon, 2))
    wanted = {"level": "info", "request_id": "mine", "method": "POST", "path": CONV, "status": 200}
    assert wanted.items() <= first.items()
    assert (first["bytes_in"], first["bytes_out"]) == (len(TINY), len(good.body))
    assert first["duration_ms"] >= first["compute_ms"] >= 0
    assert (second["request_id"], second["code"]) == (bad.headers["X-Request-Id"], "not_found")
    assert second["path"].startswith('/\n"\\?€\x01')
    assert all(json.loads(line)["time"].endswith("Z") for line in daemon.log().splitlines())


def test_text_logs_give_a_refusal_its_cause_on_one_line(start_daemon):
    daemon = start_daemon("--log-level", "warn")
    with RawClient(daemon) as client:
        client.post(TINY).reply()
        client.post(TINY, CONV + "?nested=a%0aforged%1b").reply()
    assert request_lines(daemon, 1) == daemon.log().splitlines()
    (line,) = daemon.log().splitlines()
    assert " status=422 " in line
    assert line.endswith(
        'code=invalid_param field=nested detail="nested must be true or false, '
        "but it is 'a\\u000aforged\\u001b'\""
    )


@pytest.mark.parametrize("form", ["text", "json"])
def test_logs_escape_what_could_steer_a_terminal(start_daemon, form):
    daemon = start_daemon("--log-format", form)
    controls = "\x7f\x80\x9b\x9f\u061c\u200e\u200f\u2028\u2029\u202a\u202e\u2066\u2069"
    letters = "\xa0é\u05d0\u202f😀"
    daemon.get("/" + quote(controls + letters))
    (line,) = request_lines(daemon, 1)
    assert not set(controls) & set(daemon.log())
    assert json.dumps(controls).replace("\x7f", "\\u007f").strip('"') + letters in line


def test_a_log_that_nobody_reads_does_not_stop_the_service(tmp_path):
    command = [BUILD / "convd", "--listen", f"unix:{tmp_path}/s"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.url = process.stdout.readline().split()[-1].decode()
            with RawClient(process) as client:
                for _ in range(100):
                    assert client.begin({}, "/" + "x" * 1000, "GET").reply().status == 404
            os.read(process.stderr.fileno(), 1 << 20)
        finally:
            process.terminate()
        assert b"dropped log lines" in process.stderr.read()
    assert process.returncode == 0
