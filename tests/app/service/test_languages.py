"""A task that follows the default model moves to `multilingual` and back, by its present examples alone."""

import json
import shutil
import sqlite3

import pytest

from support.servers import serving

ENGLISH = [{"text": f"the lamp that you have is not for my {thing}", "label": thing[0]} for thing in ("cat", "dog")]
MORE_ENGLISH = [{"unlabelled": f"what do you have that is for {number}"} for number in range(30)]
SPANISH = [
    {"text": "La lámpara llegó rota y nadie responde a mis correos.", "label": "c"},
    {"text": "Estoy muy contenta con la compra, funciona de maravilla.", "label": "d"},
]


@pytest.fixture(scope="module")
def two_models(classifier_bundle, upgraded_bundle, tmp_path_factory):
    folders = []
    for source, fields in ((classifier_bundle, {"language": "en"}), (upgraded_bundle, {"name": "multilingual"})):
        folder = shutil.copytree(source, tmp_path_factory.mktemp("language") / "bundle")
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"model": config["model"] | fields}))
        folders.append(str(folder))
    return tuple(folders)


@pytest.fixture
def api(two_models, tmp_path):
    with serving(bundle=two_models, data_dir=tmp_path) as client:
        yield client


def answer(api, task):
    found = api.ok("POST", f"/tasks/{task}/predict", {"text": "the lamp"})
    assert api.ok("GET", f"/tasks/{task}")["model"] == found["model"]
    return found["model"], found["predictions"]


def test_it_moves_when_its_texts_need_it_and_back_when_they_go(api):
    api.teach("t", ENGLISH)
    english = answer(api, "t")
    (first,) = api.teach("t", SPANISH[:1])["ids"]
    assert answer(api, "t")[0] == english[0] == "tiny-classifier"
    (second,) = api.teach("t", SPANISH[1:])["ids"]
    api.teach("at-once", SPANISH + ENGLISH)
    api.ok("POST", "/tasks/copy/import", content=api.get("/tasks/t/export").content)
    assert answer(api, "t") == answer(api, "at-once") == answer(api, "copy")
    assert (answer(api, "t")[0], api.ok("GET", "/tasks/t")["chosen_model"]) == ("multilingual", None)
    api.ok("POST", "/tasks/t/support", {"examples": [], "remove": [first, second]})
    assert answer(api, "t") == english


def test_a_few_stray_texts_and_a_chosen_model_move_nothing(api):
    api.teach("t", [*ENGLISH, *MORE_ENGLISH])
    taught = api.teach("t", SPANISH)
    assert (answer(api, "t")[0], taught["unreadable"]) == ("tiny-classifier", taught["ids"])
    api.ok("PUT", "/tasks/pinned", {"kind": "classification", "model": "tiny-classifier"})
    assert "'multilingual'" in api.post("/tasks/pinned/support", json={"examples": SPANISH}).json()["detail"]


def test_descriptions_alone_can_move_it(api):
    api.teach("t", [{"label": example["label"], "description": example["text"]} for example in SPANISH])
    assert answer(api, "t")[0] == "multilingual"


def test_a_task_of_release_0_2_is_counted_at_its_next_change(api, tmp_path):
    api.teach("t", SPANISH)
    with sqlite3.connect(tmp_path / "tasks.sqlite3") as db:
        db.execute(
            "UPDATE tasks SET record = json_set(json_remove(record, '$.foreign'), '$.revision', ?)", ["a" * 16 + "-1"]
        )
    db.close()
    assert answer(api, "t")[0] == "tiny-classifier"
    api.teach("t", ENGLISH)
    assert answer(api, "t")[0] == "multilingual"
