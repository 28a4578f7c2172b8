"""The manual's commands run as they are written, and what it points to exists."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from support import files, png
from support.commands import output_of
from support.convctl import client_env
from support.daemon import BUILD, ROOT
from support.onnx_file import model, node, port, tensor

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
RUNNABLE = (
    "README",
    "api",
    "bundles",
    "convctl",
    "files",
    "gradients",
    "graphs",
    "models",
    "ops",
    "porting",
    "testing-kernels",
)


def write_classifier(folder):
    """Stands in for a real network."""
    nodes = [
        node("Conv", ["x", "w"], "features"),
        node("GlobalAveragePool", ["features"], "pooled"),
        node("Flatten", ["pooled"], "logits"),
    ]
    ports = [port("x", ["batch", 3, "height", "width"])], [port("logits", ["batch", 2])]
    weight = tensor("w", np.ones((2, 3, 1, 1), np.float32))
    (folder / "resnet18.onnx").write_bytes(model(nodes, *ports, [weight]))
    (folder / "labels.txt").write_text("cat\ndog\n")
    np.save(folder / "x.npy", np.ones((1, 3, 8, 8), np.float32))


def write_media(daemon, folder):
    for name, samples in ("voice", 4410), ("room", 300):
        sound = (9000 * np.sin(np.arange(samples)[None])).astype(np.int16)
        (folder / f"{name}.wav").write_bytes(files.wav(sound, 44100))
    photo = png.encode(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    (folder / "photo.png").write_bytes(photo)
    as_jpeg = daemon.post(f"{files.IDENTITY}&format=jpeg", photo, files.CURL)
    (folder / "photo.jpg").write_bytes(files.body_of(as_jpeg))


@pytest.mark.parametrize("page", [p for p in PAGES if p.stem in RUNNABLE], ids=lambda p: p.name)
def test_the_commands_print_what_their_comments_show(start_daemon, tmp_path, page):
    """A comment under a command is a line of its output, in which ... stands for anything."""
    daemon = start_daemon()
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)
    script = "\n\n".join(block for block in blocks if not re.search("^make ", block, re.M))
    (tmp_path / "clients").symlink_to(ROOT / "clients")
    write_media(daemon, tmp_path)
    write_classifier(tmp_path)
    folders = BUILD, Path(sys.executable).parent, os.environ["PATH"]
    printed = output_of(
        *("bash", "-ec", script.replace("localhost:2668", f"127.0.0.1:{daemon.port}")),
        env=client_env(CONVD_URL=daemon.url, PATH=":".join(map(str, folders))),
        cwd=tmp_path,
    )
    lines = iter(printed.splitlines())
    assert printed
    for shown in re.findall(r"(?<=.\n)# (.*)", script):
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert any(re.fullmatch(pattern, line) for line in lines), (shown, printed)
    assert printed.count('{"status":') == script.count('{"status":')
    saved = [path for path in tmp_path.iterdir() if path.is_file()]
    assert not [path.name for path in saved if path.read_bytes().startswith(b'{"status":')]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"


def test_the_porting_page_names_real_ops(daemon):
    tables = re.findall(r"\| Op \|.*\n.*\n((?:\|.*\n)+)", (ROOT / "docs/porting.md").read_text())
    cells = [row.split("|")[2] for table in tables for row in table.splitlines()]
    named = {op for cell in cells for op in re.findall(r"`(\w+)`", re.split(" on | with", cell)[0])}
    assert len(named) > 15 and named <= {op["name"] for op in daemon.get("/v1/ops").json()["ops"]}


def test_the_operations_page_names_real_metrics(daemon):
    section = (ROOT / "docs/operations.md").read_text().split("| Metric,")[1].split("\n\n")[0]
    named = set(re.findall(r"`([a-z_]+[a-z])[`{]", section))
    served = set(re.findall(r"^# TYPE convd_(\w+)", daemon.get("/metrics").body.decode(), re.M))
    assert named and named <= served
