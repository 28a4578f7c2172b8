"""convd.serve(), with the daemon on the path as in a client-only install."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import convd
import pytest
from support.commands import wait_until
from support.daemon import BUILD, ROOT


@pytest.fixture(autouse=True)
def _daemon_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")


def folder_of(url):
    return Path(url.removeprefix("unix:")).parent


def is_running(url):
    def command(path):
        try:
            return path.read_bytes()
        except OSError:
            return b""

    return any(url.encode() in command(path) for path in Path("/proc").glob("[0-9]*/cmdline"))


def test_it_is_private_and_leaves_nothing(monkeypatch, tmp_path):
    long = tmp_path / ("long " * 25)
    long.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for name in ("CONVD_DATA_DIR", "CONVD_TOKEN_FILE", "CONVD_URL"):
        monkeypatch.setenv(name, str(tmp_path / "another"))
    with ThreadPoolExecutor() as threads:  # The daemon outlives the thread.
        started = threads.submit(convd.serve, threads=3).result()
    with started as client:
        client.put_bundle("edge", {"w": [1, -1]})
        assert pickle.loads(pickle.dumps(client)).conv1d([1, 2, 4], "edge/w").tolist() == [-1, -2]
        assert client.info()["threads"] == 3
        assert client.info()["version"] == convd.__version__
        assert folder_of(client.url).stat().st_mode & 0o777 == 0o700
        assert is_running(client.url)
    assert not folder_of(client.url).exists()
    wait_until(lambda: not is_running(client.url))
    assert list(tmp_path.rglob("*")) == [long]


def test_bundles_stay_in_a_folder_that_is_named(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with convd.serve("my bundles") as client:
        client.put_bundle("edge", {"w": [1, -1]})
    with convd.serve(data_dir=tmp_path / "my bundles") as client:
        assert client.get_bundle("edge")["w"].tolist() == [1, -1]


PROGRAM = """
import convd, os, sys
with convd.serve() as client:
    if os.fork() == 0:
        sys.exit()  # Through the `with`, which must not stop the parent's daemon.
    os.wait()
    if os.fork():
        client.info()
        print(client.url, flush=True)
    sys.stdin.read()
"""


def test_it_stops_when_python_is_killed_though_a_fork_lives_on():
    env = {**os.environ, "PYTHONPATH": str(ROOT / "clients/python/src")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], env=env, **pipes) as python:
        url = python.stdout.readline().strip()
        assert url and is_running(url)
        python.send_signal(signal.SIGKILL)
        wait_until(lambda: not is_running(url) and not folder_of(url).exists())


def test_a_failure_to_start_says_why(monkeypatch, tmp_path):
    with pytest.raises(convd.ConvdError, match=r"did not start.*--max-memory"):
        convd.serve(max_memory="plenty")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(convd.ConvdError, match="make deps wheel"):
        convd.serve()
