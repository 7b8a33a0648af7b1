"""Puts the store, the models, the scheduler and the cache together."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from memiml_app.cache import StateCache
from memiml_app.catalogue import Catalogue
from memiml_app.errors import StoreError
from memiml_app.scheduler import Scheduler
from memiml_app.settings import Settings
from memiml_app.states import States
from memiml_app.store.base import Store
from memiml_app.store.redis import RedisStore
from memiml_app.store.sqlite import SqliteStore
from memiml_app.teaching import Teaching
from memiml_core.models import choose_device

_log = logging.getLogger("memiml")


@dataclass(frozen=True)
class Service:
    store: Store
    catalogue: Catalogue
    scheduler: Scheduler
    states: States
    teaching: Teaching


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[Service]:
    catalogue = Catalogue(settings.bundle, choose_device(settings.device))
    store = RedisStore(settings.redis_url.get_secret_value()) if settings.redis_url else SqliteStore(settings.data_dir)
    scheduler = Scheduler(settings.queue_size)
    try:
        if isinstance(store, RedisStore) and (faults := await store.durability_faults()) and not settings.disposable:
            raise StoreError(
                f"This Redis can lose acknowledged writes: {', and '.join(faults)}. Start it with `--appendonly yes "
                "--appendfsync always --maxmemory-policy noeviction`, or pass --disposable if the data may be lost."
            )
        _log.info("Tasks are kept in %s.", "Redis" if settings.redis_url else settings.data_dir)
        await catalogue.load_defaults()
        states = States(store, catalogue, scheduler, StateCache(int(settings.cache_mb * 2**20)))
        yield Service(store, catalogue, scheduler, states, Teaching(store, catalogue, scheduler, states))
    finally:
        scheduler.close()
        await store.close()
