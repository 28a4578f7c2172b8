"""Starts the real daemon on loopback and talks to it."""

import http.client
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from support import wire

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TEST_BUILD", "build")
SANITIZED = bool(os.environ.get("TEST_SANITIZER"))
BANNER = "convd listening on "


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    def tensors(self):
        assert self.status == 200, self.body[:2000]
        if self.headers.get_content_type() == wire.SAFETENSORS:
            return wire.unpack(self.body)
        return {name: wire.from_json(value) for name, value in self.json()["outputs"].items()}


class Daemon:
    """A context manager. On the way out it requires a clean exit, so sanitizer reports fail.
    Its default data folder is a temporary one of its own."""

    def __init__(
        self, *flags, env=None, listen="127.0.0.1:0", wrapper=(), program="convd", **popen_options
    ):
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._killed = False
        self._state = tempfile.TemporaryDirectory(prefix="convd-state-")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CONVD_")}
        inherited |= {"STATE_DIRECTORY": "", "XDG_STATE_HOME": self._state.name}
        self.process = subprocess.Popen(
            [*wrapper, BUILD / program, "--listen", listen, *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**inherited, **(env or {})},
            text=True,
            **popen_options,
        )
        banner = self.process.stdout.readline()
        assert banner.startswith(BANNER), self.log()
        self.url = banner.removeprefix(BANNER).strip()
        address = urlsplit(self.url)
        self.host, self.port = address.hostname, address.port

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()
            self._state.cleanup()
        with self._log:
            assert self._killed or status == 0, self.log()[-8000:]

    def kill(self):
        self._killed = True
        self.process.kill()
        self.process.wait()

    def log(self):
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size, 0).decode(errors="replace")

    def status_kib(self, field):
        """A memory figure of the process, such as VmRSS or VmHWM."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))

    def connect(self, timeout=120):
        return http.client.HTTPConnection(self.host, self.port, timeout=timeout)

    def request(self, method, path, body=None, headers=None):
        """One request. A dict or list body is sent as JSON."""
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
            headers = {"Content-Type": "application/json", **(headers or {})}
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def run(self, op, inputs, query="", **params):
        """Runs an op on NumPy arrays, over safetensors, and returns its outputs."""
        path = f"/v1/ops/{op}" + (f"?{query}" if query else "")
        body = wire.pack(inputs, params)
        return self.post(path, body, {"Content-Type": wire.SAFETENSORS}).tensors()
