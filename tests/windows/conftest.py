"""Every test here cross-compiles and runs under Wine."""

import pytest

from harness.wine import Wine


@pytest.fixture(scope="session")
def shared_wine(tmp_path_factory):
    with Wine(tmp_path_factory.mktemp("wine") / "prefix") as started:
        yield started


@pytest.fixture
def wine(shared_wine, scratch):
    """Ends the agents that a test leaves running, before its scratch folder goes."""
    yield shared_wine
    shared_wine.end_agents()
