import huggingface_hub.constants
import pytest
import torch

from memiml_core.backbones.exported import compiled as module
from memiml_core.backbones.exported.compiled import compiled, files_in


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets/memiml/compiled-1"


def value(offered, name="graph", sources=1):
    return compiled(name, sources, lambda: {"value": torch.tensor(offered)})["value"].item()


def test_an_entry_is_used_only_for_the_same_name_sources_and_code(folder, monkeypatch):
    assert [value(1), value(2), value(3, "other"), value(4, sources=2), value(5, sources=2)] == [1, 1, 3, 4, 4]
    monkeypatch.setattr(module, "_code", lambda: "a later version")
    assert value(6, sources=2) == 6
    assert len(list(folder.iterdir())) == 2  # Outdated entries are gone.


def test_a_damaged_entry_is_built_again(folder):
    value(1)
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    assert [value(2), value(3)] == [2, 2]


def test_a_folder_that_cannot_be_written_only_costs_time(folder, caplog):
    folder.parents[1].write_text("a file is in the way")
    assert [value(1), value(2)] == [1, 2]
    assert "cannot be written" in caplog.text


def test_a_backbone_that_is_saved_again_counts_as_another(tmp_path):
    (tmp_path / "model.safetensors").write_text("one")
    before = files_in(str(tmp_path))
    (tmp_path / "model.safetensors").write_text("three")
    assert files_in(str(tmp_path)) != before
