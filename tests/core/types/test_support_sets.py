import pytest

from memiml_core.types.errors import InvalidInputError
from memiml_core.types.examples import EXAMPLE, Declaration, Labelled, Unlabelled
from memiml_core.types.support_sets import kind_of, relabelled, support_set

TAUGHT = {"text": "Love it.", "label": "good"}
TAGGED = {"text": "Charged twice.", "labels": ["billing"]}
DECLARED = {"label": "billing", "description": "Charges and refunds."}
PLAIN = {"unlabelled": "Love it."}


def test_an_example_with_no_aspect_has_the_id_and_form_that_release_0_2_stored():
    (example,) = support_set([TAUGHT])
    assert example.identity == "1ec0cb00fb1216475096af8d"
    assert example.model_dump_json() == '{"id":null,"text":"Love it.","label":"good"}'


def test_one_text_is_taught_under_several_aspects():
    rows = [TAUGHT, TAUGHT | {"aspect": "price"}, TAUGHT | {"aspect": "service", "label": "bad"}]
    assert len({example.identity for example in support_set(rows)}) == 3


@pytest.mark.parametrize("taught", [TAUGHT, TAUGHT | {"id": "a"}, TAUGHT | {"aspect": "price"}])
@pytest.mark.parametrize("plain", [PLAIN, PLAIN | {"id": "a"}])
def test_a_text_with_a_label_is_not_also_unlabelled(taught, plain):
    assert support_set([plain, taught]) == support_set([taught, plain]) == [Labelled(**taught)]


def test_a_label_has_one_declaration_whatever_its_description():
    first, second = Declaration(**DECLARED), Declaration(label="billing", description="")
    assert first.identity == second.identity
    assert first.digest != second.digest
    assert support_set([second, first]) == support_set([first, second]) == [first]
    with pytest.raises(InvalidInputError, match="describe one label differently"):
        support_set([DECLARED, DECLARED | {"description": "Money."}])


def test_a_declarations_default_id_follows_its_label():
    stored = Declaration(id=Declaration(**DECLARED).identity, **DECLARED)
    assert relabelled(stored, {"billing": "money"}).id == Declaration(label="money", description="").identity
    assert relabelled(Declaration(id="mine", **DECLARED), {"billing": "money"}).id == "mine"


@pytest.mark.filterwarnings("error")
def test_a_remembered_digest_is_no_field_and_does_not_outlive_the_content():
    example = Declaration(**DECLARED)
    assert example.digest != relabelled(example, {"billing": "money"}).digest
    assert example == Declaration(**DECLARED) == EXAMPLE.validate_json(EXAMPLE.dump_json(example))
    assert dict(example).keys() == {"id", "label", "description"}


def test_declarations_and_unlabelled_texts_go_with_either_kind_of_labels():
    assert kind_of(support_set([DECLARED, PLAIN])) == "classification"
    assert kind_of(support_set([DECLARED, PLAIN, TAGGED])) == "multilabel"
    assert kind_of([Unlabelled(**PLAIN)], "multilabel") == "multilabel"
    for rows in ([PLAIN, {"fact": "I weld."}], [{"fact": "I weld."}, DECLARED], [PLAIN, TAGGED, TAUGHT]):
        with pytest.raises(InvalidInputError, match="different kinds"):
            support_set(rows)


def test_a_forgotten_text_does_not_declare_a_label():
    with pytest.raises(InvalidInputError, match=r"examples\[0\].text: Field required"):
        support_set([{"label": "billing"}])


def test_a_dialogues_digest_is_the_same_when_it_is_worked_out_in_steps():
    fields = {"messages": [{"role": "user", "content": 'é "a"\n😀'}, {"role": "assistant", "content": "b"}]}
    assert support_set([fields])[0].digest == EXAMPLE.validate_python(fields).digest
