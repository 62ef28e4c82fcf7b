"""Speaks a session's replies: it makes the next sentence while it sends this one."""

import asyncio
import base64
import json
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from indextts_client.captions.shown import placed
from indextts_client.controls import CONTROLS

from ..accounts.caller import caller_of
from ..accounts.usage import CANCELLED
from ..errors import EXPECTED, ApiError
from ..limits.spools import Spools
from ..request_log import log_failure
from ..utterance import Utterance, vllm_timestamps
from .partial_words import words_so_far
from .reply import Reply, ReplyId, Sentence, SessionSettings
from .sent_text import estimated_length, known_length

MAX_FRAME_BYTES = 1_000_000
# These are whole numbers of samples in any encoding.
AUDIO_FRAME_BYTES, BASE64_FRAME_BYTES = 999_996, 720_000
WORDS_IN_A_FRAME = 2000
PARTS_AHEAD = 4
LONGEST_WORD_SECONDS = 1
MOST_TRANSCRIPTS = 4  # So many of a session's interrupted sentences may wait for the aligner.
LONGEST_FIRST_CHUNK_MS = 8000
# Speech is seldom faster than this, so a sentence that is not made yet will last at least so long.
SECONDS_PER_BYTE = 0.05


class SentenceTask:
    """One sentence that is being made. Its audio waits here until the sentences before it have been sent."""

    def __init__(
        self,
        socket: WebSocket,
        settings: SessionSettings,
        sentence: Sentence,
        lead_seconds: float,
        before: Sentence | None,
    ) -> None:
        """Starts to make it. The listener has `lead_seconds` to play, and `before` is the last sentence."""
        controls, client = settings.speech.controls | sentence.context, settings.speech.client
        if settings.stream_audio and settings.granularity != "none":
            client = client.with_parameters(in_reply=True, lead_ms=round(1000 * lead_seconds))
            if settings.speech.has_own_seed and not controls.get("cuts"):
                # So that the seed repeats the audio, the chunks go on doubling by the text, not the clock.
                seconds_before = SECONDS_PER_BYTE * len(before.shown.encode()) if before else 0
                ramped = min(round(2000 * seconds_before), LONGEST_FIRST_CHUNK_MS)
                usual = controls.get("first_chunk_ms", settings.speech.first_chunk_ms)
                if type(usual) is int and CONTROLS["first_chunk_ms"].low <= usual < ramped:
                    controls["first_chunk_ms"] = ramped
        self.text = sentence.shown
        speech, caller = replace(settings.speech, client=client, controls=controls), caller_of(socket)
        speech = speech.without_tone() if before else speech  # Only a reply's first sentence has it.
        self.utterance = Utterance(caller, caller.meter(speech.model), speech, sentence.text)
        self.has_begun = asyncio.Event()  # Its first audio has been sent, or it has ended without any.
        self.sent_bytes = self.sent_words = self.frames = 0
        self.sent_seconds = 0.0
        self._parts: asyncio.Queue[tuple[bytes, float] | Exception | None] = asyncio.Queue(PARTS_AHEAD)
        self.making = asyncio.create_task(self._make(socket, settings.stream_audio))

    async def next_part(self) -> tuple[bytes, float] | None:
        """Returns some bytes and the seconds of audio up to their end, or None after the last."""
        if isinstance(part := await self._parts.get(), Exception):
            raise part
        return part

    async def _make(self, socket: WebSocket, stream_audio: bool) -> None:
        try:
            async with aclosing(self.utterance.stream() if stream_audio else self._whole(socket)) as parts:
                async for audio in parts:
                    await self._parts.put((audio, self.utterance.seconds))
        except Exception as error:
            await self._parts.put(error)
        else:
            await self._parts.put(None)

    async def _whole(self, socket: WebSocket) -> AsyncGenerator[bytes, None]:
        with Spools(socket.state.answers) as spools:
            async with caller_of(socket).working():
                file = await self.utterance.whole(spools)
            async for block in file.blocks(AUDIO_FRAME_BYTES):
                yield block


