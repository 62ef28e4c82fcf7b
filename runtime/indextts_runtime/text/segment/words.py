"""Divides spoken text into the words that the aligner times, and finds the typed word that each came from."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from indextts_protocol.speech import Transcript, TypedWord
from indextts_protocol.text.markup import ANNOTATION, ENTITY

from ..languages import UNSPACED
from ..readings import READING
from ..traced import TracedText
from ..writing import SIGNS

LETTER = rf"(?:(?!{UNSPACED.pattern})(?:[^\W_]|[{SIGNS}]))"
WORD = re.compile(rf"(?=\w){UNSPACED.pattern}|(?=[^\W_]){LETTER}+(?:[-'’]{LETTER}+)*")
MAX_PARTS = 20  # A longer expression, such as a formula, stays one word.
JOINERS = "-‐‑'’._/&"  # Words with only these between them were typed as one.


@dataclass(frozen=True)
class SpokenWord:
    """Holds a word of spoken text, where it starts there, and the spaces and marks that follow it."""

    text: str
    start: int
    gap: str


def plain_words(transcript: Transcript) -> list[bool]:
    """Says of each spoken word whether it is a plain one."""
    plain = {word.first_spoken for word in transcript.words if word.is_plain}
    return [index in plain for index in range(len(split_words(transcript.text)))]


def split_words(text: str) -> list[SpokenWord]:
    """Divides spoken text into words. Each Han character and each kana is one."""
    found = list(WORD.finditer(text))
    ends = [match.start() for match in found[1:]] + [len(text)]
    return [
        SpokenWord(match[0], match.start(), text[match.end() : end])
        for match, end in zip(found, ends, strict=False)
    ]


def transcribe(spoken: TracedText, shown: TracedText, typed: str, own_start: int) -> Transcript:
    """Makes a segment's transcript. Its words are found in what it shows, so none can hold hidden text."""

    def as_letters(reading: re.Match[str]) -> str:
        annotation = ANNOTATION.match(typed, spoken.origins[reading.start()])
        return f" {annotation[1] if annotation else ''.join(filter(str.isalpha, reading[0])).lower()} "

    text = spoken.replace(READING, as_letters)
    # From here on, a place is one in the shown text. An expression that had to be cut belongs to the segment
    # in which it starts, so its rest has none.
    first_own = bisect_left(text.origins, own_start)
    text = TracedText(text.text, [bisect_left(shown.origins, origin) for origin in text.origins])
    spoken_words = split_words(text.text)
    groups: list[TypedWord] = []
    for index, word in enumerate(spoken_words):
        start, end = _shown_place(text, word, shown.text)
        if word.start < first_own or start == end:
            continue
        if groups and _is_one_word(shown.text, groups[-1].end, start):
            groups[-1] = groups[-1]._replace(end=max(end, groups[-1].end), last_spoken=index)
        else:
            groups.append(TypedWord(start, end, index, index))

    def finished(word: TypedWord) -> TypedWord:
        said, spelling = spoken_words[word.first_spoken], shown.text[word.start : word.end]
        is_name = said.text.istitle() and text.text[: said.start].rstrip()[-1:].isalnum()
        is_plain = (
            spelling.casefold() == said.text.casefold() and not is_name and not re.search(r"\d", said.text)
        )
        start, last = shown.origins[word.start], shown.origins[word.end - 1]
        end = entity.end() if (entity := ENTITY.match(typed, last)) else last + 1
        return word._replace(start=start, end=end, is_plain=is_plain, text=spelling)

    words = [word for group in groups for word in _apart(group, shown.text, spoken_words)]
    return Transcript(text.text, list(map(finished, words)))


def _apart(group: TypedWord, typed: str, spoken: list[SpokenWord]) -> list[TypedWord]:
    """Frees the words at an expression's ends that are said as typed, as in "12 apples" or "May 5"."""
    parts = split_words(typed[group.start : group.end])
    if not 2 <= len(parts) <= MAX_PARTS or group.first_spoken == group.last_spoken:
        return [group]
    first, last = parts[0], parts[-1]
    if last.text.casefold() == spoken[group.last_spoken].text.casefold():
        start = group.start + last.start
        end = group.start + len(typed[group.start : start].rstrip())
        if not _is_one_word(typed, end, start) and (end < start or UNSPACED.match(last.text)):
            own = TypedWord(start, start + len(last.text), group.last_spoken, group.last_spoken)
            return [*_apart(group._replace(end=end, last_spoken=group.last_spoken - 1), typed, spoken), own]
    is_first_as_typed = first.text.casefold() == spoken[group.first_spoken].text.casefold()
    if is_first_as_typed and first.gap[:1] == " " and not first.start:
        own = TypedWord(group.start, group.start + len(first.text), group.first_spoken, group.first_spoken)
        start = group.end - len(typed[own.end : group.end].lstrip())
        rest = group._replace(start=start, first_spoken=own.first_spoken + 1)
        return [own, *_apart(rest, typed, spoken)]
    return [group]


def _shown_place(text: TracedText, word: SpokenWord, shown: str) -> tuple[int, int]:
    last = word.start + len(word.text) - 1
    start, origin = text.origins[word.start], text.origins[last]
    following = bisect_right(text.origins, origin)
    is_rewritten = text.origins[last - 1 : last] == [origin] or following > last + 1
    end = origin + 1
    if is_rewritten or shown[origin:end].casefold() != text.text[last].casefold():
        # An expression runs up to the next thing that is spoken, within its line.
        end = text.origins[following] if following < len(text.origins) else len(shown)
    spelling = shown[start:end]
    start += len(spelling) - len(spelling.lstrip())
    return start, start + len(spelling.lstrip().partition("\n")[0].rstrip(" *_|"))


def _is_one_word(typed: str, end: int, next_start: int) -> bool:
    if next_start < end:
        return True
    if UNSPACED.match(typed, end - 1) or UNSPACED.match(typed, next_start):
        return False
    gap = [mark for mark in typed[end:next_start] if not unicodedata.category(mark).startswith("M")]
    return len(gap) < 2 and all(mark in JOINERS for mark in gap)
