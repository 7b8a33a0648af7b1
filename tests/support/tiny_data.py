"""Small invented data sets in the original formats of the real ones."""

import json
import random
from itertools import pairwise

GOOD = ["great", "lovely", "perfect", "excellent", "superb"]
BAD = ["awful", "broken", "terrible", "useless", "poor"]
THINGS = ["kettle", "novel", "lamp", "phone", "chair", "film", "shirt", "radio"]
JOBS = ["welder", "baker", "nurse", "pilot", "farmer", "singer", "teacher", "driver"]
PETS = ["dog", "cat", "parrot", "horse"]
TOWNS = ["leeds", "oslo", "cairo", "lima", "perth", "quito", "delhi", "turin"]
NAMES = ["Zed", "Quin", "Xavi", "Jo", "Kip"]
TOPICS = [*THINGS, *JOBS, *TOWNS, *PETS, *GOOD, *BAD, "rain", "snow", "wind"]


def review(rng, positive):
    words = GOOD if positive else BAD
    return f"the {rng.choice(THINGS)} from {rng.choice(TOWNS)} is {rng.choice(words)} and {rng.choice(words)} ."


def reviews(count, seed=0, labels=("positive", "negative")):
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        rows.setdefault(review(rng, len(rows) % 2 == 0), labels[len(rows) % 2])
    return [{"text": text, "label": label} for text, label in rows.items()]


def turns(rng, job, pet, town):
    pairs = [
        ("what do you do ?", f"i work as a {job} ."),
        ("do you have any pets ?", f"i have a {pet} ."),
        ("where do you live ?", f"i live in {town} ."),
        (f"i like my {rng.choice(THINGS)} .", f"that is {rng.choice(GOOD)} !"),
    ]
    return rng.sample(pairs, 3)


def dialogue(*texts):
    return {"messages": [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]}


def dialogues(job="welder", pet="dog", town="leeds", count=3):
    rng = random.Random(job)
    return [
        {
            "messages": [
                {"role": role, "content": text}
                for pair in turns(rng, job, pet, town)
                for role, text in zip(("user", "assistant"), pair, strict=True)
            ]
        }
        for _ in range(count)
    ]


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_voices(folder):
    rng, lines, judged = random.Random(0), [], []
    for number in range(30):
        job, pet, town = rng.choice(JOBS), rng.choice(PETS), rng.choice(TOWNS)
        lines += [f"== voice {number}", "-", f"A: i am {{name:{rng.choice(NAMES)}}}"]
        lines += [f"B: that is great , {{name:{rng.choice(NAMES)}}} !"]
        for mark in "--?":
            for asked, answer in turns(rng, job, pet, town):
                lines += [f"{mark} {asked.split()[-2]}", f"A: {asked}", f"B: {answer}"]
        judged.append({"voice": f"voice {number}", "conversation": 2, "replies": {answer: 2, "rain the in": 0}})
    write(folder / "voices.txt", lines)
    write(folder / "judged.jsonl", map(json.dumps, judged[:10]))


def write_reported_chats(folder):
    rng = random.Random(0)
    for number in (1, 5):
        chat = {"name": {"speaker_1": "Ann", "speaker_2": "Bo"}}
        for session in (1, 2, 3):
            texts = [text for pair in turns(rng, "pilot", "cat", "lima") for text in pair]
            said = [{"speaker": ("Ann", "Bo")[n % 2], "clean_text": text} for n, text in enumerate(texts)]
            chat[f"session_{session}"] = said * (1 + 100 * (session == 1))
        write(folder / f"realtalk/Chat_{number}_Ann_Bo.json", [json.dumps(chat | {"session_4": said[:5]})])
    for split in ("dev", "test"):
        chats = [
            {
                "dialogHeader": {"company": company},
                "dialogContent": [{"client": "user", "message": f"my {thing} is broken"}],
                "agentURL": {"url_utterance": f"{town} is the useless {thing} from snow"},
            }
            for company, town in (("Google", "oslo"), ("AdobeCare", "lima"), ("Delta", "perth"))
            for thing in THINGS[:3]
        ]
        write(folder / f"customer_care/{split}.json", [json.dumps(chats)])


def write_aspects(folder):
    rng = random.Random(0)
    for kind, tag, field in (("ACSA", "aspectCategory", "category"), ("ATSA", "aspectTerm", "term")):
        for split in ("train", "val", "test"):
            sentences = [
                f"<sentence><text>the {a} is {rng.choice(GOOD)} , and the {b} is {rng.choice(BAD)}</text>"
                f'<{tag} {field}="{a}" polarity="positive"/><{tag} {field}="{b}" polarity="negative"/></sentence>'
                for a, b in (rng.sample(THINGS, 2) for _ in range(12))
            ]
            write(folder / f"MAMS-{kind}/raw/{split}.xml", ["<sentences>", *sentences, "</sentences>"])


