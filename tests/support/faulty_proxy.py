"""Stands between a client and the real daemon, and spoils answers on cue."""

import http.server
import threading
import time


class FaultyProxy(http.server.ThreadingHTTPServer):
    """Each request uses up the first of `faults`, if any is left:

    busy      503 with Retry-After: 1
    html      502 with a page that is not a problem document
    cut       half of the answer, under its full Content-Length
    chunked   half of the answer in a chunk, with no last chunk
    unframed  half of the answer, with nothing to say how long it is
    hang up   the whole answer, and then the connection closes unannounced
    """

    def __init__(self, daemon):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = daemon
        self.faults = []
        self.arrivals = []
        self.peers = set()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        proxy = self.server
        proxy.arrivals.append(time.monotonic())
        proxy.peers.add(self.client_address)
        request = self.rfile.read(int(self.headers["Content-Length"]))
        fault = proxy.faults.pop(0) if proxy.faults else None
        self.close_connection = fault is not None
        if fault == "busy":
            problem = b'{"status": 503, "code": "overloaded", "detail": "the queue is full"}'
            return self.answer(503, problem, {"Retry-After": 1, "Connection": "close"})
        if fault == "html":
            return self.answer(502, b"<h1>Bad gateway</h1>", {"Connection": "close"})
        reply = proxy.upstream.post(
            self.path, request, {"Content-Type": self.headers["Content-Type"]}
        )
        half = reply.body[: len(reply.body) // 8 * 4]
        if fault == "cut":
            return self.answer(200, half, {"Content-Length": len(reply.body)})
        if fault == "chunked":
            chunk = b"%x\r\n%s\r\n" % (len(half), half)
            return self.answer(200, chunk, {"Content-Length": None, "Transfer-Encoding": "chunked"})
        if fault == "unframed":
            return self.answer(200, half, {"Content-Length": None, "Connection": "close"})
        return self.answer(reply.status, reply.body, {})

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
