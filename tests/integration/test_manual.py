"""The manual's curl examples, run by a shell as they are written."""

import re
import shlex
import subprocess
import sys

import pytest
from support.daemon import ROOT

PRELUDE = f"""
curl() {{ command curl --silent --show-error --noproxy '*' "$@"; }}
python3() {{ {shlex.quote(sys.executable)} "$@"; }}
"""
PAGES = ["README.md", *(f"docs/{n}.md" for n in ["api", "bundles", "graphs", "ops", "porting"])]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_give_the_answers_shown(start_daemon, tmp_path, page):
    """A comment line is a line of output, in which ... stands for anything."""
    daemon = start_daemon()
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    script = "".join(block for block in blocks if re.search(r"curl .*localhost:2668", block))
    command = PRELUDE + script.replace("localhost:2668", f"{daemon.host}:{daemon.port}")
    result = subprocess.run(["bash", "-ec", command], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    answers = re.findall(r"^# (.*)", script, re.MULTILINE)
    assert answers
    printed = iter(result.stdout.splitlines())
    for answer in answers:
        pattern = ".*".join(map(re.escape, answer.split("...")))
        assert any(re.fullmatch(pattern, line) for line in printed), (answer, result.stdout)
    assert result.stdout.count('{"status":') == script.count('# {"status":'), result.stdout
