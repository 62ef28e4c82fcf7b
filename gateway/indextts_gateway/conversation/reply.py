"""Collects one reply's text as it is written, and gives it back in the sentences that the server finds."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from indextts_client import AsyncClient, IndexTTSError
from indextts_client.controls import CONTROLS, MAX_CHARACTERS
from indextts_protocol.markup import has_words

from ..translation import SpeechSettings

MAX_BEFORE, MAX_AFTER = (int(CONTROLS[name].high) for name in ("text_before", "text_after"))
# No sentence ends without such a mark, so the server is not asked about a text that has none.
MARKS = {
    "sentence": re.compile(r"[^\w ,'’-]"),
    "clause": re.compile(r"[^\w '’]"),
}
# What is written after a flush was not known when the text before it was spoken, so it is read apart.
AFTER_FLUSH = "\n\n"


@dataclass(frozen=True)
class SessionSettings:
    """What a `session.config` message comes to. Each reply keeps the one that it came under."""

    speech: SpeechSettings
    granularity: str
    stream_audio: bool
    flush_after_seconds: float  # 0 is never.
    idle_seconds: float


@dataclass(frozen=True)
class Sentence:
    """A text to speak, and the controls that have it read as it is within its reply."""

    text: str
    context: dict[str, str]


class Reply:
    """The text from an utterance's first `input.text` to its `input.done`."""

    def __init__(self, client: AsyncClient, settings: SessionSettings) -> None:
        self.settings = settings
        self.is_written = False
        self._client = client
        self._before = ""  # This is the last of what has been given out.
        self._parts = deque([""])  # A flush ends a part, and the last part is still being written.
        self._changed = asyncio.Event()

    @property
    def characters(self) -> int:
        return sum(map(len, self._parts))

    def add(self, text: str) -> None:
        self._parts[-1] += text
        self._changed.set()

    def flush(self) -> None:
        if self._parts[-1]:
            self._parts.append("")
        self._changed.set()

    def end(self) -> None:
        self.is_written = True
        self.flush()

    async def sentences(self) -> AsyncIterator[Sentence]:
        while len(self._parts) > 1 or not self.is_written:
            self._changed.clear()
            text, is_whole = self._parts[0], len(self._parts) > 1
            ends, is_finished = await self._find_ends(text, is_whole)
            if is_whole and not ends:
                ends.append(len(text))
            for start, end in zip([0, *ends], ends, strict=False):
                if sentence := self._take(text[start:end], text[end : end + MAX_AFTER]):
                    yield sentence
            if is_whole and not self._parts[0]:
                self._parts.popleft()
                self._before += AFTER_FLUSH
            elif not is_whole and not (ends and len(text) > MAX_CHARACTERS):
                await self._wait_for_text(flushes=is_finished)

    def _take(self, text: str, after: str) -> Sentence | None:
        self._parts[0] = self._parts[0][len(text) :]
        words = text.strip()
        start = text.index(words)
        context = {
            "text_before": (self._before + text[:start])[-MAX_BEFORE:],
            "text_after": (text[start + len(words) :] + after)[:MAX_AFTER],
        }
        self._before = (self._before + text)[-MAX_BEFORE:]
        if not has_words(words):
            return None
        return Sentence(words, {name: each for name, each in context.items() if each.strip()})

    async def _find_ends(self, text: str, is_whole: bool) -> tuple[list[int], bool]:
        """Returns where the text can be divided, and whether it all is fit to be spoken after a wait."""
        unit = self.settings.granularity
        waits = self.settings.flush_after_seconds and not is_whole
        if (unit == "none" and not waits) or not MARKS.get(unit, MARKS["sentence"]).search(text):
            return [], False
        controls = self.settings.speech.controls
        try:
            found = await self._client.sentences(
                text[:MAX_CHARACTERS],
                unit="clause" if unit == "clause" else "sentence",
                is_whole=is_whole and len(text) <= MAX_CHARACTERS,
                text_before=self._before[-MAX_BEFORE:],
                lang=controls.get("lang"),
                glossary=controls.get("glossary"),
            )
        except IndexTTSError:
            return [], True  # Speaking the text will fail for the same reason, and the caller is told then.
        return [] if unit == "none" else list(accumulate(map(len, found.texts))), found.rest_looks_finished

    async def _wait_for_text(self, flushes: bool) -> None:
        seconds = self.settings.flush_after_seconds if flushes else 0
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds or None)
        if not self._changed.is_set():
            self.flush()
