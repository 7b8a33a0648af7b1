"""The SQLite store's tables, and the migration of older files."""

import sqlite3

from memiml_app.errors import StoreError

FORMAT = 2
OLDEST_SQLITE = (3, 26)


def prepare(db: sqlite3.Connection, name: str) -> None:
    """Makes or upgrades the tables, in one transaction."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and MemIML needs {OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} "
            "or newer. Use a newer Python or system, or pass --redis-url."
        )
    with db:
        db.execute("BEGIN IMMEDIATE")
        (found,), (page_size,) = (db.execute(f"PRAGMA {key}").fetchone() for key in ("user_version", "page_size"))
        if found > FORMAT:
            raise StoreError(f"{name} has format {found}; this MemIML reads {FORMAT}. Upgrade it.")
        if found < FORMAT:
            script = _FROM_FORMAT_1.format(tables=_tables(page_size)) if found else _tables(page_size)
            for statement in script.split(";"):  # `executescript` would commit first.
                db.execute(statement)
        # A row fills a page, so adding up a task's sizes without this would read a page for each example.
        db.execute("CREATE INDEX IF NOT EXISTS sizes ON examples (tenant, task, bytes)")
        db.execute(f"PRAGMA user_version = {FORMAT}")  # Always, so that a read-only file fails at the start.


def _tables(page_size: int) -> str:
    # When SQLite moves rows between pages it leaves copies behind, which `secure_delete` never clears. What comes
    # after a page's worth of padding lies in overflow pages instead. Those are not moved, and are zeroed when freed.
    padding = f"padding BLOB NOT NULL DEFAULT (zeroblob({page_size}))"
    of_a_task = "FOREIGN KEY (tenant, task) REFERENCES tasks ON DELETE CASCADE"
    return f"""
    CREATE TABLE tasks (
        tenant TEXT NOT NULL, task TEXT NOT NULL, expires_at REAL, {padding}, record TEXT NOT NULL,
        PRIMARY KEY (tenant, task)
    );
    CREATE INDEX expiring ON tasks (expires_at) WHERE expires_at IS NOT NULL;
    CREATE TABLE examples (
        tenant TEXT NOT NULL, task TEXT NOT NULL, id TEXT NOT NULL, bytes INTEGER NOT NULL, {padding},
        example TEXT NOT NULL, features BLOB, PRIMARY KEY (tenant, task, id), {of_a_task}
    );
    CREATE TABLE states (
        tenant TEXT NOT NULL, task TEXT NOT NULL, {padding}, state BLOB NOT NULL,
        PRIMARY KEY (tenant, task), {of_a_task}
    )"""


_FROM_FORMAT_1 = """
DROP TABLE states;
DROP INDEX expiring;
ALTER TABLE examples RENAME TO old_examples;
ALTER TABLE tasks RENAME TO old_tasks;
{tables};
INSERT INTO tasks (tenant, task, expires_at, record) SELECT tenant, task, expires_at, record FROM old_tasks;
INSERT INTO examples (tenant, task, id, bytes, example, features)
    SELECT tenant, task, id, length(CAST(example AS BLOB)), example, features FROM old_examples;
DROP TABLE old_examples;
DROP TABLE old_tasks
"""
