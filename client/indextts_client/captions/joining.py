"""Joins the `details` of results that are laid end to end, so that they describe one utterance."""

from collections.abc import Sequence
from typing import Any

from .shown import shown_of

GAP = "\n\n"  # It keeps one utterance's last word out of the next one's first cue.
OF_ONE_CHUNK = ("speaking", "offset")


def joined_details(parts: Sequence[tuple[dict[str, Any], int]], rate: int) -> dict[str, Any]:
    """Takes each result's details and its number of samples. Times and places then count from the first."""
    segments: list[dict[str, Any]] = []
    words: list[dict[str, Any]] = []
    position = typed_length = text_start = 0
    shift, least_offset = 0.0, None
    for details, length in parts:
        # A chunk's times count from the start of its stream, in which it lies at `offset`.
        offset = details.get("offset")
        if offset is None or least_offset is None or offset < least_offset:  # Another utterance begins.
            shift = (position - (offset or 0)) / rate
            if segments:
                last = segments[-1]
                segments[-1] = last | {"text": last["text"] + GAP, "shown": shown_of(last) + GAP}
                text_start = typed_length = typed_length + len(GAP)
        segments += (_moved(segment, shift) for segment in details.get("segments", []))
        words += (
            _moved(word, shift) | {edge: word[edge] + text_start for edge in ("text_start", "text_end")}
            for word in details.get("words", [])
        )
        typed_length += sum(len(segment["text"]) for segment in details.get("segments", []))
        position, least_offset = position + length, None if offset is None else offset + length

    joined = {key: value for key, value in parts[-1][0].items() if key not in OF_ONE_CHUNK}
    joined["warnings"] = [warning for details, _ in parts for warning in details.get("warnings", [])]
    has_words = any("words" in details for details, _ in parts)
    return joined | {"segments": segments} | ({"words": words} if has_words else {})


def _moved(span: dict[str, Any], seconds: float) -> dict[str, Any]:
    return span | {edge: span[edge] + seconds for edge in ("start", "end")}
