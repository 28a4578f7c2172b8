"""Runs the command-line client, and stands in for servers that misbehave."""

import contextlib
import http.server
import os
import subprocess
import threading

from support.daemon import BUILD


def client_env(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("CONVD_")}
    return {**inherited, **settings}


def convctl(url, *words, status=0, env=None, **options):
    """The finished process, which must have exited with `status`."""
    done = subprocess.run(
        [BUILD / "convctl", *map(str, words)],
        env=client_env(CONVD_URL=url, **(env or {})),
        capture_output=True,
        timeout=120,
        **{"text": True, **options},
    )
    assert done.returncode == status, f"{words}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
    return done


@contextlib.contextmanager
def scripted_server(*answers):
    """Gives each request the next answer: raw bytes, or a function of the connection's stream.

    Yields the URL and a list that gathers the requests' bodies.
    """
    bodies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            answer = answers[len(bodies) - 1]
            answer(self.wfile) if callable(answer) else self.wfile.write(answer)

        do_GET = do_POST = answer

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", bodies
        finally:
            server.shutdown()
            thread.join()


def http_answer(status, body=b"", headers="", length=None):
    length = len(body) if length is None else length
    head = f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n"
    return head.encode() + body
