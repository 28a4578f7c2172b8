"""Rewrites api/openapi.json, docs/ops.md and the Python op methods from a daemon's op table,
and the packages' copies of the version and the licence.

Usage: generate.py PATH_OF_CONVD
"""

import http.client
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import openapi
import python_methods
import reference
from schemas import Json

ROOT = Path(__file__).resolve().parents[1]
LINE_WIDTH = 160
# What comes before the version in each file that must spell it out.
VERSION_MARKS = {
    "clients/js/package.json": '"version": "',
    "clients/python/src/convd/_version.py": '__version__ = "',
    "deploy/kubernetes/kustomization.yaml": "newTag: ",
}


def format_json(value: object, indent: str = "") -> str:
    """Keeps on one line whatever fits there."""
    text, inner = json.dumps(value), indent + "  "
    if len(indent) + len(text) <= LINE_WIDTH or not isinstance(value, dict | list):
        return text
    if isinstance(value, list):
        brackets, lines = "[]", [format_json(item, inner) for item in value]
    else:
        brackets = "{}"
        lines = [f"{json.dumps(key)}: {format_json(item, inner)}" for key, item in value.items()]
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"


def fetch(address: str, path: str) -> Json:
    connection = http.client.HTTPConnection(address, timeout=60)
    try:
        connection.request("GET", path)
        answer: Json = json.load(connection.getresponse())
        return answer
    finally:
        connection.close()


def package_files(version: str) -> dict[Path, str]:
    licence = (ROOT / "LICENSE").read_text()
    return {
        ROOT / path: re.sub(rf"(?<={mark})[\w.+-]+", version, (ROOT / path).read_text())
        for path, mark in VERSION_MARKS.items()
    } | {ROOT / f"clients/{client}/LICENSE": licence for client in ("js", "python")}


def generated_files(address: str) -> dict[Path, str]:
    """What each generated file should hold, according to the daemon at HOST:PORT."""
    ops, version = fetch(address, "/v1/ops")["ops"], fetch(address, "/v1/info")["version"]
    page = ROOT / "docs/ops.md"
    return {
        ROOT / "api/openapi.json": format_json(openapi.document(ops, version)) + "\n",
        page: reference.rewrite(page.read_text(), ops),
        ROOT / "clients/python/src/convd/_functional.py": python_methods.module(ops),
        **package_files(version),
    }


def main(program: str) -> None:
    command = [program, "--listen", "127.0.0.1:0", "--log-level", "error", "--data-dir", "none"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("CONVD_")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            assert daemon.stdout
            files = generated_files(daemon.stdout.readline().strip().rpartition("/")[2])
        finally:
            daemon.terminate()
    for path, text in files.items():
        if path.read_text() != text:
            path.write_text(text)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