def write_unseen_sets(folder):
    """Each is labelled by a word that its texts repeat."""
    rng = random.Random(0)

    def rows(*labels):
        return [(f"{TOWNS[n]} in {TOWNS[n]} {rng.randrange(999)}", x) for _ in range(14) for n, x in enumerate(labels)]

    for part in ("train", "dev", "test"):
        write(folder / f"sst5/stsa.fine.{part}", [f"{x} {text}" for text, x in rows(*"01234")])
        write(folder / f"meld/{part}_sent_emo.csv", ["Utterance,Emotion", *map(",".join, rows("joy", "fear"))])
    for name in ("train_5500.label", "TREC_10.en.label"):
        write(folder / "trec" / name, [f"{x}:other {text}" for _ in range(40) for text, x in rows("LOC", "NUM")])
    write(folder / "ag_news/classes.txt", ["World", "Sports", "Business"])
    write(folder / "ag_news/test.csv", [f'"{x}","{text}","rain"' for text, x in rows(1, 2, 3)])
    for part in ("train", "test"):
        texts, labels = zip(*rows(0, 1, 2), strict=True)
        write(folder / f"umsab/english/{part}_text.txt", texts)
        write(folder / f"umsab/english/{part}_labels.txt", map(str, labels))
    for fold in range(20):
        tagged = [{"text": f"the {a} and {b} {fold}", "intents": [a, b]} for a, b in pairwise(PETS)]
        write(folder / f"nlupp/banking/fold{fold}.json", [json.dumps(tagged)])


def write_all(folder):
    write_aspects(folder / "mams")
    write_unseen_sets(folder)
    write_reported_chats(folder)
    write_voices(folder / "voices")
    rng = random.Random(0)
    domains = ["toys", "tools", "video", "books"]
    write(folder / "arsc/workspace.filtered.list", domains)
    write(folder / "arsc/workspace.target.list", ["books"])
    for domain in domains:
        for threshold in ("t2", "t4", "t5"):
            for part, count in (("train", 10 if domain == "books" else 30), ("dev", 12), ("test", 20)):
                rows = [f"{review(rng, i % 2 == 0)}\t{-1 if i % 2 else 1}" for i in range(count)]
                write(folder / f"arsc/{domain}.{threshold}.{part}", rows)

    def about(topic):
        return f"{topic} {rng.choice(['is', 'and', 'from', 'in'])} {topic} {rng.choice(TOPICS)} {rng.randrange(100)}"

    for name, topics in (("CLINC150", TOPICS[:12]), ("BANKING77", TOPICS[12:24])):
        for part, count in (("train", 12), ("train_5", 5), ("train_10", 10), ("valid", 12), ("test", 12)):
            write(folder / f"intents/{name}/{part}/seq.in", [about(topic) for topic in topics for _ in range(count)])
            write(folder / f"intents/{name}/{part}/label", [topic for topic in topics for _ in range(count)])
    headlines = [json.dumps({"raw": about(TOPICS[label]), "label": label}) for label in range(41) for _ in range(14)]
    write(folder / "huffpost/huffpost.json", headlines)

    for split, speakers in (("train", 24), ("valid", 6)):
        lines = []
        for speaker in range(speakers):
            job, pet, town = JOBS[speaker % 8], PETS[speaker % 3], TOWNS[(speaker // 8 + speaker) % 8]
            facts = [f"i work as a {job}.", f"i am {20 + speaker}.", f"i have {speaker} {pet}s."]
            for _ in range(3):
                episode = [f"your persona: {fact}" for fact in facts] + [
                    "\t".join(t) for t in turns(rng, job, pet, town)
                ]
                lines += [f"{number} {line}" for number, line in enumerate(episode, start=1)]
        write(folder / f"personachat/{split}_self_original_no_cands.txt", lines)

    for split in ("train", "valid"):
        jobs = [(rng.choice(JOBS), rng.choice(JOBS[:2])) for _ in range(60)]
        pairs = [f"i work as a {a} .</s>i am a {b} .</s>{'positive' if a == b else 'negative'}" for a, b in jobs]
        write(folder / f"dialogue_nli/nli-{split}.txt", [*pairs, "i have a dog .</s>i am 20 .</s>neutral"])
