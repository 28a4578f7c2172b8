"""How the build finds and installs what it needs."""

import os
import shutil

import pytest
from support.commands import output_of
from support.daemon import ROOT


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
