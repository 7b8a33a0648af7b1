import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from memiml_core.runtime.bundle import SHIPPED

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_requests_give_the_answers_that_it_shows(shipped):
    requests = [block for block in blocks("README.md", "sh") if block.startswith("curl")]
    assert requests
    for commands, shown in zip(requests, blocks("README.md", "json"), strict=True):
        script = commands.replace("localhost:8000", f"localhost:{shipped.base_url.port}")
        output = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=True).stdout
        (answer,) = json.loads(output[output.rindex('{"task"') :])["predictions"]
        (expected,) = json.loads(shown)["predictions"]
        assert answer.keys() == expected.keys()
        assert (answer.get("label"), answer.get("reply")) == (expected.get("label"), expected.get("reply"))


def run_commands(shipped, folder, jobs):
    """`./run` sets up the checkout, so here it stands for the installed commands."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    commands = Path(sys.executable).parent
    (folder / "run").write_text(
        f'#!/bin/bash\n[[ $1 == train ]] && exec {commands}/memiml-train "${{@:2}}"\nexec {commands}/memiml "$@"'
    )
    (folder / "run").chmod(0o755)
    script = "".join(
        line for job in jobs for line in job.splitlines(keepends=True) if not line.startswith("./run serve")
    )
    environment = os.environ | {"MEMIML_URL": str(shipped.base_url)}
    return subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def run_programs(shipped, page):
    for program in blocks(page, "python"):
        assert "assert" in program
        exec(program.replace("localhost:8000", f"localhost:{shipped.base_url.port}"), {})


def test_the_readmes_three_jobs_run_as_written(shipped, tmp_path):
    jobs = [block for block in blocks("README.md", "sh") if block.startswith(("./run teach", "./run train"))]
    output = run_commands(shipped, tmp_path, jobs)
    assert len(jobs) == 3
    assert all(words in output for words in ("Wrote 8 rows", "welder", "Erased sam-log", "| bundles/tasks"))
    assert "Denver" in (tmp_path / "sam.jsonl").read_text()


def test_the_support_desks_page_runs_as_written(shipped, tmp_path):
    output = run_commands(shipped, tmp_path, blocks("docs/support-desk.md", "sh"))
    assert "Done, [name]. I've refunded [amount] to your card ending [number]." in output
    run_programs(shipped, "docs/support-desk.md")


def test_the_python_page_runs(shipped):
    run_programs(shipped, "docs/python.md")


def test_the_shipped_bundles_fit_in_60_megabytes():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) <= 60_000_000
