"""The connections to a Redis or a Redis Cluster: opening them, and riding out failovers and moving slots."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

from pydantic import TypeAdapter
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    AuthenticationError,
    ClusterError,
    NoPermissionError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
    ResponseError,
    TryAgainError,
)

from memiml_app.errors import StoreError

T = TypeVar("T")
Argument = str | bytes | int

OLDEST_REDIS = 7
TIMEOUT_SECONDS = 5
_BULK_BYTES, _BULK_SECONDS = 16 * 2**20, 120
"""A script with arguments this large, such as one huge dialogue, gets this long instead."""
_CONNECTIONS = 64
_RECONNECTIONS = 3
_TOO_OLD = "MemIML needs Redis {} or newer. Upgrade it, or leave out --redis-url to use SQLite."
_CURES: dict[type[Exception], str] = {
    AuthenticationError: "Check the user and password in --redis-url.",
    NoPermissionError: "Give its user the rights `~memiml:* +@all -@dangerous`.",
    OutOfMemoryError: "It is full. Delete tasks, or raise its `maxmemory`.",
    ReadOnlyError: "It is a read-only replica. Point --redis-url at the primary.",
}


class ForbiddenCommandError(StoreError):
    """Redis does not let this user run an administrative command, or has it switched off."""


class RedisLink:
    def __init__(self, kind: type[Redis | RedisCluster], url: str) -> None:
        self._client: Any = _new_client(kind, url, TIMEOUT_SECONDS)
        self._bulk_client: Any = _new_client(kind, url, _BULK_SECONDS)
        # The clients' own pools fail when they run out, instead of waiting.
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._url = url

    @classmethod
    async def open(cls, url: str) -> "RedisLink":
        """For a cluster, the URL may name any of its nodes."""
        try:
            link = cls(Redis, url := with_tls_scheme(url))
            link._client.connection_pool.make_connection()  # Rejects unknown options.
        except (ValueError, TypeError, RedisError):
            raise StoreError(
                "--redis-url must look like redis://[:password@]host:6379/0, or rediss://... for TLS. After a `?` it "
                "takes only redis-py's connection options, such as ssl_ca_certs."
            ) from None

        async def greet(redis: Any) -> bool:
            """Whether the server is one of a cluster."""
            try:
                hello = await redis.execute_command("HELLO")
            except ResponseError as error:
                if "unknown command" not in str(error):
                    raise
                raise StoreError(_TOO_OLD.format(OLDEST_REDIS)) from None
            hello = hello if isinstance(hello, dict) else dict(zip(hello[::2], hello[1::2], strict=True))
            if int(hello[b"version"].partition(b".")[0]) < OLDEST_REDIS:
                raise StoreError(_TOO_OLD.format(OLDEST_REDIS))
            if hello[b"mode"] == b"cluster":
                return True
            if hello.get(b"role") != b"master":
                raise ReadOnlyError
            return False

        try:
            if await link.run(greet):
                await link.close()
                link = cls(RedisCluster, url)
                await link.run(lambda redis: redis.initialize())
        except StoreError:
            await link.close()
            raise
        return link

    @property
    def is_cluster(self) -> bool:
        return isinstance(self._client, RedisCluster)

    def nodes(self, primaries_only: bool = False) -> list[str]:
        """The servers' names. A lone server's is empty."""
        if not self.is_cluster:
            return [""]
        return [node.name for node in (self._client.get_primaries() if primaries_only else self._client.get_nodes())]

    async def find_nodes(self) -> None:
        """A cluster's client looks for new nodes only after an error, and a standby that joins causes none."""
        if self.is_cluster:
            await self.run(lambda redis: redis.nodes_manager.initialize())

    async def run(self, work: Callable[[Any], Awaitable[T]], sending: Sequence[Argument] = ()) -> T:
        """Runs `work` on a client. It is repeated only after an answer which says that nothing was applied."""
        is_bulk = sum(len(part) for part in sending if not isinstance(part, int)) > _BULK_BYTES
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._connections.acquire()
            try:
                return await self._until_accepted(work, self._bulk_client if is_bulk else self._client)
            finally:
                self._connections.release()
        except (RedisError, RedisClusterException, OSError) as error:
            # Redis's own messages can quote a command's arguments, and those hold users' text.
            cure = _CURES.get(type(error), "Check it and --redis-url, then retry.")
            raise StoreError(f"Redis failed ({type(error).__name__}). {cure}") from None

    async def script(self, source: str, keys: Sequence[str], *arguments: Argument) -> Any:
        return await self.run(lambda redis: redis.eval(source, len(keys), *keys, *arguments), arguments)

    async def primary_of(self, key: str) -> str:
        async def find(redis: Any) -> str:
            return str((await redis.initialize()).get_node_from_key(key).name)

        return await self.run(find) if self.is_cluster else ""

    async def script_and_wait(
        self, node: str, standbys: int, with_info: bool, source: str, keys: Sequence[str], *arguments: Argument
    ) -> tuple[Any, int, dict[str, Any]]:
        """A script's result, how many standbys confirmed its writes, and the node's replication INFO after that."""

        async def write(redis: Any) -> Any:
            if redis is self._bulk_client and self.is_cluster:  # Seldom used, so its map of the nodes may be old.
                await _find_node(redis, node)
            # A pipeline keeps to one connection. WAIT covers no other's writes, and another may reach a new primary.
            commands, target = redis.pipeline(transaction=False), _target(redis, node)
            commands.execute_command("EVAL", source, len(keys), *keys, *arguments, **target)
            if standbys:
                seconds = 0.4 * (_BULK_SECONDS if redis is self._bulk_client else TIMEOUT_SECONDS)
                commands.execute_command("WAIT", standbys, int(1000 * seconds), **target)
            if with_info:
                commands.execute_command("INFO", "replication", **target)
            return await commands.execute()

        answers = await self.run(write, arguments)
        return answers[0], answers[1] if standbys else 0, answers[-1] if with_info else {}

    async def on_primaries(self, *command: Argument) -> None:
        async def work(redis: Any) -> None:
            await redis.initialize()  # A cluster's client learns here of nodes that have come or gone.
            await redis.execute_command(*command, **({"target_nodes": redis.PRIMARIES} if self.is_cluster else {}))

        await self.run(work)

    async def administer(self, node: str, *command: Argument) -> Any:
        """Runs a command that a managed Redis may forbid."""

        async def work(redis: Any) -> Any:
            try:
                return await redis.execute_command(*command, **_target(redis, node))
            except ResponseError as error:
                if isinstance(error, NoPermissionError) or any(s in str(error) for s in ("unknown", "not allowed")):
                    raise ForbiddenCommandError(f"Redis forbids {command[0]!s}.") from None
                raise

        return await self.run(work)

    async def setting(self, node: str, name: str) -> str | None:
        """None if Redis will not say."""
        with suppress(ForbiddenCommandError):
            value: str | None = (await self.administer(node, "CONFIG GET", name)).get(name)
            return value
        return None

    def to_server(self, host: str, port: int) -> "RedisLink":
        """A link to another server, with this one's user and options."""
        url = urlsplit(self._url)
        user, address = "".join(url.netloc.rpartition("@")[:2]), f"[{host}]" if ":" in host else host
        path, scheme = ("", "redis") if url.scheme == "unix" else (url.path, url.scheme)
        return RedisLink(Redis, urlunsplit((scheme, f"{user}{address}:{port}", path, url.query, "")))

    async def close(self) -> None:
        await self._client.aclose()
        await self._bulk_client.aclose()

    async def _until_accepted(self, work: Callable[[Any], Awaitable[T]], client: Any) -> T:
        deadline, reconnections = time.monotonic() + TIMEOUT_SECONDS, 0
        while True:
            try:
                return await work(client)
            except ReadOnlyError:
                # After a failover the address leads to the new primary, but open connections lead to the old one.
                if (reconnections := reconnections + 1) > _RECONNECTIONS:
                    raise
                if not self.is_cluster:  # A cluster's client finds the new primary by itself.
                    await client.connection_pool.disconnect(inuse_connections=False)
            except (TryAgainError, ClusterError) as error:
                # A slot is being moved. A bare ClusterError is the client giving up on such redirections.
                if type(error) not in (TryAgainError, ClusterError) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.05)


