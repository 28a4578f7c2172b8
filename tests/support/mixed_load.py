"""What clients do to a daemon, well and badly. A loaded or stopping daemon may refuse any of it
with a 503, but must never answer wrongly."""

import time

from support.traffic import (
    CONV,
    MIB,
    TINY,
    TINY_ANSWER,
    RawClient,
    endless_job,
    metrics,
    scaling_job,
    streamed_job,
)


def was_accepted(reply, status=200):
    if reply.status == 503:
        assert "Retry-After" in reply.headers
        return False
    assert reply.status == status, reply.body
    return True


def run_tiny(daemon):
    if was_accepted(reply := daemon.post(CONV, TINY)):
        assert reply.json() == TINY_ANSWER


def run_chunked(daemon):
    body, check = scaling_job(2, 2)
    if was_accepted(reply := daemon.post(CONV, iter([body]))):
        check(reply.body)


def send_nonsense(daemon):
    was_accepted(daemon.post(CONV, TINY[:-1]), 400)


def leave_while_uploading(daemon):
    with RawClient(daemon) as client:
        client.post(bytes(8 * MIB), up_to=6 * MIB)


def leave_while_computing(daemon):
    with RawClient(daemon) as client:
        client.post(endless_job())
        run_tiny(daemon)


def read_slowly_and_leave(daemon):
    with RawClient(daemon) as client, client.post(streamed_job()[0]).response() as response:
        for _ in range(4):
            response.read(MIB // 4)
            time.sleep(0.01)


def pass_the_deadline(daemon):
    was_accepted(daemon.post(CONV + "?timeout=0.01", endless_job()), 504)


def look_inside(daemon):
    seen = metrics(daemon)
    assert seen["memory_in_use_bytes"] <= seen["memory_limit_bytes"]


ACTIONS = [
    run_tiny,
    run_chunked,
    send_nonsense,
    leave_while_uploading,
    leave_while_computing,
    read_slowly_and_leave,
    pass_the_deadline,
    look_inside,
]
