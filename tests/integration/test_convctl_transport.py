"""How convctl reaches a daemon, and what it leaves behind when that goes wrong."""

import contextlib
import json
import os
import pty
import signal
import socket
import subprocess
import threading
import time

import numpy as np
import pytest
from support import wire
from support.commands import make_certificate
from support.convctl import client_env, convctl, http_answer, scripted_server
from support.daemon import BUILD

JOB = "run", "relu", 'input={"dtype":"float32","shape":[2],"data":[-1,2]}'
RESULT = wire.pack({"output": np.float32([0, 2])})
BUSY = b'{"status":503,"code":"overloaded","detail":"the queue is \\u001b[2Jfull"}'


def assert_runs(url, *flags, **options):
    done = convctl(url, *JOB, *flags, **options)
    assert json.loads(done.stdout)["outputs"]["output"]["data"] == [0, 2]


def test_a_unix_socket(start_daemon, tmp_path):
    start_daemon(listen="unix:convd.sock", cwd=tmp_path)
    assert_runs("unix:convd.sock", cwd=tmp_path)
    assert convctl("unix:convd.sock", "health", cwd=tmp_path).stdout == "ready\n"
    assert (
        "no answer from unix:none" in convctl("unix:none", "health", cwd=tmp_path, status=1).stderr
    )


def test_ipv6(start_daemon):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert_runs(start_daemon(listen="[::1]:0").url)


