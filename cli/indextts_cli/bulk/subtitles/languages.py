"""Notices subtitles that say everything in two languages, and keeps one of them."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from indextts_protocol.voices import language_code

from ...errors import CommandError
from .cue import Cue
from .sentences import NOTE

LATIN = "latin"
LINES_OF_A_CUE = 2
# The keys are the first words of Unicode's names of letters. A line with Han and kana is Japanese.
LANGUAGE_OF_SCRIPT = {"hiragana": "ja", "katakana": "ja", "hangul": "ko", "cjk": "zh", "arabic": "ar"}
# These tell apart the languages that share the Latin script. Each word is common in only one of them.
COMMON_WORDS = {
    "en": "the and is are you to of it that this what we i my your not have be with for please at he she",
    "es": "el los las y una del por para con qué está estás pero muy yo usted sí hay eso esto gracias al ¿ ¡",
    "fr": "les et est une je vous nous pas dans ce qui du au avec pour sur mais elle oui merci suis à",
    "de": "der das und ist ich nicht sie wir ein eine mit zu auf für bitte danke nein sind wie den",
}
LANGUAGE_OF_WORD = {word: language for language, words in COMMON_WORDS.items() for word in words.split()}


@dataclass
class Line:
    """A line of a cue. Its `language` is a guess, and is empty if the line has no letters."""

    cue: Cue
    text: str
    language: str
    is_sure: bool


def keep_one_language(cues: list[Cue], wanted: str | None, path: Path) -> None:
    """Does nothing to a file whose languages only take turns, as its speakers may."""
    moments = _moments([cue for cue in cues if cue.lines])
    orders = list(map(_languages_of, moments))
    mixed = Counter(order for order in orders if len(order) > 1)
    order, count = mixed.most_common(1)[0] if mixed else ((), 0)
    count += mixed[order[::-1]]
    if 3 * count <= len(moments) or (count == 1 and not _is_enough_alone(moments, order)):
        return
    if (chosen := language_code(wanted or "").lower()) not in order:
        samples = {line.language: line.text for line in reversed(moments[orders.index(order)])}
        choices = " or ".join(f"--lang {language} ({samples[language]!r})" for language in order)
        raise CommandError(
            f"{path} shows {len(order)} languages at once. Choose one with {choices}, "
            "or give dub --all-languages"
        )
    for lines in moments:
        kept = _lines_in(chosen, lines, order)
        for line in lines:
            line.cue.lines = []
        for line in kept:
            line.cue.lines.append(line.text)
        for line in lines:
            if not line.cue.lines:
                line.cue.leave_out("is in another language")


def _languages_of(lines: list[Line]) -> tuple[str, ...]:
    """Notes do not count, as Japanese names a speaker in brackets, in Han alone."""
    telling = (line for line in lines if line.language and not NOTE.fullmatch(line.text))
    return tuple(dict.fromkeys(line.language for line in telling))


def _is_enough_alone(moments: list[list[Line]], order: tuple[str, ...]) -> bool:
    """Tells whether one mixed moment shows a file to be bilingual. Guesses within one script do not."""
    if len(moments) > 1 or len(order) > 2 or len(moments[0]) > 2 * LINES_OF_A_CUE:
        return False
    has_one_script = set(order) == {"zh", "ja"} or set(order) <= set(COMMON_WORDS)
    return not has_one_script or len({(line.cue.style, line.cue.language) for line in moments[0]}) > 1


def _moments(cues: list[Cue]) -> list[list[Line]]:
    """Groups the lines of the cues that are on the screen together, in the order of the file."""
    groups: list[list[tuple[int, Cue]]] = []
    for position, cue in sorted(enumerate(cues), key=lambda numbered: numbered[1].start):
        if not groups or not _coincide(groups[-1][0][1], cue):
            groups.append([])
        groups[-1].append((position, cue))
    are_tags_telling = len({cue.language for cue in cues}) > 1  # One tag for all is often just a default.
    moments = [
        [_line(cue, text, are_tags_telling) for _, cue in sorted(group) for text in cue.lines]
        for group in groups
    ]
    lines = [line for moment in moments for line in moment]
    latin = Counter(line.language for line in lines if line.language in COMMON_WORDS)
    for line in lines:
        if line.language == LATIN:
            line.language = max(COMMON_WORDS, key=latin.__getitem__)
    return moments


def _coincide(first: Cue, second: Cue) -> bool:
    shared = min(first.end, second.end) - second.start
    return 2 * shared > max(first.end - first.start, second.end - second.start)


def _line(cue: Cue, text: str, trust_tag: bool) -> Line:
    if trust_tag and cue.language:
        return Line(cue, text, cue.language.lower().partition("-")[0], is_sure=True)
    letters = filter(str.isalpha, unicodedata.normalize("NFKC", text))
    scripts = Counter(unicodedata.name(letter, "").split(" ")[0].lower() for letter in letters)
    latin = scripts.pop(LATIN, 0)
    words = re.findall(r"[a-zà-ÿ]+|[¿¡]", text.lower())
    found = Counter(LANGUAGE_OF_WORD[word] for word in words if word in LANGUAGE_OF_WORD)
    # Every other script borrows Latin names, so Latin letters count for little unless they make a sentence.
    if scripts.total() * (1 if found.total() > 1 else 10) > latin:
        script = next(filter(scripts.get, LANGUAGE_OF_SCRIPT), scripts.most_common(1)[0][0])
        return Line(cue, text, LANGUAGE_OF_SCRIPT.get(script, script), is_sure=script != "cjk")
    if found:
        language, count = found.most_common(1)[0]
        return Line(cue, text, language, is_sure=count > 1)  # One such word may be a part of a name.
    return Line(cue, text, LATIN if latin else "", is_sure=False)


def _lines_in(chosen: str, lines: list[Line], order: tuple[str, ...]) -> list[Line]:
    """A line that could be in several of the file's languages is in the one that usually has its place."""
    if len(lines) > 1 and all(line.text == lines[0].text for line in lines):  # A name, or "OK"
        return lines[:1]
    possible = [_possible_languages(line, order) for line in lines]
    kept = []
    for index, (line, languages) in enumerate(zip(lines, possible, strict=True)):
        usual = order[index * len(order) // len(lines)] if len(lines) > 1 else chosen
        if chosen in languages and (usual == chosen or usual not in languages):
            kept.append(line)
    return kept


def _possible_languages(line: Line, order: tuple[str, ...]) -> set[str]:
    if line.language == "zh" and not line.is_sure:
        alike = {"zh", "ja"}
    elif line.language in COMMON_WORDS and not (line.is_sure and line.language in order):
        alike = set(COMMON_WORDS)
    else:
        alike = {line.language}
    return alike & set(order) or set(order)
