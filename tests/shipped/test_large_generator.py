"""`dialogue-large`, as far as it can be checked without downloading its 3.4 GB."""

from pathlib import Path

import pytest
import torch
import yaml

from memiml_app.service.catalogue import Catalogue
from memiml_app.store.base import Record
from memiml_core import BundleError
from memiml_core.runtime.bundle import Bundle
from memiml_training.engine.recipe import read_recipe

ROOT = Path(__file__).parents[2]


def test_it_is_whole_follows_its_recipe_and_shares_the_default_key_network():
    large, small = Bundle.open("dialogue-large"), Bundle.open("dialogue")
    assert all(weight.isfinite().all() for part in large.manifest.sha256 for weight in large.weights(part).values())
    assert large.manifest.model == read_recipe("dialogue-large").model
    assert large.manifest.sha256["keys"] == small.manifest.sha256["keys"]


@pytest.mark.parametrize(
    ("file", "name"), [("docker-compose.yml", "dialogue-large"), ("docker-compose.cpu.yml", "dialogue")]
)
def test_each_compose_file_has_its_default_generator(file, name):
    services = yaml.load((ROOT / file).read_text(), yaml.BaseLoader)["services"]
    assert services["memiml"]["environment"]["MEMIML_DIALOGUE_MODEL"] == f"${{MEMIML_DIALOGUE_MODEL:-{name}}}"
    assert Catalogue((), torch.device("cpu"), "auto", name).name(Record.model_construct(kind="dialogue")) == name


def test_a_default_generator_that_is_not_one_is_refused():
    with pytest.raises(BundleError, match="dialogue-large"):
        Catalogue((), torch.device("cpu"), "auto", "classifier")
