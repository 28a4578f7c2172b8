"""HTTP over TCP, TLS or a Unix socket, with kept connections and retries."""

import contextlib
import email.utils
import http.client
import json
import os
import random
import socket
import ssl
import time
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

import numpy as np

from ._errors import RequestError, TransportError

CONNECT_TIMEOUT = 10.0
# Lets the daemon's own answer to a missed deadline arrive before the socket gives up.
DEADLINE_GRACE = 5.0
DEFAULT_RETRY_DELAY = 1.0
# The system's own wait before it probes a silent peer, which may have lost power, is two hours.
KEEPALIVE_SECONDS = 30
# Below this size, copying a body's pieces together costs less than a system call for each.
SMALL_BODY = 64 * 1024

Body = Sequence[bytes | memoryview]


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str):
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(CONNECT_TIMEOUT)
        self.sock.connect(self._path)


class Transport:
    """Safe to share between threads and across a fork."""

    def __init__(
        self, url: str, token: str | None, timeout: float | None, retries: int, ca_file: str | None
    ):
        self._idle: list[http.client.HTTPConnection] = []
        self._pid = os.getpid()
        self._url = url
        self._address = urlsplit(
            url if "://" in url or url.startswith("unix:") else f"http://{url}"
        )
        scheme = self._address.scheme
        if scheme != "unix" and not (scheme in ("http", "https") and self._address.hostname):
            raise ValueError(f"expected http://HOST, https://HOST or unix:PATH, but got {url!r}")
        if token and not (token.isascii() and token.isprintable()):
            raise ValueError("the token must be one line of printable ASCII")
        self._prefix = "" if scheme == "unix" else self._address.path.rstrip("/")
        self._tls = ssl.create_default_context(cafile=ca_file) if scheme == "https" else None
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout = None if timeout is None else timeout + DEADLINE_GRACE
        self._retries = retries

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def request(
        self, method: str, path: str, body: Body = (), headers: Mapping[str, str] | None = None
    ) -> memoryview:
        """Returns the whole body of a successful response, in writable memory."""
        size = sum(len(piece) for piece in body)
        if size < SMALL_BODY:
            body = [b"".join(body)]
        headers = {**self._headers, **(headers or {}), "Content-Length": str(size)}
        retries = self._retries
        while True:
            try:
                response, content = self._exchange(method, self._prefix + path, body, headers)
            except http.client.IncompleteRead as error:
                raise TransportError(f"the response from {self._url} was cut short") from error
            except (OSError, http.client.HTTPException) as error:
                raise TransportError(f"no answer from {self._url}: {error}") from error
            if response.status < 300:
                return content
            if response.status != 503 or retries <= 0:
                raise _refusal(response, bytes(content))
            retries -= 1
            # The jitter keeps clients that were refused together from returning together.
            time.sleep(_retry_delay(response) * random.uniform(1, 1.25))

    def _exchange(
        self, method: str, path: str, body: Body, headers: Mapping[str, str]
    ) -> tuple[http.client.HTTPResponse, memoryview]:
        kept = self._take_idle()
        connection = kept or self._connect()
        try:
            try:
                response = _send(connection, method, path, body, headers)
            except (ConnectionError, ssl.SSLEOFError):
                if not kept:
                    raise
                # The daemon closes idle connections. Every request is safe to repeat.
                connection.close()
                connection = self._connect()
                response = _send(connection, method, path, body, headers)
            content = _read(response)
        except BaseException:
            connection.close()
            raise
        if response.will_close or response.status >= 300:
            connection.close()
        else:
            self._idle.append(connection)
        return response, content

    def _take_idle(self) -> http.client.HTTPConnection | None:
        if self._pid != os.getpid():
            self._pid, self._idle = os.getpid(), []
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self) -> http.client.HTTPConnection:
        host = self._address.netloc
        connection: http.client.HTTPConnection
        if self._address.scheme == "unix":
            connection = _UnixConnection(host + self._address.path)
        elif self._tls:
            connection = http.client.HTTPSConnection(
                host, timeout=CONNECT_TIMEOUT, context=self._tls
            )
        else:
            connection = http.client.HTTPConnection(host, timeout=CONNECT_TIMEOUT)
        try:
            connection.connect()
        except OSError:
            connection.close()
            raise
        connection.sock.settimeout(self._timeout)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if self._address.scheme != "unix" and hasattr(socket, "TCP_KEEPIDLE"):
            for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
                connection.sock.setsockopt(socket.IPPROTO_TCP, option, KEEPALIVE_SECONDS)
        return connection


def _send(
    connection: http.client.HTTPConnection,
    method: str,
    path: str,
    body: Body,
    headers: Mapping[str, str],
) -> http.client.HTTPResponse:
    # A refusal can come before the upload ends, and is then still there to be read.
    with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
        connection.request(method, path, body, headers)
    return connection.getresponse()


def _read(response: http.client.HTTPResponse) -> memoryview:
    with response:
        if not response.length:
            return memoryview(bytearray(response.read()))
        content = np.empty(response.length, np.uint8).data
        filled = 0
        while filled < len(content):
            count = response.readinto(content[filled:])
            if count == 0:
                raise http.client.IncompleteRead(b"", len(content) - filled)
            filled += count
        return content


def _retry_delay(response: http.client.HTTPResponse) -> float:
    value = response.getheader("Retry-After", "").strip()
    if value.isdecimal():
        return int(value)
    try:
        return max(email.utils.parsedate_to_datetime(value).timestamp() - time.time(), 0)
    except ValueError:
        return DEFAULT_RETRY_DELAY


def _refusal(response: http.client.HTTPResponse, content: bytes) -> RequestError:
    try:
        problem = json.loads(content)
        return RequestError(
            response.status, problem["code"], problem["detail"], problem.get("field")
        )
    except (ValueError, KeyError, TypeError):
        # A proxy's error page, most likely.
        text = content[:200].decode(errors="replace").strip()
        return RequestError(response.status, None, text or response.reason)
