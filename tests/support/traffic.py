"""Jobs of known size and cost, and clients that send and read at a pace of their own."""

import functools
import http.client
import io
import json
import socket

import numpy as np

from support import wire
from support.commands import wait_until
from support.daemon import Reply

MIB = 1 << 20
CONV = "/v1/ops/conv2d"
FORM_HEADERS = {"Content-Type": "multipart/form-data; boundary=b"}
TINY = json.dumps(
    {"inputs": {"input": [[1, 2, 3], [4, 5, 6], [7, 8, 9]], "weight": [[1, 0], [0, -1]]}}
).encode()
TINY_ANSWER = {"outputs": {"output": {"dtype": "float32", "shape": [2, 2], "data": [-4] * 4}}}


def form(**parts):
    head = b'--b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
    return b"".join(head % (name.encode(), part) for name, part in parts.items()) + b"--b--\r\n"


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def ramp(*shape):
    """Small whole numbers, on which every algorithm that only sums products is exact."""
    return np.resize(np.arange(251, dtype=np.float32), shape)


@functools.cache
def scaling_job(input_mib, copies=1, batch=1):
    """A 1x1 convolution whose result is `copies` times the size of its input. Returns the body and
    a function that checks the result."""
    image = ramp(batch, 1, int(input_mib * MIB) // (4 * 256 * batch), 256)
    scales = np.arange(1, copies + 1, dtype=np.float32)

    def check(result):
        output = wire.unpack(result)["output"]
        assert output.shape == (batch, copies, *image.shape[2:])
        assert all(np.array_equal(output[:, i], image[:, 0] * s) for i, s in enumerate(scales))

    return wire.pack({"input": image, "weight": scales.reshape(-1, 1, 1, 1)}), check


def streamed_job():
    """Its 64 MiB result is streamed in four slabs, and is more than the sockets can hold."""
    return scaling_job(1, 64, batch=4)


@functools.cache
def endless_job():
    """Takes every worker for far longer than a test runs."""
    tensors = {"input": ramp(1, 4, 256, 256), "weight": ramp(4, 4, 128, 128)}
    params = {"algorithm": "reference", "padding": 250, "padding_mode": "reflect"}
    return wire.pack(tensors, params)


def parse_metrics(text):
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("convd_"): float(value) for name, value in samples}


def metrics(daemon):
    return parse_metrics(daemon.get("/metrics").body.decode())


def wait_for_metric(daemon, name, value):
    wait_until(lambda: metrics(daemon).get(name) == value)


def assert_serves(daemon, headers=None):
    assert daemon.post(CONV, TINY, headers).json() == TINY_ANSWER


def assert_problem(reply, status, code, *mentions):
    assert reply.status == status, reply.body[:1000]
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert reply.headers["X-Request-Id"]
    problem = reply.json()
    assert (problem["status"], problem["code"]) == (status, code), problem
    assert problem["title"]
    assert all(text in problem["detail"] for text in mentions), problem
    assert ("Retry-After" in reply.headers) == (status == 503)


class RawClient:
    """One connection, on which the test decides what is sent and when."""

    def __init__(self, daemon, context=None):
        if daemon.url.startswith("unix:"):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(60)
            self.socket.connect(daemon.url.removeprefix("unix:"))
        else:
            self.socket = socket.create_connection((daemon.host, daemon.port), timeout=60)
        if context:
            self.socket = context.wrap_socket(self.socket, server_hostname="localhost")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def begin(self, headers, path=CONV, method="POST", version="1.1"):
        fields = "".join(f"{k}: {v}\r\n" for k, v in {"Host": "localhost", **headers}.items())
        return self.send(f"{method} {path} HTTP/{version}\r\n{fields}\r\n".encode("latin-1"))

    def post(self, body, path=CONV, up_to=None):
        """Sends a request, with only the start of its body if `up_to` is given."""
        return self.begin({"Content-Length": len(body)}, path).send(memoryview(body)[:up_to])

    def send_chunk(self, data):
        return self.send(b"%x\r\n%b\r\n" % (len(data), data))

    def response(self):
        """Reads the status line and the headers."""
        response = http.client.HTTPResponse(self.socket)
        response.begin()
        return response

    def reply(self):
        with self.response() as response:
            return Reply(response.status, response.headers, response.read())

    def is_closed(self):
        """Waits for the daemon to close the connection or to send something."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True
