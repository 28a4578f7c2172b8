"""The OpenAPI document and the op reference keep up with the daemon."""

import importlib
import json
import re

import pytest
from support.daemon import ROOT

DOCUMENT = ROOT / "api/openapi.json"


@pytest.fixture(scope="module")
def document():
    return json.loads(DOCUMENT.read_text())


def test_the_generated_files_are_current(daemon, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "api")
    files = importlib.import_module("generate").generated_files(f"{daemon.host}:{daemon.port}")
    assert DOCUMENT in files
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert not stale, "run 'make generate'"


def test_the_daemon_serves_the_document(daemon, document):
    assert daemon.get("/openapi.json").json() == document


def test_the_document_has_every_route_and_knows_which_need_no_token(document):
    def unnamed(path):
        return re.sub(r"{[^}]*}", "{}", path)

    source = "".join(path.read_text() for path in (ROOT / "src/server").rglob("*.c"))
    rows = re.findall(r'{"([A-Z]+)",\s+"(/[^"]*)",\s+([^,]*),', source)
    served = {(verb.lower(), unnamed(path), "ROUTE_OPEN" in flags) for verb, path, flags in rows}
    documented = {
        (verb, unnamed(path), operation.get("security") == [])
        for path, item in document["paths"].items()
        for verb, operation in item.items()
        if verb != "parameters" and not re.fullmatch(r"/v1/ops/\w+", path)
    }
    assert served == documented, "see api/routes.py"


def test_the_document_has_every_error_code(document):
    kinds = re.findall(r'{([45]\d\d), "(\w+)"', (ROOT / "src/base/error.c").read_text())
    sent = [(int(status), code) for status, code in kinds if code != "cancelled"]
    problem = document["components"]["schemas"]["Problem"]["properties"]
    assert set(problem["status"]["enum"]) == {status for status, _ in sent}
    assert set(problem["code"]["enum"]) == {code for _, code in sent}
