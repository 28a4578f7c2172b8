"""The C library as it is installed, from programs that are built outside the checkout."""

import os
import shutil

import pytest
from support.commands import output_of
from support.daemon import BUILD, ROOT

SANITIZER = os.environ.get("TEST_SANITIZER")
COMPILER = [
    "cc",
    "-Wall",
    "-Wextra",
    "-Werror",
    *([f"-fsanitize={SANITIZER},undefined"] if SANITIZER else []),
]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    # What is under test is installed as it stands, whatever settings it was built with.
    as_built = [f"--old-file={BUILD / name}" for name in ("convctl", "libconvd.a", "libconvd.so.0")]
    settings = f"BUILD={BUILD}", f"PREFIX={folder}", f"LIBDIR={folder}/lib64"
    output_of("make", "install-library", "install-convctl", *as_built, *settings, cwd=ROOT)
    return folder


@pytest.fixture
def env(prefix, daemon):
    return {
        "PKG_CONFIG_PATH": f"{prefix}/lib64/pkgconfig",
        "LD_LIBRARY_PATH": f"{prefix}/lib64",
        "CONVD_URL": daemon.url,
    }


def flags(env, *arguments):
    return output_of("pkg-config", *arguments, env=env).split()


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_the_example_builds_and_runs(prefix, env, tmp_path, static):
    shutil.copy(ROOT / "clients/c/example.c", tmp_path)
    libraries = flags(env, "--libs", "convd")
    if static:
        needed = flags(env, "--print-requires-private", "convd")
        libraries = [prefix / "lib64/libconvd.a", *flags(env, "--libs", *needed)]
        del env["LD_LIBRARY_PATH"]
    output_of(*COMPILER, "example.c", *flags(env, "--cflags", "convd"), *libraries, cwd=tmp_path)
    assert output_of("./a.out", env=env, cwd=tmp_path).split() == ["-4"] * 4


def test_every_call(env, tmp_path):
    source = ROOT / "tests/integration/library_check.c"
    libraries = flags(env, "--cflags", "--libs", "convd", "cmocka")
    output_of(*COMPILER, f"-I{ROOT}/tests", source, *libraries, cwd=tmp_path)
    assert "7 test(s) run" in output_of("./a.out", env=env, cwd=tmp_path)


@pytest.mark.parametrize(("name", "table"), [("libconvd.so", "-D"), ("libconvd.a", "-g")])
def test_every_exported_symbol_has_the_prefix(prefix, name, table):
    listing = output_of("nm", table, "--defined-only", prefix / "lib64" / name)
    symbols = [line.split()[2] for line in listing.splitlines() if len(line.split()) == 3]
    assert "convd_run" in symbols
    assert [symbol for symbol in symbols if not symbol.startswith("convd_")] == []


def test_convctl_and_its_manual_are_installed(prefix, env, tmp_path):
    assert output_of(prefix / "bin/convctl", "health", env=env, cwd=tmp_path) == "ready\n"
    assert (prefix / "share/man/man1/convctl.1").is_file()
