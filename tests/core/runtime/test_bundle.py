import json
import shutil

import pytest

from memiml_core import BundleError, InvalidInputError, load_bundle


@pytest.fixture
def copy(classifier_bundle, tmp_path):
    return shutil.copytree(classifier_bundle, tmp_path / "copy")


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def test_a_bundle_is_a_config_a_card_and_safetensors(classifier_bundle):
    names = {path.name for path in classifier_bundle.iterdir()}
    assert names == {
        "config.json",
        "README.md",
        "curves.png",
        "keys.safetensors",
        "theta.safetensors",
        "omega.safetensors",
    }


def test_copies_share_a_fingerprint_and_a_key_network(classifier, copy):
    again = load_bundle(copy, "cpu")
    assert again.fingerprint == classifier.fingerprint
    assert again.keys is classifier.keys
    edit_config(copy, lambda config: config["model"]["memory"].update(neighbours=3))
    assert load_bundle(copy, "cpu").fingerprint != classifier.fingerprint


def test_a_flipped_bit_is_refused_by_name(copy):
    content = bytearray((copy / "theta.safetensors").read_bytes())
    content[-1] ^= 1
    (copy / "theta.safetensors").write_bytes(content)
    with pytest.raises(BundleError, match=r"theta\.safetensors is corrupt"):
        load_bundle(copy, "cpu")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.update(format=3), "has format 3.*Upgrade"),
        (lambda config: config["model"].update(typo=1), "typo"),
        (lambda config: config["model"].update(imitation={"hidden": 7}), "does not hold the weights"),
        (lambda config: config["sha256"].pop("omega"), r"omega\.safetensors is corrupt"),
    ],
)
def test_a_wrong_config_is_refused(copy, change, message):
    edit_config(copy, change)
    with pytest.raises(BundleError, match=message):
        load_bundle(copy, "cpu")


def test_a_folder_that_is_no_bundle_is_refused(tmp_path):
    with pytest.raises(BundleError, match="is not a bundle"):
        load_bundle(tmp_path)


@pytest.mark.parametrize("device", ["tpu", "meta", "cuda:99"])
def test_a_missing_device_is_refused(classifier_bundle, device):
    with pytest.raises(InvalidInputError, match=device):
        load_bundle(classifier_bundle, device)
