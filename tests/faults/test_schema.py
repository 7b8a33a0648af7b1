"""schemathesis sends what our OpenAPI schema allows, and what it does not."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.tiny_data import dialogues, reviews

ODD = ["\0", "." * 99_999, "\ud800", "\u202e\U0001f600\ufeff", "NaN", " \n a", "'; DROP TABLE tasks; --", "{0}%s${x}"]


def test_no_generated_request_gets_a_500(api, tmp_path, full):
    api.teach("reviews", reviews(4))  # The schema's example ids.
    api.teach("sam", dialogues())
    command = [Path(sys.executable).with_name("schemathesis"), "run", str(api.base_url.join("/openapi.json"))]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "0", "--no-color"]
    command += ["--request-timeout", "240"]  # One of the examples loads a shipped model.
    command += [
        "--max-examples",
        "100" if full else "5",
        "--phases",
        "examples,coverage,fuzzing" if full else "examples,fuzzing",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0, result.stdout[-8000:]
    print(*(line for line in result.stdout.splitlines() if "generated" in line))


@pytest.mark.parametrize("kind", ["text", "fact"])
def test_odd_texts_and_ids_get_no_500(api, kind):
    def post(path, body):
        return api.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"}).status_code

    for odd in [*ODD, "." * 1_000_000]:
        examples = (
            [{"text": odd, "label": odd[:20]}, {"text": "a", "label": "b"}] if kind == "text" else [{"fact": odd}]
        )
        statuses = post("/tasks/odd/support", {"examples": examples}), post("/tasks/odd/predict", {"text": odd})
        assert statuses == ((413, 413) if len(odd) > 10**5 else (422, 422) if odd == "\ud800" else (200, 200))
    for id in ["%00", "%2e%2e", "a%2Fb", "%7D", "%FF", "a" * 129, "a%0D%0AX:%201", "%F0%9F%98%80"]:
        assert post(f"/tasks/{id}/support", {"examples": reviews(2)}) in (404, 405, 422)
