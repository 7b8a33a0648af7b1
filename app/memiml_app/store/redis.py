"""The Redis store, which replicas share. It may be one server or a cluster.

A task is five keys. Its id is in one of its tenant's index shards, and if it expires, in that shard's list of
deadlines. All seven carry one hash tag, so a script can change them together.
"""

import asyncio
import itertools
import secrets
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from memiml_app.errors import StoreError
from memiml_app.store import redis_scripts as scripts
from memiml_app.store.base import PAGE_BYTES, SWEEP_SECONDS, Change, Record, Snapshot, Store, Stored, TaskRef
from memiml_app.store.redis_link import Argument, RedisLink
from memiml_app.store.redis_standbys import Standbys
from memiml_app.store.redis_upkeep import Scrubber, durability_faults

FORMAT = 1
_SHARDS = 16
_DRAFTED = 4
"""How many of a task's keys a draft copies."""
_ROWS_AT_ONCE = 1000
_PAGES_AT_ONCE = 3
"""More than this in one script would keep Redis from its other callers for too long."""
_DRAFT_LOST = "Redis lost this request's working copy, in a failover or a long pause. Nothing was changed, so retry."


class _Keys(NamedTuple):
    record: str
    examples: str
    features: str
    order: str
    state: str
    listing: str
    expiring: str

    @classmethod
    def of(cls, ref: TaskRef) -> "_Keys":
        shard = _shard(ref.tenant, zlib.crc32(ref.task.encode()) % _SHARDS)
        return cls._make([*(f"{shard}:{part}:{ref.task}" for part in cls._fields[:-2]), shard, f"{shard}:expiring"])


def _shard(tenant: str, number: int) -> str:
    return f"memiml:{FORMAT}:{{{tenant}:{number}}}"


