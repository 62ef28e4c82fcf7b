"""Writes a result's segments or words as SRT or WebVTT."""

import html
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from indextts_protocol.voices import folded_name

from ..errors import InvalidRequest
from .shown import placed, shown_of
from .subtitle_cues import cues_of

KINDS = ("srt", "vtt")
# These begin a tag that is not closed, an entity, or a line break or a hard space as ASS writes them.
SRT_MARKUP = re.compile(r"<(?=[/a-zA-Z])|{(?=\\)|&(?=#?\w{1,32};)|\\(?=[Nnh])")
ROUNDING_SECONDS = 0.001  # Word times are rounded to this.
FULL_WIDTH_OFFSET = 0xFEE0


def kind_of(path: Path) -> str:
    kind = path.suffix.lower().lstrip(".")
    if kind not in KINDS:
        raise InvalidRequest(f"the name of a subtitle file must end in .srt or .vtt: {path}")
    return kind


def write(
    segments: Sequence[Mapping[str, Any]],
    kind: str,
    words: Sequence[Mapping[str, Any]] = (),
    names: bool = False,
) -> str:
    """Returns a subtitle file's content. A segment without `words`, as after a join, is one cue.

    WebVTT always says who speaks. SRT has no field for that, so only with `names` do they join the words.
    """
    starts = sorted(word["start"] for word in words)
    shown, cues = "", []
    for segment in segments:
        first = bisect_left(starts, segment["start"] - ROUNDING_SECONDS)
        if first < len(starts) and starts[first] < segment["end"] - ROUNDING_SECONDS:
            shown += shown_of(segment)
        else:
            shown += "\n\n"
            # An empty line would end the cue.
            cues.append({**segment, "lines": [" ".join(shown_of(segment).split())]})
    cues = sorted([*cues, *cues_of(shown, placed(words, shown))], key=lambda cue: cue["start"])
    heard = sorted(
        (segment["start"], speaker)
        for segment, speaker in zip(segments, speakers_of(segments), strict=True)
        if segment["end"] > segment["start"]
    )
    blocks: list[str] = []
    last_speaker = ""
    for cue in cues:
        lines = [
            html.escape(line, quote=False) if kind == "vtt" else _as_srt_text(line) for line in cue["lines"]
        ]
        if all(lines) and cue["end"] > cue["start"]:
            begun = bisect_left(heard, (cue["start"] + ROUNDING_SECONDS,))
            speaker = heard[begun - 1][1] if begun else ""
            if speaker and kind == "vtt":
                lines[0] = f"<v {html.escape(speaker, quote=False)}>{lines[0]}"
            elif speaker and names and speaker != last_speaker:
                lines[0] = f"{_as_srt_text(speaker)}: {lines[0]}"
            last_speaker = speaker
            times = " --> ".join(timestamp(cue[edge], kind) for edge in ("start", "end"))
            blocks.append("\n".join([str(len(blocks) + 1), times, *lines, "\n"]))
    header = "WEBVTT\n\n" if kind == "vtt" else ""
    return header + "".join(blocks)


def speakers_of(segments: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns each segment's `speaker`, or else its voice. One voice that says it all needs no name."""
    has_several = len({folded_name(each.get("speaker") or each.get("voice", "")) for each in segments}) > 1
    return [
        " ".join((each.get("speaker") or each.get("voice", "") * has_several).split()) for each in segments
    ]


def _as_srt_text(text: str) -> str:
    """Writes what a player would take for markup in full-width characters, as SRT has no escapes."""
    text = text.replace("-->", "→")
    for opening, closing in ("<>", "{}"):
        if closing in text.partition(opening)[2]:
            text = text.replace(opening, _full_width(opening)).replace(closing, _full_width(closing))
    return SRT_MARKUP.sub(lambda found: _full_width(found[0]), text)


def _full_width(character: str) -> str:
    return chr(ord(character) + FULL_WIDTH_OFFSET)


def timestamp(seconds: float, kind: str = "srt") -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
    return text.replace(".", ",") if kind == "srt" else text
