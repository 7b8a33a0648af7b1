import pytest
import torch

from memiml_training.engine.state_memo import remembered_states
from support.tiny_models import plain


def test_each_text_is_encoded_once_within_a_run_and_across_runs(classifier_bundle, tmp_path):
    keys, folder, encoded = plain(classifier_bundle).keys, tmp_path / "cache", []
    lamp, oslo, rain = (keys.windows(text)[0] for text in ("the lamp", "oslo", "rain"))
    expected = keys([lamp, oslo, lamp, rain])
    keys.encoder.register_forward_pre_hook(
        lambda _, __, options: encoded.extend(options["input_ids"][0].tolist()), with_kwargs=True
    )
    with remembered_states(keys, folder):
        keys.rows([lamp, lamp])
        keys.rows([oslo, lamp])
    with remembered_states(keys, folder):
        torch.testing.assert_close(torch.stack(keys.rows([lamp, oslo, lamp, rain])), expected, atol=2e-3, rtol=0)
    assert encoded == lamp + oslo + rain

    with pytest.raises(RuntimeError, match="stopped"), remembered_states(keys, folder):
        raise RuntimeError("stopped")
    keys.rows([lamp])
    assert encoded == lamp + oslo + rain + lamp
