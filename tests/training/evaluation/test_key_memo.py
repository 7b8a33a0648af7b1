import pytest
import torch

from memiml_training.evaluation.key_memo import remembered_keys
from support.tiny_models import plain


def test_each_text_is_encoded_once_within_a_run_and_across_runs(classifier_bundle, tmp_path):
    keys, path, encoded = plain(classifier_bundle).keys, tmp_path / "cache/keys.safetensors", []
    lamp, oslo, rain = (keys.windows(text)[0] for text in ("the lamp", "oslo", "rain"))
    expected = keys([lamp, oslo, lamp, rain])
    keys.register_forward_pre_hook(lambda _, arguments: encoded.extend(arguments[0]))
    with remembered_keys(keys, path):
        keys.rows([lamp, lamp])
        keys.rows([oslo, lamp])
    with remembered_keys(keys, path):
        torch.testing.assert_close(torch.stack(keys.rows([lamp, oslo, lamp, rain])), expected)
    assert encoded == [lamp, oslo, rain]

    with pytest.raises(RuntimeError, match="stopped"), remembered_keys(keys, path):
        raise RuntimeError("stopped")
    keys.rows([lamp])
    assert encoded == [lamp, oslo, rain, lamp]
