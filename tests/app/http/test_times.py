"""When a dialogue or a fact was said."""

from datetime import UTC, datetime

CHAT = {"id": "chat", "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}
LEEDS, BRISTOL = {"id": "leeds", "fact": "I live in Leeds."}, {"id": "bristol", "fact": "I live in Bristol."}


def times(api):
    return {e["id"]: datetime.fromisoformat(e["time"]) for e in api.ok("GET", "/tasks/sam/support")["examples"]}


def test_the_default_time_is_the_arrival_in_the_order_posted(api):
    before = datetime.now(UTC)
    api.teach("sam", [LEEDS, BRISTOL])
    assert before < times(api)["leeds"] < times(api)["bristol"] < datetime.now(UTC)


def test_a_fact_posted_again_is_current_and_a_dialogue_is_not(api):
    revision = api.teach("sam", [CHAT, LEEDS, BRISTOL])["revision"]
    first = times(api)
    assert api.teach("sam", [CHAT])["revision"] == revision
    assert api.teach("sam", [LEEDS])["revision"] != revision
    assert times(api)["chat"] == first["chat"]
    assert times(api)["leeds"] > first["bristol"]


def test_a_given_time_is_kept_in_utc(api):
    api.teach("sam", [LEEDS | {"time": "2026-03-01T10:00:00+01:00"}, CHAT | {"time": "2026-03-01"}])
    assert times(api) == {"leeds": datetime(2026, 3, 1, 9, tzinfo=UTC), "chat": datetime(2026, 3, 1, tzinfo=UTC)}
    for time in ("soon", "0001-01-01T00:00:00+05:00"):
        assert api.post("/tasks/sam/support", json={"examples": [LEEDS | {"time": time}]}).status_code == 422
