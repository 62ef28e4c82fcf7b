"""Reads a dialogue as people type it into the rows of a batch file, one for each speech."""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from indextts_protocol.direction.emotions import weights_of
from indextts_protocol.text.markup import has_words
from indextts_protocol.text.sentences import ends_sentence

from ..console import note
from ..files.text_files import read_text
from .rows import Problems, Row
from .speakers import Cast, speaker_key

INVISIBLE = re.compile(
    "[\u00ad\u200b\u200e\u200f\u2060\u202a-\u202e]|\x1b\\[[0-9;]*m"
)  # The last is a terminal's colour.
LIST_MARK = re.compile(r"\A(?:[-*+•>–—]\s+|\d{1,4}[.)、]\s*(?!\d))")
NAME = r"(?P<name> [^\W_] [^:：\t()（）\[\]【】［］<>*,，。!?！？\"“”]{0,40}? ) [^\S\t]*+ [*_]*+ [^\S\t]*+"
CUE = r"[(（\[【［] (?P<cue> [^()（）\[\]【】［］]{1,200}+ ) [)）\]】］]"
COLON = r"(?! (?<=\d):\d | :// ) [:：∶﹕]"  # It is not that of a time or an address.
LABELS = [
    re.compile(pattern, re.VERBOSE)
    for pattern in (
        # A spreadsheet's columns come with a tab between them.
        rf"[*_]*+ {NAME} (?: {CUE} )? [*_]*+ [ ]*+ (?: {COLON} | \t ) (?: [*_]++ (?!\w) )?",
        rf"[*_]*+ [\[【［] \s*+ {NAME} (?: {CUE} \s*+ )? [\]】］] (?! \( (?:http|www) ) [*_]*+ \s*+ [:：]?",
    )
]
NAME_ALONE = re.compile(rf"[*_]*+ {NAME} (?: {CUE} )? [*_]*+", re.VERBOSE)
# A name that has been cast is known before a dash too.
BEFORE_A_DASH = re.compile(rf"{NAME} (?: {CUE} \s*+ )? (?: --? [ ] | [–—]++ )", re.VERBOSE)
CUE_IN_TEXT = re.compile(rf"[*_]*+ {CUE} (?!\() [*_]*+", re.VERBOSE)
SCREENPLAY_NOTE = re.compile(r"cont['’]?d\.?|continued|v\.?o\.?|o\.?[sc]\.?", re.IGNORECASE)
LIKE_A_LABEL = re.compile(rf".{{1,80}}? {COLON} | [\[【［]", re.VERBOSE)
LATER_LABEL = re.compile(rf"[.!?。！？] \s*+ {NAME} (?: {CUE} )? {COLON}", re.VERBOSE)
RULE = re.compile(r"[-=*_~—\s]{3,}")
MOST_NAME_WORDS = 4
PROSODY = {
    **dict.fromkeys(["slow", "slowly", "慢", "缓慢"], 'rate="slow"'),
    **dict.fromkeys(["fast", "quickly", "快", "快速"], 'rate="fast"'),
    **dict.fromkeys(["soft", "softly", "quiet", "quietly", "轻声", "小声"], 'volume="soft"'),
    **dict.fromkeys(["loud", "loudly", "大声"], 'volume="loud"'),
}
MOST_LISTED = 10


@dataclass
class Speech:
    """What one speaker says from a line's number on. `cue` says how, as in `Ann (angry):`."""

    number: int
    speaker: str
    cue: str
    indent: int
    lines: list[str] = field(default_factory=list)


def dialogue_rows(path: Path, encoding: str | None, cast: Cast, problems: Problems) -> Iterator[Row]:
    lines = [INVISIBLE.sub("", line) for line in read_text(path, encoding).split("\n")]
    reader = _Reader(cast, lines)
    for speech in reader.speeches:
        place = f"{path}, line {speech.number}"
        text = "\n".join(speech.lines)
        if not has_words(text):
            problems.add(
                place, f"{speech.speaker} says nothing. If the line is not to be spoken, start it with #"
            )
        else:
            speaker = {"speaker": speech.speaker} if speech.speaker else {}
            yield Row(place, {"text": _directed(text, speech.cue)} | speaker, speech.number)
    for remark, numbers in reader.remarks.items():
        more = f" and {len(numbers) - MOST_LISTED} more" * (len(numbers) > MOST_LISTED)
        listed = ", ".join(map(str, numbers[:MOST_LISTED]))
        note(f"{path}, line{'s' * (len(numbers) > 1)} {listed}{more}: {remark}")


