"""Routes, formats, framing and streaming."""

import gzip
import io
import re
import zlib

import numpy as np
import pytest
from support import wire
from support.daemon import ROOT
from support.traffic import (
    CONV,
    MIB,
    TINY,
    TINY_ANSWER,
    RawClient,
    assert_problem,
    assert_serves,
    ramp,
    scaling_job,
    streamed_job,
)

JSON, NPY = "application/json", "application/x-npy"


def test_the_service_describes_itself(daemon):
    assert daemon.get("/healthz").json() == daemon.get("/readyz").json() == {"status": "ok"}
    assert daemon.get("/openapi.json").body == (ROOT / "api/openapi.json").read_bytes()
    client = daemon.get("/client.js")
    assert client.body == (ROOT / "clients/js/convd.js").read_bytes()
    assert client.headers.get_content_type() == "text/javascript"
    assert daemon.get("/v1/ops/conv2d").json() in daemon.get("/v1/ops").json()["ops"]
    page = daemon.get("/")
    assert page.headers.get_content_type() == "text/html"
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert page.body.rstrip().endswith(b"</html>")
    head = daemon.request("HEAD", "/")
    assert (head.body, int(head.headers["Content-Length"])) == (b"", len(page.body))


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("Conv", "conv2d"),
        ("maxpool2d", "max_pool2d"),
        ("conv_transpos2d", "conv_transpose2d"),
        ("Concat", "cat"),
        ("rleu", "relu"),
        *((name, None) for name in ("sort", "sin", "tan", "ne", "lstm", "fft", "dropout", "x")),
    ],
)
def test_an_unknown_ops_hint_is_near_in_meaning_or_absent(daemon, name, meant):
    detail = daemon.get(f"/v1/ops/{name}").json()["detail"]
    assert f'did you mean "{meant}"?' in detail if meant else "did you mean" not in detail


def test_unknown_routes_ops_and_methods(daemon):
    assert_problem(daemon.get("/v1/inf"), 404, "not_found", "/v1/info")
    assert_problem(daemon.post("/v1/ops/conv2", TINY), 404, "not_found", "conv2d")
    assert_problem(daemon.post("/v1/ops/conv2d%00x", TINY), 404, "not_found")
    assert_problem(daemon.get("/v1/ops/%ff%0a%22"), 404, "not_found")
    reply = daemon.request("DELETE", CONV)
    assert_problem(reply, 405, "method_not_allowed")
    assert reply.headers["Allow"] == "POST, GET, HEAD"
    assert list(daemon.get("/v2/nothing").json()) == ["error"]


def test_a_connection_outlives_errors(daemon):
    with RawClient(daemon) as client:
        assert client.post(b"{").reply().status == 400
        assert client.post(b"").reply().status == 400
        assert client.begin({}, "/nothing", "GET").reply().status == 404
        assert client.post(TINY).reply().json() == TINY_ANSWER


@pytest.mark.parametrize(
    ("query", "accept", "expected"),
    [
        ("", "*/*", JSON),
        ("", "", JSON),
        ("", "Application/X-Safetensors", wire.SAFETENSORS),
        ("", "application/octet-stream", wire.SAFETENSORS),
        ("", "text/html, */*;q=0.8", JSON),
        ("", "*/*, application/x-npy", NPY),
        ("", "application/json;q=0.2, application/x-npy; q=0.9", NPY),
        ("", "application/x-npy, application/json", JSON),
        ("", "application/json;q=0, */*", wire.SAFETENSORS),
        ("?format=NPY&&format=npy", "text/html", NPY),
    ],
)
def test_the_response_format(daemon, query, accept, expected):
    reply = daemon.post(CONV + query, TINY, {"Accept": accept})
    assert reply.headers["Content-Type"] == expected
    output = np.load(io.BytesIO(reply.body)) if expected == NPY else reply.tensors()["output"]
    assert output.tolist() == [[-4, -4], [-4, -4]]


def test_a_format_that_cannot_be_given(daemon):
    assert_problem(daemon.post(CONV, TINY, {"Accept": "text/html"}), 406, "not_acceptable")
    job = {"inputs": {"input": [[1, 2]]}, "params": {"kernel_size": 2, "return_indices": True}}
    assert_problem(daemon.post("/v1/ops/max_pool1d?format=npy", job), 406, "not_acceptable")


