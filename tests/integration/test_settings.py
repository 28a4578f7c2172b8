"""Flags, the environment, and what the daemon says when one is bad."""

import os
import re
import resource
import socket
import subprocess
from pathlib import Path

import pytest
from support.commands import output_of
from support.daemon import BUILD, ROOT


def convd(*arguments, env=None):
    return subprocess.run(
        [BUILD / "convd", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=60,
        env={**os.environ, "CONVD_LISTEN": "127.0.0.1:0", **(env or {})},
    )


def test_defaults(daemon):
    info = daemon.get("/v1/info").json()
    limits = info["limits"]
    assert convd("--version").stdout == f"convd {info['version']}\n"
    assert info["device"] == "cpu"
    assert info["openblas_core"]
    assert 1 <= info["threads"] <= len(os.sched_getaffinity(0))
    assert limits.pop("max_memory") // 2 == limits.pop("max_store") > 0
    assert limits == {
        "max_device_memory": 0,
        "max_body": 2 << 30,
        "max_result": 16 << 30,
        "max_flops": 10**14,
        "max_queue": 1024,
        "max_connections": 1024,
        "timeout": 600,
        "idle_timeout": 60,
        "min_rate": 65536,
        "drain_delay": 0,
        "drain_timeout": 30,
    }


def test_units_environment_and_precedence(start_daemon):
    daemon = start_daemon(
        *["--max-body=1.5kib", "--max-result", "3MB", "--timeout", "250ms"],
        env={
            "CONVD_MAX_BODY": "not even read",
            "CONVD_THREADS": "3",
            "CONVD_IDLE_TIMEOUT": "2m",
            "CONVD_MAX_QUEUE": "",
        },
    )
    info = daemon.get("/v1/info").json()
    assert info["threads"] == 3
    wanted = {"max_body": 1536, "max_result": 3 << 20, "timeout": 0.25, "idle_timeout": 120}
    assert wanted.items() <= info["limits"].items()


def test_isa_caps_the_instructions(start_daemon):
    if "generic" not in (BUILD / "settings").read_text().split():
        pytest.skip("ISAS left the portable kernels out of this build")
    assert start_daemon("--isa", "GENERIC").get("/v1/info").json()["isa"] == "generic"


def test_defaults_follow_affinity_and_the_descriptor_limit(start_daemon):
    def confine():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    info = start_daemon(preexec_fn=confine).get("/v1/info").json()
    assert info["threads"] == 1
    assert info["limits"]["max_connections"] < 256


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ("--threads 0", "--threads"),
        ("--threads 1.5", "--threads"),
        ("--threads 99999", "at most 1024"),
        ("--threads", "--threads needs a value"),
        ("--data-dir --no-auth", "--data-dir needs a value"),
        ("--max-body 12X", "--max-body"),
        ("--max-body -1", "--max-body"),
        ("--max-body 0x10", "--max-body"),
        ("--max-memory 1e30G", "--max-memory"),
        ("--max-flops nan", "--max-flops"),
        ("--timeout 5x", "--timeout"),
        ("--isa sse", "--isa"),
        ("--no-auth=maybe", "--no-auth"),
        ("--max-bdy 1", "the nearest is --max-body"),
        ("--no", "'--no' is not a flag"),
        ("--max-bod", "the nearest is --max-body"),
        ("--max=1", "'--max' is not a flag"),
        ("-threads 1", "the nearest is --threads"),
        ("--threads 1 -- x", "'x' is not a flag"),
        ("--no-auth true", "'true' is not a flag"),
        ("stray", "'stray' is not a flag"),
        ("--listen 2668", "--listen"),
        ("--listen 127.0.0.1:65536", "--listen"),
        ("--listen unix:", "--listen"),
        ("--listen 0.0.0.0:0", "--token-file"),
        ("--listen [::]:0", "--no-auth"),
        ("--token-file /dev/null", "--token-file /dev/null: the file holds no token"),
        ("--token-file /no/such/file", "--token-file"),
        ("--tls-cert /dev/null", "--tls-key"),
        ("--tls-cert /dev/null --tls-key /dev/null", "--tls-cert"),
        ("--allow-origin example.com", "--allow-origin"),
        ("--allow-host http://example.com", "--allow-host"),
        ("--data-dir /dev/null/bundles", "--data-dir"),
        ("--device tpu", "--device"),
        ("--device cuda:999", "--device"),
    ],
)
def test_a_bad_setting_exits_2_and_is_named(arguments, mention):
    result = convd(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert mention in result.stderr


def test_a_bad_variable_is_named():
    result = convd(env={"CONVD_MAX_QUEUE": "many"})
    assert result.returncode == 2
    assert "CONVD_MAX_QUEUE is 'many'" in result.stderr


def test_a_port_in_use_is_worth_a_restart():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = convd("--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert result.returncode == 1
    assert "in use" in result.stderr


def test_an_address_that_is_not_up_is_worth_a_restart():
    """The address is one that is reserved for documentation, and binding sends nothing."""
    if Path("/proc/sys/net/ipv4/ip_nonlocal_bind").read_text().strip() != "0":
        pytest.skip("this machine binds to any address")
    result = convd("--listen", "203.0.113.77:0", "--no-auth")
    assert (result.returncode, "--listen" in result.stderr) == (1, True)


def from_help(script):
    return output_of("awk", "-f", ROOT / "src/server/config" / script, input=convd("--help").stdout)


def test_the_man_page_has_every_flag():
    flags = re.findall(r"^  (--[a-z-]+)", convd("--help").stdout, re.MULTILINE)
    assert {"--listen", "--log-level", "--version"} <= set(flags)
    page = from_help("man.awk").replace("\\-", "-")
    assert re.findall(r"^\.TP\n\\fB(--[a-z-]+)", page, re.MULTILINE) == flags


def test_the_table_of_flags_in_the_docs_is_current():
    table = from_help("flag_table.awk")
    assert "| `--max-body SIZE` | `2G` | Largest request body, after decompression. |" in table
    manual = (ROOT / "docs/configuration.md").read_text()
    assert f"\n\n{table}\n" in manual, (
        "paste in: convd --help | awk -f src/server/config/flag_table.awk"
    )
