"""The embedded store: one SQLite file, which several processes on a machine can share."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from memiml_app.errors import StoreError
from memiml_app.store import base, sqlite_schema
from memiml_app.store.base import PAGE_BYTES, SWEEP_SECONDS, Change, Record, Snapshot, Store, Stored, TaskRef

T = TypeVar("T")

_BUSY_MILLISECONDS = 10_000
_TASK = "tenant = ? AND task = ?"
_LIVE = "(expires_at IS NULL OR expires_at > ?)"
_log = logging.getLogger("memiml")


class _ThreadedConnection:
    """A connection with a thread of its own."""

    def __init__(self, path: Path, begin: str) -> None:
        self._begin, self.has_failed = begin, False
        self._log_file, self._warned_at = Path(f"{path.resolve()}-wal"), -math.inf
        self.held_up_since: float | None = None
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self.connection = sqlite3.connect(
            path, timeout=_BUSY_MILLISECONDS / 1000, isolation_level=None, check_same_thread=False
        )
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            self.connection.execute(f"PRAGMA {pragma}")

    async def transact(self, work: Callable[[sqlite3.Connection], T], erases: bool = False) -> T:
        def run() -> T:
            with self.connection as db:
                db.execute(self._begin)
                result = work(db)
            if erases:
                self._empty_log()
            return result

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, run)
        except sqlite3.Error as error:
            self.has_failed = True
            raise _failure(error) from error

    def _empty_log(self) -> None:
        """`secure_delete` zeroes pages, but the log still holds their older copies.

        A long read transaction needs those: it can still read the text, so nothing may clear it. Waiting for its end
        would hold up all writes, so the sweep retries.
        """
        self.held_up_since = self.held_up_since or time.monotonic()
        self.connection.execute("PRAGMA busy_timeout = 100")
        with suppress(sqlite3.OperationalError, OSError):  # The disk may be full. The write itself has succeeded.
            # Emptying even an empty log sends a `.backup` in progress back to its first page.
            is_empty = not self._log_file.stat().st_size
            if is_empty or not self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                self.held_up_since = None
        self.connection.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
        if time.monotonic() > max(self.held_up_since or math.inf, self._warned_at) + base.OVERDUE_SECONDS:
            self._warned_at = time.monotonic()
            _log.warning(base.ERASURE_HELD_UP)

    def close(self) -> None:
        self._thread.shutdown()
        self.connection.close()


class SqliteStore(Store):
    def __init__(self, folder: Path) -> None:
        """Must be made inside the event loop that will use it."""
        path = folder / "tasks.sqlite3"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
            self._writes = _ThreadedConnection(path, "BEGIN IMMEDIATE")
            sqlite_schema.prepare(self._writes.connection, str(path))
            self._reads = _ThreadedConnection(path, "BEGIN")
            self._records = sqlite3.connect(path, timeout=1, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"Cannot open {path}: {error}. Choose another folder with --data-dir.") from error
        self._sweeper = asyncio.create_task(self._sweep())

    async def get(self, ref: TaskRef) -> Record | None:
        # Every prediction does this. It takes less than a hand-over to a thread, and waits for no writer.
        try:
            return _record(self._records, ref)
        except sqlite3.Error as error:
            raise _failure(error) from error

    async def commit(self, ref: TaskRef, expected: Record | None, change: Change) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            if _record(db, ref) != expected:
                return False
            if expected is None:
                db.execute(f"DELETE FROM tasks WHERE {_TASK}", ref)  # An expired task that is not yet swept.
            elif expected.revision != change.record.revision:
                db.execute(f"DELETE FROM states WHERE {_TASK}", ref)
            db.execute(
                "INSERT INTO tasks (tenant, task, record, expires_at) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (tenant, task) DO UPDATE SET record = excluded.record, expires_at = excluded.expires_at",
                (*ref, change.record.model_dump_json(), change.record.expires_at),
            )
            db.executemany(f"DELETE FROM examples WHERE {_TASK} AND id = ?", ((*ref, id) for id in change.delete))
            db.executemany(
                "REPLACE INTO examples (tenant, task, id, bytes, example, features) VALUES (?, ?, ?, ?, ?, ?)",
                ((*ref, id, len(row.example.encode()), *row) for id, row in change.put.items()),
            )
            return True

        return await self._writes.transact(work, erases=bool(change.delete))

    async def delete(self, ref: TaskRef, revision: str | None = None) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            if revision and not ((record := _record(db, ref)) and record.revision == revision):
                return False
            return db.execute(f"DELETE FROM tasks WHERE {_TASK} AND {_LIVE}", (*ref, time.time())).rowcount > 0

        return await self._writes.transact(work, erases=True)

    async def lookup(self, ref: TaskRef, ids: Sequence[str]) -> dict[str, Stored]:
        def work(db: sqlite3.Connection) -> dict[str, Stored]:
            found: dict[str, Stored] = {}
            for id in ids if _record(db, ref) else ():
                found |= _stored(db, ref, "AND id = ?", id)
            return found

        return await self._reads.transact(work)

    async def snapshot(self, ref: TaskRef) -> Snapshot | None:
        def work(db: sqlite3.Connection) -> Snapshot | None:
            record = _record(db, ref)
            return Snapshot(record, _stored(db, ref, "")) if record else None

        return await self._reads.transact(work)

    async def examples(self, ref: TaskRef, after: str, limit: int) -> dict[str, str]:
        query = f"SELECT id, example, bytes FROM examples WHERE {_TASK} AND id > ? ORDER BY id LIMIT ?"

        def work(db: sqlite3.Connection) -> dict[str, str]:
            page, room = {}, PAGE_BYTES
            with closing(db.execute(query, (*ref, after, limit))) as rows:
                for id, example, size in rows if _record(db, ref) else ():
                    page[id], room = example, room - size
                    if room <= 0 and len(page) > 1:
                        break
            return page

        return await self._reads.transact(work)

    async def tasks(self, tenant: str, after: str, limit: int, containing: str = "") -> dict[str, Record]:
        wanted = f"tenant = ? AND task > ? AND instr(lower(task), ?) AND {_LIVE}"
        query = f"SELECT task, record FROM tasks WHERE {wanted} ORDER BY task LIMIT ?"
        values = tenant, after, containing, time.time(), limit
        rows = await self._reads.transact(lambda db: db.execute(query, values).fetchall())
        return {task: Record.model_validate_json(record) for task, record in rows}

    async def count(self, tenant: str) -> int:
        return await self._number(f"SELECT count(*) FROM tasks WHERE tenant = ? AND {_LIVE}", tenant, time.time())

    async def size(self, ref: TaskRef) -> int:
        return await self._number(f"SELECT total(bytes) FROM examples WHERE {_TASK}", *ref)

    async def load_state(self, ref: TaskRef) -> bytes | None:
        query = f"SELECT state FROM states JOIN tasks USING (tenant, task) WHERE {_TASK} AND {_LIVE}"
        row = await self._reads.transact(lambda db: db.execute(query, (*ref, time.time())).fetchone())
        return row[0] if row else None

    async def save_derived(
        self, ref: TaskRef, revision: str, state: bytes | None, features: Mapping[str, bytes]
    ) -> bool:
        def work(db: sqlite3.Connection) -> bool:
            if not (record := _record(db, ref)) or record.revision != revision:
                return False
            if state:
                db.execute("REPLACE INTO states (tenant, task, state) VALUES (?, ?, ?)", (*ref, state))
            rows = ((blob, *ref, id) for id, blob in features.items())
            db.executemany(f"UPDATE examples SET features = ? WHERE {_TASK} AND id = ?", rows)
            return True

        return await self._writes.transact(work)

    async def ping(self) -> None:
        await self.get(TaskRef("", ""))
        if self._writes.has_failed:
            # A full disk may still take a small write, in pages that the files already have.
            await self._writes.transact(
                lambda db: db.execute("CREATE TABLE IF NOT EXISTS probe AS SELECT randomblob(2e6)")
            )
            await self._writes.transact(lambda db: db.execute("DROP TABLE IF EXISTS probe"))
            self._writes.has_failed = False

    @property
    def erasure_delay(self) -> float:
        since = self._writes.held_up_since
        return time.monotonic() - since if since else 0.0

    async def close(self) -> None:
        self._sweeper.cancel()
        self._records.close()
        self._reads.close()
        self._writes.close()

    async def _number(self, query: str, *values: object) -> int:
        return int(await self._reads.transact(lambda db: db.execute(query, values).fetchone()[0]))

    async def _sweep(self) -> None:
        """Erases expired tasks, which reads already ignore. Then empties the log, whichever process wrote to it."""
        query = "DELETE FROM tasks WHERE expires_at <= ?"
        while True:
            with suppress(StoreError):
                await self._writes.transact(lambda db: db.execute(query, (time.time(),)).rowcount, erases=True)
            await asyncio.sleep(SWEEP_SECONDS)


def _failure(error: sqlite3.Error) -> StoreError:
    return StoreError(f"The SQLite store failed: {error}. Check the data folder's disk, then retry.")


def _record(db: sqlite3.Connection, ref: TaskRef) -> Record | None:
    row = db.execute(f"SELECT record FROM tasks WHERE {_TASK} AND {_LIVE}", (*ref, time.time())).fetchone()
    return Record.model_validate_json(row[0]) if row else None


def _stored(db: sqlite3.Connection, ref: TaskRef, condition: str, *values: str) -> dict[str, Stored]:
    rows = db.execute(f"SELECT id, example, features FROM examples WHERE {_TASK} {condition}", (*ref, *values))
    return {id: Stored(example, features) for id, example, features in rows}
