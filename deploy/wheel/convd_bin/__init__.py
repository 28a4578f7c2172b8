"""The programs in convd's platform wheel. It is apart from `convd`, which is slower to import."""

import os
import signal
import sys


def _become(name: str) -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), name), [name, *sys.argv[1:]])


def convd() -> None:
    _become("convd")


def convctl() -> None:
    _become("convctl")
