from dataclasses import replace

import torch

from memiml_core.classification.fitting.support import Meaning, Support
from memiml_core.method.memory import Slot
from memiml_core.runtime.state import Memo
from memiml_core.types.steps import collect, run


def test_a_stage_is_reused_only_for_the_very_same_support():
    slots, keys = [Slot("1", "one", ("a",)), Slot("2", "two", ("b",))], torch.eye(3)
    meaning = Meaning(slots[0], "a", keys[2], False)
    supports = [
        Support.of("classification", slots, keys[:2]),
        Support.of("multilabel", slots, keys[:2]),
        Support.of("multilabel", slots, keys[1:]),
        Support.of("multilabel", [slots[0]._replace(text="uno"), slots[1]], keys[1:]),
        Support.of("multilabel", slots, keys[1:], pile=keys[:1]),
        Support.of("multilabel", slots, keys[1:], {"a": meaning}),
        Support.of("multilabel", slots, keys[1:], {"a": meaning._replace(words="b")}),
        Support.of("multilabel", slots, keys[1:], {"a": meaning._replace(words="b", key=keys[0])}),
    ]
    memo = Memo()
    for number, support in enumerate(supports):
        for offered in (number, "not run"):
            assert run(replace(support, memo=memo).reuse("stage", collect([offered]))) == [number]
        assert run(support.reuse("stage", collect(["no memo"]))) == ["no memo"]
