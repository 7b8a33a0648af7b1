import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memiml_core.types.labels import clean_label, fold_label, merged_spellings

labels = st.text("aAe é\u0301\u212b\u200b\u200d\ufe0f\0\xadمی👩ßﬁ²", max_size=6).map(lambda text: f"x{text}")


@settings(max_examples=500)
@given(labels, st.sampled_from(["NFC", "NFD"]), st.sampled_from("\0\u200b\u2060\ufeff\xad\u200e"), st.integers(0, 7))
def test_normal_forms_and_invisible_characters_make_no_new_label(label, form, invisible, place):
    variant = unicodedata.normalize(form, label[:place] + invisible + label[place:])
    assert clean_label(variant) == clean_label(label) == clean_label(clean_label(label))
    assert fold_label(variant.swapcase()) == fold_label(label)


@pytest.mark.parametrize("label", ["👩\u200d🔧", "❤\ufe0f", "1\ufe0f\u20e3", "می\u200cروم", " a\tb", "\0"])
def test_what_shapes_a_label_stays(label):
    assert clean_label(label) == label


def test_labels_that_look_different_stay_apart():
    flags = ["\U0001f3f4" + "".join(chr(0xE0000 + ord(c)) for c in f"{code}\x7f") for code in ("gbeng", "gbsct")]
    assert len({fold_label(label) for label in ["10²", "102", "cafe", "café", *flags]}) == 6


def test_stored_spellings_merge_into_the_commonest():
    assert set(merged_spellings({"Bar\0": 3, "bar": 2, "bar\u200b": 2}).values()) == {"bar"}
