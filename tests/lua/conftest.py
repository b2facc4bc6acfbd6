import pytest

from harness.timeline import Timeline


@pytest.fixture
def timeline(scratch):
    return Timeline(scratch)
