"""The entries of an answer's `details`, and the timing of words from the aligner's outputs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self


@dataclass(frozen=True)
class Segment:
    """A piece of the text that was spoken in one go, and its start and end in seconds.

    `text` is as it was typed, `spoken` as the model read it, and `shown` is its visible prose, for subtitles.
    `finish_reason` is `stop`, or `length` if the segment was cut off. `takes` says how many were made of it.
    `voice` is the name of the voice that spoke it, and is empty for a clip or the default voice.
    """

    text: str
    spoken: str
    start: float
    end: float
    finish_reason: str
    takes: int = 1
    shown: str = ""
    voice: str = ""


@dataclass(frozen=True)
class Word:
    """A word as it was typed, its start and end in seconds, and its place in the request's text.

    `confidence`, from 0 to 1, is how sure the aligner is that it was said.
    """

    text: str
    start: float
    end: float
    text_start: int
    text_end: int
    confidence: float


class TypedWord(NamedTuple):
    """Says where a word is in the request's text, and which of its segment's spoken words say it.

    It travels as a JSON array, in this order.
    """

    start: int
    end: int
    first_spoken: int
    last_spoken: int
    # This is false for a name, a number or a reading, which a recogniser may well spell another way.
    is_plain: bool = False
    text: str = ""  # This is its typed spelling, without any markup that its place holds.


@dataclass(frozen=True)
class Transcript:
    """A segment's text as the aligner is to hear it, and its words as they were typed."""

    text: str
    words: list[TypedWord]

    def encode(self) -> str:
        return json.dumps([self.text, self.words])

    @classmethod
    def decode(cls, content: str | bytes) -> Self:
        text, words, *_ = json.loads(content)
        return cls(text, [TypedWord(*word[: len(TypedWord._fields)]) for word in words])

    def timed_words(self, times: Sequence[Sequence[float]], confidence: Sequence[float]) -> list[Word]:
        """Times the typed words, as far as the spoken words have `times`."""
        return [
            Word(
                text=word.text,
                start=round(times[word.first_spoken][0], 3),
                end=round(times[word.last_spoken][1], 3),
                text_start=word.start,
                text_end=word.end,
                confidence=round(fmean(confidence[word.first_spoken : word.last_spoken + 1]), 3),
            )
            for word in self.words
            if word.last_spoken < len(times)
        ]
