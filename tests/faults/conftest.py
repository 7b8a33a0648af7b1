"""The fault suite. `./run test tests/faults --full -s` runs its long form, and prints the figures."""

import pytest


@pytest.fixture
def full(request):
    return request.config.getoption("--full")