@pytest.mark.parametrize(
    "query",
    ["format=xml", "stream=maybe", "nested", "timeout=0", "timeout=-1", "stream=1&stream=false"],
)
def test_bad_options(daemon, query):
    reply = daemon.post(f"{CONV}?{query}", TINY)
    assert_problem(reply, 422, "invalid_param")
    assert query.startswith(reply.json()["field"])


@pytest.mark.parametrize(
    ("given", "meant"), [("strem", "stream"), ("fromat", "format"), ("strid", "stride")]
)
def test_a_misspelt_option_names_the_nearest(daemon, given, meant):
    reply = daemon.post(f"{CONV}?{given}=1", TINY)
    assert_problem(reply, 422, "invalid_param", f'did you mean "{meant}"?')


@pytest.mark.parametrize(
    ("framing", "status"),
    [
        ({"Content-Length": 0, "content-length": 5}, 400),
        ({"Content-Length": 5, "content-length": 0}, 400),
        ({"Transfer-Encoding": "chunked", "transfer-encoding": "identity"}, 400),
        ({"Content-Length": 50, "Transfer-Encoding": "chunked"}, 200),
    ],
)
def test_nothing_is_read_after_a_body_whose_end_is_in_doubt(daemon, framing, status):
    with RawClient(daemon) as client:
        client.begin(framing, "/healthz", "GET").send(b"0\r\n\r\nGET / HTTP/1.1\r\n\r\n")
        reply = client.reply()
        assert (reply.status, reply.headers["Connection"].lower()) == (status, "close")
        assert client.is_closed()


def test_options_and_params_share_the_query(daemon):
    reply = daemon.post(f"{CONV}?nested=true&stride=1,2&stream=false&timeout=1e+2", TINY)
    assert reply.json()["outputs"]["output"]["data"] == [[-4], [-4]]
    timings = dict(part.split(";dur=") for part in reply.headers["Server-Timing"].split(", "))
    assert list(timings) == ["queue", "compute"]
    assert all(float(value) >= 0 for value in timings.values())


def test_request_ids(daemon):
    def id_for(given):
        return daemon.get("/healthz", {"X-Request-Id": given}).headers["X-Request-Id"]

    assert id_for("trace-1.2_a") == "trace-1.2_a"
    made = {id_for(given) for given in ["", "a b", '"><', "x" * 129]}
    assert len(made) == 4
    assert all(0 < len(text) < 32 and text.replace("-", "").isalnum() for text in made)


@pytest.mark.parametrize("encoding", ["identity", "gzip", "deflate"])
def test_chunked_and_compressed_bodies(daemon, encoding):
    body, check = scaling_job(3)
    sent = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}[encoding](body)
    chunks = (sent[at : at + 7001] for at in range(0, len(sent), 7001))
    check(daemon.post(CONV, chunks, {"Content-Encoding": encoding}).body)


def test_bad_encodings(daemon):
    def post(body, encoding):
        return daemon.post(CONV, body, {"Content-Encoding": encoding})

    assert_problem(post(TINY, "br"), 415, "unsupported_media_type")
    assert_problem(post(TINY, "gzip"), 400, "malformed_body")
    assert_problem(post(gzip.compress(TINY)[:-4], "gzip"), 400, "malformed_body")
    twice = {"Content-Encoding": "gzip", "content-encoding": "gzip"}
    reply = daemon.post(CONV, gzip.compress(gzip.compress(TINY)), twice)
    assert_problem(reply, 415, "unsupported_media_type", "gzip, gzip")


def test_an_unknown_transfer_encoding_ends_the_connection(daemon):
    """Late releases of libmicrohttpd answer it themselves, with the 501 that RFC 9112 advises."""
    with RawClient(daemon) as client:
        reply = client.begin({"Transfer-Encoding": "gzip"}).reply()
        assert client.is_closed()
    assert b"Transfer-Encoding" in reply.body
    if "X-Request-Id" in reply.headers:
        assert_problem(reply, 400, "malformed_body")
    else:
        assert reply.status in (400, 501)


