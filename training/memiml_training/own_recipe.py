"""The recipe for a file of one's own tasks: start from a bundle, keep its key network, and meta-train gently."""

import re
from pathlib import Path

from memiml_core.models import kinds_of
from memiml_core.runtime.bundle import Bundle
from memiml_core.runtime.task_files import read_tasks
from memiml_core.types.config import DminConfig, GeneratorConfig, VoiceConfig
from memiml_core.types.errors import InvalidInputError
from memiml_training.engine.recipe import (
    ClassifierRecipe,
    EpisodeSchedule,
    GeneratorRecipe,
    MetaSchedule,
    Recipe,
    Schedule,
    Source,
    SpeakerSchedule,
    SpeakerSource,
    VoiceRecipe,
)

_SKIPPED = Schedule(steps=0, rate=1)


def recipe_for(path: Path, start: str | None) -> Recipe:
    kinds = {task.kind for task in read_tasks(path) if task.examples}
    if start is None and "dialogue" in kinds and len(kinds) > 1:
        raise InvalidInputError(f"{path} has tasks of several kinds. Give --start classifier or --start dialogue.")
    start = start or ("dialogue" if "dialogue" in kinds else "classifier")
    config = Bundle.open(start).manifest.model
    if not (served := [kind for kind in kinds_of(config) if kind in kinds]):
        raise InvalidInputError(f"{path} has no task of a kind that the model {config.name!r} serves.")
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", path.stem).strip("-._")[:64] or "own"
    where = str(path.resolve())
    if isinstance(config, VoiceConfig):
        # The backbone stays frozen, so that no speaker's words can reach another's replies through its weights.
        tasks = tuple(SpeakerSource(format="tasks", path=where, weight=weight, speakers=200) for weight in (1, 0))
        return VoiceRecipe(
            model=config.model_copy(update={"name": name}),
            start=start,
            keys=SpeakerSchedule(steps=0, rate=1),
            language_model=SpeakerSchedule(steps=0, rate=1),
            meta=SpeakerSchedule(steps=200, batch=4, rate=1e-3, second_order=True, validate_every=50, sources=tasks),
        )
    if isinstance(config, GeneratorConfig):
        return GeneratorRecipe(
            model=config.model_copy(update={"name": name}),
            start=start,
            path=where,
            keys=_SKIPPED,
            values=_SKIPPED,
            language_model=_SKIPPED,
            meta=MetaSchedule(steps=100, batch=2, rate=1e-4, second_order=config.adapts == "head", validate_every=25),
        )
    sources = [
        Source(
            format="tasks" if kind == "classification" else "multilabel_tasks",
            path=where,
            ways=(2, 100),
            shots=(1, 16),
            per_label=200,
            uneven=0.2,
        )
        for kind in served
    ]
    meta = EpisodeSchedule(
        steps=200,
        batch=4,
        rate=3e-4,
        omega_rate=3e-3,
        scalar_rate=1e-3,
        second_order=not isinstance(config, DminConfig),
        validate_every=25,
        sources=tuple(sources),
    )
    return ClassifierRecipe(model=config.model_copy(update={"name": name}), start=start, keys=start, meta=meta)
