"""Notification and socket activation, with the test in systemd's place."""

import contextlib
import http.client
import os
import select
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from support.daemon import BUILD
from support.traffic import TINY, TINY_ANSWER, RawClient, endless_job, wait_for_metric

# Runs a command with the given descriptors as 3, 4, ..., as a socket unit does.
ACTIVATE = """
import fcntl, os, sys
copies = [fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 100) for fd in sys.argv[1].split(",")]
for target, copy in enumerate(copies, 3):
    os.dup2(copy, target)
os.environ.update(LISTEN_FDS=str(len(copies)), LISTEN_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.fixture(autouse=True, scope="module")
def _needs_libsystemd():
    if b"sd_notify" not in (BUILD / "convd").read_bytes():
        pytest.skip("convd was built without libsystemd")


@pytest.fixture
def manager(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifications:
        notifications.bind(str(tmp_path / "notify"))
        notifications.settimeout(60)
        yield notifications


@contextlib.contextmanager
def activated(sockets, *flags):
    descriptors = [each.fileno() for each in sockets]
    command = [sys.executable, "-c", ACTIVATE, ",".join(map(str, descriptors)), BUILD / "convd"]
    with subprocess.Popen(
        [*command, *flags],
        pass_fds=descriptors,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "CONVD_LISTEN": "127.0.0.1:0"},
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)


def test_ready_reloading_and_stopping(start_daemon, manager):
    daemon = start_daemon(env={"NOTIFY_SOCKET": manager.getsockname()})
    assert manager.recv(200) == b"READY=1"
    daemon.process.send_signal(signal.SIGHUP)
    assert manager.recv(200).startswith(b"RELOADING=1\nMONOTONIC_USEC=")
    assert manager.recv(200) == b"READY=1"
    daemon.process.terminate()
    assert manager.recv(200) == b"STOPPING=1"


def test_the_watchdog_is_fed_even_when_every_worker_is_busy(start_daemon, manager):
    environment = {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "400000"}
    daemon = start_daemon("--threads", 1, env=environment)
    with RawClient(daemon).post(endless_job()):
        wait_for_metric(daemon, "queue_depth", 1)
        manager.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while manager.recv(200):
                continue
        manager.settimeout(60)
        assert [manager.recv(200) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        manager.close()


def test_inherited_sockets_serve_across_a_restart(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as local:
        local.bind(str(tmp_path / "s"))
        local.listen()
        port = tcp.getsockname()[1]
        for _ in range(2):
            early = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            early.request("GET", "/readyz")
            with contextlib.closing(early), activated([tcp, local]) as process:
                assert early.getresponse().status == 200
                assert process.stdout.readline().split()[-1] == f"http://127.0.0.1:{port}"
                process.url = process.stdout.readline().split()[-1]
                with RawClient(process) as client:
                    assert client.begin({}, "/readyz", "GET").reply().status == 200
            assert process.returncode == 0
        assert (tmp_path / "s").exists()


def test_connections_that_come_during_the_drain_wait_for_the_next_process():
    with socket.create_server(("127.0.0.1", 0)) as shared:
        host, port = shared.getsockname()
        address = SimpleNamespace(url="", host=host, port=port)
        with activated([shared]) as first, RawClient(address) as accepted:
            accepted.begin({"Content-Length": len(TINY), "Expect": "100-continue"})
            assert accepted.socket.recv(100).startswith(b"HTTP/1.1 100")
            first.terminate()
            assert any("draining" in line for line in first.stderr)
            time.sleep(0.05)
            waiting = RawClient(address).post(TINY)
            assert not select.select([waiting.socket], [], [], 0.1)[0]
            assert accepted.send(TINY).reply().json() == TINY_ANSWER
        with activated([shared]), waiting:
            assert waiting.reply().json() == TINY_ANSWER


def test_an_inherited_socket_that_is_open_to_the_network_needs_tokens(tmp_path):
    (tmp_path / "tokens").write_text(os.urandom(16).hex())
    with socket.create_server(("0.0.0.0", 0)) as open_to_all:
        with activated([open_to_all]) as process:
            assert process.wait(60) == 2
            assert "--no-auth" in process.stderr.read()
        with activated([open_to_all], "--token-file", tmp_path / "tokens") as process:
            assert process.stdout.readline().startswith("convd listening on http://0.0.0.0:")


def test_an_inherited_socket_must_be_listening():
    with socket.socket() as unready, activated([unready]) as process:
        assert process.wait(60) == 2
        assert "not a listening stream socket" in process.stderr.read()
