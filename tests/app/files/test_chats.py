"""Each app's export of one talk gives the same dialogue."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from support.files import read, refusal, separated, turns, zipped

TALK = [[("u", "What do you do?"), ("a", "I’m a welder 😊")]]
(_, ASKED), (_, ANSWERED) = TALK[0]
WHEN = datetime(2024, 3, 13, 21, 1, tzinfo=UTC)
SECONDS = int(WHEN.timestamp())


def whatsapp(stamp):
    first, second = stamp.format("00"), stamp.format("01")
    return f"{first}Alex added Kim\r\n{first}Alex: {ASKED}\r\n{second}Sam: {ANSWERED}\r\n"


def meta(*messages):
    fields = [
        {"sender_name": name, "timestamp_ms": 1000 * (SECONDS + after), "content": text.encode().decode("latin-1")}
        for name, after, text in messages
    ]
    return {"participants": [], "thread_path": "inbox/alex", "messages": fields}


def telegram(*messages):
    fields = [
        {"id": n, "type": "message", "date": "2024-03-13T21:01:00", "from": name, "text": text, **dict(more)}
        for n, (name, text, *more) in enumerate(messages, start=1)
    ]
    return {"id": 1, "messages": [{"id": 0, "type": "service", "date": "2024-03-13T21:00:00"}, *fields]}


def slack(user, after, text, **more):
    return {"type": "message", "user": user, "ts": f"{SECONDS + after}.000000", "text": text, **more}


def discord(name, text, **more):
    author = {"name": f"{name.lower()}99", "nickname": name}
    return {"type": "Default", "timestamp": "2024-03-13T22:01:00+01:00", "content": text, "author": author, **more}


IPHONE = (
    f"[13/03/2024, 21:00:00] Alex: \u200eNachrichten und Anrufe sind verschlüsselt.\n"
    f"[13/03/2024, 21:00:00] Alex: {ASKED}\n\u200e[13/03/2024, 21:00:30] Sam: \u200eimage omitted\n"
    f"[13/03/2024, 21:01:00] ~\u202fSam: {ANSWERED} \u200e<This message was edited>\n"
)
USERS = [{"id": "U1", "name": "alex"}, {"id": "U2", "name": "s.k", "profile": {"display_name": "Sam"}}]
EXPORTS = {
    "british.txt": whatsapp("13/03/2024, 21:{} - "),
    "american.txt": whatsapp("3/13/24, 9:{}\u202fPM - "),
    "german.txt": whatsapp("13.03.24, 21:{} - "),
    "spanish.txt": whatsapp("13/3/24 9:{} p.\xa0m. - "),
    "swedish.txt": whatsapp("[2024-03-13 21.{}.00] "),
    "korean.txt": whatsapp("2024. 3. 13. 오후 9:{} - "),
    "iphone.txt": IPHONE,
    "whatsapp.zip": zipped({"_chat.txt": IPHONE, "photo.jpg": b"\xff\xd8", "notes.txt": "Milk"}),
    "telegram.json": telegram(("Alex", ASKED), ("Sam", ["I’m a ", {"type": "bold", "text": "welder"}, " 😊"])),
    "telegram-all.json": {
        "chats": {"list": [telegram(("Alex", ASKED), ("Sam", "News", ("forwarded_from", "BBC")), ("Sam", ANSWERED))]}
    },
    "messenger.json": meta(("Sam", 0, ANSWERED), ("Alex", -60, ASKED)),
    "instagram.zip": zipped(
        {
            "inbox/alex/message_1.json": meta(("Sam", 5, "Liked a message"), ("Sam", 0, ANSWERED)),
            "inbox/alex/message_2.json": meta(("Alex", -60, ASKED)),
            "settings.json": {"language": "en"},
        }
    ),
    "slack.zip": zipped(
        {
            "users.json": USERS,
            "general/2024-03-13.json": [
                slack("U2", -90, "<@U2> has joined", subtype="channel_join"),
                slack("U1", -60, ASKED, thread_ts="1"),
                slack("U1", -30, "Lunch?"),
                slack("U2", 0, ANSWERED, thread_ts="1"),
            ],
        }
    ),
    "discord.json": {"messages": [discord("Alex", ASKED), discord("Sam", "", type="Call"), discord("Sam", ANSWERED)]},
    "discord.csv": (
        f"AuthorID,Author,Date,Content\n1,Alex,13-Mar-24 09:00 PM,{ASKED}\n2,Sam,13-Mar-24 09:01 PM,{ANSWERED}"
    ),
    "newest-first.csv": f"Date;Time;From;Text\n13.03.2024;21:01;Sam.;{ANSWERED}\n13.03.2024;21:00;Alex;{ASKED}",
    "epoch.csv": f"ts,user,text\n{SECONDS},Ｓａｍ,{ANSWERED}\n{SECONDS - 9},Alex,{ASKED}",
    "notices.csv": separated(
        [
            ("date", "author", "message"),
            ("2024-03-13 20:00", "Alex", "Show me the kitchen"),
            ("2024-03-13 20:01", "Sam", "<Media omitted>"),
            ("2024-03-13 21:00", "Alex", ASKED),
            ("2024-03-13 21:00", "Sam", "This message was deleted"),
            ("2024-03-13 21:01", "Sam", ANSWERED),
        ]
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_talk_and_its_time(name):
    found = read(name, EXPORTS[name], me="sam")
    assert (turns(found), found.examples[0].time) == (TALK, WHEN)
    assert "Nobody is called 'Kim'" in refusal(name, EXPORTS[name], me="Kim")


@pytest.mark.parametrize(
    ("name", "content", "how"),
    [
        ("a.json", [{"conversations": [{"from": "human", "value": ASKED}, {"from": "gpt", "value": ANSWERED}]}], {}),
        ("a.csv", separated([("Question", "Answer"), (ASKED, ANSWERED), ("Unanswered?", "")]), {}),
        ("a.csv", separated([("Q", "A"), (ASKED, ANSWERED)]), {}),
        ("a.csv", separated([("Customer", "Agent"), (ASKED, ANSWERED)]), {}),
        ("a.csv", separated([("customer", "message", "response"), ("Kim", ASKED, ANSWERED)]), {}),
        ("a.jsonl", {"prompt": ASKED, "completion": ANSWERED}, {}),
        ("a.jsonl", {"instruction": ASKED, "input": "", "output": ANSWERED}, {}),
        ("a.csv", separated([("topic", "question", "answer"), ("work", ASKED, ANSWERED)]), {"kind": "dialogue"}),
        ("a.csv", separated([("Frage", "Antwort"), (ASKED, ANSWERED)]), {"reply_column": "Antwort"}),
    ],
)
def test_sharegpt_and_sheets_of_questions(name, content, how):
    assert turns(read(name, content, **how)) == TALK


def test_an_unknown_voice_is_named_as_the_cause():
    lines = {"messages": [{"role": "Alex", "content": "hi"}, {"role": "Sam", "content": "hello"}]}
    assert "Nobody is called 'Kim'. Say whose voice to learn with --me, one of ['Alex', 'Sam']" in refusal(
        "a.jsonl", lines, me="Kim"
    )


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%y/%m/%d"])
def test_the_whole_log_shows_the_order_of_its_dates_and_a_pause_ends_a_conversation(form):
    chance, day, days = random.Random(0), datetime(2023, 1, 2, 9, tzinfo=UTC), []
    for _ in range(40):
        days.append(day := day + timedelta(days=chance.randint(1, 5)))
    log = "".join(f"{day:{form}}, 09:00 - {name}: line {n}\nmore\n" for n, day in enumerate(days) for name in "AB")
    found = read("a.txt", log, me="B")
    assert [example.time for example in found.examples] == days
    assert turns(found)[0] == [("u", "line 0\nmore"), ("a", "line 0\nmore")]


def test_an_ambiguous_date_is_pointed_out_and_can_be_settled():
    log = whatsapp("01/03/2024, 09:{} - ")
    assert any("--date-order" in note for note in read("a.txt", log, me="Sam").notes)
    assert read("a.txt", log, me="Sam", date_order="mdy").examples[0].time.month == 1


def test_messages_of_one_minute_keep_their_order_in_a_backward_log():
    rows = [(f"2024-03-01 09:0{n // 2}", "AB"[n % 2], n) for n in range(6)]
    (dialogue,) = turns(read("a.csv", separated([("time", "from", "text"), *rows[::-1]]), me="B"))
    assert [text for _, text in dialogue] == list("012345")


def test_an_answer_on_the_next_morning_stays_with_its_question():
    log = f"13/03/2024, 22:00 - Alex: {ASKED}\n14/03/2024, 08:00 - Sam: {ANSWERED}\n"
    assert turns(read("a.txt", log, me="Sam")) == TALK


def test_in_a_group_a_reply_follows_what_it_answered():
    link = "reply_to_message_id"
    group = telegram(("Alex", ASKED), ("Kim", "Lunch?"), ("Sam", ANSWERED, (link, 1)), ("Sam", "Yes", (link, 2)))
    assert turns(read("a.json", group, me="Sam")) == [[*TALK[0], ("u", "Lunch?"), ("a", "Yes")]]


def test_slacks_markup_becomes_what_people_saw():
    day = [slack("U2", 0, "<@U1> see <https://a.example|this> &amp; <#C1|news> <!here>")]
    found = read("a.zip", zipped({"users.json": USERS, "general/2024-03-13.json": day}), me="Sam")
    assert turns(found) == [[("a", "@alex see this (https://a.example) & #news @here")]]


def test_a_chat_log_is_grouped_and_cut_without_losing_a_line_of_the_voice():
    log = "Thread;From;Message\n1;Kim;hi\n2;Lee;yo\n1; sam ;hello\n2;Sam;\n;SAM;hey\n3;Kim;anyone?\n"
    assert turns(read("a.csv", log, me="Sam")) == [[("u", "hi"), ("a", "hello")], [("u", "yo"), ("a", "hey")]]
    long = separated([("speaker", "message"), *((("Kim", "Sam")[n % 2], n) for n in range(5000))])
    dialogues = turns(read("a.csv", long, me="Sam"))
    assert [text for dialogue in dialogues for _, text in dialogue] == list(map(str, range(5000)))
    assert {dialogue[0][0] for dialogue in dialogues} == {"u"}


def test_openais_fine_tuning_format_and_facts():
    messages = [
        {"role": "system", "content": "Be Sam."},
        {"role": "user", "content": [{"type": "text", "text": "hi"}, {"type": "image_url", "image_url": {}}]},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "wrong", "weight": 0},
        {"role": "assistant", "content": "hello", "name": "sam"},
    ]
    lines = [{"messages": messages, "tools": []}, {"id": "pets", "fact": "I keep bees."}]
    dialogue, fact = read("a.jsonl", "\n".join(map(json.dumps, lines))).examples
    assert [(m.role, m.content) for m in dialogue.messages] == [("user", "hi"), ("assistant", "hello")]
    assert (fact.id, fact.fact) == ("pets", "I keep bees.")


@pytest.mark.parametrize(
    ("heading", "cells", "how"),
    [
        ("time", ["12:01 AM", "11:59 PM", "11:58 PM", "11:50 PM", "9:40 PM"], {}),
        ("Message ID", [12, 11, 10, 9, 8], {}),
        ("mood", "aaaaa", {"newest_first": True}),
    ],
)
def test_a_log_with_no_dates_that_runs_backwards_is_turned_round(heading, cells, how):
    rows = [(cell, "Sam" if n % 2 else "Kim", f"line {4 - n}") for n, cell in enumerate(cells)]
    for given, options in ((rows, how), (rows[::-1], {})):
        (dialogue,) = turns(read("a.csv", separated([(heading, "speaker", "text"), *given]), me="Sam", **options))
        assert [text for _, text in dialogue] == [f"line {n}" for n in range(5)]


@pytest.mark.parametrize(
    "stamp", ["13.06.18 21.25.15:", "6/13/18, 9:25:15 PM:", "13.6.2018 klo 21.25.15 -", "[2018/6/13 9:25:15 p. m.]"]
)
def test_older_and_rarer_forms_of_whatsapp(stamp):
    said = ["Kim: Seen this? \u200eimage omitted", "Kim: plan.pdf • \u200e3 pages \u200edocument omitted", "Sam: Yes"]
    found = read("a.txt", "".join(f"{stamp} {line}\n" for line in [*said, "Sam: < attached: 1.jpg >"]), me="Sam")
    assert turns(found) == [[("u", "Seen this?"), ("a", "Yes")]]
    assert found.examples[0].time.isoformat() == "2018-06-13T21:25:15+00:00"


def test_messengers_notices_are_not_the_voice():
    said = ["Sam named the group Trips.", "You set the nickname for Kim to K.", "Sam Lee's poll has multiple updates."]
    said += ["You named it well", "Kim changed the theme, ugh"]
    messages = [{"sender_name": "Sam Lee", "timestamp_ms": 1_700_000_000_000, "content": text} for text in said]
    found = read("a.json", {"participants": [], "messages": messages}, me="Sam Lee")
    assert turns(found) == [[("a", text) for text in said[3:]]]
