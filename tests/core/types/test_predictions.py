from memiml_core.types.predictions import MAX_EVIDENCE_LENGTH, Evidence


def test_evidence_quotes_only_the_start_of_a_long_text_and_says_so():
    whole = "a" * MAX_EVIDENCE_LENGTH
    assert Evidence(id="e", text=whole, distance=0).model_dump() == {"id": "e", "text": whole, "distance": 0}
    for fields in ({"text": whole + "b"}, {"text": whole, "cue": whole + "b"}):
        cut = Evidence(id="e", distance=0, **fields)
        assert (cut.text, cut.cue or whole, cut.truncated) == (whole, whole, True)
        assert Evidence.model_validate_json(cut.model_dump_json()) == cut
