"""Running other programs from tests."""

import os
import subprocess
import time


def output_of(*command, env=None, **options):
    """What a command that must succeed prints. A calling make's settings don't reach it."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    done = subprocess.run(
        list(map(str, command)),
        env={**inherited, **(env or {})},
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def make_certificate(folder, name="IP:127.0.0.1"):
    """The paths of a new self-signed certificate for that name, and of its key."""
    certificate, key = folder / "cert.pem", folder / "key.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    output_of(
        *command.split(), "-addext", f"subjectAltName={name}", "-keyout", key, "-out", certificate
    )
    return certificate, key
