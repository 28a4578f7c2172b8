"""Bundles as files: nothing that was acknowledged is lost, whatever happens to the folder."""

import contextlib
import ctypes
import fcntl
import http.client
import os
import resource
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import wire
from support.commands import wait_until
from support.daemon import ROOT
from support.graphs import put, refusal
from support.traffic import RawClient, assert_problem, assert_serves

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


def version(number, kib=1):
    return {"w": np.full(kib * 256, number, np.float32)}


def served(daemon, name="net"):
    """The number of the version that a job sees, which must be whole."""
    (number,) = np.unique(daemon.run("relu", {}, f"input={name}/w")["output"])
    return number


def states(daemon):
    return {entry["name"]: entry["state"] for entry in daemon.get("/v1/bundles").json()["bundles"]}


def mode_of(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"STATE_DIRECTORY": "@/unit:@/other", "XDG_STATE_HOME": "@/xdg"}, "unit"),
        ({"XDG_STATE_HOME": "@/xdg"}, "xdg/convd"),
        ({"XDG_STATE_HOME": ""}, "home/.local/state/convd"),
        ({"XDG_STATE_HOME": "relative"}, "home/.local/state/convd"),
    ],
)
def test_bundles_outlive_the_daemon_by_default(start_daemon, tmp_path, variables, expected):
    env = {k: v.replace("@", str(tmp_path)) for k, v in {"HOME": "@/home", **variables}.items()}
    first = start_daemon(env=env, cwd=tmp_path)
    assert states(first) == {}
    assert (
        first.get("/v1/bundles/net").status
        == first.request("DELETE", "/v1/bundles/net").status
        == 404
    )
    assert os.listdir(tmp_path) == []
    assert put(first, "net", version(1)).status == 201
    first.kill()
    assert list(tmp_path.rglob("*.safetensors")) == [tmp_path / expected / "net.safetensors"]
    assert mode_of(tmp_path / expected) == 0o700
    assert served(start_daemon(env=env)) == 1


def test_none_keeps_bundles_in_memory(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", "none", env={"XDG_STATE_HOME": tmp_path}, cwd=tmp_path)
    put(daemon, "net", version(1))
    assert (served(daemon), os.listdir(tmp_path)) == (1, [])


@pytest.mark.parametrize("home", ["", "/dev/null", "/proc/self/nothing", "/" + "x" * 5000], ids=len)
def test_a_default_that_cannot_be_written_stops_only_puts(start_daemon, home):
    daemon = start_daemon(env={"XDG_STATE_HOME": "", "HOME": home})
    assert_serves(daemon)
    assert_problem(put(daemon, "net", version(1)), 403, "read_only", "--data-dir")
    assert daemon.get("/v1/bundles/net").status == 404
    assert states(daemon) == {}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400], ids=oct)
def test_a_replaced_file_keeps_its_permissions(start_daemon, tmp_path, mode):
    daemon, path = start_daemon("--data-dir", tmp_path, umask=0o022), tmp_path / "net.safetensors"
    put(daemon, "net", version(1))
    assert mode_of(path) == 0o644
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    owners = path.stat().st_uid, path.stat().st_gid
    assert put(daemon, "net", version(2)).status == 200
    assert (mode_of(path), path.stat().st_uid, path.stat().st_gid) == (mode, *owners)


def test_a_file_that_is_open_for_writing_is_not_loaded(start_daemon, tmp_path):
    def preallocated(number):
        content = wire.pack(version(number, 64))
        file = (tmp_path / "net.safetensors").open("wb", buffering=0)
        file.truncate(len(content))
        file.write(content[:1000])
        return file, content[1000:]

    file, rest = preallocated(1)
    with file:
        daemon = start_daemon("--data-dir", tmp_path)
        assert_problem(daemon.get("/v1/bundles/net"), 404, "not_found", "being written")
        file.write(rest)
        assert states(daemon) == {"net": "being_written"}
        assert daemon.log().count("net.safetensors: it is being written") == 1
    assert served(daemon) == 1
    file, rest = preallocated(2)
    with file:
        assert served(daemon) == 1
        file.write(rest)
    assert served(daemon) == 2


