"""Builds the network that a config describes, and turns a bundle into a learner."""

import hashlib
import logging
from collections.abc import Callable, Collection
from typing import Any, TypeVar, get_args
from weakref import WeakValueDictionary

import torch
from torch import nn
from torch.backends import python_native

from memiml_core.backbones.freezing import PROBE_TEXTS, Precision
from memiml_core.classification.learner import ClassificationLearner
from memiml_core.classification.model.dmin import Dmin
from memiml_core.classification.model.fast_scorer import export_scoring
from memiml_core.classification.model.fine_tuned import FineTunedClassifier
from memiml_core.classification.model.memiml import MemimlClassifier
from memiml_core.classification.model.network import LabellerNetwork
from memiml_core.classification.model.unguided import UnguidedClassifier, UnguidedDmin
from memiml_core.dialogue.model.fast_model import TYPICAL_PROMPT, freeze_language_model
from memiml_core.dialogue.model.language_model import Pass
from memiml_core.dialogue.model.network import VoiceNetwork
from memiml_core.dialogue.paper.learner import PaperLearner
from memiml_core.dialogue.paper.network import GeneratorNetwork
from memiml_core.dialogue.paper.transcript import VOICE
from memiml_core.dialogue.voice import VoiceLearner
from memiml_core.method.fast_keys import load_keys
from memiml_core.method.keys import KeyNetwork
from memiml_core.method.search import gpu_search
from memiml_core.runtime.bundle import Bundle, Part
from memiml_core.runtime.learner import Learner
from memiml_core.types.config import ModelConfig
from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import Kind

Network = LabellerNetwork | GeneratorNetwork | VoiceNetwork
T = TypeVar("T")

DERIVED_FORMAT = 8
"""Raise it with any change to how features or states are computed or laid out: stored ones are then rebuilt."""

_NETWORKS: dict[str, Any] = {
    "classifier": MemimlClassifier,
    "dmin": Dmin,
    "fine-tuned": FineTunedClassifier,
    "generator": GeneratorNetwork,
    "voice": VoiceNetwork,
}
_UNGUIDED_NETWORKS: dict[str, Any] = _NETWORKS | {"classifier": UnguidedClassifier, "dmin": UnguidedDmin}
_log = logging.getLogger("memiml")
_loaded_keys: WeakValueDictionary[object, KeyNetwork] = WeakValueDictionary()


def kinds_of(config: ModelConfig) -> tuple[Kind, ...]:
    kinds: tuple[Kind, ...] = _NETWORKS[config.method].kinds
    return kinds


def build_network(config: ModelConfig, seed: int = 0, keys: KeyNetwork | None = None) -> Network:
    """The network with its initial weights."""
    keys = keys or _seeded(seed, lambda: KeyNetwork(config.keys))
    networks = _NETWORKS if getattr(config, "guided", True) else _UNGUIDED_NETWORKS
    network: Network = _seeded(seed, lambda: networks[config.method](config, keys))
    return network


def parts_of(network: Network) -> dict[Part, nn.Module]:
    return {part: getattr(network, part) for part in get_args(Part) if hasattr(network, part)}


def load_learner(
    bundle: Bundle, device: torch.device, untrained: Collection[Part] = (), precision: Precision = "auto"
) -> Learner[Any]:
    """The bundle's model, frozen for serving. `untrained` parts keep their initial values, for comparison."""
    config = bundle.manifest.model

    def load(module: nn.Module, part: Part) -> None:
        if part not in untrained:
            bundle.load_into(module, part)
        module.requires_grad_(False).eval()

    def plain_keys() -> KeyNetwork:
        load(keys := _seeded(0, lambda: KeyNetwork(config.keys)), "keys")
        return keys

    # Bundles with the same key network share one copy of it.
    weights = bundle.manifest.sha256["keys"], "keys" in untrained
    if (keys := _loaded_keys.get(identity := (config.keys, weights, device, precision))) is None:
        bundle.weights("keys")  # A damaged bundle is refused even where its graph is on disk.
        keys = _loaded_keys[identity] = load_keys(config.keys, weights, plain_keys, device, precision)
    network, forms = build_network(config, keys=keys), [keys.form]
    for part, module in parts_of(network).items():
        if part != "keys":
            load(module, part)
    if isinstance(network, VoiceNetwork):
        ids = network.theta.model.tokenizer.encode(TYPICAL_PROMPT)
        forms.append(freeze_language_model(network.theta.model, Pass(ids, range(len(ids))), device, precision))
    elif isinstance(network, GeneratorNetwork) and network.config.adapts == "head":
        ids = [*(text := network.theta.model.tokenizer.tokens(PROBE_TEXTS[0])), VOICE, *text]
        typical = Pass(ids, range(len(text), len(ids)))
        forms.append(freeze_language_model(network.theta.model, typical, device, precision, allow_low_bits=False))
    network.to(device)
    if device.type == "cuda":
        # torch would send some small products to Triton, which needs a C compiler at run time.
        python_native.triton.enabled = False  # type: ignore[attr-defined]
        gpu_search(device)
    _log.info("The model %r runs on %s in %s.", config.name, device, " and ".join(dict.fromkeys(forms)))
    described = repr((DERIVED_FORMAT, bundle.manifest.model_dump_json(), sorted(untrained), forms))
    fingerprint = hashlib.sha256(described.encode()).hexdigest()[:16]
    if isinstance(network, VoiceNetwork):
        return VoiceLearner(network, fingerprint)
    if isinstance(network, GeneratorNetwork):
        return PaperLearner(network, fingerprint)
    learner = ClassificationLearner(network, fingerprint)
    if learner.singles and device.type == "cpu" and precision == "auto":
        export_scoring(learner.singles, (bundle.manifest, sorted(untrained), keys.size))
    return learner


def choose_device(name: str) -> torch.device:
    """`auto` is the GPU where there is one."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InvalidInputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InvalidInputError(f"This machine, or this build of torch, has no device {name!r}. Use cpu or auto.")
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


def _seeded(seed: int, build: Callable[[], T]) -> T:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build()