class ReplySender:
    """Sends all that the gateway says on one WebSocket."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._utterance_index = self._sentence_index = 0
        self._has_failed = False
        self._reply_id: ReplyId = None
        self._transcripts: set[asyncio.Task[None]] = set()
        self._playback_ends = 0.0
        self.current: SentenceTask | None = None  # It is set from a sentence's audio.start to its audio.done.
        self.last_spoke = 0.0

    async def speak(self, reply: Reply) -> None:
        self._reply_id = reply.reply_id
        started: asyncio.Queue[SentenceTask | None] = asyncio.Queue()
        unsent: set[SentenceTask] = set()

        async def start_sentences() -> None:
            try:
                before = None
                async for sentence in reply.sentences():
                    unsent.add(
                        task := SentenceTask(self._socket, reply.settings, sentence, self._lead(), before)
                    )
                    before = sentence
                    started.put_nowait(task)
                    await task.has_begun.wait()  # The next must not delay this one's first audio.
            finally:
                started.put_nowait(None)

        starting = asyncio.create_task(start_sentences())
        try:
            while task := await started.get():
                await self._send_sentence(task)
                unsent.remove(task)
            await starting
        finally:
            for task in unsent:
                task.utterance.meter.end(CANCELLED)
            running = [starting, *(task.making for task in unsent)]
            for each in running:
                each.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def end_cancelled_sentence(self) -> None:
        """Ends the sentence that a cancel cut short at once. Where words are still untimed, they follow."""
        self._playback_ends = 0
        if not (task := self.current):
            return
        length, is_estimate = estimated_length(task.text, task.utterance, task.sent_seconds)
        follows = is_estimate and bool(task.utterance.untimed) and len(self._transcripts) < MOST_TRANSCRIPTS
        said = {"sent_text": task.text[:length], "is_estimate": is_estimate}
        indices = self._indices()
        await self._send_words(
            task, [word for word in task.utterance.words if word["end"] <= task.sent_seconds]
        )
        await self._end_sentence(task, cancelled=True, transcript_follows=follows, **said)
        if follows:
            self._transcripts.add(sending := asyncio.create_task(self._send_transcript(task, indices, said)))
            sending.add_done_callback(self._transcripts.discard)

    async def end_utterance(self, reply_id: ReplyId, **content: Any) -> None:
        counts = {"utterance_index": self._utterance_index, "total_sentences": self._sentence_index}
        failure = {"error": True} if self._has_failed else {}
        self._utterance_index += 1
        self._sentence_index, self._has_failed = 0, False
        await self.tell("session.done", **counts, **_named(reply_id), **failure, **content)

    def close(self) -> None:
        for sending in self._transcripts:
            sending.cancel()

    async def tell_error(self, error: Exception) -> None:
        request_id = self._socket.state.request_id
        log_failure(request_id, error)
        failure = ApiError.of(error)
        await self.tell("error", message=failure.detail, status=failure.status_code, request_id=request_id)

    async def tell(self, kind: str, **content: Any) -> None:
        await self._socket.send_text(json.dumps({"type": kind, **content}))

    async def _send_transcript(
        self, task: SentenceTask, indices: dict[str, Any], said: dict[str, Any]
    ) -> None:
        """Corrects the estimate in `said`, unless the aligner fails or makes out no word in the audio."""
        more = await words_so_far(task.utterance)
        words = [word for word in task.utterance.words + (more or []) if word["end"] <= task.sent_seconds]
        length, _ = known_length(task.text, task.utterance, words, task.sent_seconds)
        if more is not None and (length or task.sent_seconds < LONGEST_WORD_SECONDS):
            said = {"sent_text": task.text[:length], "is_estimate": False}
        timestamps = vllm_timestamps(placed(words, task.text)[task.sent_words :], with_places=True)
        with suppress(WebSocketDisconnect, RuntimeError):  # The session has ended meanwhile.
            await self.tell("audio.transcript", **indices, **said, timestamps=timestamps[:WORDS_IN_A_FRAME])

    def _lead(self) -> float:
        """Estimates how long the listener has audio for, if it is played as it comes."""
        lead = max(0.0, self._playback_ends - time.monotonic())
        if self.current:
            lead += max(0.0, SECONDS_PER_BYTE * len(self.current.text.encode()) - self.current.sent_seconds)
        return lead

    async def _send_sentence(self, task: SentenceTask) -> None:
        utterance = task.utterance
        form = {"format": utterance.audio_format.container, "sample_rate": utterance.sample_rate}
        await self.tell("audio.start", **self._indices(), sentence_text=task.text, **form)
        self.current = task
        try:
            while part := await task.next_part():
                await self._send_audio(task, *part)
                await self._send_words(task, utterance.words)
        except EXPECTED as error:
            self._has_failed = True
            utterance.meter.fail(error)
            await self.tell_error(error)
            await self._end_sentence(task, error=True)
        else:
            utterance.note_all_sent()
            await self._end_sentence(task, details=_fitting_a_frame(utterance.details()))
        task.has_begun.set()

    async def _send_audio(self, task: SentenceTask, audio: bytes, seconds: float) -> None:
        if not audio:
            return
        size = BASE64_FRAME_BYTES if task.utterance.has_word_times else AUDIO_FRAME_BYTES
        for start in range(0, len(audio), size):
            frame = audio[start : start + size]
            if task.utterance.has_word_times:
                await self._send_chunk(task, frame, None)
            else:
                await self._socket.send_bytes(frame)
            task.sent_bytes += len(frame)
        self._playback_ends = max(self._playback_ends, time.monotonic()) + seconds - task.sent_seconds
        task.sent_seconds = seconds
        task.utterance.note_sent(seconds)
        task.has_begun.set()

    async def _send_words(self, task: SentenceTask, words: list[dict[str, Any]]) -> None:
        words = placed(words, task.text) if len(words) > task.sent_words else words
        while unsent := words[task.sent_words :][:WORDS_IN_A_FRAME]:
            await self._send_chunk(task, b"", vllm_timestamps(unsent, with_places=True))
            task.sent_words += len(unsent)

    async def _send_chunk(
        self, task: SentenceTask, audio: bytes, timestamps: list[dict[str, Any]] | None
    ) -> None:
        place = self._indices() | {"chunk_id": task.frames}
        content = {"audio_b64": base64.b64encode(audio).decode(), "sample_rate": task.utterance.sample_rate}
        await self.tell("audio.chunk", **place, **content, timestamps=timestamps)
        task.frames += 1

    async def _end_sentence(self, task: SentenceTask, **content: Any) -> None:
        sent = {"total_bytes": task.sent_bytes, "sent_seconds": round(task.sent_seconds, 3)}
        await self.tell("audio.done", **self._indices(), **sent, **content)
        self._sentence_index += 1
        self.current, self.last_spoke = None, time.monotonic()

    def _indices(self) -> dict[str, Any]:
        indices = {"utterance_index": self._utterance_index, "sentence_index": self._sentence_index}
        return indices | _named(self._reply_id)


def _named(reply_id: ReplyId) -> dict[str, Any]:
    return {} if reply_id is None else {"reply_id": reply_id}


def _fitting_a_frame(details: dict[str, Any]) -> dict[str, Any]:
    """Drops the words, which have been sent, and whatever thousands of tiny segments made too large."""
    details.pop("words", None)
    for bulky in ("subtitles", "segments", "warnings"):
        if len(json.dumps(details)) > MAX_FRAME_BYTES - 1000:
            del details[bulky]
    return details
