"""Tokens, TLS, IPv6, Unix sockets, and the checks that keep foreign web pages out."""

import signal
import socket
import ssl
import subprocess

import pytest
from support.commands import make_certificate, wait_until
from support.daemon import BUILD
from support.traffic import (
    CONV,
    MIB,
    TINY,
    TINY_ANSWER,
    RawClient,
    assert_problem,
    assert_serves,
    scaling_job,
    streamed_job,
)

APP = "https://app.example.com"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "tokens"
    path.write_bytes(b"\xef\xbb\xbffirst-secret\r\n\n \t second-secret  \n")
    return path


def test_tokens(start_daemon, token_file):
    daemon = start_daemon("--token-file", token_file, "--log-level", "debug")
    assert_serves(daemon, bearer("first-secret"))
    assert_serves(daemon, {"Authorization": "bearer  second-secret", "Host": "any.example.com"})
    wrong = ["first-secre", "first-secrets", "FIRST-SECRET", "", " "]
    for headers in [{}, {"Authorization": "first-secret"}, *map(bearer, wrong)]:
        reply = daemon.post(CONV, TINY, headers)
        assert_problem(reply, 401, "unauthorized")
        assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert_problem(daemon.post(CONV, bytes(24 * MIB)), 401, "unauthorized")
    for path in [
        "/healthz",
        "/readyz",
        "/v2/health/live",
        "/v2/health/ready",
        "/openapi.json",
        "/client.js",
        "/",
    ]:
        assert daemon.get(path).status == 200
    for path in ["/metrics", "/v1/info", "/v1/ops", "/v1/bundles", "/v2", "/nothing"]:
        assert daemon.get(path).status == 401
    assert "-secre" not in daemon.log().lower()


def test_a_comment_is_no_token(start_daemon, token_file):
    token_file.write_text("#\n# for the lab\n  #old\nfirst # Ada's\nsec#ond\t#x\n")
    daemon = start_daemon("--token-file", token_file)
    for token in ["first", "sec#ond"]:
        assert_serves(daemon, bearer(token))
    for token in ["#", "# for the lab", "#old", "old", "first # Ada's", "sec", ""]:
        assert_problem(daemon.get("/v1/info", bearer(token)), 401, "unauthorized")


def test_sighup_reloads_tokens_and_a_failure_keeps_the_old(start_daemon, token_file):
    daemon = start_daemon("--token-file", token_file)
    token_file.write_text("third\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in daemon.log())
    assert daemon.post(CONV, TINY, bearer("first-secret")).status == 401
    for failures, damage in enumerate([lambda: token_file.write_text("\n"), token_file.unlink], 1):
        damage()
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda n=failures: daemon.log().count("reload failed") == n)
        assert_serves(daemon, bearer("third"))


def test_sighup_without_tokens_is_harmless(daemon):
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "SIGHUP" in daemon.log())
    assert_serves(daemon)


def test_no_auth_allows_any_address(start_daemon):
    daemon = start_daemon("--no-auth", listen="0.0.0.0:0")
    daemon.host = "127.0.0.1"
    assert_serves(daemon, {"Host": "any.example.com"})


def test_hosts(start_daemon):
    daemon = start_daemon("--allow-host", "gpu.test", "--allow-host", "a.test, B.test")
    for host in ["LocalHost:1", "10.1.2.3", "[::1]:80", "gpu.test:2668", "b.TEST"]:
        assert_serves(daemon, {"Host": host})
    for host in ["evil.test", "localhost.evil.test", "127.0.0.1.test", "localhost@evil", "[x]"]:
        assert_problem(daemon.post(CONV, TINY, {"Host": host}), 403, "forbidden", "--allow-host")


