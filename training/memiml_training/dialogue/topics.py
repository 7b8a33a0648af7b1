"""Patterns that spot a personal fact in a line, and the questions that it answers. All are model-written."""

import re
from typing import NamedTuple


class Topic(NamedTuple):
    statement: re.Pattern[str]
    """Matches a clause that states such a fact. Its group `x` fills `{x}` in the other fields."""
    hint: str
    """Matches any line that might bear on the topic. Without one, the questions go unanswered."""
    questions: tuple[str, ...]


def _topic(statement: str, hint: str, questions: str) -> Topic:
    return Topic(re.compile(statement), hint, tuple(questions.split(" | ")))


_AM = r"\b(?:i am|i'm)"
_HAVE = r"\b(?:i|we)(?: have| own|'ve got|'ve| got| also have| just got| adopted)"
_COUNT = r"(?:an?|one|two|three|four|five|six|seven|eight|nine|ten|\d+)"
_FOND = r"\bi (?:really |just |also )?(?:like|love|enjoy|adore)"
_JOB = (
    r"(?!(?:member|sucker|lover|believer|loner|mother|father|junior|senior|super|major|poor|vegetarian|christian|"
    r"former|older|younger|beginner|winter|summer|water|beer|color)\b)"
    r"(?:\w{2,}(?:er|ist|ician|arian|tor|ant)|nurse|chef|cook|mechanic|pilot|vet|model|nanny|waitress|actress|"
    r"professor|author|surgeon|cop|clerk|coach|judge|maid|architect|analyst|agent|salesman|mailman|guard)"
)
_PET = (
    r"(?:dog|cat|pupp(?:y|ie)|kitten|pet|bird|parrot|fish|turtle|snake|lizard|"
    r"horse|rabbit|hamster|pig|beagle|poodle|pug)"
)
_FOOD = (
    r"(?:pizza|tacos?|sushi|pasta|steak|burgers?|chicken|ice cream|chocolate|seafood|cheese|salad|spaghetti|"
    r"lasagna|bacon|fries|cake|cookies|curry|\w+ food)"
)
_MUSIC = r"(?:music|rock|rap|jazz|metal|country|hip hop|pop|blues|classical)"
_KIN = r"(?:mom|mother|dad|father|wife|husband|brother|sister|son|daughter|boyfriend|girlfriend|parents|best friend)"

