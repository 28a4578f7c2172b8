"""The scripts in clients/curl."""

import json
import subprocess

import numpy as np
import pytest
from support import wire
from support.convctl import client_env, http_answer, scripted_server
from support.daemon import ROOT

JOB = {"inputs": {"input": [1, 4, 9, 16], "weight": [1, -1]}}
GRAPH = {
    "steps": [
        {"op": "conv1d", "inputs": {"input": "x", "weight": "w"}, "outputs": {"output": "y"}}
    ],
    "outputs": ["y"],
}


@pytest.fixture
def script(daemon, tmp_path):
    (tmp_path / "the job.json").write_text(json.dumps(JOB))
    np.save(tmp_path / "x.npy", np.float32(JOB["inputs"]["input"]))

    def run(name, *words, status=0, input="", **env):
        done = subprocess.run(
            [ROOT / "clients/curl" / name, *words],
            env=client_env(**{"CONVD_URL": daemon.url, **env}),
            cwd=tmp_path,
            capture_output=True,
            input=input,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def test_run_and_plan(script):
    result = json.loads(script("run.sh", "conv1d?stride=[2]", "the job.json").stdout)
    assert result["outputs"]["output"]["data"] == [-3, -7]
    plan = json.loads(script("plan.sh", "conv1d", "the job.json").stdout)
    assert plan["outputs"]["output"]["shape"] == [3]


def test_stored_weights_and_models(script, daemon, tmp_path):
    model = wire.pack({"w": np.float32([1, -1])}, metadata={"graph": json.dumps(GRAPH)})
    (tmp_path / "net.safetensors").write_bytes(model)
    assert json.loads(script("store.sh", "curl-net", "net.safetensors").stdout)["model"]
    script("run-npy.sh", "-o", "y.npy", "conv1d", "input=@x.npy", "weight=curl-net/w", "stride=2")
    assert np.load(tmp_path / "y.npy").tolist() == [-3, -7]
    script("run-model.sh", "-o", "y.npy", "curl-net", "x=@x.npy")
    assert np.load(tmp_path / "y.npy").tolist() == [-3, -5, -7]
    daemon.request("DELETE", "/v1/bundles/curl-net")


def test_the_usual_slips(script, tmp_path):
    (tmp_path / "link").symlink_to(ROOT / "clients/curl/run-npy.sh")
    script(tmp_path / "link", "pad?pad=[1, 0]", "input=x.npy", "-o", "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == [0, 1, 4, 9, 16]
    for name in "run.sh", "plan.sh", "store.sh":
        assert "missing.json" in script(name, "conv1d", "missing.json", status=1).stderr
        assert "usage" in script(name, "conv1d", "--help", status=2).stderr


def test_a_token_and_a_unix_socket(script, start_daemon, tmp_path):
    (tmp_path / "tokens").write_text("secret\n")
    start_daemon("--token-file", "tokens", listen="unix:convd.sock", cwd=tmp_path)
    job = "conv1d", "the job.json"
    assert "-7" in script("run.sh", "-u", "unix:convd.sock", "-t", "secret", *job).stdout
    assert "-7" in script("run.sh", *job, CONVD_URL="unix:convd.sock", CONVD_TOKEN="secret").stdout
    refused = script("run.sh", "-u", "unix:convd.sock", *job, status=1)
    assert (refused.stdout, json.loads(refused.stderr)["code"]) == ("", "unauthorized")


def test_a_503_is_retried_and_a_cut_answer_is_dropped(script, tmp_path):
    (tmp_path / "out").mkdir()
    old = tmp_path / "out/y.json"
    busy = http_answer(503, b"busy", "Retry-After: 0\r\n")
    answers = busy, http_answer(200, b"whole"), http_answer(200, b"cut", length=9)
    with scripted_server(*answers) as (url, bodies):
        script("run.sh", "-u", url, "-o", old, "conv1d", "the job.json")
        script("run.sh", "-u", url, "-o", old, "conv1d", "the job.json", status=18)
    assert len(bodies) == 3
    assert (list(old.parent.iterdir()), old.read_text()) == ([old], "whole")


@pytest.mark.parametrize(
    "name", ["net9#2", "net9?2", "net%39", "x/../net9", "net9 ", "net9\n", "né9"]
)
def test_a_name_stays_text(script, start_daemon, name):
    daemon = start_daemon()
    model = wire.pack({"w": np.float32([1, -1])}, metadata={"graph": json.dumps(GRAPH)})
    daemon.request("PUT", "/v1/bundles/net9", model)
    script("store.sh", "-u", daemon.url, name, "the job.json", status=1)
    script("run-model.sh", "-u", daemon.url, name, "x=@x.npy", status=1)
    assert daemon.get("/v1/bundles/net9").body == model
    assert len(daemon.get("/v1/bundles").json()["bundles"]) == 1


@pytest.mark.parametrize("name", ["run.sh", "plan.sh"])
def test_no_part_of_an_op_or_its_query_is_dropped(script, name):
    for target in "conv1d#2", "conv1d?stride=1#2", "../ops/conv1d":
        script(name, target, "the job.json", status=1)
    assert "[5]" in script(name, "conv1d?padding=[[1,%201]]&stride=1", "the job.json").stdout


@pytest.mark.parametrize(
    "value", ["<private.txt", "1;headers=@private.txt", '"1";type=a/b', "a=@b"]
)
def test_a_value_stays_text(script, tmp_path, value):
    (tmp_path / "private.txt").write_text("X-Secret: 1\n")
    with scripted_server(http_answer(200)) as (url, bodies):
        script("run-npy.sh", "-u", url, "conv1d", f"padding={value}")
    assert f"\r\n\r\n{value}\r\n".encode() in bodies[0] and b"Secret" not in bodies[0]


@pytest.mark.parametrize("name", ["a,b.npy", "a;type=b.npy", '"a\\".npy', " a&=.npy", "-a.npy"])
def test_a_path_stays_text(script, tmp_path, name):
    (tmp_path / "x.npy").rename(tmp_path / name)
    script("run-npy.sh", "-o", name, "add", f"input=@{name}", f"other={name}")
    assert np.load(tmp_path / name).tolist() == [2, 8, 18, 32]


def test_a_token_or_a_refusal_adds_no_line_or_control(script):
    job = "conv1d", "the job.json"
    assert "one line" in script("run.sh", "-t", "a\nX-Other: b", *job, status=1).stderr
    with scripted_server(http_answer(404, "é\x1b[2J\x9b\u202e".encode())) as (url, _):
        assert script("run.sh", "-u", url, *job, status=1, CONVD_TOKEN="a\n").stderr == "é?[2J??"


def test_a_replaced_file_keeps_its_mode(script, tmp_path):
    old = tmp_path / "y.json"
    old.write_text("old" * 1000)
    old.chmod(0o600)
    script("run.sh", "-o", "y.json", "conv1d", "the job.json")
    assert old.stat().st_mode & 0o777 == 0o600 and "outputs" in json.loads(old.read_text())


def test_a_retry_sends_standard_input_again(script):
    with scripted_server(http_answer(503, b"", "Retry-After: 0\r\n"), http_answer(200)) as (
        url,
        sent,
    ):
        script("run.sh", "-u", url, "conv1d", "-", input="the job")
    assert sent == [b"the job"] * 2