def test_every_file_is_listed_and_each_that_is_passed_over_is_logged(start_daemon, tmp_path):
    for name in ["a", "b", "my net", os.fsdecode(b"\xff")]:
        (tmp_path / f"{name}.safetensors").write_bytes(wire.pack(version(1, 600)))
    (tmp_path / "link.safetensors").symlink_to("nowhere")
    (tmp_path / "net.pt").touch()
    daemon = start_daemon("--data-dir", tmp_path, "--max-store", "1M")
    assert states(daemon) == {
        "a": "ready",
        "b": "no_room",
        "link": "unreadable",
        "my net": "bad_name",
        "?": "bad_name",
    }
    _, entry, *_ = daemon.get("/v1/bundles").json()["bundles"]
    assert (entry["bytes"], entry["tensors"]) == (len(wire.pack(version(1, 600))), {})
    assert "--max-store" in entry["detail"]
    for name in ["b.safetensors", "link.safetensors", "my net.safetensors", "net.pt"]:
        assert daemon.log().count(f"/{name}") == 1
    assert daemon.request("PUT", "/v1/bundles/b", {}, {"If-None-Match": "*"}).status == 412
    for name in ["a", "link", "my net"]:
        (tmp_path / f"{name}.safetensors").unlink()
    assert states(daemon) == {"b": "ready", "?": "bad_name"}


