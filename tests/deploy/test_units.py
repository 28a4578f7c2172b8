"""The systemd units, checked by systemd's own tools and against the daemon's system calls."""

import gzip
import http.client
import re
import signal
import ssl
import subprocess
from pathlib import Path

import numpy as np
from support import wire
from support.commands import make_certificate, output_of, wait_until
from support.daemon import BUILD, ROOT

UNITS = ROOT / "deploy/systemd"


def test_the_units_verify(tmp_path):
    service = (UNITS / "convd.service").read_text().replace("/usr/bin/convd", str(BUILD / "convd"))
    (tmp_path / "convd.service").write_text(service)
    (tmp_path / "convd.socket").write_text((UNITS / "convd.socket").read_text())
    command = [
        "systemd-analyze",
        "verify",
        "--man=no",
        "--recursive-errors=no",
        *tmp_path.iterdir(),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_exposure_is_at_most_one_and_a_half():
    report = output_of("systemd-analyze", "security", "--offline=true", UNITS / "convd.service")
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report)[1]) <= 1.5


def setting(name):
    return re.search(rf"^{name}=(.*)", (UNITS / "convd.service").read_text(), re.M)[1]


def test_a_busy_port_is_tried_again_and_a_bad_setting_is_not(daemon):
    def status(*flags):
        return subprocess.run([BUILD / "convd", *flags], capture_output=True, timeout=60).returncode

    final = setting("RestartPreventExitStatus").split()
    assert str(status("--listen", f"127.0.0.1:{daemon.port}")) not in ["0", *final]
    assert str(status("--listen", "nonsense")) in final
    assert (setting("Restart"), setting("StartLimitIntervalSec")) == ("on-failure", "0")


def test_the_shared_folder_that_the_settings_suggest_can_be_written_by_its_group():
    folder = Path(re.search(r"CONVD_DATA_DIR=(.*)", (UNITS / "convd.env").read_text())[1])
    assert any(folder.is_relative_to(x.lstrip("-")) for x in setting("ReadWritePaths").split())
    assert int(setting("UMask"), 8) == 0o007


def calls_in(names):
    calls = set()
    for name in names:
        if name.startswith("@"):
            lines = output_of("systemd-analyze", "syscall-filter", name).splitlines()[1:]
            calls |= calls_in(line.strip() for line in lines if "#" not in line)
        else:
            calls.add(name)
    return calls


def allowed_calls():
    allowed = set()
    for rule in re.findall(r"^SystemCallFilter=(.*)", (UNITS / "convd.service").read_text(), re.M):
        calls = calls_in(rule.removeprefix("~").split())
        allowed = allowed - calls if rule.startswith("~") else allowed | calls
    return allowed


def exercise(daemon, certificate):
    context = ssl.create_default_context(cafile=certificate)
    daemon.connect = lambda: http.client.HTTPSConnection(daemon.host, daemon.port, context=context)
    headers = {"Authorization": "Bearer secret", "Content-Encoding": "gzip"}
    weight = gzip.compress(wire.pack({"w": np.ones((64, 8, 3, 3), np.float32)}))
    job = gzip.compress(wire.pack({"input": np.ones((2, 8, 300, 300), np.float32)}))
    requests = [("PUT", "/v1/bundles/net", weight)] * 2 + [("GET", "/v1/bundles", None)]
    for algorithm in ("direct", "gemm", "winograd"):
        requests.append(("POST", f"/v1/ops/conv2d?weight=net/w&algorithm={algorithm}", job))
    requests += [("DELETE", "/v1/bundles/net", None), ("GET", "/metrics", None)]
    for method, path, body in requests:
        assert daemon.request(method, path, body, headers).status < 300
    assert daemon.post("/v1/ops/conv2d", job).status == 401
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reload" in daemon.log())


def test_the_filter_allows_every_call_that_the_daemon_makes(start_daemon, tmp_path):
    tokens, trace = tmp_path / "tokens", tmp_path / "trace"
    tokens.write_text("secret\n")
    certificate, key = make_certificate(tmp_path)
    daemon = start_daemon(
        *("--tls-cert", certificate, "--tls-key", key),
        *("--token-file", tokens, "--data-dir", tmp_path / "data"),
        wrapper=["strace", "--daemonize", "--follow-forks", "--output", trace],
        env={"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "200000"},
    )
    exercise(daemon, certificate)
    daemon.process.terminate()
    wait_until(lambda: re.search(rf"^{daemon.process.pid} +\+\+\+ exited", trace.read_text(), re.M))
    made = set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.M))
    assert {"execve", "fsync", "sendmsg", "exit_group"} <= made
    assert made - allowed_calls() == set()
