"""The benchmarks that have a tiny size still run. They share one service, and their figures mean nothing."""

import os
import runpy
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def script(shared_api, monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)
    import driving

    @asynccontextmanager
    async def running(*_, **__):
        async with aiohttp.ClientSession() as session:
            yield driving.Server(session, str(shared_api.base_url), os.getpid(), 1.0)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(FOLDER / name), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.setattr(driving, "running", running)
    return run


def test_the_table_has_every_row_that_needs_no_peer(script, data, dialogue_bundle):
    table = script("versus.py", data, "--tiny", "--generator", dialogue_bundle)
    rows = [line.split(" | ") for line in table.splitlines() if line.startswith("| ")][2:]
    assert {row[0].split()[1].strip(",") for row in rows} == {
        *("Short", "One", "12", "Teaching", "Its", "Each", "A", "Replies", "Adding", "Memory")
    }
    assert len(rows) == 19


def test_arsc_over_http(script, data, shared_api):
    assert "Swapping the label names swapped" in script("arsc_over_http.py", data, shared_api.base_url)
