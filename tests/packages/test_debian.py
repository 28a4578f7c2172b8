"""The Debian packages, built from the source archive and installed in a clean root."""

import json
import shutil

import pytest
from support.commands import output_of
from support.daemon import BUILD, ROOT

# Runs inside the root: stores a filter, and convolves with it.
SESSION = """
convd --listen unix:/run/convd.sock --data-dir /var/lib/convd >/run/banner &
until grep -q listening /run/banner; do kill -0 $!; sleep 0.1; done
send() { curl -sS --fail-with-body --unix-socket /run/convd.sock "$@"; }
send -X PUT http://localhost/v1/bundles/edge -d '{"inputs": {"w": [1, -1]}}' >/dev/null
send 'http://localhost/v1/ops/conv1d?weight=edge/w' -d '{"inputs": {"input": [1, 4, 9]}}'
CONVD_URL=unix:/run/convd.sock convctl health >/dev/null
kill $!
wait $!
"""


@pytest.fixture(scope="module")
def packages():
    output_of("make", "deb", f"BUILD={BUILD}", cwd=ROOT)
    return sorted(path for path in (BUILD / "deb").glob("*.deb") if "dbgsym" not in path.name)


def test_lintian_finds_no_error(packages):
    assert len(packages) == 4
    print(output_of("lintian", "--fail-on", "error", *packages))


def test_a_job_runs_and_removal_keeps_the_bundles(packages, clean_debian, tmp_path):
    root = tmp_path / "root"
    output_of("cp", "-a", clean_debian, root)

    def inside(*command):
        return output_of("chroot", root, *command, env={"DEBIAN_FRONTEND": "noninteractive"})

    for package in packages:
        shutil.copy(package, root / "tmp")
    files = [f"/tmp/{package.name}" for package in packages]
    inside("apt-get", "install", "-y", "--no-install-recommends", "curl", *files)
    assert (root / "etc/systemd/system/multi-user.target.wants/convd.service").is_symlink()
    assert not (root / "etc/systemd/system/sockets.target.wants/convd.socket").is_symlink()
    result = json.loads(inside("timeout", "60", "bash", "-ec", SESSION))
    assert result["outputs"]["output"]["data"] == [-3, -5]

    inside("apt-get", "purge", "-y", "convd")
    assert not (root / "usr/bin/convd").exists()
    assert (root / "var/lib/convd/edge.safetensors").exists()
