"""Fixtures for every suite that drives the real daemon."""

import contextlib
import sys
from pathlib import Path

import pytest

# pytest has a setting for this only from version 7, and Ubuntu 22.04 has 6.
sys.path.insert(0, str(Path(__file__).parent))
sys.path.insert(0, str(Path(__file__).parents[1] / "clients/python/src"))

from support.daemon import Daemon


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_bundles(tmp_path_factory):
    """For daemons that a test or a script starts by itself."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        for name in ("STATE_DIRECTORY", "CONVD_DATA_DIR"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def daemon():
    """One daemon with default limits, for tests that leave it as they found it."""
    with Daemon() as running:
        yield running


@pytest.fixture
def start_daemon():
    """Starts daemons with flags of the test's own, and stops them afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Daemon(*flags, **options))