def test_origins(start_daemon):
    daemon = start_daemon("--allow-origin", f"{APP}/,http://localhost:3000")
    for origin in [daemon.url, APP, APP + ":443", "http://localhost:3000"]:
        reply = daemon.post(CONV, TINY, {"Origin": origin})
        assert reply.json() == TINY_ANSWER
        assert reply.headers["Access-Control-Allow-Origin"] == origin
        assert reply.headers["Vary"] == "Origin"
        assert "Server-Timing" in reply.headers["Access-Control-Expose-Headers"]
    assert_serves(daemon, {"Origin": "https://localhost", "Host": "localhost"})
    foreign = ["null", "http://127.0.0.1:1", "http://app.example.com", APP + ".evil.test", APP[:-1]]
    for origin in foreign:
        for method in ["POST", "OPTIONS"]:
            reply = daemon.request(method, CONV, TINY, {"Origin": origin})
            assert_problem(reply, 403, "forbidden", "--allow-origin")
            assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize("allowed", [APP, "*"])
def test_a_preflight_needs_no_token_and_a_page_can_read_a_refusal(
    start_daemon, token_file, allowed
):
    daemon = start_daemon("--allow-origin", allowed, "--token-file", token_file)
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-a, x-b"}
    reply = daemon.request("OPTIONS", CONV, headers={"Origin": APP, **asked})
    assert reply.status == 204
    assert reply.headers["Access-Control-Allow-Origin"] == APP
    assert reply.headers["Access-Control-Allow-Headers"] == "x-a, x-b"
    assert "POST" in reply.headers["Access-Control-Allow-Methods"]
    refusal = daemon.post(CONV, TINY, {"Origin": APP})
    assert (refusal.status, refusal.headers["Access-Control-Allow-Origin"]) == (401, APP)


def test_https(start_daemon, tmp_path):
    certificate, key = make_certificate(tmp_path, "DNS:localhost")
    daemon = start_daemon("--tls-cert", certificate, "--tls-key", key, "--max-body", "2M")
    assert daemon.url.startswith("https://")
    context = ssl.create_default_context(cafile=certificate)
    with RawClient(daemon, context) as client:
        assert client.post(TINY).reply().json() == TINY_ANSWER
        for body, check in [scaling_job(1), streamed_job()]:
            check(client.post(body).reply().body)
        client.begin({"Transfer-Encoding": "chunked"}).send_chunk(bytes(16 * MIB))
        assert_problem(client.reply(), 413, "too_large")
    with RawClient(daemon, context) as client:
        assert_problem(client.post(bytes(16 * MIB)).reply(), 413, "too_large")


def test_sighup_reloads_the_certificate_and_a_failure_keeps_the_old(start_daemon, tmp_path):
    certificate, key = make_certificate(tmp_path, "DNS:localhost")
    daemon = start_daemon("--tls-cert", certificate, "--tls-key", key)
    old = ssl.create_default_context(cafile=certificate)
    with RawClient(daemon, old) as earlier:
        make_certificate(tmp_path, "DNS:localhost")
        new = ssl.create_default_context(cafile=certificate)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded the certificate" in daemon.log())
        assert earlier.post(TINY).reply().json() == TINY_ANSWER
    with pytest.raises(ssl.SSLCertVerificationError):
        RawClient(daemon, old)
    key.write_text("half a key")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reload failed" in daemon.log())
    with RawClient(daemon, new) as later:
        assert later.post(TINY).reply().json() == TINY_ANSWER


def test_ipv6(start_daemon):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    daemon = start_daemon(listen="[::1]:0")
    assert daemon.url == f"http://[::1]:{daemon.port}"
    assert_serves(daemon, {"Origin": daemon.url})


def test_a_unix_socket(start_daemon, tmp_path):
    path = tmp_path / "s"
    start_daemon(listen=f"unix:{path}").kill()
    assert path.exists()
    daemon = start_daemon(listen=f"unix:{path}")
    assert daemon.url == f"unix:{path}"
    (tmp_path / "file").write_text("precious")
    for taken, status in [(path, 1), (tmp_path / "file", 2)]:
        command = [BUILD / "convd", "--listen", f"unix:{taken}"]
        assert subprocess.run(command, capture_output=True, timeout=60).returncode == status
    assert (tmp_path / "file").read_text() == "precious"
    with RawClient(daemon) as client:
        body, check = scaling_job(1)
        check(client.begin({"Host": "any", "Content-Length": len(body)}).send(body).reply().body)
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0
    assert not path.exists()
