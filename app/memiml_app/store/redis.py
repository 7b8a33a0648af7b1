"""The Redis store, which replicas share.

A task is five keys, and its id is a member of one of its tenant's index shards. All six carry one hash
tag, so a script can change them together.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from memiml_app.errors import StoreError
from memiml_app.store.base import Change, Record, Snapshot, Store, Stored, TaskRef

FORMAT = 1
_SHARDS = 16
_TIMEOUT_SECONDS = 5

# A script with a shebang is refused whole when Redis is out of memory. Lua does not roll back, so the
# scripts check first and write last.
_PRELUDE = """
local record, examples, features, order, state, index = unpack(KEYS)
local function field(name) return redis.call('HGET', record, name) or '' end
local function apply_expiry()
    local at = field('expires')
    for _, key in ipairs({examples, features, order, state, record}) do
        if at == '' then redis.call('PERSIST', key) else redis.call('PEXPIREAT', key, at) end
    end
end
"""
_COMMIT = f"""#!lua{_PRELUDE}
local task, expected, json, revision, expires, deletions = unpack(ARGV, 1, 6)
if field('revision') .. field('expires') ~= expected then return 0 end
if expected == '' then redis.call('DEL', examples, features, order) end
if field('revision') ~= revision then redis.call('DEL', state) end
redis.call('HSET', record, 'json', json, 'revision', revision, 'expires', expires)
redis.call('ZADD', index, 0, task)
for i = 7, 6 + deletions do
    redis.call('HDEL', examples, ARGV[i])
    redis.call('HDEL', features, ARGV[i])
    redis.call('ZREM', order, ARGV[i])
end
for i = 7 + deletions, #ARGV, 3 do
    redis.call('HSET', examples, ARGV[i], ARGV[i + 1])
    redis.call('HSET', features, ARGV[i], ARGV[i + 2])
    redis.call('ZADD', order, 0, ARGV[i])
end
apply_expiry()
return 1
"""
_SAVE_DERIVED = f"""#!lua{_PRELUDE}
if field('revision') ~= ARGV[1] then return 0 end
redis.call('SET', state, ARGV[2])
for i = 3, #ARGV, 2 do redis.call('HSET', features, ARGV[i], ARGV[i + 1]) end
apply_expiry()
return 1
"""
_DELETE = f"""#!lua flags=allow-oom{_PRELUDE}
redis.call('ZREM', index, ARGV[1])
redis.call('DEL', examples, features, order, state)
return redis.call('DEL', record)
"""
_RECORD_OR_UNLIST = f"""#!lua flags=allow-oom{_PRELUDE}
if field('json') == '' then redis.call('ZREM', index, ARGV[1]) end
return field('json')
"""
_PAGE = f"""#!lua flags=no-writes{_PRELUDE}
local rows = {{}}
for i, id in ipairs(redis.call('ZRANGE', order, '(' .. ARGV[1], '+', 'BYLEX', 'LIMIT', 0, ARGV[2])) do
    rows[i] = {{id, redis.call('HGET', examples, id)}}