def test_https_and_tokens(start_daemon, tmp_path):
    cert, key = make_certificate(tmp_path)
    tokens = tmp_path / "tokens"
    tokens.write_text("secret\n")
    url = start_daemon("--tls-cert", cert, "--tls-key", key, "--token-file", tokens).url
    assert_runs(url, "--ca-file", cert, "--token", "secret", env={"CONVD_TOKEN": "stale"})
    assert_runs(url, env={"CONVD_CA_FILE": str(cert), "CONVD_TOKEN": "secret\n"})
    assert "certificate" in convctl(url, *JOB, "--token", "secret", status=1).stderr
    assert "CONVD_TOKEN" in convctl(url, *JOB, "--ca-file", cert, status=1).stderr
    assert "one line" in convctl(url, *JOB, "--token", "a\r\nX: b", status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_token_file_is_read_as_the_daemon_reads_it(start_daemon, tmp_path, encoding, end):
    tokens = tmp_path / "tokens"
    tokens.write_text("\ufeff# old\n\n  se#cret # new\nother\n", encoding, newline=end)
    url = start_daemon("--token-file", tokens).url
    assert_runs(url, "--token-file", tokens, env={"CONVD_TOKEN": "stale"})
    assert_runs(url, "--token-file", "-", input="other")
    assert "no token" in convctl(url, *JOB, "--token-file", "-", input="#\n", status=1).stderr
    convctl(url, *JOB, "--token-file", tokens, "--token", "other", status=2)


def shown_on_a_terminal(url, *words):
    screen, terminal = pty.openpty()
    command = [BUILD / "convctl", "--quiet", *words]
    with subprocess.Popen(command, env=client_env(CONVD_URL=url), stdout=terminal, stderr=terminal):
        os.close(terminal)
        text = b""
        with open(screen, "rb", 0) as shown, contextlib.suppress(OSError):
            while piece := shown.read(4096):
                text += piece
    return text.decode()


def test_no_text_can_steer_the_terminal(daemon):
    name, escaped = "\xe9\x9b2J\u202e\U0001f600", "\xe9\\u009b2J\\u202e\U0001f600"
    convctl(daemon.url, "bundle", "put", "ctl-odd", f"{name}=[1]")
    for words in [
        ("bundle", "list", "--json"),
        ("bundle", "get", "ctl-odd", "--format", "json"),
        ("run", "relu", f"input={name}.npy"),
    ]:
        assert escaped in shown_on_a_terminal(daemon.url, *words)
    convctl(daemon.url, "bundle", "delete", "ctl-odd")
    entry = {"name": name, "summary": name, "description": name, "default": name, "words": [name]}
    answer = {"ops": [entry], "bundles": [entry], "params": [entry], **entry}
    for words in ["ops"], ["ops", "relu"], ["bundle", "list"]:
        with scripted_server(http_answer(200, json.dumps(answer).encode())) as (url, _):
            shown = shown_on_a_terminal(url, *words)
        assert escaped in shown and not {"\x9b", "\u202e"} & set(shown)


def test_the_forms_of_an_address(daemon):
    with scripted_server() as (proxy, asked):
        assert_runs(f"{daemon.host}:{daemon.port}/", env={"http_proxy": proxy, "no_proxy": ""})
        assert_runs(proxy, "--url", daemon.url)
    assert asked == []
    assert "must be http://" in convctl(f"ftp://{daemon.host}:{daemon.port}", *JOB, status=1).stderr


def test_a_refusal_during_a_large_upload_is_reported(start_daemon, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(2 << 20, np.float32))
    url = start_daemon("--max-body", "1M").url
    assert "--max-body" in convctl(url, "run", "relu", f"input={tmp_path}/x.npy", status=1).stderr


def test_a_503_is_retried_after_the_wait_that_it_asks_for():
    answers = [http_answer(503, BUSY, f"Retry-After: {wait}\r\n") for wait in (0, 1)]
    with scripted_server(*answers, http_answer(200, RESULT)) as (url, bodies):
        began = time.monotonic()
        assert_runs(url, "-o", "output=-")
        assert time.monotonic() - began >= 1
    assert [wire.unpack(body)["input"].tolist() for body in bodies] == [[-1, 2]] * 3


def test_retries_run_out_and_health_makes_none():
    with scripted_server(*[http_answer(503, BUSY, "Retry-After: 0\r\n")] * 4) as (url, bodies):
        said = convctl(url, *JOB, "--retries", 2, status=1).stderr
        assert said == "convctl: the queue is \\u001b[2Jfull (503 overloaded)\n"
        assert len(bodies) == 3
        convctl(url, "health", status=1)
        assert len(bodies) == 4


@pytest.mark.parametrize(
    ("answer", "output", "said"),
    [
        (http_answer(200, RESULT[:-3], length=len(RESULT)), "y.safetensors", "cut short"),
        (http_answer(200, RESULT[:-3]), "output=y.safetensors", "cut short"),
        (b"HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n", "y.safetensors", "cut"),
        (http_answer(200, b"<html>Welcome</html>"), "output=y.safetensors", "not valid"),
        (http_answer(502, b"Bad gateway"), "y.safetensors", "status 502: Bad gateway"),
        (b"", "y.safetensors", "no answer"),
    ],
    ids=["cut", "cut and framed", "cut in chunks", "another server", "a proxy", "silence"],
)
def test_a_failed_run_keeps_the_old_file(tmp_path, answer, output, said):
    old = tmp_path / "y.safetensors"
    old.write_text("old")
    with scripted_server(answer) as (url, _):
        assert said in convctl(url, *JOB, "-o", output, cwd=tmp_path, status=1).stderr
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "old"


def test_a_replaced_file_keeps_its_mode_and_its_link(daemon, tmp_path):
    target, link = tmp_path / "target.npy", tmp_path / "link.npy"
    target.touch(0o600)
    link.symlink_to(target)
    convctl(daemon.url, *JOB, "-o", link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert np.load(target).tolist() == [0, 2]


def test_a_stalled_run_shows_progress_and_can_be_interrupted(tmp_path):
    finished = threading.Event()

    def stall(stream):
        stream.write(http_answer(200, bytes(500_000), length=2_000_000))
        finished.wait(120)

    screen, terminal = pty.openpty()
    with scripted_server(stall) as (url, _), open(screen, "rb", 0) as shown:
        command = [BUILD / "convctl", *JOB, "-o", tmp_path / "y.npy", "--timeout", "60"]
        with subprocess.Popen(command, env=client_env(CONVD_URL=url), stderr=terminal) as running:
            os.close(terminal)
            try:
                text = b""
                while b"receiving 0.5 MB of 2.0 (25%)" not in text:
                    text += shown.read(4096)
                assert any(tmp_path.iterdir())
            finally:
                running.terminate()
                running.wait()
                finished.set()
    assert running.returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []
