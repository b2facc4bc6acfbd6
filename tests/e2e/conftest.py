"""Fixtures that several suites share."""

import pytest

from harness.shop import start_shop


@pytest.fixture
def shop(processes, request):
    shop = start_shop(processes, getattr(request, "param", None))
    shop.get("/ok")  # The first request compiles the whole pipeline.
    return shop
