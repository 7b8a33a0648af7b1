import os

import huggingface_hub.constants
import pytest
from hypothesis import settings

from memiml_core import load_bundle
from support import tiny_data, tiny_models
from support.redis_servers import RedisServer, redis_cluster
from support.servers import serving

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="Run tests/faults at full length.")
    parser.addoption("--soak-seconds", type=int, help="Run the soak this long, on the shipped classifier.")


def pytest_configure():
    """The developer's own settings must not point a test at their data."""
    for name in [name for name in os.environ if name.upper().startswith("MEMIML_")]:
        del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI may skip nothing: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def compiled_folder(tmp_path_factory):
    """Where the models' graphs are kept, also by the processes that tests start."""
    folder = tmp_path_factory.mktemp("assets")
    os.environ["HF_ASSETS_CACHE"] = huggingface_hub.constants.HF_ASSETS_CACHE = str(folder)
    return folder


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    tiny_data.write_all(folder)
    return folder


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbones")
    tiny_models.write_backbones(folder)
    return folder


@pytest.fixture(scope="session")
def classifier_bundle(backbones, data, tmp_path_factory):
    return tiny_models.fit(tiny_models.classifier_recipe(backbones), data, tmp_path_factory.mktemp("classifier"))


@pytest.fixture(scope="session")
def upgraded_bundle(backbones, data, tmp_path_factory):
    return tiny_models.fit(tiny_models.classifier_recipe(backbones, seed=1), data, tmp_path_factory.mktemp("upgrade"))


@pytest.fixture(scope="session")
def dmin_bundle(backbones, data, tmp_path_factory):
    recipe = tiny_models.classifier_recipe(
        backbones, "tiny-dmin", "dmin", "base_classes = 14", "[supervised]\nsteps = 10\nrate = 1e-2"
    )
    return tiny_models.fit(recipe, data, tmp_path_factory.mktemp("dmin"))


@pytest.fixture(scope="session")
def dialogue_bundle(backbones, data, tmp_path_factory):
    return tiny_models.fit(tiny_models.dialogue_recipe(backbones, data), data, tmp_path_factory.mktemp("dialogue"))


@pytest.fixture(scope="session")
def bundles(classifier_bundle, dialogue_bundle, dmin_bundle):
    return str(classifier_bundle), str(dialogue_bundle), str(dmin_bundle)


@pytest.fixture(scope="session")
def classifier(classifier_bundle):
    return load_bundle(classifier_bundle, "cpu")


@pytest.fixture(scope="session")
def generator(dialogue_bundle):
    return load_bundle(dialogue_bundle, "cpu")


@pytest.fixture
def plain_generator(dialogue_bundle):
    """The tiny generator's network in no fast form."""
    return tiny_models.plain(dialogue_bundle)


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster")) as servers:
        yield servers


@pytest.fixture(params=["sqlite", "redis"])
def storage(request, tmp_path):
    """The settings that name an empty store of each sort."""
    if request.param == "cluster":
        cluster = request.getfixturevalue("cluster")
        for node in cluster.nodes:
            node.client.flushall()
        return {"redis_url": cluster.url}
    if request.param == "redis":
        return {"redis_url": request.getfixturevalue("redis_server").url}
    return {"data_dir": tmp_path / "store"}


@pytest.fixture
def api(storage, bundles):
    with serving(bundle=bundles, **storage) as client:
        yield client


@pytest.fixture(scope="module")
def shared_api(bundles, tmp_path_factory):
    """One service for a module's tests, where the store makes no difference."""
    with serving(bundle=bundles, data_dir=tmp_path_factory.mktemp("store")) as client:
        yield client
