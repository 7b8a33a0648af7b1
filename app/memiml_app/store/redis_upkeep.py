"""What the Redis servers must do besides holding keys: keep acknowledged writes, and let go of erased text."""

import asyncio
import logging
import math
import time
from typing import Any

from memiml_app.errors import StoreError
from memiml_app.store.redis_link import ForbiddenCommandError, RedisLink
from memiml_app.store.redis_standbys import Standbys, standbys_in

REWRITE_SECONDS = 25
"""The least time between two rewrites of a node's files."""
_log = logging.getLogger("memiml")


async def durability_faults(link: RedisLink, standbys: Standbys) -> list[str]:
    """The settings by which any primary could lose an acknowledged write, each with its cure."""
    faults = []
    for node in link.nodes(primaries_only=True):
        try:
            info = await link.administer(node, "INFO")
        except ForbiddenCommandError:
            _log.warning("Redis forbids INFO, so MemIML cannot check that it keeps every write. Give the user `+info`.")
            break
        if not await standbys.saves_each_write(node, info) and not standbys_in(info):
            faults.append(
                "It neither saves each write nor has a replica: start it with `--appendonly yes --appendfsync always`, "
                "or on a managed service add a replica."
            )
        if info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction":
            faults.append("It evicts keys: set its `maxmemory-policy` to `noeviction`.")
    return list(dict.fromkeys(faults))


class Scrubber:
    """Clears erased text from each server's slow log, append-only file and snapshot.

    It learns of erasures from Redis's own counters, so it also covers those of a service replica that has since died.
    """

    def __init__(self, link: RedisLink) -> None:
        self._link = link
        self._scrubbed: dict[str, tuple[object, float]] = {}
        self._standbys: dict[tuple[str, int], Scrubber] = {}
        """A cluster's client knows every node. Otherwise each standby is reached at the address that it gives."""
        self._warnings: set[str] = set()

    async def scrub(self) -> bool:
        """One pass over the servers. Says whether this link's all answered. What fails is tried again on the next."""
        answered = True
        for node in self._link.nodes():
            for step in (self._clear_slow_log, self._rewrite_files):
                try:
                    await step(node)
                except ForbiddenCommandError as error:
                    self._warn(
                        f"{error} Erased text can stay in its slow log and on its disk for longer than a minute. "
                        "Give the user `+info +slowlog +bgrewriteaof +bgsave`, or ask its operator how long it stays."
                    )
                except StoreError:
                    answered = False
                    break
        await asyncio.gather(*map(self._scrub_standby, self._standbys))
        return answered

    async def close(self) -> None:
        await self._follow(set())

    async def _scrub_standby(self, address: tuple[str, int]) -> None:
        if not await self._standbys[address].scrub():
            self._warn(
                f"The Redis replica at {address[0]}:{address[1]} cannot be reached with --redis-url's user. Until it "
                "can, erased text stays in its slow log and files. On a managed service, ask its operator for how long."
            )

    async def _follow(self, addresses: set[tuple[str, int]]) -> None:
        for address in addresses - self._standbys.keys():
            self._standbys[address] = Scrubber(self._link.to_server(*address))
        for address in self._standbys.keys() - addresses:
            await (gone := self._standbys.pop(address)).close()
            await gone._link.close()

    async def _clear_slow_log(self, node: str) -> None:
        """The slow log quotes commands' arguments. It is left alone while it holds only other programs' commands."""
        entries = await self._link.administer(node, "SLOWLOG GET", -1)
        is_first_pass = node not in self._scrubbed  # Shows at the start whether the reset is allowed.
        if (is_first_pass and not entries) or any("memiml:" in str(entry["command"]) for entry in entries):
            await self._link.administer(node, "SLOWLOG RESET")

    async def _rewrite_files(self, node: str) -> None:
        info = await self._link.administer(node, "INFO", "default", "commandstats")
        if not self._link.is_cluster:  # One that is still copying the data has no files of it yet, and may not answer.
            await self._follow({(str(s["ip"]), s["port"]) for s in standbys_in(info) if s["state"] == "online"})
        erasures, (seen, when) = _erasures(info), self._scrubbed.setdefault(node, (None, -math.inf))
        has_failed = "err" in (info.get("aof_last_bgrewrite_status"), info.get("rdb_last_bgsave_status"))
        # A rewrite that is under way may have begun before the erasure.
        is_busy = info.get("aof_rewrite_in_progress") or info.get("rdb_bgsave_in_progress")
        if (erasures == seen and not has_failed) or is_busy or time.monotonic() < when + REWRITE_SECONDS:
            return
        if info.get("aof_enabled"):
            await self._link.administer(node, "BGREWRITEAOF")
        # A standby's first copy of the data stays on its disk as a snapshot, and a primary may have been a standby.
        if info.get("rdb_saves") or info.get("repl_backlog_active") or await self._link.setting(node, "save"):
            await self._link.administer(node, "BGSAVE", "SCHEDULE")
        self._scrubbed[node] = erasures, time.monotonic()

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            _log.warning(message)


def _erasures(info: dict[str, Any]) -> object:
    """A value that changes whenever a node drops text. Our scripts use HDEL and UNLINK for that, and nothing else."""
    # All that tells a standby of an expiry is the ZREM that takes the task off the index.
    commands = ["hdel", "unlink", *["zrem"] * (info.get("role") == "slave")]
    calls = [info.get(f"cmdstat_{command}", {}).get("calls") for command in commands]
    # A standby that copies all the data afresh takes on another `master_replid`, and may have missed an erasure.
    return info.get("run_id"), info.get("master_replid"), info.get("expired_keys"), calls
