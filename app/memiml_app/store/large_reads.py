"""Takes turns at reading large tasks, so that a few small requests cannot fill the store's memory or ours."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

from memiml_app.store.base import Record, Store, TaskRef

T = TypeVar("T")

LARGE_BYTES, _LARGE_TOTAL = 2**20, 2000
AT_ONCE = 2


class LargeReads:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reading = asyncio.Semaphore(AT_ONCE)
        self._holding: WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def hold(
        self, ref: TaskRef, record: Record, purpose: str, read: Callable[[], Awaitable[T]]
    ) -> AsyncIterator[T]:
        """What `read` returns. A tenant holds only a few large tasks for one purpose, and the rest wait unread."""
        if record.total <= _LARGE_TOTAL and await self._store.size(ref) <= LARGE_BYTES:
            yield await read()
            return
        async with self._holding.setdefault((ref.tenant, purpose), asyncio.Semaphore(AT_ONCE)):
            async with self._reading:
                found = await read()
            yield found
