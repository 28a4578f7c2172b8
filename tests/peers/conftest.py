"""Fixtures for the comparisons with other libraries."""

import convd
import pytest
import torch

# The tensors here are small, and idle threads would spin against the daemon's.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def client(daemon):
    with convd.Client(daemon.url, token="") as connected:
        yield connected


def pytest_terminal_summary(terminalreporter):
    """Shows what the tests recorded: how much they covered, and what they left out."""
    stats = terminalreporter.stats
    for report in stats.get("passed", []) + stats.get("skipped", []):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{name}: {value}")
