"""Gathers what each label's name and declarations say."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from memiml_core.classification.fitting.support import Meaning
from memiml_core.classification.guidance.names import described, name_in_words
from memiml_core.method.memory import Slot
from memiml_core.types.examples import Declaration
from memiml_core.types.steps import Steps


def meanings_of(
    labels: Sequence[str],
    taught: Collection[str],
    declarations: Sequence[tuple[Declaration, Tensor]],
    encode: Callable[[Sequence[str]], Steps[Tensor]],
) -> Steps[dict[str, Meaning]]:
    """The meaning of each of `labels` that has one. A label that is not `taught` always has, or it would be lost.

    Each declaration comes with its key [1, d].
    """
    declared = defaultdict(list)
    for declaration, key in declarations:
        declared[declaration.label].append((declaration, key))
    names = {label: name for label in labels if (name := name_in_words(label))}
    name_keys = dict(zip(names, (yield from encode(list(names.values()))), strict=True)) if names else {}
    meanings = {}
    for label in labels:
        explained = [(declaration, key) for declaration, key in declared[label] if declaration.description.strip()]
        keys = [name_keys[label][None]] if label in names else []
        if explained:
            keys.append(normalize(torch.cat([key for _, key in explained]).mean(0, keepdim=True)))
        if not keys and label in taught:
            continue
        first, key = (explained or declared[label] or [(Declaration(label=label, description=""), keys[0])])[0]
        slot = Slot(first.identity, first.description.strip() or label, (label,))
        mean = normalize(torch.cat(keys or [key]).mean(0), dim=0)
        meanings[label] = Meaning(slot, described(label, first.description), mean, bool(explained))
    return meanings
