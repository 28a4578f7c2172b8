"""The examples in the clients' manuals, as they are written."""

import os
import re

import numpy as np
from support.commands import output_of
from support.daemon import BUILD, ROOT


def examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def test_python(start_daemon, monkeypatch):
    monkeypatch.setenv("CONVD_URL", start_daemon().url)
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    names = {}
    exec(examples("python.md", "python"), names)
    assert names["weight"].grad.shape == names["grad_weight"].shape == (16, 3, 3, 3)
    assert np.all(names["grad_weight"] > 0)


def test_javascript(daemon):
    command = ["node", "--input-type=module", "--eval", examples("javascript.md", "js")]
    printed = output_of(*command, cwd=ROOT, env={"CONVD_URL": daemon.url})
    assert "[ -4, -4, -4, -4 ]" in printed
