"""Gives the text that subtitles and transcripts show, and finds the timed words in it."""

from collections.abc import Iterable, Mapping
from typing import Any

from indextts_protocol.text.markup import ANNOTATION, BREAK, may_hide_words

MAX_GAP = 2000  # Only punctuation and symbols lie between two words.


def shown_of(segment: Mapping[str, Any]) -> str:
    """Returns a segment's visible prose.

    A take that was stored before 0.3.0 has none. If its markup could hide words, it shows what was spoken.
    """
    if "shown" in segment:
        return str(segment["shown"])
    text = ANNOTATION.sub(r"\1", BREAK.sub(" ", segment["text"]))
    return f"{segment['spoken']} " if may_hide_words(text) else text


def placed(words: Iterable[Mapping[str, Any]], shown: str) -> list[dict[str, Any]]:
    """Returns the words with their places in `shown`, in place of those in the typed text."""
    result, end = [], 0
    for word in words:
        start = shown.find(word["text"], end, end + MAX_GAP + len(word["text"]))
        text = word["text"] if start >= 0 else ""
        start = max(start, end)
        end = start + len(text)
        result.append({**word, "text": text, "text_start": start, "text_end": end})
    return result
