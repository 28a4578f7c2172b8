"""The Debian packages, built from the source archive and installed in a clean root."""

import shutil

import pytest
from support.commands import output_of
from support.daemon import BUILD, ROOT
from support.packaged import run_a_model_on_a_jpeg, serving


@pytest.fixture(scope="module")
def packages():
    output_of("make", "deb", f"BUILD={BUILD}", cwd=ROOT)
    return sorted(path for path in (BUILD / "deb").glob("*.deb") if "dbgsym" not in path.name)


def test_lintian_finds_no_error(packages):
    assert len(packages) == 4
    print(output_of("lintian", "--fail-on", "error", *packages))


def test_a_model_runs_and_removal_keeps_the_bundles(packages, clean_debian, tmp_path):
    root = tmp_path / "root"
    output_of("cp", "-a", clean_debian, root)

    def inside(*command):
        return output_of("chroot", root, *command, env={"DEBIAN_FRONTEND": "noninteractive"})

    for package in packages:
        shutil.copy(package, root / "tmp")
    files = [f"/tmp/{package.name}" for package in packages]
    inside("apt-get", "install", "-y", "--no-install-recommends", *files)
    assert (root / "etc/systemd/system/multi-user.target.wants/convd.service").is_symlink()
    assert not (root / "etc/systemd/system/sockets.target.wants/convd.socket").is_symlink()
    with serving("chroot", root, "convd", "--data-dir", "/var/lib/convd") as url:
        run_a_model_on_a_jpeg(["chroot", root, "convctl"], url, tmp_path)

    inside("apt-get", "purge", "-y", "convd")
    assert not (root / "usr/bin/convd").exists()
    assert (root / "var/lib/convd/net.onnx").exists()
