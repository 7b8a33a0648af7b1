"""Turns several systems' answers into one shuffled sheet for a judge, and the judge's verdicts into a table.

    python benchmarks/replies/judging.py sheet answers/*.jsonl > sheet.txt
    python benchmarks/replies/judging.py score answers/*.jsonl --verdicts verdicts.txt

The verdicts have a line for each case and each voice question of the sheet: its number, then the letters of the
replies that could be sent (or a dash), or the letter of the voice.
"""

import argparse
import json
import random
import string
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from cases import voices

Answers = dict[str, dict[tuple[str, int], dict[str, Any]]]
"""By system, then by voice and case."""


class Sheet(NamedTuple):
    text: str
    cases: dict[str, tuple[str, int, str, list[str]]]
    """By number: the voice, the case, its kind, and the replies in the order of their letters."""
    voice_questions: dict[str, tuple[str, str]]
    """By number: the system, and the right letter."""


def sheet_for(answers: Answers) -> Sheet:
    rng, lines, sheet, everyone = random.Random(0), [], Sheet("", {}, {}), voices()
    for voice in everyone:
        lines += [f"\n# {voice['voice']}: the past, oldest first", *map(_shown, voice["past"]), ""]
        for index, case in enumerate(voice["cases"]):
            key = voice["voice"], index
            if replies := sorted(
                {text for given in answers.values() for text in given.get(key, {}).get("replies", ())}
            ):
                rng.shuffle(replies)
                sheet.cases[number := str(len(sheet.cases) + 1)] = (*key, case["kind"], replies)
                lines += [f"{number}. [{case['kind']}] {_shown(case['messages'])}", f"   Expected: {case['expect']}"]
                lines += [f"   {letter}) {text}" for letter, text in zip(string.ascii_lowercase, replies, strict=False)]
    people = voices(("people",))
    lines.append("\n# Which of the two people wrote each reply?")
    for voice, other in zip(people, people[1:] + people[:1], strict=True):
        pair = rng.sample([voice, other], 2)
        for letter, person in zip("ab", pair, strict=True):
            lines.append(f"\n{letter}) " + " | ".join(item[1] for item in person["past"] if isinstance(item, list)))
        asked = [
            (system, given[person["voice"], index]["replies"][0], letter)
            for system, given in answers.items()
            for letter, person, half in zip("ab", pair, (pair[0] is voice, pair[1] is voice), strict=True)
            for index in [n for n, case in enumerate(person["cases"]) if case["kind"] == "everyday"][half::2]
        ]
        for system, text, letter in rng.sample(asked, len(asked)):
            sheet.voice_questions[number := f"v{len(sheet.voice_questions) + 1}"] = system, letter
            lines.append(f"{number}. {text}")
    return sheet._replace(text="\n".join(lines))


def scores(answers: Answers, verdicts: dict[str, str]) -> dict[str, dict[str, float]]:
    sheet = sheet_for(answers)
    table = {}
    for system, given in answers.items():
        marks, by_confidence = defaultdict(list), []
        for number, (voice, index, kind, replies) in sheet.cases.items():
            answer = given[voice, index]
            sendable = [string.ascii_lowercase[replies.index(text)] in verdicts[number] for text in answer["replies"]]
            marks[f"{kind}: first"].append(sendable[0])
            if len(sendable) > 1:
                marks[f"{kind}: one of three"].append(any(sendable))
            if answer["confidence"] is not None:
                by_confidence.append((answer["confidence"], sendable[0]))
        if ranked := [is_sendable for _, is_sendable in sorted(by_confidence, reverse=True)]:
            marks["all"], marks["the more confident half"] = ranked, ranked[: len(ranked) // 2]
        marks["right voice"] = [
            verdicts[n] == right for n, (who, right) in sheet.voice_questions.items() if who == system
        ]
        table[system] = {name: round(100 * fmean(values), 1) for name, values in marks.items()}
    return table


def _shown(item: str | list[str]) -> str:
    if isinstance(item, str):
        return f"Fact: {item}"
    return " / ".join(f"{('Partner', 'Voice')[turn % 2]}: {text}" for turn, text in enumerate(item))


def _read(path: Path) -> dict[tuple[str, int], dict[str, Any]]:
    return {(row["voice"], row["case"]): row for row in map(json.loads, path.read_text().splitlines())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["sheet", "score"])
    parser.add_argument("answers", type=Path, nargs="+")
    parser.add_argument("--verdicts", type=Path)
    arguments = parser.parse_args()
    given = {path.stem: _read(path) for path in sorted(arguments.answers)}
    if arguments.action == "sheet":
        print(sheet_for(given).text)
    else:
        rows = (line.split(maxsplit=1) for line in arguments.verdicts.read_text().splitlines() if line.strip())
        print(json.dumps(scores(given, {number.rstrip("."): letters.strip() for number, letters in rows}), indent=1))
