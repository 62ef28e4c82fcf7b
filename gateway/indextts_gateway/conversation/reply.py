"""Collects one reply's text as it is written, and gives it back in the sentences that the server finds."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from indextts_client import AsyncClient, IndexTTSError, Sentences
from indextts_client.controls import CONTROLS
from indextts_protocol.direction.ssml import without_direction
from indextts_protocol.text.markup import has_words, may_hide_words
from indextts_protocol.text.silent import before_open_element, without_silent

from ..translation import SpeechSettings
from . import hidden_text
from .speakers import Speakers

MAX_BEFORE, MAX_AFTER = (int(CONTROLS[name].high) for name in ("text_before", "text_after"))
# No sentence ends without such a mark, so the server is not asked about a text that has none.
MARKS = {
    **dict.fromkeys(["sentence", "none"], re.compile(r"[^\w ,'’-]")),
    "clause": re.compile(r"[^\w '’]"),
}
# What is written after a flush was not known when the text before it was spoken, so it is read apart.
AFTER_FLUSH = "\n\n"
ReplyId = str | int | None


@dataclass(frozen=True)
class SessionSettings:
    """What a `session.config` message comes to. Each reply keeps the one that it came under."""

    speech: SpeechSettings
    granularity: Literal["none", "sentence", "clause"]
    stream_audio: bool
    flush_after_seconds: float  # 0 is never.
    idle_seconds: float


@dataclass(frozen=True)
class Sentence:
    """A text to speak, its visible prose, and the controls that have it read as it is within its reply."""

    text: str
    shown: str
    context: dict[str, str]


class Reply:
    """The text from an utterance's first `input.text` to its `input.done`."""

    def __init__(self, client: AsyncClient, settings: SessionSettings, reply_id: ReplyId = None) -> None:
        self.settings, self.reply_id = settings, reply_id
        self.is_written = self.is_cancelled = False
        self._client = client
        self._has_markup = settings.speech.controls.get("text_normalization") is not False
        self._before = ""  # This is the last of what has been given out, as it is shown.
        self._parts = deque([""])  # A flush ends a part, and the last part is still being written.
        self._unshortened = 0  # The last part has grown by this much since its hidden text was dropped.
        self._changed = asyncio.Event()
        self._speakers = Speakers(settings.speech.controls)

    @property
    def characters(self) -> int:
        return sum(map(len, self._parts))

    def add(self, text: str, room: int) -> bool:
        """Adds the text, unless what is kept of it needs more than `room`."""
        part = self._parts[-1] + text
        self._unshortened += len(text)
        if self._has_markup and self._unshortened > min(room, hidden_text.LONG):
            part, self._unshortened = hidden_text.shortened(part), 0
        if len(part) - len(self._parts[-1]) > room:
            return False
        self._parts[-1] = part
        self._changed.set()
        return True

    def flush(self) -> None:
        """Ends the part that is being written. Hidden text that is still open stays hidden in the next."""
        text = self._parts[-1]
        spoken, rest = hidden_text.cut_for_flush(text) if self._has_markup else (text, "")
        if spoken:
            self._parts[-1] = spoken
            self._parts.append(rest)
            self._changed.set()

    def end(self) -> None:
        self.is_written = True
        self._parts.append("")
        self._changed.set()

    def cancel(self) -> None:
        self.is_written = self.is_cancelled = True
        self._parts = deque([""])

    async def sentences(self) -> AsyncIterator[Sentence]:
        while len(self._parts) > 1 or not self.is_written:
            is_whole = len(self._parts) > 1
            text = self._parts[0] if is_whole else self._settled()
            found = await self._divide(text, is_whole)
            if not self._parts[0].startswith(text):  # It has been shortened, or flushed, meanwhile.
                continue
            is_long = len(text) > self._speakers.room
            if not found.texts and is_long and self.settings.granularity != "none":
                self._cut_long_part()
                continue
            self._parts[0] = self._parts[0][sum(map(len, found.texts)) :]
            for index, (typed, shown) in enumerate(zip(found.texts, found.shown, strict=False)):
                after = "".join(found.shown[index + 1 : index + 1 + MAX_AFTER])
                following = found.texts[index + 1] if index + 1 < len(found.texts) else found.rest
                if sentence := self._sentence(typed, shown, after, following):
                    yield sentence
            if is_whole and not self._parts[0]:
                self._parts.popleft()
                self._before += AFTER_FLUSH
            elif not is_whole and not (found.texts and is_long):
                await self._wait_for_text(text[sum(map(len, found.texts)) :], found.rest_looks_finished)

    def _settled(self) -> str:
        return before_open_element(self._parts[0]) if self._has_markup else self._parts[0]

    def _cut_long_part(self) -> None:
        """Cuts a part that is too long for one request and has no settled end, as a flush would."""
        text, room = self._parts.popleft(), self._speakers.room
        end = max(text.rfind(gap, room // 2, room) for gap in "\n ") + 1 or room
        spoken, rest = hidden_text.cut_for_flush(text[:end])
        self._parts.extendleft([rest + text[end:], spoken] if spoken else [text[end:], text[:end]])

    def _sentence(self, typed: str, shown: str, after: str, following: str) -> Sentence | None:
        text, shown = typed.strip(), shown if self._has_markup else typed
        if self._has_markup:
            text, is_apart_before, is_apart_after = self._speakers.direct(text, shown, following)
            self._before, after = self._before * (not is_apart_before), after * (not is_apart_after)
        context = {
            "text_before": self._before,
            "text_after": (shown[len(shown.rstrip()) :] + after)[:MAX_AFTER],
        }
        self._before = (self._before + shown)[-MAX_BEFORE + len(AFTER_FLUSH) :]
        if not has_words(without_direction(without_silent(text)) if self._has_markup else text):
            return None
        return Sentence(text, shown.strip(), {name: each for name, each in context.items() if each.strip()})

    async def _divide(self, text: str, is_whole: bool) -> Sentences:
        """Returns what of the text can be spoken now, and whether the rest is fit to be after a wait."""
        unit, controls = self.settings.granularity, self.settings.speech.controls
        is_asked = is_whole or unit != "none" or self.settings.flush_after_seconds
        opening, room = self._speakers.opening, self._speakers.room
        is_long = len(text) > room
        if is_asked and MARKS[unit].search(text) and not (is_long and unit == "none"):
            # If this fails, the text is spoken once it is whole, and the caller is told what fails then.
            with suppress(IndexTTSError):
                found = await self._client.sentences(
                    opening + text[:room],
                    unit=unit,
                    is_whole=is_whole and not is_long,
                    text_before=self._before[-MAX_BEFORE:],
                    lang=controls.get("lang"),
                    glossary=controls.get("glossary"),
                )
                first, *others = *found.texts, found.rest
                *texts, rest = first.removeprefix(opening), *others
                return replace(found, texts=texts, rest=rest)
        if is_whole and (unit == "none" or not is_long):
            return Sentences([text], "", True, ["" if may_hide_words(text) else text])
        return Sentences([], text, False)

    async def _wait_for_text(self, rest: str, flushes: bool) -> None:
        """Waits until there is more than `rest` to read. Hidden text is none, so it puts off no flush."""
        try:
            async with asyncio.timeout(self.settings.flush_after_seconds or None if flushes else None):
                await self._more_than(rest)
        except TimeoutError:
            self.flush()
            await self._more_than(rest)

    async def _more_than(self, rest: str) -> None:
        while len(self._parts) == 1 and self._settled() == rest:
            self._changed.clear()
            await self._changed.wait()