def bytes_read(daemon):
    return int(Path(f"/proc/{daemon.process.pid}/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the kernel does not count reads")
def test_a_file_that_cannot_be_used_costs_only_its_header(start_daemon, tmp_path):
    daemon, large = start_daemon("--data-dir", tmp_path), wire.pack(version(2, 8192))
    put(daemon, "net", version(1))
    before = bytes_read(daemon)
    for size in range(len(large) // 2, len(large), len(large) // 8):
        (tmp_path / "net.safetensors").write_bytes(large[:size])
        assert served(daemon) == 1
    assert bytes_read(daemon) - before < 100_000


def test_no_name_waits_for_another(start_daemon, tmp_path):
    """A PUT of one name is held up by the folder's lock, as if by another daemon."""
    daemon = start_daemon("--data-dir", tmp_path)
    folder = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with RawClient(daemon) as held_up:
        body = wire.pack(version(1))
        held_up.begin({"Content-Length": len(body)}, "/v1/bundles/slow", "PUT").send(body)
        wait_until(lambda: states(daemon) == {"slow": "loading"})
        (tmp_path / "net.safetensors").write_bytes(wire.pack(version(2)))
        assert served(daemon) == 2
        os.close(folder)
        assert held_up.reply().status == 201


def test_no_conditional_update_is_lost_between_daemons(start_daemon, tmp_path):
    pair = [start_daemon("--data-dir", tmp_path) for _ in range(2)]
    put(pair[0], "net", version(0))

    def increment(turn):
        daemon, status = pair[turn % 2], 412
        while status == 412:
            old = daemon.get("/v1/bundles/net")
            body = wire.pack({"w": old.tensors()["w"] + 1})
            condition = {"If-Match": old.headers["ETag"]}
            status = daemon.request("PUT", "/v1/bundles/net", body, condition).status
        assert status == 200

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(increment, range(36)))
    assert served(pair[0]) == served(pair[1]) == 36


def test_a_bundle_is_a_plain_file_that_survives_a_kill(start_daemon, tmp_path):
    folder = tmp_path / "made" / "on demand"
    first = start_daemon("--data-dir", folder)
    etag = put(first, "net", version(1)).headers["ETag"]
    put(first, "gone", version(1))
    first.request("DELETE", "/v1/bundles/gone")
    first.kill()
    assert os.listdir(folder) == ["net.safetensors"]
    assert (folder / "net.safetensors").read_bytes() == wire.pack(version(1))
    second = start_daemon("--data-dir", folder)
    assert second.get("/v1/bundles/net").headers["ETag"] == etag
    assert put(second, "net", version(2)).status == 200


def test_kills_during_replacement(start_daemon, tmp_path):
    acknowledged = 0

    def keep_replacing(daemon):
        nonlocal acknowledged
        with contextlib.suppress(OSError, http.client.HTTPException):
            while put(daemon, "net", version(acknowledged + 1, 1024)).status == 200:
                acknowledged += 1

    (tmp_path / "net.safetensors").write_bytes(wire.pack(version(0)))
    for delay in np.random.default_rng(1).uniform(0, 0.008, 25):
        daemon = start_daemon("--data-dir", tmp_path)
        assert os.listdir(tmp_path) == ["net.safetensors"]
        assert served(daemon) in (acknowledged, acknowledged + 1)
        writer = threading.Thread(target=keep_replacing, args=[daemon])
        writer.start()
        while writer.is_alive() and len(os.listdir(tmp_path)) == 1:
            time.sleep(0.0002)
        assert writer.is_alive()
        time.sleep(delay)
        daemon.kill()
        writer.join()


def check_full(daemon, folder):
    assert put(daemon, "net", version(1, 64)).status == 201
    assert refusal(put(daemon, "net", version(2, 2048))) == (507, "store_full")
    assert refusal(put(daemon, "new", version(2, 2048))) == (507, "store_full")
    assert served(daemon) == 1
    assert os.listdir(folder) == ["net.safetensors"]
    assert put(daemon, "net", version(3, 64)).status == 200


def test_a_full_disk(start_daemon, tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "none", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user can't mount a small file system")
    try:
        check_full(start_daemon("--data-dir", tmp_path), tmp_path)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_limit_on_file_size(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (2**20, 2**20))
    check_full(daemon, tmp_path)


def obey_permissions():
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0):
        raise PermissionError


def test_a_read_only_folder(start_daemon, tmp_path):
    (tmp_path / "net.safetensors").write_bytes(wire.pack(version(1)))
    try:
        daemon = start_daemon("--data-dir", tmp_path, preexec_fn=obey_permissions)
    except subprocess.SubprocessError:
        pytest.skip("root can't give up its right to write anywhere")
    tmp_path.chmod(0o555)
    try:
        assert refusal(put(daemon, "net", version(2))) == (403, "read_only")
        assert refusal(daemon.request("DELETE", "/v1/bundles/net")) == (403, "read_only")
        assert served(daemon) == 1
        assert served(start_daemon("--data-dir", tmp_path, preexec_fn=obey_permissions)) == 1
    finally:
        tmp_path.chmod(0o755)


def test_files_changed_by_other_means(start_daemon, tmp_path):
    daemon, path = start_daemon("--data-dir", tmp_path), tmp_path / "net.safetensors"
    for number in range(40):
        # In place, at one size, and faster than the file system's clock ticks.
        path.write_bytes(wire.pack(version(number)))
        os.utime(path, (0, 0))
        assert served(daemon) == number
    path.rename(tmp_path / "moved.safetensors")
    assert daemon.get("/v1/bundles/net").status == 404
    assert [entry["name"] for entry in daemon.get("/v1/bundles").json()["bundles"]] == ["moved"]


def test_damaged_files_are_logged_and_left(start_daemon, tmp_path):
    good, path = wire.pack(version(2, 64)), tmp_path / "net.safetensors"
    (tmp_path / "half.safetensors").write_bytes(good[: len(good) // 2])
    (tmp_path / "folder.safetensors").mkdir()
    os.mkfifo(tmp_path / "pipe.safetensors")
    daemon = start_daemon("--data-dir", tmp_path, "--max-store", "1M")
    for name in ("half", "folder", "pipe"):
        assert refusal(daemon.get(f"/v1/bundles/{name}")) == (404, "not_found")
        assert daemon.log().count(f"{name}.safetensors") == 1
    assert states(daemon) == dict.fromkeys(["folder", "half", "pipe"], "damaged")

    put(daemon, "net", version(1, 64))
    newer = wire.pack(version(2), metadata={"convd_format": "2"})
    junk = [b"\xff" * size for size in (len(good), 2 << 20)]
    for damaged in (b"", good[:5], good[:40], good[:-1], good + b"x", *junk, newer):
        path.write_bytes(damaged)
        assert served(daemon) == 1
        assert path.read_bytes() == damaged
    assert "net.safetensors" in daemon.log()
    path.write_bytes(good)
    assert served(daemon) == 2
    assert daemon.request("DELETE", "/v1/bundles/half").status == 204


def test_the_budget_follows_the_folder(start_daemon, tmp_path):
    (tmp_path / "a.safetensors").write_bytes(wire.pack(version(1, 600)))
    daemon = start_daemon("--data-dir", tmp_path, "--max-store", "1M")
    assert put(daemon, "b", version(2, 600)).status == 507
    (tmp_path / "a.safetensors").unlink()
    assert put(daemon, "b", version(2, 600)).status == 201
    (tmp_path / "c.safetensors").write_bytes(wire.pack(version(3, 600)))
    assert refusal(daemon.get("/v1/bundles/c")) == (507, "store_full")
    (tmp_path / "b.safetensors").unlink()
    assert served(daemon, "c") == 3


def test_two_daemons_share_a_folder(start_daemon, tmp_path):
    pair = [start_daemon("--data-dir", tmp_path) for _ in range(2)]
    for number in range(6):
        writer, reader = pair[number % 2], pair[1 - number % 2]
        assert put(writer, "net", version(number)).status == (200 if number else 201)
        assert served(reader) == number

    def contend(number):
        assert put(pair[number % 2], "net", version(number, 64)).status == 200
        served(pair[1 - number % 2])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(contend, range(24)))
    assert served(pair[0]) == served(pair[1])
    assert pair[0].request("DELETE", "/v1/bundles/net").status == 204
    assert pair[1].get("/v1/bundles/net").status == 404
    assert os.listdir(tmp_path) == []


def test_a_start_removes_only_the_drafts_of_dead_writers(start_daemon, tmp_path):
    for name in (".convd-draft-dead", "notes.txt"):
        (tmp_path / name).touch()
    with open(tmp_path / ".convd-draft-alive", "w") as draft:
        fcntl.flock(draft, fcntl.LOCK_EX)
        start_daemon("--data-dir", tmp_path)
    assert sorted(os.listdir(tmp_path)) == [".convd-draft-alive", "notes.txt"]


def test_no_name_reaches_outside_the_folder(start_daemon, tmp_path):
    outside, folder = tmp_path / "secret.safetensors", tmp_path / "data"
    outside.write_bytes(wire.pack(version(1)))
    daemon = start_daemon("--data-dir", folder)
    for name in ["../secret", "..%2Fsecret", "%2E%2E", ".a", "-a", "a%20b", "%C3%A9", "a" * 129]:
        for method in ("PUT", "GET", "DELETE"):
            reply = daemon.request(
                method, f"/v1/bundles/{name}", b"{}" if method == "PUT" else None
            )
            assert reply.status == 422, (method, name)
        assert daemon.post(f"/v1/graph/{name}", {}).status == 404
    assert put(daemon, "a%00b", version(2)).status in (400, 422)
    for ref in ("../secret/w", f"{tmp_path}/secret/w"):
        assert daemon.post("/v1/ops/relu", {"inputs": {"input": {"ref": ref}}}).status == 404
    assert os.listdir(folder) == []

    (folder / "link.safetensors").symlink_to(outside)
    assert put(daemon, "link", version(2)).status == 200
    assert outside.read_bytes() == wire.pack(version(1))
    assert put(daemon, "A._-" + "9" * 124, version(2)).status == 201


def test_format_version_1_still_opens(start_daemon, tmp_path):
    """The file is never written again: every release must run it as it is."""
    shutil.copy(ROOT / "tests/cases/format-1.safetensors", tmp_path)
    daemon = start_daemon("--data-dir", tmp_path)
    reply = daemon.post("/v1/graph/format-1", {"inputs": {"x": [[1, 2, 3], [4, 5, 6], [9, 8, 1]]}})
    assert reply.tensors()["y"].tolist() == [[[4.5, 4.5], [4.5, 0]]]
    assert daemon.get("/v1/bundles/format-1").tensors()["steps_trained"] == 1000
