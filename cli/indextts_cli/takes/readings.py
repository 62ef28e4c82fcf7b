"""Asks the server how it reads a line, to tell a change that can be heard from one that cannot."""

from dataclasses import replace
from typing import Any

from indextts_client import AsyncClient, InvalidRequest, Speech

from ..bulk.utterances import Utterance
from .fingerprints import Request, digest

LIMIT = "max_text_tokens_per_segment"
READING_LIMIT = 120  # Stored readings are digests of segments of this many tokens, so it must never change.
READING_CONTROLS = ("lang", "text_normalization", LIMIT)


class Reader:
    """Reads lines on a server whose segments may have `most_tokens`."""

    def __init__(self, client: AsyncClient, most_tokens: float) -> None:
        self._client, self._limit = client, int(min(READING_LIMIT, most_tokens))

    async def reading(self, line: Utterance) -> str:
        """Returns a digest of the words that the server reads, which no default of the server changes."""
        controls: dict[str, Any] = line.controls | {LIMIT: line.controls.get(LIMIT) or self._limit}
        reading = await self._client.read(line.text, **controls)
        return digest([segment.spoken for segment in reading.segments])

    async def retyped(self, line: Utterance, before: Request, speech: Speech) -> Speech | None:
        """Returns a take with the line's new spelling, if that is read just as the old one was."""
        earlier: dict[str, Any] = {name: before.controls.get(name) for name in READING_CONTROLS}
        try:
            old = await self._client.read(before.text, glossary=line.controls.get("glossary"), **earlier)
            new = await self._client.read(line.text, **line.controls)
        except InvalidRequest:  # If it is the new text that is refused, speaking it will say so.
            return None
        words = [[segment.spoken for segment in each.segments] for each in (old, new, speech)]
        if not (
            words[0] == words[1] == words[2] and (old.pauses, old.language) == (new.pauses, new.language)
        ):
            return None
        segments = [
            timed | {"text": read.text, "shown": read.shown}
            for timed, read in zip(speech.details["segments"], new.segments, strict=True)
        ]
        details = {name: value for name, value in speech.details.items() if name != "words"}
        return replace(speech, details=details | {"segments": segments})


def may_sound_alike(one: Request, other: Request) -> bool:
    """Tells whether two requests differ only in what the reading shows."""
    rest = [
        {name: value for name, value in each.controls.items() if name not in READING_CONTROLS}
        for each in (one, other)
    ]
    return rest[0] == rest[1] and not one.controls.get("use_emo_text")  # The emotion is from the typed text.