TOPICS = (
    _topic(
        rf"\bi (?:work|am working|am employed) (?:as|at|in|for)\b|\bmy job is (?:as|an?|at|to)\b|"
        rf"{_AM} an? (?:\w+ )?{_JOB}\b|"
        rf"{_AM} (?:currently )?(?:unemployed|retired)|\bi .* for a living|\bi teach\b",
        rf"work|job|living|career|employ|retire|teach|business|student|\ban? (?:\w+ )?{_JOB}\b",
        "what do you do for a living | what do you do for work | what is your job | what do you do | "
        "do you work | what line of work are you in | how do you make your money | what is your occupation | "
        "what kind of work do you do | do you have a job | where do you work | what is your profession",
    ),
    _topic(
        r"\b(?:i|we) (?:currently |now |still )?(?:live|reside) (?:in|on|near|by|at)\b|\b(?:i|we) (?:just |"
        r"recently )?moved to\b",
        r"\bli[vf]|\bfrom\b|\bmov|city|town|here in|country|state",
        "where do you live | which city do you live in | where are you based | where is home for you | "
        "what part of the world are you in | where are you living these days | what town are you in",
    ),
    _topic(
        rf"{_AM} (?:originally )?from\b|\bi (?:grew up|was born|was raised) (?:in|on)\b|\bi come from\b",
        r"\bli[vf]|\bfrom\b|grew|born|raised|town",
        "where are you from | where did you grow up | where do you come from | what is your hometown",
    ),
    _topic(
        rf"{_HAVE} {_COUNT} (?:\w+ )?{_PET}s?\b|\bi (?:do not|don't) have (?:any |a )?pets?\b|\bmy {_PET} is named\b",
        rf"{_PET}|animal",
        "do you have any pets | have you got a pet | any pets | do you have animals at home | "
        "what pets do you have | do you own any animals | what kind of pet do you have",
    ),
    _topic(
        rf"{_HAVE} {_COUNT} (?:\w+ )?(?P<x>dog|cat|brother|sister|kid|son|daughter|horse|car|sibling|tattoo)s?\b",
        r"{x}|child|pup|kitt|pet|family",
        "do you have any {x}s | how many {x}s do you have | have you got any {x}s",
    ),
    _topic(
        rf"{_HAVE} {_COUNT} (?:\w+ )?(?:kids?|child|children|sons?|daughters?|boys|girls|twins)\b|"
        r"\bi (?:do not|don't) have (?:any )?(?:kids|children)|\bi have no (?:kids|children)",
        r"kid|child|\bsons?\b|daughter|bab[yi]|boy|girl|twin|a mo[mt]|a dad|a father",
        "do you have kids | do you have any children | any kids | are you a parent | how many children do you have",
    ),
    _topic(
        rf"{_HAVE} {_COUNT} (?:\w+ )?(?:brothers?|sisters?|siblings?)\b|{_AM} an only child",
        r"brother|sister|sibling|only child|twin|family",
        "do you have any siblings | any brothers or sisters | tell me , how big is your family | are you an only child",
    ),
    _topic(
        rf"{_AM} (?:happily |not |recently |getting )?(?:married|single|divorced|engaged|widowed)\b|"
        rf"\bi(?: have|'ve) been married",
        r"marri|single|divorc|engage|wife|husband|widow|fiance|[yl]friend|spouse",
        "are you married | are you single | do you have a partner | are you seeing anyone",
    ),
    _topic(
        rf"\bmy favorite (?:food|meal|dish) is\b|{_FOND} (?:to eat|eating|{_FOOD})\b",
        rf"food|\beat|meal|dish|cook|{_FOOD}",
        "what is your favorite food | what do you like to eat | what food do you love | "
        "what kind of food do you like | what is your favorite thing to eat",
    ),
    _topic(
        r"\bmy favorite (?P<x>(?!is )\w+(?: \w+)?) (?:is|are) \w",
        r"{x}|favorite",
        "what is your favorite {x} | do you have a favorite {x} | which {x} do you like best | what {x} do you like",
    ),
    _topic(
        rf"{_FOND} (?:to (?!eat|be|have|know|hear|meet|try|do|think|talk|chat)\w+|(?!any|every|some|no|be|eat|"
        rf"hav|liv|talk|chat|spr)\w+ing\b)|"
        r"\bmy hobb(?:y is|ies are)\b|\bi .* (?:in my (?:spare|free) time|for fun)",
        r"like|love|enjoy|hobb|\bfun\b|time|play",
        "what do you do for fun | what are your hobbies | do you have any hobbies | what do you like to do | "
        "how do you spend your free time | what do you do on the weekend | what are you into",
    ),
    _topic(
        rf"\bi (?:\w+ )?listen to \w|{_FOND} (?:\w+ )?{_MUSIC}\b|\bmy favorite (?:band|singer|music) is",
        rf"listen|band|sing|song|{_MUSIC}",
        "what music do you like | what do you listen to | what kind of music are you into",
    ),
    _topic(
        r"\bi (?:can )?play (?:the )?(?:piano|guitar|violin|drums|flute|bass|cello|trumpet|saxophone)",
        r"piano|guitar|violin|drum|flute|bass|cello|trumpet|sax|instrument|band",
        "do you play an instrument | what instrument do you play | can you play any instruments",
    ),
    _topic(
        r"\bi (?:like to |love to )?play (?:basketball|soccer|football|tennis|baseball|golf|hockey|volleyball)",
        r"ball|soccer|tennis|golf|hockey|sport|team|swim|run",
        "do you play any sports | what sport do you play | are you into sports",
    ),
    _topic(
        rf"\bi drive (?:an? |my )|{_HAVE} an? (?:\w+ )?(?:car|truck|jeep|van|motorcycle)\b",
        r"driv|\bcars?\b|truck|jeep|\bvan\b|cycle",
        "what do you drive | what kind of car do you have | do you have a car",
    ),
    _topic(
        rf"{_AM} (?:only |almost )?(?:\d\d|\w+ years old)\b(?! (?:feet|pounds|weeks))|\bi (?:just )?turned \d\d",
        r"\d\d|\bold|\bage\b|young|teen",
        "how old are you | what is your age | what age are you",
    ),
    _topic(
        r"\bmy name is \w|\bcall me \w+$",
        r"name|call me",
        "what is your name | what should i call you | who am i talking to",
    ),
    _topic(
        rf"\bmy (?P<x>{_PET}|{_KIN})(?:'s name is| is named| is called) \w|\b(?:a|my) (?P<y>{_PET}) (?:named|"
        rf"called) \w",
        r"name|called",
        "what is your {x}'s name | what is your {x} called",
    ),
    _topic(
        rf"\bmy (?P<x>{_KIN}) (?:is an? (?:\w+ )?{_JOB}\b|works (?:as|at|in|for)\b)",
        r"{x}|parent|\b(?:he|she)\b",
        "what does your {x} do | what does your {x} do for a living | where does your {x} work",
    ),
    _topic(
        rf"{_AM} (?:currently )?(?:studying|majoring in|going to school for|in school for)\b|\bi (?:study|"
        rf"studied|majored in)\b",
        r"stud|major|school|college|degree|universit",
        "what do you study | what is your major | what did you go to school for",
    ),
    _topic(
        rf"{_AM} (?:very )?allergic to\b",
        r"allerg",
        "do you have any allergies | are you allergic to anything",
    ),
    _topic(
        rf"{_AM} (?:very |really )?(?:afraid|scared|terrified) of\b|\bi have a fear of\b",
        r"afraid|scare|terrif|fear|phobia",
        "what are you afraid of | does anything scare you | what is your biggest fear",
    ),
    _topic(
        r"\bi (?:can )?speak \w",
        r"speak|language|fluent",
        "what languages do you speak | do you speak another language",
    ),
    _topic(
        r"\bi (?:want|hope|plan|would like|dream) (?:to|of) (?:be|become|being|becoming|open|own)\b|\bmy dream is\b",
        r"want|hope|plan|dream|wish|goal|day",
        "what is your dream | what do you want to be one day | what are your goals | any plans for the future",
    ),
    _topic(
        r"\bi (?:\w+ )?drink (?!it|a lot|too)\w|\bmy favorite drink is",
        r"drink|coffee|\btea\b|wine|beer|soda",
        "what do you like to drink | what is your drink of choice",
    ),
    _topic(
        r"\bi have \w+ (?P<x>hair|eyes)\b|\bmy (?P<y>hair|eyes) (?:is|are) \w",
        r"{x}|blond|brunette|redhead",
        "what color {x} do you have | what about your {x} , what color",
    ),
    _topic(
        rf"{_AM} (?:a )?(?:vegan|vegetarian)\b|\bi (?:do not|don't|never) eat\b",
        r"veg|\beat|meat|diet",
        "is there anything you do not eat | do you follow a diet | do you eat everything",
    ),
    _topic(
        r"\bi (?:really )?(?:hate|dislike|cannot stand|can't stand) (?!it|that|them|to hear|when)\w",
        r"hate|dislike|stand|not like|n't like",
        "what do you hate | is there anything you can not stand | what do you dislike",
    ),
)