class _Reader:
    """Sorts the lines into speeches. Each line that it had to judge is among the `remarks`."""

    def __init__(self, cast: Cast, lines: list[str]) -> None:
        self.speeches: list[Speech] = []
        self.remarks: dict[str, list[int]] = {}
        labels = filter(None, (_label(LIST_MARK.sub("", line.strip())) for line in lines))
        labelled = {speaker_key(label["name"]) for label in labels if label.re is LABELS[0]}
        self._is_cast = cast.__contains__
        self._is_known: Callable[[str], bool] = lambda name: name in cast or speaker_key(name) in labelled
        self._spellings: dict[str, str] = {}
        self._is_open = False  # No blank line has ended the last speech.
        for number, line in enumerate(lines, 1):
            self._take(number, line.strip(), len(line) - len(line.lstrip()))
            if any(self._is_known(label["name"]) for label in LATER_LABEL.finditer(line, 5)):
                self._remark(number, "a name within a line is read aloud; give each speaker a line")

    def _take(self, number: int, line: str, indent: int) -> None:
        last = self.speeches[-1] if self.speeches else None
        if not line or RULE.fullmatch(line):
            self._is_open = bool(last and not last.lines)
        elif line.startswith(("#", "＃", "//")) and not line[1:2].isdigit():
            self._remark(number, "a heading or a comment is not spoken")
        elif label := self._speaker_of(unmarked := LIST_MARK.sub("", line), indent):
            name = " ".join(label["name"].split())
            speech = Speech(
                number, self._spellings.setdefault(speaker_key(name), name), label["cue"] or "", indent
            )
            speech.lines += filter(None, [unmarked[label.end() :].strip()])
            self.speeches.append(speech)
            self._is_open = True
        elif CUE_IN_TEXT.fullmatch(line) and not (
            last and self._is_open and (not last.lines or _is_known_cue(line))
        ):
            self._remark(number, "a stage direction is not spoken")
        elif last and self._is_open:
            is_new_thought = last.lines and indent <= last.indent and ends_sentence(last.lines[-1])
            if last.speaker and (is_new_thought or LIKE_A_LABEL.match(line)):
                self._remark(number, "no speaker is named, so the one before goes on")
            last.lines.append(line)
        else:
            speaker = last.speaker if last else ""
            self._remark(
                number, f"no speaker is named, so {'the one before goes on' if speaker else '--voice speaks'}"
            )
            self.speeches.append(Speech(number, speaker, "", indent, [line]))
            self._is_open = True

    def _speaker_of(self, line: str, indent: int) -> re.Match[str] | None:
        last = self.speeches[-1] if self._is_open else None
        if label := _label(line):
            name = label["name"]
            if self._is_cast(name):
                return label
            if (
                label.re is LABELS[1]
                and not self._is_known(name)
                and (label.end() == len(line) or _is_known_cue(name))
            ):
                return None  # It is a stage direction or a cue.
            is_wrapped = name[0].islower() and last and last.lines and not ends_sentence(last.lines[-1])
            is_prose = len(name.split()) > MOST_NAME_WORDS or is_wrapped or (last and indent > last.indent)
            return None if is_prose or name[0].isdigit() else label
        if (dashed := BEFORE_A_DASH.match(line)) and self._is_cast(dashed["name"]):
            return dashed
        # A screenplay has the name on a line of its own, in capitals.
        if (alone := NAME_ALONE.fullmatch(line)) and not (last and not last.lines):
            name = alone["name"]
            is_like_a_name = name.isupper() and len(name.split()) <= MOST_NAME_WORDS and name[-1].isalnum()
            return alone if self._is_known(name) or (is_like_a_name and not last) else None
        return None

    def _remark(self, number: int, remark: str) -> None:
        self.remarks.setdefault(remark, []).append(number)


def _label(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(line) for pattern in LABELS)), None)


def _words_of(cue: str) -> list[str]:
    words = (each.strip() for each in re.split(r"[,，、;；]| and ", cue.strip("()（）[]【】［］*_ ")))
    return [word for word in words if word and not SCREENPLAY_NOTE.fullmatch(word)]


def _prosody_of(word: str) -> str | None:
    return PROSODY.get(word.casefold().removesuffix("地"))


def _is_known_cue(cue: str) -> bool:
    return all(_prosody_of(word) or weights_of(word) for word in _words_of(cue))


def _directed(text: str, cue: str) -> str:
    """Turns cues into SSML. Any is one before the words, but among them only one that is known."""
    parts, done = [], 0
    for found in CUE_IN_TEXT.finditer(text):
        is_first = not text[done : found.start()].strip()
        if _is_known_cue(found["cue"]) or (is_first and not done and has_words(text[found.end() :])):
            parts.append(_within(text[done : found.start()].strip(), cue))
            cue, done = f"{cue}, {found['cue']}" if is_first else found["cue"], found.end()
    return " ".join(filter(None, [*parts, _within(text[done:].strip(), cue)]))


def _within(text: str, cue: str) -> str:
    if not text:
        return ""
    words = _words_of(cue)
    if prosody := {each.partition("=")[0]: each for each in filter(None, map(_prosody_of, words))}:
        text = f"<prosody {' '.join(prosody.values())}>{text}</prosody>"
    if feelings := [word for word in words if not _prosody_of(word)]:
        attribute = "name" if len(feelings) == 1 and weights_of(feelings[0]) else "description"
        text = f'<emotion {attribute}="{html.escape(", ".join(feelings))}">{text}</emotion>'
    return text
