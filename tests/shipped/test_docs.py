import json
import re
import subprocess
from pathlib import Path

from memiml_core.bundle import SHIPPED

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


def test_the_python_page_runs():
    (program,) = blocks("docs/python.md", "python")
    assert "assert" in program
    exec(program, {})


def test_the_shipped_bundles_fit_in_30_megabytes():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) <= 30_000_000
