"""Lays the segments and words of several utterances on one clock, for subtitles and word times."""

import json
from pathlib import Path
from typing import Any

from . import subtitles


class Timeline:
    """The utterances' texts count as one text, in which each word has its place."""

    def __init__(self) -> None:
        self._segments: list[dict[str, Any]] = []
        self._words: list[dict[str, Any]] = []
        self._characters = 0

    def add(self, details: dict[str, Any], start: float, gap: str = "") -> None:
        """Lays an utterance at `start`. `gap` follows its text, to keep it apart from the next."""

        def moved(span: dict[str, Any]) -> dict[str, Any]:
            return span | {edge: round(start + span[edge], 6) for edge in ("start", "end")}

        for word in details.get("words", []):
            places = {edge: self._characters + word[edge] for edge in ("text_start", "text_end")}
            self._words.append(moved(word) | places)
        segments = list(map(moved, details["segments"]))
        segments[-1]["text"] += gap
        self._segments += segments
        self._characters += sum(len(segment["text"]) for segment in segments)

    def subtitles(self, kind: str, by_words: bool) -> bytes:
        return subtitles.write(self._segments, kind, self._words if by_words else ()).encode()

    def words(self) -> bytes:
        content = {"text": "".join(segment["text"] for segment in self._segments), "words": self._words}
        return json.dumps(content, ensure_ascii=False).encode()


def words_path(audio: Path) -> Path:
    return audio.with_suffix(".words.json")