end
return rows
"""


class _Keys(NamedTuple):
    record: str
    examples: str
    features: str
    order: str
    state: str
    listing: str

    @classmethod
    def of(cls, ref: TaskRef) -> "_Keys":
        shard = _shard(ref.tenant, zlib.crc32(ref.task.encode()) % _SHARDS)
        return cls._make([*(f"{shard}:{part}:{ref.task}" for part in cls._fields[:-1]), shard])


def _shard(tenant: str, number: int) -> str:
    return f"memiml:{FORMAT}:{{{tenant}:{number}}}"


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (RedisError, OSError) as error:
        # Redis's own messages can quote a command's arguments, and those hold users' text.
        raise StoreError(f"Redis failed ({type(error).__name__}). Check it and --redis-url, then retry.") from None


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        try:
            pool = BlockingConnectionPool.from_url(
                url,
                max_connections=64,
                timeout=_TIMEOUT_SECONDS,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                # A write whose reply was lost may have been applied, so it is never sent again.
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:
            raise StoreError("--redis-url must look like redis://[:password@]host:6379/0.") from None
        self._redis: Any = Redis.from_pool(pool)

    async def get(self, ref: TaskRef) -> Record | None:
        with _translated():
            return _parse(await self._redis.hget(_Keys.of(ref).record, "json"))

    async def commit(self, ref: TaskRef, expected: Record | None, change: Change) -> bool:
        record = change.record
        version = expected.revision + _expiry(expected) if expected else ""
        header = (
            ref.task,
            version,
            record.model_dump_json(),
            record.revision,
            _expiry(record),
            len(change.delete),
        )
        puts = [part for id, stored in change.put.items() for part in (id, stored.example, stored.features or b"")]
        return bool(await self._script(_COMMIT, ref, *header, *change.delete, *puts))

    async def delete(self, ref: TaskRef) -> bool:
        return bool(await self._script(_DELETE, ref, ref.task))

    async def lookup(self, ref: TaskRef, ids: Sequence[str]) -> dict[str, Stored]:
        keys = _Keys.of(ref)
        with _translated():
            examples, features = (
                await self._redis.pipeline().hmget(keys.examples, ids).hmget(keys.features, ids).execute()
            )
        return {id: Stored(e.decode(), f or None) for id, e, f in zip(ids, examples, features, strict=True) if e}

    async def snapshot(self, ref: TaskRef) -> Snapshot | None:
        keys = _Keys.of(ref)
        with _translated():
            reads = self._redis.pipeline().hget(keys.record, "json").hgetall(keys.examples).hgetall(keys.features)
            found, examples, features = await reads.execute()
        if not (record := _parse(found)):
            return None
        return Snapshot(
            record, {id.decode(): Stored(e.decode(), features.get(id) or None) for id, e in examples.items()}
        )

    async def examples(self, ref: TaskRef, after: str, limit: int) -> dict[str, str]:
        return {id.decode(): example.decode() for id, example in await self._script(_PAGE, ref, after, limit)}

    async def tasks(self, tenant: str, after: str, limit: int) -> dict[str, Record]:
        records: dict[str, Record] = {}
        while wanted := limit - len(records):
            with _translated():
                shards = self._redis.pipeline(transaction=False)
                for number in range(_SHARDS):
                    shards.zrangebylex(_shard(tenant, number), f"({after}", "+", 0, wanted)
                ids = sorted(id.decode() for shard in await shards.execute() for id in shard)[:wanted]
                if not ids:
                    break
                # Redis expires a task's keys but not its place in the index, so listing clears that.
                reads = self._redis.pipeline(transaction=False)
                for id in ids:
                    reads.eval(_RECORD_OR_UNLIST, len(_Keys._fields), *_Keys.of(TaskRef(tenant, id)), id)
                found = await reads.execute()
            records |= {id: record for id, json in zip(ids, found, strict=True) if (record := _parse(json))}
            after = ids[-1]
        return records

    async def load_state(self, ref: TaskRef) -> bytes | None:
        with _translated():
            state: bytes | None = await self._redis.get(_Keys.of(ref).state)
        return state

    async def save_derived(self, ref: TaskRef, revision: str, state: bytes, features: Mapping[str, bytes]) -> bool:
        pairs = [part for pair in features.items() for part in pair]
        return bool(await self._script(_SAVE_DERIVED, ref, revision, state, *pairs))

    async def ping(self) -> None:
        with _translated():
            await self._redis.ping()

    async def durability_faults(self) -> list[str]:
        """The settings by which this Redis could lose an acknowledged write, as far as it tells."""
        with _translated():
            info = await self._redis.info()
        faults = [] if info.get("aof_enabled", 1) else ["appendonly is no"]
        if info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction":
            faults.append("maxmemory-policy evicts keys")
        return faults

    async def close(self) -> None:
        await self._redis.aclose()

    async def _script(self, source: str, ref: TaskRef, *arguments: str | bytes | int) -> Any:
        keys = _Keys.of(ref)
        with _translated():
            return await self._redis.eval(source, len(keys), *keys, *arguments)


def _expiry(record: Record) -> str:
    return str(int(record.expires_at * 1000)) if record.expires_at else ""


def _parse(json: bytes | None) -> Record | None:
    return Record.model_validate_json(json) if json else None
