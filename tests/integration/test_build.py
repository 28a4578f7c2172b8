"""How the build finds and installs what it needs."""

import os
import shutil

import pytest
from support.commands import output_of
from support.daemon import BUILD, ROOT


def stand_in(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def installs(tmp_path):
    """The words of the command that `make deps` would run, given what is installed."""

    def run(*installed):
        (tmp_path / "installed").write_text("".join(f"installed {line}\n" for line in installed))
        stand_in(tmp_path, "dpkg-query", f"cat '{tmp_path}/installed'")
        stand_in(tmp_path, "apt-get", 'echo "$@"')
        stand_in(tmp_path, "sudo", 'exec "$@"')
        path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return output_of(ROOT / "deploy/install-deps.sh", env=path).splitlines()[-1].split()

    return run


def test_deps_removes_nothing_and_takes_any_flavour(installs):
    usual = {"libcurl4-openssl-dev", "pkgconf", "libopenblas-dev"}
    assert {"--no-remove", *usual} <= set(installs())
    others = (
        "libcurl4-gnutls-dev, libcurl-dev",
        "pkg-config, ",
        "libopenblas-openmp-dev, libblas.so",
    )
    words = installs(*others)
    assert "libpng-dev" in words and not usual & set(words)


def test_openblas_is_found_without_pkg_config(tmp_path):
    real = shutil.which("pkg-config")
    stand_in(tmp_path, "pkg-config", f'case "$*" in *openblas*) exit 1;; esac; exec {real} "$@"')
    (tmp_path / "use.c").write_text(
        "#include <cblas.h>\nint main(void) { return !openblas_get_config(); }"
    )
    rule = f"use: libraries openblas; $(COMPILE) -o {tmp_path}/use {tmp_path}/use.c $(DAEMON_LIBS)"
    settings = f"PKG_CONFIG={tmp_path}/pkg-config", f"BUILD={tmp_path}", "WERROR=1", "SANITIZE="
    output_of("make", "--eval", rule, "use", *settings, cwd=ROOT)
    output_of(tmp_path / "use")


def test_uninstall_removes_all_that_install_adds(tmp_path):
    built = "convd", "convctl", "libconvd.a", "libconvd.so.0"
    settings = [f"--old-file={BUILD / name}" for name in built]
    settings += [f"BUILD={BUILD}", f"DESTDIR={tmp_path}", "PREFIX=/opt", "LIBDIR=/opt/lib64"]
    output_of("make", "install", *settings, cwd=ROOT)
    other = tmp_path / "opt/bin/other"
    other.touch()
    output_of("make", "uninstall", *settings, cwd=ROOT)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [other]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_dist_packs_only_tracked_files(tmp_path):
    def pack(source, build):
        output_of("make", "dist", f"BUILD={build}", cwd=source)
        (archive,) = build.glob("*.tar.gz")
        output_of("tar", "-xf", archive, "-C", build)
        names = output_of("tar", "-tf", archive).splitlines()
        return build / archive.name.removesuffix(".tar.gz"), sorted(names)

    source, names = pack(ROOT, tmp_path / "first")
    assert {f"{source.name}/{name}" for name in ("CHANGELOG.md", "src/server/main.c")} < set(names)
    (source / "deploy/container/tokens").write_text("secret")
    assert pack(source, tmp_path / "unpacked")[1] == names
    output_of("sh", "-c", "git init -q && git add .", cwd=source)
    (source / "docs/private.md").write_text("notes")
    assert pack(source, tmp_path / "checkout")[1] == names