def _new_client(kind: type[Redis | RedisCluster], url: str, timeout: float) -> Redis | RedisCluster:
    return kind.from_url(
        url,
        max_connections=2 * _CONNECTIONS,
        socket_timeout=timeout,
        socket_connect_timeout=TIMEOUT_SECONDS,
        # A write whose reply was lost may have been applied, so it is never sent again.
        retry=Retry(NoBackoff(), 0),
    )


async def _find_node(redis: Any, node: str) -> None:
    """Renews a cluster client's map. Just after a failover, the server asked may not know the new primary."""
    try:
        await (await redis.initialize()).nodes_manager.initialize()
        _target(redis, node)
    except RedisClusterException:
        raise TryAgainError("The cluster's map is changing.") from None


def _target(redis: Any, node: str) -> dict[str, Any]:
    if not isinstance(redis, RedisCluster):
        return {}
    if (found := redis.get_node(node_name=node)) is None:
        raise RedisClusterException("The node has left the cluster.")
    return {"target_nodes": found}


def with_tls_scheme(url: str) -> str:
    """Hosts often give `redis://...?ssl=true`, which redis-py spells `rediss://...`."""
    query = dict(parse_qsl(urlsplit(url).query))
    if "ssl" not in query:
        return url
    scheme, _, rest = url.partition("?")[0].partition("://")
    scheme = "rediss" if TypeAdapter(bool).validate_python(query.pop("ssl")) else scheme
    return f"{scheme}://{rest}?{urlencode(query)}".removesuffix("?")
