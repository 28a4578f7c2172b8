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

    def run(name, *words, status=0, **env):
        done = subprocess.run(
            [ROOT / "clients/curl" / name, *words],
            env=client_env(**{"CONVD_URL": daemon.url, **env}),
            cwd=tmp_path,
            capture_output=True,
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
