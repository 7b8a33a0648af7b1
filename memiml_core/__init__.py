"""The MemIML method: load a bundle, adapt it to a task, predict.

>>> model = load_bundle("classifier")
>>> task = model.adapt([{"text": "Love it.", "label": "good"}, {"text": "It broke.", "label": "bad"}])
>>> model.predict(task, ["Works a treat."])[0].label
'good'
"""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from memiml_core.types.errors import BackboneError, BundleError, InvalidInputError, MemimlError, TaskConflictError

if TYPE_CHECKING:
    from memiml_core.estimator import FewShotClassifier as FewShotClassifier
    from memiml_core.runtime.learner import Learner

# Both libraries report usage to their makers unless told not to. ONNX Runtime reads this once, as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "BackboneError",
    "BundleError",
    "InvalidInputError",
    "MemimlError",
    "TaskConflictError",
    "load_bundle",
]


def load_bundle(
    source: str | Path, device: str = "auto", precision: Literal["auto", "fp32"] = "auto"
) -> "Learner[Any]":
    """Loads a shipped model by its name, or any bundle by its folder. Backbones download on first use."""
    # Imported here, so that the package's data types cost no import of torch.
    from memiml_core.models import choose_device, load_learner
    from memiml_core.runtime.bundle import Bundle

    return load_learner(Bundle.open(source), choose_device(device), precision=precision)


def __getattr__(name: str) -> Any:
    """`FewShotClassifier` is imported when it is asked for, as scikit-learn is optional."""
    if name != "FewShotClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not find_spec("sklearn"):
        raise ImportError("FewShotClassifier needs scikit-learn: pip install scikit-learn")
    from memiml_core.estimator import FewShotClassifier

    return FewShotClassifier
