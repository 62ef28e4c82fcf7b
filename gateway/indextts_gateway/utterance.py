"""Has the server speak one text, encodes the audio as the caller asked, and reports on the result."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import numpy as np

from indextts_client import InvalidRequest, Speech, Unavailable
from indextts_client.audio.formats import MODEL_RATE
from indextts_client.audio.writer import AudioEncoder, blocks_of
from indextts_client.captions import subtitles

from .accounts.caller import Caller
from .accounts.usage import OK, Meter
from .errors import ApiError
from .limits.spools import SpooledAudio, Spools, in_thread
from .translation import SpeechSettings

# A whole answer is fetched in one message only if it is surely short. That message is copied several times.
SHORT_CHARACTERS = 300
LENGTHENING_CONTROLS = {"interval_silence", "target_seconds", "max_text_tokens_per_segment"}
RESTARTS = 3  # A long answer starts again this often if its server goes away.


class Utterance:
    """One text to speak, whole or streamed. It keeps what `usage` and `details` need, and little audio."""

    def __init__(
        self, caller: Caller, meter: Meter, settings: SpeechSettings, text: str, text_field: str = "text"
    ) -> None:
        self._caller, self.meter, self.model = caller, meter, settings.model
        self.client = settings.client.with_parameters(
            optional_voice=settings.has_stock_voice, cap_emotion=settings.caps_emotion, allow_silence=True
        )
        self._settings = settings
        self._field_of = settings.field_of | {"text": text_field}
        self.text, self.controls, self.tempo = text, settings.controls, settings.tempo
        self.audio_format = settings.audio_format
        self.sample_rate = settings.audio_format.rate_for(MODEL_RATE)
        self.seed = settings.controls["seed"]
        self.has_word_times = settings.controls.get("word_timestamps") is True
        self.content_id = ""
        self._reset()

    async def whole(self, spools: Spools) -> SpooledAudio:
        """Returns the audio as one file, which lasts as long as `spools`. The caller must be `working`."""
        async with self._naming_the_field():
            if self._is_short():
                speech = await self.client.speak(self.text, **self.controls)
                self._record(speech)
                file = spools.new(self.audio_format, self.tempo)
                await file.add(speech.samples)
            else:
                file = await self._gather(spools, RESTARTS)
        await file.finish()
        self.content_id = file.content_id
        return file

    async def stream(self) -> AsyncGenerator[bytes, None]:
        """Yields the file's bytes as each chunk arrives. They are empty if the encoder holds it back."""
        encoder = AudioEncoder(self.audio_format, MODEL_RATE, self.tempo)
        controls: dict[str, Any] = self._settings.stream_controls | self.controls
        # Plain samples are converted sooner than a thread is woken.
        is_light = not (self.audio_format.facts.codec or self.audio_format.is_limited) and self.tempo == 1
        held, self.content_id = b"", encoder.content_id
        may_wait = controls.get("wait_for_turn") is not False
        async with (
            self._caller.working(may_wait),
            self._naming_the_field(),
            self.client.stream(self.text, **controls) as chunks,
        ):
            async for chunk in chunks:
                if (segment := chunk.details["speaking"])["index"] == len(self.begun):
                    said = {name: segment[name] for name in ("shown", "voice")}
                    self.begun.append({"start": segment["start"] / self.tempo, **said})
                self._keep_untimed(chunk)
                self._record(chunk)
                for block in blocks_of(chunk.samples, MODEL_RATE):
                    held += encoder.add(block) if is_light else await in_thread(encoder.add, block)
                    if encoder.seconds >= self._settings.first_bytes_seconds:
                        self.encoded_seconds = encoder.seconds
                        yield held
                        held = b""
        held += encoder.finish() if is_light else await in_thread(encoder.finish)
        self.encoded_seconds = self.seconds
        yield held

    def note_sent(self, seconds: float) -> None:
        """Counts so much speech as received, and the text of the segments that it holds whole."""
        while self._unsent and self._unsent[0]["end"] <= seconds + 0.001:
            self._sent_characters += len(self._unsent.popleft()["text"])
        self.meter.note_sent(seconds, self._sent_characters, self.content_id)

    def note_all_sent(self) -> None:
        self.meter.note_sent(self.seconds, len(self.text), self.content_id)
        self.meter.end(OK)

    def usage(self) -> dict[str, Any]:
        characters = len(self.text)
        return {
            "input_tokens": characters,
            "output_tokens": self._code_count,
            "total_tokens": characters + self._code_count,
            "input_token_details": {"text_tokens": characters, "audio_tokens": 0},
        }

    def details(self) -> dict[str, Any]:
        files = {kind: subtitles.write(self.segments, kind, self.words) for kind in subtitles.KINDS}
        if any(subtitles.speakers_of(self.segments)):
            files["srt_with_names"] = subtitles.write(self.segments, "srt", self.words, names=True)
        details = {
            "model": self.model,
            "seed": self.seed,
            "warnings": self.warnings,
            "segments": self.segments,
            "subtitles": files,
        }
        return details | self._passed_on | ({"words": self.words} if self.has_word_times else {})

    @asynccontextmanager
    async def _naming_the_field(self) -> AsyncIterator[None]:
        """Has the server's refusal name the field that the caller sent."""
        try:
            yield
        except InvalidRequest as error:
            if field := self._field_of.get(error.input_name):
                message = field + str(error).removeprefix(error.input_name)
                raise ApiError(400, message, "invalid_value", field) from None
            raise

    def _is_short(self) -> bool:
        is_plain = "<" not in self.text and LENGTHENING_CONTROLS.isdisjoint(self.controls)
        return len(self.text) <= SHORT_CHARACTERS and is_plain

    async def _gather(self, spools: Spools, restarts: int) -> SpooledAudio:
        """Fetches the audio of `tts` segment by segment, and encodes each as it comes."""
        file = spools.new(self.audio_format, self.tempo)
        controls: dict[str, Any] = self.controls | {"stream_by_segment": True}
        try:
            async with self.client.with_parameters(unhurried=True).stream(self.text, **controls) as chunks:
                async for chunk in chunks:
                    self._record(chunk)
                    await file.add(chunk.samples)
        except Unavailable:
            if not self.segments or not restarts:  # Until the first chunk, the client retries by itself.
                raise
            file.close()
            self._reset()
            return await self._gather(spools, restarts - 1)
        return file

    def _reset(self) -> None:
        self._code_count = 0
        self._passed_on: dict[str, Any] = {}
        self.seconds = 0.0
        self.encoded_seconds = 0.0  # A stream's bytes so far hold so much of it.
        self.segments: list[dict[str, Any]] = []
        self._unsent: deque[dict[str, Any]] = deque()  # These are the last of those segments.
        self._sent_characters = 0
        self.begun: list[dict[str, Any]] = []  # A stream has begun these segments.
        self.words: list[dict[str, Any]] = []
        self.warnings = list(self._settings.warnings)
        # This is the audio of the segments whose words have not come yet, by their index and their start.
        self.untimed: dict[tuple[int, float], list[np.ndarray]] = {}

    def _record(self, speech: Speech) -> None:
        self._code_count += len(speech.codes)
        self.seconds += speech.seconds / self.tempo
        self.warnings += speech.warnings
        self.segments += (ended := list(map(self._at_tempo, speech.details["segments"])))
        self._unsent += ended
        self.words += map(self._at_tempo, speech.details.get("words", []))
        self._passed_on |= {key: speech.details[key] for key in ("takes", "cuts") if key in speech.details}

    def _keep_untimed(self, chunk: Speech) -> None:
        if not self.has_word_times:
            return
        segment = chunk.details["speaking"]
        pause = max(0, round((segment["start"] - self.seconds * self.tempo) * MODEL_RATE))
        self.untimed.setdefault((segment["index"], segment["start"]), []).append(chunk.samples[pause:])
        timed_until = max((word["start"] for word in chunk.details["words"]), default=-1)
        self.untimed = {key: parts for key, parts in self.untimed.items() if key[1] > timed_until + 0.001}

    def _at_tempo(self, span: dict[str, Any]) -> dict[str, Any]:
        return span | {edge: span[edge] / self.tempo for edge in ("start", "end")}


def vllm_timestamps(words: list[dict[str, Any]], with_places: bool = False) -> list[dict[str, Any]]:
    places = ("text_start", "text_end") if with_places else ()
    return [
        {"word": word["text"], "start_ms": round(1000 * word["start"]), "end_ms": round(1000 * word["end"])}
        | {name: word[name] for name in places}
        for word in words
    ]
