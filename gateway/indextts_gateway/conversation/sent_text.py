"""Says how much of an interrupted sentence its sent audio holds."""

import re
from typing import Any

from indextts_client.captions.shown import placed

from ..utterance import Utterance

# Speech has about so many bytes of text a second: 15 letters, or 5 Chinese characters.
BYTES_PER_SECOND = 15
WORD = re.compile(r"[\u3040-\u9fff][^\w\s]*|[^\s\u3040-\u9fff]+")


def known_length(
    text: str, utterance: Utterance, words: list[dict[str, Any]], seconds: float
) -> tuple[int, float]:
    """Returns the characters that ended segments and timed words account for, and when they end."""
    segments = [each for each in utterance.segments if each["end"] <= seconds]
    by_segments = (
        sum(len(each["shown"]) for each in segments),
        max((each["end"] for each in segments), default=0),
    )
    by_words = [(word["text_end"], word["end"]) for word in placed(words, text) if word["end"] <= seconds]
    return max([by_segments, *by_words])


def estimated_length(text: str, utterance: Utterance, seconds: float) -> tuple[int, bool]:
    """Returns the characters that `seconds` of audio hold, and whether that is an estimate."""
    known, since = known_length(text, utterance, utterance.words, seconds)
    ended = sum(each["end"] <= seconds for each in utterance.segments)
    segment = next(iter(utterance.segments[ended:] or utterance.begun[ended:]), None)
    if not segment or segment["start"] >= seconds or any(word["end"] > seconds for word in utterance.words):
        return known, False
    since = max(since, segment["start"])
    end = sum(len(each["shown"]) for each in utterance.segments[:ended]) + len(segment["shown"])
    pace = BYTES_PER_SECOND * utterance.tempo / utterance.controls["duration_factor"]
    if "end" in segment:
        pace = len(text[known:end].encode()) / max(segment["end"] - since, 1e-3)
    room, length = (seconds - since) * pace, known
    for word in WORD.finditer(text, known, end):
        room -= len(text[length : word.end()].encode())
        if room < 0:
            break
        length = word.end()
    return length, True
