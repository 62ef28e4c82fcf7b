"""Lays the segments and words of several utterances on one clock, for subtitles and word times."""

import json
from pathlib import Path
from typing import Any

from . import subtitles
from .shown import placed, shown_of


class Timeline:
    """The utterances' shown texts count as one text, in which each word has its place."""

    def __init__(self) -> None:
        self._segments: list[dict[str, Any]] = []
        self._words: list[dict[str, Any]] = []

    def add(self, details: dict[str, Any], start: float, gap: str = "") -> None:
        """Lays an utterance at `start`. `gap` follows its text, to keep it apart from the next."""

        def moved(span: dict[str, Any]) -> dict[str, Any]:
            return span | {edge: round(start + span[edge], 6) for edge in ("start", "end")}

        self._words += map(moved, details.get("words", []))
        self._segments += (moved(segment) | {"shown": shown_of(segment)} for segment in details["segments"])
        last = self._segments[-1]
        last["shown"] = last["shown"].rstrip() + (gap or last["text"][len(last["text"].rstrip()) :])

    def subtitles(self, kind: str, by_words: bool, names: bool = False) -> bytes:
        return subtitles.write(self._segments, kind, self._words if by_words else (), names).encode()

    def words(self) -> bytes:
        text = "".join(map(shown_of, self._segments))
        return json.dumps({"text": text, "words": placed(self._words, text)}, ensure_ascii=False).encode()


def words_path(audio: Path) -> Path:
    return audio.with_suffix(".words.json")
