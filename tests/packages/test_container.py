"""The container image, built by buildah without a container engine, on a debootstrap base."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.commands import output_of
from support.daemon import BANNER, ROOT
from support.packaged import run_a_model_on_a_jpeg


@pytest.fixture(scope="module")
def buildah(clean_debian, tmp_path_factory):
    """The command, with a store of its own that holds the image `convd`."""
    store = tmp_path_factory.mktemp("images")
    command = ["buildah", "--root", store / "root", "--runroot", store / "run"]
    command += ["--storage-driver", "vfs"]
    base = output_of(*command, "from", "scratch").strip()
    output_of(*command, "add", base, clean_debian, "/")
    output_of(*command, "commit", "--rm", base, "base")
    output_of(
        *(*command, "bud", "--isolation", "chroot", "--format", "docker", "--tag", "convd"),
        *("--build-arg", "BASE=localhost/base", "-f", "deploy/container/Containerfile", "."),
        cwd=ROOT,
    )
    return command


@pytest.fixture
def run_command(buildah):
    """The start of a command that runs a program in a new container."""
    container = output_of(*buildah, "from", "convd").strip()
    return lambda *extra: [*buildah, "run", "--isolation", "chroot", *extra, container]


def config_of(buildah):
    return json.loads(output_of(*buildah, "inspect", "convd"))["Docker"]["config"]


def test_the_image_is_under_100_mb_compressed(buildah, tmp_path):
    output_of(*buildah, "push", "convd", f"oci:{tmp_path}/image")
    size = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    print(f"{size / 1e6:.0f} MB")
    assert size < 100e6


def test_it_refuses_to_start_without_a_token_or_an_opt_out(buildah, run_command):
    command = [*run_command(), *config_of(buildah)["Entrypoint"]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "--no-auth" in done.stderr


def descendant_named(name, pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            if Path(f"/proc/{child}/comm").read_text().strip() == name:
                return child
            if found := descendant_named(name, child):
                return found
    return None


def test_it_serves_as_a_plain_user_and_stops_cleanly(buildah, run_command, tmp_path):
    config = config_of(buildah)
    (tmp_path / "tokens").write_text("secret\n", "utf-16")  # Which needs iconv's modules.
    settings = ["--volume", f"{tmp_path}/tokens:/tokens:ro", "--env", "CONVD_TOKEN_FILE=/tokens"]
    settings += ["--env", "CONVD_LISTEN=127.0.0.1:0"]
    command = [*run_command(*settings), *config["Entrypoint"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as running:
        url = running.stdout.readline().removeprefix(BANNER).strip()
        daemon = descendant_named("convd", running.pid)
        try:
            assert "Uid:\t65532" in Path(f"/proc/{daemon}/status").read_text()
            convctl = [*run_command(), "convctl", "--token", "secret"]
            run_a_model_on_a_jpeg(convctl, url, tmp_path, "--oauth2-bearer", "secret")
            output_of(*run_command("--env", f"CONVD_URL={url}"), *config["Healthcheck"]["Test"][1:])
        finally:
            os.kill(daemon, signal.SIGTERM)
    assert running.returncode == 0
    assert output_of(*run_command(), "ls", "/data") == "net.onnx\n"


def test_the_daemon_can_write_nothing_outside_its_volume(run_command):
    """So a read-only root takes nothing from it but the folders that anyone may write."""
    search = "find / -xdev ! -type l -writable ! -perm -o+w ! -path '/data*' 2>/dev/null; true"
    assert output_of(*run_command(), "sh", "-c", search) == ""