def test_every_accept_line_counts(daemon):
    for first, second in [("text/csv", NPY), (NPY, "text/csv"), (f"{JSON};q=0.1", NPY)]:
        reply = daemon.post(CONV, TINY, {"Accept": first, "accept": second})
        assert reply.headers["Content-Type"] == NPY


def test_a_target_in_absolute_form(daemon):
    with RawClient(daemon) as client:
        reply = client.post(TINY, f"{daemon.url}{CONV}?stride=2").reply()
        assert reply.tensors()["output"].tolist() == [[-4]]
        assert client.begin({}, "HTTP://localhost", "GET").reply().body == daemon.get("/").body
        # Its host takes the place of the header's.
        ignored = {"Host": "foreign.example"}
        assert client.begin(ignored, "http://localhost/v1/info", "GET").reply().status == 200
        foreign = client.begin({}, "http://foreign.example/v1/info", "GET").reply()
        assert_problem(foreign, 403, "forbidden", "foreign.example")


def test_a_304_has_no_body_and_no_false_length(start_daemon):
    daemon = start_daemon()
    stored = daemon.request("PUT", "/v1/bundles/b", TINY).json()
    with RawClient(daemon) as client:
        client.begin({"If-None-Match": stored["etag"]}, "/v1/bundles/b", "GET")
        client.begin({"Connection": "close"}, "/healthz", "GET")
        with client.socket.makefile("rb") as stream:
            head, following = stream.read().split(b"\r\n\r\n", 1)
    assert head.startswith(b"HTTP/1.1 304") and following.startswith(b"HTTP/1.1 200")
    assert set(re.findall(rb"Content-Length: (\d+)", head)) <= {b"%d" % stored["bytes"]}


@pytest.mark.parametrize(
    "garbage",
    [
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        b"GET /" + b"x" * 40000,
        b"POST /v1/ops/relu HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
        b"POST /v1/ops/relu HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\nzz\r\n",
    ],
    ids=["binary", "long line", "length", "chunk"],
)
def test_broken_http_is_not_served(daemon, garbage):
    with RawClient(daemon) as client:
        try:
            answer = client.send(garbage).socket.recv(12)
        except ConnectionError:
            answer = b""
    assert answer == b"" or answer.startswith((b"HTTP/1.1 4", b"HTTP/1.1 505"))
    assert_serves(daemon)


@pytest.mark.parametrize("count", [0, 4000, 16384, 70000])
@pytest.mark.parametrize("form", ["json", "safetensors"])
def test_results_around_the_sizes_that_change_how_they_are_sent(daemon, count, form):
    values = ramp(1, 1, count + 1)[: min(count, 1)]
    job = {"input": values}
    outputs = daemon.run("max_pool1d", job, f"format={form}", kernel_size=1, return_indices=True)
    assert np.array_equal(outputs["output"], values)
    assert np.array_equal(outputs["indices"].ravel(), np.arange(values.size))


@pytest.mark.parametrize("query", ["", "?stream=false"])
def test_a_large_result_has_its_length(daemon, query):
    body, check = streamed_job()
    reply = daemon.post(CONV + query, body)
    assert int(reply.headers["Content-Length"]) == len(reply.body)
    assert ("Server-Timing" in reply.headers) == bool(query)
    check(reply.body)


def test_a_result_larger_than_the_budget_streams(start_daemon):
    daemon = start_daemon("--max-memory", "60M", "--threads", 2)
    body, check = streamed_job()
    check(daemon.post(CONV, body).body)
    assert_problem(daemon.post(CONV + "?stream=false", body), 413, "too_large", "--max-memory")


def test_a_stalled_reader_holds_no_worker(start_daemon):
    daemon = start_daemon("--threads", 1)
    body, check = streamed_job()
    with RawClient(daemon) as stalled, stalled.post(body).response() as response:
        start = response.read(MIB)
        assert_serves(daemon)
        check(start + response.read())


def test_http_1_0(daemon):
    with RawClient(daemon) as client:
        client.begin({"Content-Length": len(TINY)}, version="1.0").send(TINY)
        assert client.reply().json() == TINY_ANSWER
