"""Stopping without losing a job."""

import signal

import pytest
from support.commands import wait_until
from support.traffic import (
    CONV,
    TINY,
    TINY_ANSWER,
    RawClient,
    assert_problem,
    assert_serves,
    endless_job,
    streamed_job,
    wait_for_metric,
)


def begin_drain(daemon, number=signal.SIGTERM):
    daemon.process.send_signal(number)
    wait_until(lambda: daemon.get("/readyz").status == 503)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_accepted_jobs_finish_and_new_ones_are_refused(start_daemon, number):
    daemon = start_daemon("--drain-timeout", "10m")
    body, check = streamed_job()
    with RawClient(daemon) as uploading, RawClient(daemon) as reading, RawClient(daemon) as idle:
        uploading.begin({"Content-Length": len(TINY), "Expect": "100-continue"})
        assert uploading.socket.recv(100).startswith(b"HTTP/1.1 100")
        response = reading.post(body).response()
        begin_drain(daemon, number)
        daemon.process.terminate()
        assert_problem(daemon.post(CONV, body), 503, "draining")
        assert daemon.get("/healthz").status == 200
        reply = uploading.send(TINY).reply()
        assert (reply.json(), reply.headers["Connection"]) == (TINY_ANSWER, "close")
        check(response.read())
        assert daemon.process.wait(60) == 0
        assert idle.is_closed()


def test_jobs_are_accepted_during_the_delay_which_sigint_cuts_short(start_daemon):
    daemon = start_daemon("--drain-delay", "10m")
    begin_drain(daemon)
    assert_problem(daemon.get("/readyz"), 503, "draining")
    assert_serves(daemon)
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.process.wait(60) == 0


def test_a_job_that_outlasts_the_drain_is_told_so(start_daemon):
    daemon = start_daemon("--drain-delay", "50ms", "--drain-timeout", "50ms")
    with RawClient(daemon) as client:
        client.post(endless_job())
        wait_for_metric(daemon, "queue_depth", 1)
        daemon.process.terminate()
        assert_problem(client.reply(), 503, "draining", "--drain-timeout")
    assert daemon.process.wait(60) == 0
