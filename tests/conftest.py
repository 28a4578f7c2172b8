"""Fixtures for every suite that drives the real daemon."""

import contextlib

import pytest
from support.daemon import Daemon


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
