"""The models that the service offers, and which one a task uses."""

import asyncio
import gc
import logging
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, get_args

import torch

from memiml_app.service.cache import return_free_memory
from memiml_app.store.base import Record
from memiml_core.backbones.freezing import Precision
from memiml_core.classification.task_language import MULTILINGUAL, needs_multilingual
from memiml_core.models import kinds_of, load_learner
from memiml_core.runtime.bundle import Bundle, shipped_names
from memiml_core.runtime.learner import Learner
from memiml_core.types.errors import BundleError, TaskConflictError
from memiml_core.types.examples import Kind

_log = logging.getLogger("memiml")


class Catalogue:
    """The first given bundle that serves a kind is its default; failing that, a shipped one is.

    Given bundles and the default classifier load at the start. The others load on first use, so that someone who only
    classifies never waits for a language model.
    """

    def __init__(self, sources: Sequence[str], device: torch.device, precision: Precision, dialogue_model: str) -> None:
        self._device, self._precision = device, precision
        self._bundles: dict[str, Bundle] = {}
        for bundle in map(Bundle.open, sources):
            if self._bundles.setdefault(name := bundle.manifest.model.name, bundle) is not bundle:
                raise BundleError(f"Two of the given bundles are named {name!r}. Rename one in its config.json.")
        self._given = list(self._bundles)
        for name in sorted(shipped_names(), key=lambda name: name not in ("classifier", dialogue_model)):
            self._bundles.setdefault(name, Bundle.open(name))
        self._serving = {
            kind: [name for name, bundle in self._bundles.items() if kind in kinds_of(bundle.manifest.model)]
            for kind in get_args(Kind)
        }
        if dialogue_model not in (generators := [n for n in self._serving["dialogue"] if n in shipped_names()]):
            raise BundleError(f"--dialogue-model is one of {sorted(generators)}. Give any other with --bundle.")
        self._defaults = {kind: names[0] for kind, names in self._serving.items() if names}
        self._learners: dict[str, Learner[Any]] = {}
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._one_at_a_time = asyncio.Lock()

    def serving(self, kind: Kind) -> list[str]:
        return self._serving[kind]

    async def load_defaults(self) -> None:
        for name in dict.fromkeys([*self._given, self._defaults["classification"], self._defaults["multilabel"]]):
            await self._load(name)

    def name(self, record: Record) -> str:
        """The task's chosen model, or else the default. One that reads only English gives way if the texts need it."""
        if record.model:
            return record.model
        default = self._defaults.get(record.kind, "")
        if needs_multilingual(record.foreign, record.labelled + record.unlabelled or record.total):
            config = self._bundles[default].manifest.model
            if getattr(config, "language", None) == "en" and MULTILINGUAL in self._serving[record.kind]:
                return MULTILINGUAL
        return default

    async def learner(self, record: Record) -> Learner[Any]:
        kind, name = record.kind, self.name(record)
        if name not in self._serving[kind]:
            raise TaskConflictError(
                f"The task's model {name!r} is not served here. Start the service with its bundle, or PUT the "
                f"task with one of {self.serving(kind)}."
            )
        if name not in self._learners:
            if name not in self._loading:
                self._loading[name] = asyncio.create_task(self._load_in_turn(name))
            # Requests share the loading, so one that gives up must not cancel it.
            await asyncio.shield(self._loading[name])
        return self._learners[name]

    async def _load_in_turn(self, name: str) -> None:
        try:
            async with self._one_at_a_time:
                await self._load(name)
        finally:
            del self._loading[name]

    async def _load(self, name: str) -> None:
        if name in self._learners:
            return
        _log.info("Loading the model %r. Its backbones download on first use.", name)
        loaded: Future[Learner[Any]] = Future()
        loaded.set_running_or_notify_cancel()

        def load() -> None:
            try:
                learner = load_learner(self._bundles[name], self._device, precision=self._precision)
                if "transformers" in sys.modules:  # Loading through it leaves hundreds of megabytes in cycles.
                    gc.collect()
                return_free_memory()
                loaded.set_result(learner)
            except Exception as error:
                loaded.set_exception(error)

        # A thread that has run torch keeps an OpenMP team until it ends, and a second team on the same cores
        # halves the model thread's speed. So loading gets a thread that ends.
        threading.Thread(target=load, name="loading", daemon=True).start()
        self._learners[name] = await asyncio.wrap_future(loaded)
