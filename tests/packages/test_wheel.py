"""The wheel, installed by a plain user in a root that has Python and none of convd's libraries."""

import re
import zipfile

import pytest
from support.commands import output_of
from support.daemon import BUILD, ROOT
from support.packaged import run_a_model_on_a_jpeg, serving

PROGRAM = """
import convd
with convd.serve() as client:
    print(client.conv1d([1, 4, 9], [1, -1], algorithm="gemm").tolist())
    assert client.info()["version"] == convd.__version__
"""


@pytest.fixture(scope="module")
def wheel():
    output_of("make", "wheel", f"BUILD={BUILD}", cwd=ROOT)
    (path,) = (BUILD / "wheel").glob("convd-*-manylinux_*.whl")
    return path


@pytest.fixture(scope="module")
def as_user(wheel, clean_debian, tmp_path_factory):
    """The start of a command that runs in the root, with the wheel installed."""
    root = tmp_path_factory.mktemp("wheel") / "root"
    output_of("cp", "-a", clean_debian, root)
    output_of("chroot", root, "apt-get", "install", "-y", "--no-install-recommends", "python3-venv")
    assert not [*root.glob("usr/lib/*/libmicrohttpd*"), *root.glob("usr/lib/*/libopenblas*")]
    download = "download", "--only-binary=:all:", "--python-version=3.11", "-d", root / "wheels"
    output_of(BUILD / "wheel-tools/bin/python", "-m", "pip", *download, wheel)
    # The loader finds a program's own folder through /proc.
    command = ["unshare", f"--mount-proc={root}/proc", "chroot", "--userspec=65534:65534", root]
    command += ["env", "-i", "HOME=/tmp", "PATH=/tmp/env/bin:/usr/bin:/bin"]
    output_of(*command, "python3", "-m", "venv", "/tmp/env")
    output_of(*command, "pip", "install", "--no-index", "--find-links", "/wheels", "convd")
    return command


def test_it_takes_only_the_basic_libraries_from_the_system(as_user):
    loaded = output_of(*as_user, "sh", "-c", "ldd /tmp/env/lib/*/site-packages/convd_bin/conv*")
    outside = set(re.findall(r"(\S+)\.so\S* => (?!/tmp/env/)", loaded))
    assert "libc" in outside
    assert outside <= {"libc", "libm", "libresolv", "libstdc++", "libgcc_s", "libz"}


def test_every_bundled_library_has_its_licence(wheel):
    top = zipfile.Path(wheel)
    (licences,) = (path / "licenses" for path in top.iterdir() if path.name.endswith("dist-info"))
    assert (licences / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    packages = dict(
        re.findall(r"^(\S+\.so\S*) (\S+)", (licences / "bundled/NOTICE").read_text(), re.M)
    )
    libraries = [path.name for path in (top / "convd.libs").iterdir()]
    assert any("openblas" in name for name in libraries)
    for name in libraries:
        assert b"copyright" in (licences / "bundled" / packages[name]).read_bytes().lower()


def test_serve_needs_nothing_on_the_path(as_user):
    printed = output_of(*as_user, "PATH=/usr/bin", "/tmp/env/bin/python", "-c", PROGRAM)
    assert printed == "[-3.0, -5.0]\n"


def test_the_commands_run_a_model_on_a_jpeg(as_user, tmp_path):
    with serving(*as_user, "convd") as url:
        run_a_model_on_a_jpeg([*as_user, "convctl"], url, tmp_path)
