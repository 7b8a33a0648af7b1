"""Puts the store, the models, the scheduler and the cache together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from memiml_app.service.cache import StateCache
from memiml_app.service.catalogue import Catalogue
from memiml_app.service.scheduler import Scheduler, batch_cost_on
from memiml_app.service.states import States
from memiml_app.service.teaching import Teaching
from memiml_app.settings import KEYLESS_TENANT, Settings
from memiml_app.store.base import Store
from memiml_app.store.redis import RedisStore
from memiml_app.store.sqlite import SqliteStore
from memiml_app.telemetry.metrics import Metrics
from memiml_core.models import choose_device

_log = logging.getLogger("memiml")


@dataclass(frozen=True)
class Service:
    store: Store
    catalogue: Catalogue
    scheduler: Scheduler
    states: States
    teaching: Teaching
    metrics: Metrics


@asynccontextmanager
async def open_service(settings: Settings) -> AsyncIterator[Service]:
    device, metrics = choose_device(settings.device), Metrics()
    catalogue = Catalogue(settings.bundle, device, settings.precision, settings.dialogue_model)
    async with AsyncExitStack() as stack:
        url = settings.redis_url
        store: Store
        if url:
            tenants = {KEYLESS_TENANT, *settings.api_keys.values(), *settings.predict_keys.values()}
            store = await RedisStore.connect(url.get_secret_value(), settings.disposable, tenants)
        else:
            store = SqliteStore(settings.data_dir)
        stack.push_async_callback(store.close)
        metrics.erasure_delay.set_function(lambda: store.erasure_delay)
        _log.info("Tasks are kept in %s.", "Redis" if url else settings.data_dir)
        await catalogue.load_defaults()
        scheduler = Scheduler(settings.queue_size, metrics, batch_cost_on(device))
        stack.callback(scheduler.close)
        cache = StateCache(int(settings.cache_mb * 2**20))
        stack.callback(asyncio.create_task(cache.sweep()).cancel)
        states = States(store, catalogue, scheduler, cache, metrics)
        stack.callback(states.close)
        teaching = Teaching(store, catalogue, scheduler, states, settings.max_tasks)
        yield Service(store, catalogue, scheduler, states, teaching, metrics)
