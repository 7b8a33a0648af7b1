import pytest

from memiml_core import InvalidInputError, TaskConflictError
from support.tiny_data import dialogues, reviews


@pytest.mark.parametrize(("name", "examples"), [("classifier", reviews(8)), ("generator", dialogues())])
def test_a_loaded_state_answers_as_the_saved_one_does(request, tmp_path, name, examples):
    model = request.getfixturevalue(name)
    model.save_state(state := model.adapt(examples), path := tmp_path / "task.state")
    assert model.predict(model.load_state(path), ["the lamp"], evidence=True) == model.predict(
        state, ["the lamp"], evidence=True
    )
    assert path.stat().st_mode & 0o077 == 0


def test_another_models_state_or_a_damaged_one_is_refused(classifier, generator, tmp_path):
    classifier.save_state(classifier.adapt(reviews(8)), path := tmp_path / "task.state")
    with pytest.raises(TaskConflictError, match="another model"):
        generator.load_state(path)
    whole = path.read_bytes()
    for content, message in (
        (whole[:-1], "damaged"),
        (b"", "not a state"),
        (whole.replace(b" 1 ", b" 2 ", 1), "later"),
    ):
        path.write_bytes(content)
        with pytest.raises(InvalidInputError, match=message):
            classifier.load_state(path)
