import csv
import json
import subprocess
import sys
import zlib

import openpyxl
import pytest
from typer.testing import CliRunner

from memiml_app.cli import teach
from memiml_app.cli.main import app
from memiml_app.client import Client, ServiceError
from memiml_app.files import writing
from support.servers import free_port, serving
from support.tiny_data import dialogues, reviews, write

FORMULAS = ["=1+1", "+cmd|x", "@SUM(A1)", " -2+3 lamp"]


def memiml(api, *arguments, code=0, **options):
    result = CliRunner().invoke(
        app, list(map(str, arguments)), env={"MEMIML_URL": str(api.base_url)}, catch_exceptions=False, **options
    )
    assert result.exit_code == code, result.output
    return result


def write_csv(path, rows, **dialect):
    with path.open("w", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.fixture(autouse=True)
def receipts(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(writing, "user_cache_path", lambda name: folder)


@pytest.fixture
def taught(tmp_path):
    return write_csv(tmp_path / "taught.csv", [("Review", "Sentiment"), *(e.values() for e in reviews(30))])


def test_teach_label_a_file_and_correct_the_rows_most_worth_it(shared_api, taught, tmp_path):
    assert json.loads(memiml(shared_api, "teach", "shop", taught, "--json").stdout)["added"] == 30
    texts = [example["text"] for example in reviews(600, seed=9)]
    rows = [("no", "review", "label"), *((n, text, "kept") for n, text in enumerate(texts)), (600, "", "kept")]
    source, output, review = (
        write_csv(tmp_path / "in.csv", rows, delimiter=";"),
        tmp_path / "out.csv",
        tmp_path / "review.csv",
    )
    memiml(shared_api, "predict", "shop", "--input", source, "--output", output, "--review", review, "--review-rows", 5)
    *written, blank = csv.DictReader(output.read_text().splitlines(), delimiter=";")
    expected = shared_api.predict("shop", texts=texts)
    assert [(r["no"], r["label"], r["predicted_label"]) for r in written] == [
        (str(n), "kept", p["label"]) for n, p in enumerate(expected)
    ]
    assert (blank["no"], blank["predicted_label"]) == ("600", "")
    doubtful = list(csv.DictReader(review.read_text().splitlines(), delimiter=";"))
    in_sample_order = sorted(texts, key=lambda text: zlib.crc32(text.encode()))
    chosen = shared_api.ok("POST", "/tasks/shop/next", {"texts": in_sample_order, "limit": 5})["examples"]
    assert [(row["text"], row["label"]) for row in doubtful] == [(each["text"], each["label"]) for each in chosen]
    memiml(shared_api, "teach", "shop", review)
    stored = shared_api.ok("GET", "/tasks/shop/support")["examples"]
    assert {e["text"] for e in stored if e.get("picked_for_review")} == {row["text"] for row in doubtful}
    write_csv(review, [("text", "label"), *((row["text"], "Unsure") for row in doubtful)])
    memiml(shared_api, "teach", "shop", review)
    assert "Unsure" in memiml(shared_api, "predict", "shop", doubtful[0]["text"]).stdout
    assert "recall" in memiml(shared_api, "tasks", "report", "shop").stdout


def test_names_and_a_pile_then_what_to_label_and_a_report_against_a_file(shared_api, taught, tmp_path):
    names = write_csv(tmp_path / "names.csv", [("label", "meaning"), ("positive", "great"), ("negative", "awful")])
    memiml(shared_api, "teach", "piled", names)
    assert "30 unlabelled" in memiml(shared_api, "teach", "piled", taught, "--unlabelled").stdout
    best = shared_api.ok("GET", "/tasks/piled/next")["examples"][0]
    assert best["text"] in memiml(shared_api, "tasks", "next", "piled").stdout.splitlines()[2]
    assert "negative (declared)" in memiml(shared_api, "tasks", "show", "piled", "--label", "negative").stdout
    expected = shared_api.ok("POST", "/tasks/piled/evaluate", {"examples": reviews(30)})
    assert json.loads(memiml(shared_api, "tasks", "report", "piled", "--against", taught, "--json").stdout) == expected
    assert memiml(shared_api, "tasks", "report", "piled", "--against", taught).stdout.startswith(expected["verdict"])
    assert shared_api.ok("GET", "/tasks/piled")["labelled"] == 0


def test_declarations_that_come_before_several_labels_make_a_multilabel_task(shared_api, tmp_path, monkeypatch):
    monkeypatch.setattr(teach, "_BATCH", 1)
    rows = [{"label": "pets", "description": ""}, *({"text": x, "labels": ["pets", "towns"]} for x in ("cat", "oslo"))]
    write(tmp_path / "a.jsonl", map(json.dumps, rows))
    memiml(shared_api, "teach", "tagged", tmp_path / "a.jsonl")
    assert memiml(shared_api, "tasks", "report", "tagged").stdout.splitlines()[4].startswith("F1")


def test_each_row_is_judged_on_its_aspect_and_reviewed_under_it(shared_api, tmp_path):
    text = "the lamp is great but the chair is awful"
    rows = [("text", "about", "label"), (text, "lamp", "positive"), (text, "chair", "negative")]
    memiml(shared_api, "teach", "sides", write_csv(tmp_path / "a.csv", rows), "--aspect-column", "about")
    asked = [("text", "about"), ("the film is poor but the phone is superb", "film"), (text, "chair"), (text, "lamp")]
    files = "-i", write_csv(tmp_path / "b.csv", asked), "-o", tmp_path / "c.json", "--review", tmp_path / "d.csv"
    memiml(shared_api, "predict", "sides", *files, "--aspect-column", "about")
    expected = [shared_api.predict("sides", text=text, aspect=aspect)[0]["confidence"] for text, aspect in asked[1:]]
    assert [row["confidence"] for row in json.loads(files[3].read_text())] == pytest.approx(expected, abs=1e-3)
    assert "negative" in memiml(shared_api, "predict", "sides", text, "--aspect", "chair").stdout
    memiml(shared_api, "teach", "sides", files[5])
    assert [e["aspect"] for e in shared_api.ok("GET", "/tasks/sides/support?q=phone")["examples"]] == ["film"]


def test_an_export_replaces_its_own_file_but_not_one_that_was_edited(shared_api, tmp_path):
    shared_api.teach("kept", reviews(2))
    exporting = "export", "kept", "-o", (path := tmp_path / "kept.jsonl")
    for _ in range(2):
        memiml(shared_api, *exporting)
    path.write_text(edited := path.read_text().replace("positive", "good"))
    assert ("--overwrite" in memiml(shared_api, *exporting, code=1).output, path.read_text()) == (True, edited)
    memiml(shared_api, *exporting, "--overwrite")
    assert "positive" in path.read_text()


def test_a_dry_run_shows_the_examples_and_needs_no_service(shared_api, taught):
    assert reviews(1)[0]["text"] in memiml(shared_api, "teach", "dry", taught, "--dry-run").stdout
    assert shared_api.get("/tasks/dry").status_code == 404
    shown = memiml(shared_api, "teach", "dry", taught, "--dry-run", "--json", "--url", f"127.0.0.1:{free_port()}")
    assert json.loads(shown.stdout)["examples"] == reviews(30)


def test_each_labels_score(shared_api, taught, tmp_path):
    memiml(shared_api, "teach", "scored", taught)
    memiml(shared_api, "predict", "scored", "-i", taught, "-o", tmp_path / "out.json", "--scores")
    row = json.loads((tmp_path / "out.json").read_text())[0]
    scores = shared_api.predict("scored", text=row["Review"])[0]["scores"]
    assert {label: row[f"score_{label}"] for label in scores} == pytest.approx(scores, abs=1e-3)
    assert f"{min(scores.values()):.0%}" in memiml(shared_api, "predict", "scored", row["Review"], "--scores").stdout


def test_a_reply_shows_its_confidence_its_cue_and_the_candidates_scores(shared_api, tmp_path):
    shared_api.teach("kim", dialogues())
    asked, candidates = "what do you do ?", ["i work as a welder .", "[red] lamp"]
    (expected,) = shared_api.predict("kim", text=asked, candidates=candidates, evidence=True)
    options = "--evidence", "--candidate", candidates[0], "--candidate", candidates[1]
    for shown in (
        memiml(shared_api, "predict", "kim", asked, "hello", *options),
        memiml(shared_api, "chat", "kim", *options, input=asked),
    ):
        assert f"confidence {expected['confidence']:.0%}" in shown.stderr
        assert ("abstain" in shown.stderr.splitlines()[0]) == expected["abstain"]
        assert next(line["cue"] for line in expected["evidence"] if "cue" in line) in shown.stdout
        for each in expected["candidates"]:
            assert any(each["text"] in line and f"{each['score']:.2f}" in line for line in shown.stdout.splitlines())
    memiml(
        shared_api,
        "predict",
        "kim",
        "-i",
        write_csv(tmp_path / "a.csv", [["text"], [asked]]),
        "-o",
        tmp_path / "b.json",
    )
    (row,), (reply,) = json.loads((tmp_path / "b.json").read_text()), shared_api.predict("kim", text=asked)
    assert row == {"text": asked, "reply": reply["reply"], "abstain": reply["abstain"]} | {
        "confidence": pytest.approx(reply["confidence"], abs=1e-3)
    }


def test_written_cells_are_never_formulas_and_read_back_as_they_were(shared_api, tmp_path):
    shared_api.teach("evil", [{"text": text, "label": f"={n}+1"} for n, text in enumerate(FORMULAS)])
    source = write_csv(
        tmp_path / "in.csv", [("text", "=head", "change"), *((text, "=A1\a", "-5") for text in FORMULAS)]
    )
    for ending in ("csv", "xlsx", "json", "jsonl"):
        memiml(shared_api, "predict", "evil", "-i", source, "-o", tmp_path / f"out.{ending}")
        memiml(shared_api, "teach", f"again-{ending}", tmp_path / f"out.{ending}")
        examples = shared_api.ok("GET", f"/tasks/again-{ending}/support")["examples"]
        assert {(e["text"], e["label"][0]) for e in examples} == {(text.strip(), "=") for text in FORMULAS}
    cells = [cell for row in csv.reader((tmp_path / "out.csv").read_text().splitlines()) for cell in row]
    assert {cell for cell in cells if cell.strip()[0] in "=+-@"} == {"-5"}
    assert "f" not in {cell.data_type for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for cell in row}


def test_a_bad_row_sends_nothing_and_a_failed_prediction_leaves_the_old_output(shared_api, taught, tmp_path):
    bad = write_csv(tmp_path / "bad.csv", [("text", "label"), *(e.values() for e in reviews(1500)), ("last", "")])
    assert "row 1502" in memiml(shared_api, "teach", "untouched", bad, code=1).output
    assert shared_api.get("/tasks/untouched").status_code == 404
    shared_api.teach("single", reviews(1))
    before = bad.read_bytes()
    labelling = "predict", "single", "-i", taught, "-o", bad
    assert "--overwrite" in memiml(shared_api, *labelling, code=1).output
    assert "two labels" in memiml(shared_api, *labelling, "--overwrite", code=1).output
    assert "different files" in memiml(shared_api, "predict", "single", "-i", bad, "-o", bad, code=1).output
    assert (bad.read_bytes(), len(list(tmp_path.iterdir()))) == (before, 2)


def test_an_interrupted_teaching_says_so_and_can_be_run_again(shared_api, taught, monkeypatch):
    monkeypatch.setattr(teach, "_BATCH", 10)
    send = Client.teach

    def fails_third(self, task, examples, **options):
        if (found := self.find(task)) and found.total == 20:
            raise ServiceError("The line went dead.")
        return send(self, task, examples, **options)

    with monkeypatch.context() as patched:
        patched.setattr(Client, "teach", fails_third)
        assert "Interrupted after 20 of 30" in memiml(shared_api, "teach", "resumed", taught, code=1).output
    assert "10 added, 20 replaced, 30 examples" in memiml(shared_api, "teach", "resumed", taught).stdout


def test_a_chat_log_to_suggestions_to_erasure(shared_api, tmp_path):
    said = [(("Kim", "Sam")[m["role"] == "assistant"], m["content"]) for d in dialogues() for m in d["messages"]]
    log = write_csv(tmp_path / "log.csv", [("sender", "message"), *said, ("Sam", "[red]\x1b[2J")])
    memiml(shared_api, "teach", "sam", log, "--me", "sam")
    assert len(set(memiml(shared_api, "predict", "sam", "hello", "-n", 3).stdout.splitlines())) == 3
    expected = shared_api.predict("sam", text="what do you do ?")[0]["reply"]
    assert memiml(shared_api, "chat", "sam", input="what do you do ?\n\nok\n").stdout.startswith(
        f"sam> {expected}\nsam> "
    )
    shown = memiml(shared_api, "tasks", "show", "sam").stdout
    assert ("me: i work as a welder" in shown, "[red]" in shown, "\x1b" in shown) == (True, True, False)
    assert "sam" in memiml(shared_api, "tasks").stdout
    assert "--yes" in memiml(shared_api, "tasks", "erase", "sam", code=1).output
    assert "options after" in memiml(shared_api, "tasks", "--url", "http://[", "erase", "sam", "--yes", code=1).output
    memiml(shared_api, "tasks", "erase", "sam", "--yes")
    assert shared_api.get("/tasks/sam").status_code == 404


def test_an_export_moves_tasks_from_sqlite_to_redis_with_the_same_answers(bundles, redis_server, tmp_path):
    export = tmp_path / "tasks.jsonl"
    with serving(bundle=bundles, data_dir=tmp_path) as old, serving(bundle=bundles, redis_url=redis_server.url) as new:
        old.ok("PUT", "/tasks/pinned", {"kind": "classification", "model": "tiny-dmin", "ttl_seconds": 999})
        old.ok("PUT", "/tasks/empty", {"kind": "dialogue"})
        for task, examples in (
            ("pinned", reviews(8)),
            ("paged", reviews(1100)),
            ("sam", [*dialogues(), {"fact": "é\u2028."}]),
        ):
            old.teach(task, examples)
        memiml(old, "export", "--output", export)
        assert export.stat().st_mode & 0o077 == 0
        for _ in range(2):
            memiml(new, "import", export)
        assert memiml(new, "export").stdout_bytes == export.read_bytes()
        for task in ("pinned", "paged", "sam", "empty"):
            assert new.predict(task, text="the lamp", evidence=True) == old.predict(
                task, text="the lamp", evidence=True
            )
        new.teach("pinned", [{"text": "newer", "label": "negative"}])
        assert "--merge" in memiml(new, "import", export, code=1).output
        for option, total in (("--merge", 9), ("--replace", 8)):
            memiml(new, "import", export, option)
            assert new.ok("GET", "/tasks/pinned")["total"] == total


@pytest.mark.parametrize(
    ("header", "message"), [({"version": 1, "tasks": 2}, "cut short"), ({"version": 4, "tasks": 1}, "Upgrade")]
)
def test_a_cut_or_newer_export_imports_nothing(shared_api, tmp_path, header, message):
    lines = [{"format": "memiml-export"} | header, {"task": "never", "examples": reviews(2)}]
    write(tmp_path / "a.jsonl", map(json.dumps, lines))
    assert message in memiml(shared_api, "import", tmp_path / "a.jsonl", code=1).output
    assert shared_api.get("/tasks/never").status_code == 404


def test_the_client_and_its_commands_do_not_import_torch(shared_api, taught):
    script = (
        "import sys; from memiml_app.cli.main import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script, "teach", "light", taught, "--url", str(shared_api.base_url)], check=True
    )
    assert shared_api.ok("GET", "/tasks/light")["total"] == 30
