"""Acknowledges a write only once no failover can lose it. A standby is a Redis replica, which may be promoted."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from memiml_app.errors import StoreError
from memiml_app.store.redis_link import Argument, ForbiddenCommandError, RedisLink

MISSING_SECONDS = 60
"""How long a primary must have had no standby before its own disk is enough.

Until then the standby may have been promoted, or be about to be, without the primary knowing.
"""
_COUNTING_MILLISECONDS = 200
_NO_STANDBY = (
    "Redis has no replica that is in step, so a failover or a crash could lose this write. Retry once it has one."
)


def standbys_in(info: dict[str, Any]) -> list[dict[str, Any]]:
    """What a node's INFO says of each standby that follows it, such as its `ip`, `port` and `state`."""
    return [info[f"slave{number}"] for number in range(info.get("connected_slaves", 0))]


def _in_step(info: dict[str, Any]) -> int:
    return sum(standby["state"] == "online" for standby in standbys_in(info))


class Standbys:
    def __init__(self, link: RedisLink, disposable: bool) -> None:
        self._link, self._disposable = link, disposable
        self._may_ask = True
        self._last_seen: dict[str, float] = {}
        self._answered: dict[str, int] = {}
        """Where INFO is forbidden, how many standbys each primary had at the last look."""
        self._syncs_each_write: dict[str, bool] = {}

    async def info(self, node: str) -> dict[str, Any]:
        """A node's replication and persistence, or nothing if it will not say. This notes that it has a standby."""
        try:
            info = await self._link.administer(node, "INFO", "replication", "persistence") if self._may_ask else {}
        except ForbiddenCommandError:
            self._may_ask, info = False, {}
        if standbys_in(info):
            self._last_seen[node] = time.monotonic()
        return dict(info)

    async def watch(self) -> None:
        for node in self._link.nodes(primaries_only=True):
            with suppress(StoreError):
                if not await self.info(node):
                    # Any user may wait for more standbys than there are, and is told how many answered.
                    self._answered[node] = await self._link.administer(node, "WAIT", 1000, _COUNTING_MILLISECONDS)
                    if self._answered[node]:
                        self._last_seen[node] = time.monotonic()

    async def saves_each_write(self, node: str, info: dict[str, Any]) -> bool:
        """A node that will not say is believed to."""
        if node not in self._syncs_each_write:
            self._syncs_each_write[node] = await self._link.setting(node, "appendfsync") in ("always", None)
        return bool(info.get("aof_enabled", 1)) and self._syncs_each_write[node]

    async def write(self, source: str, keys: Sequence[str], *arguments: Argument) -> Any:
        """Runs a script, and waits until every standby that is in step has its writes."""
        node = await self._link.primary_of(keys[0])
        before, answered = await self.info(node), self._answered.get(node, 0)
        was_seen = time.monotonic() < self._last_seen.get(node, -math.inf) + MISSING_SECONDS
        least = int(not self._disposable and (was_seen or not await self.saves_each_write(node, before)))
        # A demoted primary refuses the script, and that is how the link comes to find the new one.
        if _in_step(before) < least and before.get("role") == "master":
            raise StoreError(_NO_STANDBY)
        wanted = max(least, answered, _in_step(before))
        result, confirmed, after = await self._link.script_and_wait(
            node, wanted, bool(before), source, keys, *arguments
        )
        if confirmed < max(least, answered, _in_step(after)):
            raise StoreError("A Redis replica did not confirm the write. Check it, then retry.")
        return result