class RedisStore(Store):
    def __init__(self, link: RedisLink, standbys: Standbys, scrubber: Scrubber, tenants: Iterable[str]) -> None:
        self._link, self._standbys, self._scrubber, self._tenants = link, standbys, scrubber, set(tenants)
        self._sweeper = asyncio.create_task(self._sweep())

    @classmethod
    async def connect(cls, url: str, disposable: bool = False, tenants: Iterable[str] = ()) -> "RedisStore":
        """Refuses a Redis that can lose writes, unless they are `disposable`. Sweeps the `tenants`' expired tasks."""
        link = await RedisLink.open(url)
        standbys = Standbys(link, disposable)
        try:
            if (faults := await durability_faults(link, standbys)) and not disposable:
                raise StoreError(
                    f"This Redis can lose acknowledged writes. {' '.join(faults)} "
                    "Or pass --disposable if the data may be lost."
                )
        except StoreError:
            await link.close()
            raise
        await standbys.watch()
        await (scrubber := Scrubber(link)).scrub()
        return cls(link, standbys, scrubber, tenants)

    async def get(self, ref: TaskRef) -> Record | None:
        return _parse(await self._link.run(lambda redis: redis.hget(_Keys.of(ref).record, "json")))

    async def commit(self, ref: TaskRef, expected: Record | None, change: Change) -> bool:
        self._tenants.add(ref.tenant)
        record = change.record
        version = expected.revision + _expiry(expected) if expected else ""
        header = ref.task, version, record.model_dump_json(), record.revision, _expiry(record)
        pages = _pages((id, stored.example, stored.features or b"") for id, stored in change.put.items())
        if len(pages) > _PAGES_AT_ONCE:
            return await self._commit_in_pages(ref, header, {*change.put, *change.delete}, pages)
        script = scripts.COMMIT_DELETIONS if change.delete and not pages else scripts.COMMIT
        rows = len(change.delete), *change.delete, *itertools.chain.from_iterable(pages)
        return bool(await self._standbys.write(script, _Keys.of(ref), *header, *rows))

    async def delete(self, ref: TaskRef, revision: str | None = None) -> bool:
        return bool(await self._standbys.write(scripts.DELETE, _Keys.of(ref), ref.task, revision or ""))

    async def lookup(self, ref: TaskRef, ids: Sequence[str]) -> dict[str, Stored]:
        done, rows = 0, dict[str, Stored]()
        while wanted := ids[done : done + _ROWS_AT_ONCE]:
            count, page = await self._link.script(scripts.LOOKUP, _Keys.of(ref), PAGE_BYTES, *wanted)
            done += count
            rows |= _rows(page)
        return rows

    async def snapshot(self, ref: TaskRef) -> Snapshot | None:
        """Reads in pages, between which Redis serves others. A large task that changes is read from a copy."""
        keys, most_rows, most_bytes = _Keys.of(ref), _PAGES_AT_ONCE * _ROWS_AT_ONCE, _PAGES_AT_ONCE * PAGE_BYTES
        record, rows, is_whole = await self._all_pages(keys)
        if not is_whole:
            record, rows, is_whole = await self._page(keys, "", most_rows, most_bytes, with_features=True)
        if not is_whole:
            async with self._draft(ref) as both:
                await self._link.script(scripts.COPY_TO_DRAFT, both)
                keep = partial(self._link.script, scripts.KEEP_DRAFT, both)
                record, rows, is_whole = await self._all_pages([*both[len(keys) :], *keys[_DRAFTED:]], keep)
            if not is_whole or (not record and await self.get(ref)):
                raise StoreError(_DRAFT_LOST)
        return Snapshot(record, rows) if record else None

    async def examples(self, ref: TaskRef, after: str, limit: int) -> dict[str, str]:
        _, rows, _ = await self._page(_Keys.of(ref), after, limit, PAGE_BYTES, with_features=False)
        return {id: row.example for id, row in rows.items()}

    async def tasks(self, tenant: str, after: str, limit: int, containing: str = "") -> dict[str, Record]:
        records: dict[str, Record] = {}
        while wanted := limit - len(records):
            count = _ROWS_AT_ONCE if containing else wanted
            shards = await self._each_shard(tenant, "", "ZRANGEBYLEX", f"({after}", "+", "LIMIT", 0, count)
            if not (listed := sorted(id.decode() for shard in shards for id in shard)):
                break
            # Past the end of a shard's full page, that shard may have ids that were not read.
            end = min((shard[-1].decode() for shard in shards if len(shard) == count), default=listed[-1])
            ids = [id for id in listed if id <= end and containing in id.lower()][:wanted]
            records |= sorted((await self._records(tenant, ids)).items())
            after = ids[-1] if len(ids) == wanted else end
        return records

    async def count(self, tenant: str) -> int:
        await self._unlist_expired(tenant)
        return sum(await self._each_shard(tenant, "", "ZCARD"))

    async def size(self, ref: TaskRef) -> int:
        return int(await self._link.script(scripts.SIZE, _Keys.of(ref)))

    async def load_state(self, ref: TaskRef) -> bytes | None:
        state: bytes | None = await self._link.run(lambda redis: redis.get(_Keys.of(ref).state))
        return state

    async def save_derived(
        self, ref: TaskRef, revision: str, state: bytes | None, features: Mapping[str, bytes]
    ) -> bool:
        for page in _pages(features.items()):
            if not await self._link.script(scripts.SAVE_FEATURES, _Keys.of(ref), revision, *page):
                return False
        return bool(await self._link.script(scripts.SAVE_STATE, _Keys.of(ref), revision, state or b""))

    async def ping(self) -> None:
        await self._link.on_primaries("EVAL", scripts.CAN_WRITE, 0)

    async def close(self) -> None:
        while self._sweeper.cancel():  # A cancellation that meets a command just as it ends can be lost.
            await asyncio.wait([self._sweeper], timeout=0.2)
        await self._scrubber.close()
        await self._link.close()

    @asynccontextmanager
    async def _draft(self, ref: TaskRef) -> AsyncIterator[list[str]]:
        """The task's keys, then those of a draft, which is dropped afterwards."""
        keys, suffix = _Keys.of(ref), f"/{secrets.token_hex(8)}"
        both = [*keys, *(key + suffix for key in keys[:_DRAFTED])]
        try:
            yield both
        finally:
            with suppress(StoreError):  # It expires anyway.
                await self._link.script(scripts.DROP_DRAFT, both)

    async def _commit_in_pages(
        self, ref: TaskRef, header: Sequence[str], changed: set[str], pages: Sequence[Sequence[Argument]]
    ) -> bool:
        """Builds a draft, which then takes the task's place in one step. A script gives 0 if the task has changed."""

        async def write(script: str, *arguments: Argument) -> int:
            if (result := await self._standbys.write(script, keys, *arguments)) == scripts.DRAFT_LOST:
                raise StoreError(_DRAFT_LOST)
            return int(result)

        version, number = header[1], itertools.count()
        async with self._draft(ref) as keys:
            ids = await self._link.script(scripts.START_DRAFT, keys)
            kept = [id for id in map(bytes.decode, ids) if version and id not in changed]
            while kept:
                done = await write(scripts.CARRY_TO_DRAFT, version, next(number), PAGE_BYTES, *kept[:_ROWS_AT_ONCE])
                if not done:
                    return False
                del kept[:done]
            for page in pages:
                if not await write(scripts.WRITE_DRAFT, version, next(number), *page):
                    return False
            return bool(await write(scripts.COMMIT_DRAFT, *header, next(number)))

    async def _all_pages(
        self, keys: Sequence[str], between: Callable[[], Awaitable[object]] | None = None
    ) -> tuple[Record | None, dict[str, Stored], bool]:
        """The record, the rows, and whether those are all, and of one revision."""
        first, rows, is_last = await self._page(keys, "", _ROWS_AT_ONCE, PAGE_BYTES, with_features=True)
        while first and not is_last:
            if between:
                await between()
            record, page, is_last = await self._page(keys, next(reversed(rows)), _ROWS_AT_ONCE, PAGE_BYTES, True)
            if not record or record.revision != first.revision:
                return None, {}, False
            rows |= page
        return first, rows, True

    async def _page(
        self, keys: Sequence[str], after: str, limit: int, size: int, with_features: bool
    ) -> tuple[Record | None, dict[str, Stored], bool]:
        found, rows, is_last = await self._link.script(scripts.PAGE, keys, after, limit, size, int(with_features))
        return _parse(found), _rows(rows), bool(is_last)

    async def _each_shard(self, tenant: str, suffix: str, command: str, *arguments: str | int) -> list[Any]:
        def read(redis: Any) -> Any:
            reads = redis.pipeline(transaction=False)
            for number in range(_SHARDS):
                reads.execute_command(command, _shard(tenant, number) + suffix, *arguments)
            return reads.execute()

        return list(await self._link.run(read))

    async def _records(self, tenant: str, ids: Sequence[str]) -> dict[str, Record]:
        by_shard: dict[tuple[str, str], dict[str, _Keys]] = defaultdict(dict)
        for id in ids:
            keys = _Keys.of(TaskRef(tenant, id))
            by_shard[keys.listing, keys.expiring][id] = keys
        records: dict[str, Record] = {}
        for lists, tasks in by_shard.items():
            task_keys = [key for keys in tasks.values() for key in keys[:5]]
            found = await self._link.script(scripts.RECORDS_OR_UNLIST, [*lists, *task_keys], *tasks)
            records |= {id: record for id, json in zip(tasks, found, strict=True) if (record := _parse(json))}
        return records

    async def _unlist_expired(self, tenant: str) -> None:
        due = "-inf", int(1000 * time.time()), "LIMIT", 0, _ROWS_AT_ONCE
        shards = await self._each_shard(tenant, ":expiring", "ZRANGEBYSCORE", *due)
        await self._records(tenant, [id.decode() for shard in shards for id in shard])

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            with suppress(StoreError):
                await self._link.find_nodes()
                await self.ping()  # After a failover, this moves even a replica that only reads to the new primary.
            await self._standbys.watch()
            for tenant in list(self._tenants):
                with suppress(StoreError):
                    await self._unlist_expired(tenant)
            await self._scrubber.scrub()


def _pages(rows: Iterable[Sequence[str | bytes]]) -> list[list[Argument]]:
    """The rows' parts, cut between rows into the arguments of short scripts."""
    pages: list[list[Argument]] = []
    count = room = 0
    for row in rows:
        if room <= 0 or count == _ROWS_AT_ONCE:
            pages.append([])
            count, room = 0, PAGE_BYTES
        pages[-1] += row
        count, room = count + 1, room - sum(map(len, row))
    return pages


def _rows(rows: Iterable[Sequence[bytes]]) -> dict[str, Stored]:
    return {id.decode(): Stored(example.decode(), features or None) for id, example, features in rows}


def _expiry(record: Record) -> str:
    return str(int(record.expires_at * 1000)) if record.expires_at else ""


def _parse(json: bytes | None) -> Record | None:
    return Record.model_validate_json(json) if json else None
