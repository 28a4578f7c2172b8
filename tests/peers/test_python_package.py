"""The Python client as a user gets it: installed, and away from the checkout."""

import shutil
import sys

import pytest
from support.commands import output_of
from support.daemon import ROOT

PROGRAM = """
import convd, pathlib, sys
assert not {"torch", "onnx", "dask"} & sys.modules.keys()
print(convd.Client().conv1d([1, 2, 4], [1, -1]).tolist())
import convd.dask
print(pathlib.Path(convd.__file__).with_name("py.typed").resolve(strict=True))
"""


def as_wheel(folder):
    output_of(sys.executable, "-m", "build", "--no-isolation", "--wheel", folder / "clients/python")
    return next(folder.glob("clients/python/dist/*.whl"))


def as_git_url(folder):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        output_of(*git, *command)
    return f"git+file://{folder}#subdirectory=clients/python"


@pytest.mark.parametrize("publish", [as_wheel, as_git_url])
def test_it_installs_and_runs(daemon, tmp_path, publish):
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT / "clients/python", tmp_path / "copy/clients/python", ignore=leftovers)
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    output_of(
        sys.executable, "-m", "pip", "install", *offline, "-t", site, publish(tmp_path / "copy")
    )

    environment = {"PYTHONPATH": str(site), "CONVD_URL": daemon.url}
    printed = output_of(sys.executable, "-c", PROGRAM, cwd=tmp_path, env=environment)
    assert printed.splitlines() == ["[-1.0, -2.0]", str(site / "convd/py.typed")]
    metadata = site / f"convd-{daemon.get('/v1/info').json()['version']}.dist-info"
    assert next(metadata.rglob("LICENSE")).read_text() == (ROOT / "LICENSE").read_text()
    assert "convd.serve()" in (metadata / "METADATA").read_text()
