"""The Redis store, which replicas share. It may be one server or a cluster.

A task is five keys. Its id is in one of its tenant's index shards, and if it expires, in that shard's list of
deadlines. All seven carry one hash tag, so a script can change them together.
"""

import asyncio
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from memiml_app.errors import StoreError
from memiml_app.store import redis_scripts as scripts
from memiml_app.store.base import Change, Record, Snapshot, Store, Stored, TaskRef

FORMAT = 1
_SHARDS = 16
_CONNECTIONS = 64
_TIMEOUT_SECONDS = 5
_SWEEP_SECONDS = 30
_UNLISTED_AT_ONCE = 1000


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
    def __init__(self, client: Redis | RedisCluster) -> None:
        self._client: Any = client
        # The clients' own pools fail when they run out, instead of waiting.
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._tenants: set[str] = set()
        self._sweeper = asyncio.create_task(self._sweep())

    @classmethod
    async def connect(cls, url: str) -> "RedisStore":
        """For a cluster, the URL may name any of its nodes."""
        options: dict[str, Any] = {
            "max_connections": 2 * _CONNECTIONS,
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            # A write whose reply was lost may have been applied, so it is never sent again.
            "retry": Retry(NoBackoff(), 0),
        }
        try:
            store = cls(Redis.from_url(url, **options))
        except ValueError:
            raise StoreError("--redis-url must look like redis://[:password@]host:6379/0.") from None
        try:
            async with store._redis() as redis:
                if (await redis.info("cluster")).get("cluster_enabled"):
                    await redis.aclose()
                    store._client = await RedisCluster.from_url(url, **options).initialize()
        except StoreError:
            await store.close()
            raise
        return store

    async def get(self, ref: TaskRef) -> Record | None:
        async with self._redis() as redis:
            return _parse(await redis.hget(_Keys.of(ref).record, "json"))

    async def commit(self, ref: TaskRef, expected: Record | None, change: Change) -> bool:
        self._tenants.add(ref.tenant)
        record = change.record
        version = expected.revision + _expiry(expected) if expected else ""
        header = ref.task, version, record.model_dump_json(), record.revision, _expiry(record), len(change.delete)
        puts = [part for id, stored in change.put.items() for part in (id, stored.example, stored.features or b"")]
        return bool(await self._script(scripts.COMMIT, _Keys.of(ref), *header, *change.delete, *puts))

    async def delete(self, ref: TaskRef) -> bool:
        return bool(await self._script(scripts.DELETE, _Keys.of(ref), ref.task))

    async def lookup(self, ref: TaskRef, ids: Sequence[str]) -> dict[str, Stored]:
        keys = _Keys.of(ref)
        async with self._redis() as redis:
            reads = redis.pipeline(transaction=True).hmget(keys.examples, ids).hmget(keys.features, ids)
            examples, features = await reads.execute()
        return {id: Stored(e.decode(), f or None) for id, e, f in zip(ids, examples, features, strict=True) if e}

    async def snapshot(self, ref: TaskRef) -> Snapshot | None:
        keys = _Keys.of(ref)
        async with self._redis() as redis:
            reads = redis.pipeline(transaction=True).hget(keys.record, "json")
            found, examples, features = await reads.hgetall(keys.examples).hgetall(keys.features).execute()
        if not (record := _parse(found)):
            return None
        stored = {id.decode(): Stored(e.decode(), features.get(id) or None) for id, e in examples.items()}
        return Snapshot(record, stored)

    async def examples(self, ref: TaskRef, after: str, limit: int) -> dict[str, str]:
        rows = await self._script(scripts.PAGE, _Keys.of(ref), after, limit)
        return {id.decode(): example.decode() for id, example in rows}

    async def tasks(self, tenant: str, after: str, limit: int) -> dict[str, Record]:
        records: dict[str, Record] = {}
        while wanted := limit - len(records):
            shards = await self._each_shard(tenant, "", "ZRANGEBYLEX", f"({after}", "+", "LIMIT", 0, wanted)
            if not (ids := sorted(id.decode() for shard in shards for id in shard)[:wanted]):
                break
            records |= sorted((await self._records(tenant, ids)).items())
            after = ids[-1]
        return records

    async def count(self, tenant: str) -> int:
        await self._unlist_expired(tenant)
        return sum(await self._each_shard(tenant, "", "ZCARD"))

    async def size(self, ref: TaskRef) -> int:
        return int(await self._script(scripts.SIZE, _Keys.of(ref)))

    async def load_state(self, ref: TaskRef) -> bytes | None:
        async with self._redis() as redis:
            state: bytes | None = await redis.get(_Keys.of(ref).state)
        return state

    async def save_derived(self, ref: TaskRef, revision: str, state: bytes, features: Mapping[str, bytes]) -> bool:
        pairs = [part for pair in features.items() for part in pair]
        return bool(await self._script(scripts.SAVE_DERIVED, _Keys.of(ref), revision, state, *pairs))

    async def ping(self) -> None:
        async with self._redis() as redis:
            if not isinstance(redis, RedisCluster):
                await redis.eval(scripts.CAN_WRITE, 0)
                return
            await redis.initialize()
            await redis.execute_command("EVAL", scripts.CAN_WRITE, 0, target_nodes=redis.PRIMARIES)

    async def durability_faults(self) -> list[str]:
        """The settings by which any node could lose an acknowledged write, as far as it tells."""
        async with self._redis() as redis:
            nodes = [{"target_nodes": node} for node in redis.get_nodes()] if isinstance(redis, RedisCluster) else [{}]
            infos = [await redis.info(**node) for node in nodes]
        faults = [] if all(info.get("aof_enabled", 1) for info in infos) else ["appendonly is no"]
        if any(info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction" for info in infos):
            faults.append("maxmemory-policy evicts keys")
        return faults

    async def close(self) -> None:
        self._sweeper.cancel()
        await self._client.aclose()

    @asynccontextmanager
    async def _redis(self) -> AsyncIterator[Any]:
        try:
            if self._connections.locked():
                await asyncio.wait_for(self._connections.acquire(), _TIMEOUT_SECONDS)
            else:
                await self._connections.acquire()
            try:
                yield self._client
            finally:
                self._connections.release()
        except (RedisError, RedisClusterException, OSError) as error:
            # Redis's own messages can quote a command's arguments, and those hold users' text.
            raise StoreError(f"Redis failed ({type(error).__name__}). Check it and --redis-url, then retry.") from None

    async def _script(self, source: str, keys: Sequence[str], *arguments: str | bytes | int) -> Any:
        async with self._redis() as redis:
            return await redis.eval(source, len(keys), *keys, *arguments)

    async def _each_shard(self, tenant: str, suffix: str, command: str, *arguments: str | int) -> list[Any]:
        async with self._redis() as redis:
            reads = redis.pipeline(transaction=False)
            for number in range(_SHARDS):
                reads.execute_command(command, _shard(tenant, number) + suffix, *arguments)
            return list(await reads.execute())

    async def _records(self, tenant: str, ids: Sequence[str]) -> dict[str, Record]:
        by_shard: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for id in ids:
            keys = _Keys.of(TaskRef(tenant, id))
            by_shard[keys.listing, keys.expiring][id] = keys.record
        records: dict[str, Record] = {}
        for lists, own in by_shard.items():
            found = await self._script(scripts.RECORDS_OR_UNLIST, [*lists, *own.values()], *own)
            records |= {id: record for id, json in zip(own, found, strict=True) if (record := _parse(json))}
        return records

    async def _unlist_expired(self, tenant: str) -> None:
        due = "-inf", int(1000 * time.time()), "LIMIT", 0, _UNLISTED_AT_ONCE
        shards = await self._each_shard(tenant, ":expiring", "ZRANGEBYSCORE", *due)
        await self._records(tenant, [id.decode() for shard in shards for id in shard])

    async def _sweep(self) -> None:
        """An expired task's id may be a person's name, so it should not wait in the index for a listing."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for tenant in list(self._tenants):
                with suppress(StoreError):
                    await self._unlist_expired(tenant)


def _expiry(record: Record) -> str:
    return str(int(record.expires_at * 1000)) if record.expires_at else ""


def _parse(json: bytes | None) -> Record | None:
    return Record.model_validate_json(json) if json else None
