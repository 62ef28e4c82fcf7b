"""Writes a result's segments as SRT or WebVTT."""

import html
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .errors import InvalidRequest

KINDS = ("srt", "vtt")
PAUSE = re.compile(r"<break\b[^<>]*>", re.IGNORECASE)
READING = re.compile(r"<([^<>|]+)\|[^<>|]+>")


def kind_of(path: Path) -> str:
    kind = path.suffix.lower().lstrip(".")
    if kind not in KINDS:
        raise InvalidRequest(f"the name of a subtitle file must end in .srt or .vtt: {path}")
    return kind


def write(segments: Iterable[Mapping[str, Any]], kind: str) -> str:
    cues: list[str] = []
    for segment in segments:
        # The text becomes one line, as an empty line would end the cue. Markup is for the model alone.
        text = " ".join(READING.sub(r"\1", PAUSE.sub(" ", segment["text"])).split())
        text = html.escape(text, quote=False) if kind == "vtt" else text.replace("-->", "→")
        if text and segment["end"] > segment["start"]:
            times = " --> ".join(timestamp(segment[edge], kind) for edge in ("start", "end"))
            cues.append(f"{len(cues) + 1}\n{times}\n{text}\n\n")
    header = "WEBVTT\n\n" if kind == "vtt" else ""
    return header + "".join(cues)


def timestamp(seconds: float, kind: str = "srt") -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
    return text.replace(".", ",") if kind == "srt" else text
