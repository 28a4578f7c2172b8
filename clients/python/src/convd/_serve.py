"""A daemon of one's own."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path

from ._client import Client
from ._errors import ConvdError

_BANNER = "convd listening on "
_LONGEST_SOCKET_FOLDER = 80  # The whole path must fit 108 bytes.

# The shell stops the daemon at the first line or the end of its input. That input is a pipe from
# this process, so it ends however this process does. Linux's parent-death signal would instead
# follow the thread that called serve().
_SUPERVISOR = """
folder=$1; shift
exec 3<&0
"$@" 3<&- &
daemon=$!
exec >/dev/null 2>&1
{ read -r line <&3; kill "$daemon"; } &
wait "$daemon"
kill $!
rm -rf "$folder"
"""


class _Supervisor:
    def __init__(self, command: list[str], folder: str, log: int | None):
        self._owner = os.getpid()
        # Another daemon's settings are not this one's.
        foreign = ("CONVD_", "LISTEN_", "NOTIFY_SOCKET", "WATCHDOG_")
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _SUPERVISOR, "convd.serve", folder, *command],
            env={name: value for name, value in os.environ.items() if not name.startswith(foreign)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            start_new_session=True,  # Ctrl-C at a prompt must not reach the daemon.
        )
        _supervisors.add(self)

    def wait_for_url(self) -> str | None:
        assert self._process.stdout
        with self._process.stdout as output:
            line = os.fsdecode(output.readline())
        return line.removeprefix(_BANNER).strip() if line.startswith(_BANNER) else None

    def let_go(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")
        self.let_go()
        self._process.wait()


_supervisors: weakref.WeakSet[_Supervisor] = weakref.WeakSet()


def _let_go_of_all() -> None:
    """A forked child that held the pipes would keep its parent's daemons alive."""
    for supervisor in list(_supervisors):
        supervisor.let_go()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_of_all)


class PrivateClient(Client):
    """A client whose daemon stops with its `with` block, with `stop`, or with this process."""

    def __init__(self, url: str, supervisor: _Supervisor):
        super().__init__(url, token="")
        self._stop = weakref.finalize(self, supervisor.stop)

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Stops the daemon, and waits until it is gone."""
        self.close()
        self._stop()


def _find_daemon() -> str:
    bundled = importlib.util.find_spec("convd_bin")
    if bundled and bundled.origin:
        return str(Path(bundled.origin).with_name("convd"))
    if found := shutil.which("convd"):
        return found
    raise ConvdError(
        "this install of convd is only the client, and no `convd` is on the path. In convd's "
        "source, run `make deps wheel && pip install --force-reinstall build/wheel/*.whl`, or "
        "`make deps install`. To use a daemon that is running, call convd.Client(url)."
    )


def _flag(name: str, value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"--{name.replace('_', '-')}={text.lower() if isinstance(value, bool) else text}"


def serve(data_dir: str | os.PathLike[str] | None = None, **settings: object) -> PrivateClient:
    """Starts a private daemon on a Unix socket, and gives its client.

    data_dir  the folder where bundles persist; by default they are kept in memory
    settings  the daemon's flags, such as threads=2 or max_memory="4G". With log_level, its log goes
              to standard error.
    """
    program = _find_daemon()
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
    folder = tempfile.mkdtemp(prefix="convd-", dir=None if is_short else "/tmp")
    given = {name: value for name, value in settings.items() if value is not None}
    flags = {
        "listen": f"unix:{folder}/socket",
        "data_dir": "none" if data_dir is None else os.path.abspath(data_dir),
        "log_level": "error",
        "drain_timeout": 1,
    } | given
    command = [program, *(_flag(name, value) for name, value in flags.items())]
    with tempfile.TemporaryFile() as log:
        supervisor = _Supervisor(command, folder, None if "log_level" in given else log.fileno())
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(supervisor.stop)
            if url := supervisor.wait_for_url():
                client = PrivateClient(url, supervisor)
                on_failure.pop_all()
                return client
        log.seek(0)
        said = log.read().decode(errors="replace").strip()
    raise ConvdError(f"{program} did not start: {said or 'see its log'}")
