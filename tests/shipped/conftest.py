"""These tests use the shipped bundles, whose backbones download on first use. Their texts are model-written."""

import pytest

from support.servers import serving


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    with serving(data_dir=tmp_path_factory.mktemp("store")) as client:
        yield client
