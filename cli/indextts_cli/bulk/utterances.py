"""Checks many utterances before any is spoken, and then speaks them side by side."""

import asyncio
import hashlib
import io
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import av

from indextts_client.controls import CLIPS, MAX_CHARACTERS, MAX_EMOTION_CHARACTERS
from indextts_client.inputs import speech_inputs
from indextts_protocol.text.markup import has_words

from ..console import progress_bar
from ..errors import CommandError, Exit, with_exit_status
from ..files.user_paths import require_clip


@dataclass(eq=False)
class Utterance:
    """A text and its controls. `place` names the file and line that it came from, for messages."""

    place: str
    text: str
    controls: dict[str, Any]
    name: str  # This is its number, its output's stem or its cue's name.
    title: str  # A sentence about it starts with this.
    label: str  # Its output or its cue's time, if it has one, tells it from a line that repeats it.
    has_own_seed: bool
    fit: tuple[float, ...] = ()  # A cue has the seconds that it may take, and the most that it is sped up.
    retake: bool = False

    def check(self) -> None:
        """Checks all that can be known without a server."""
        if len(self.text) > MAX_CHARACTERS:
            raise CommandError(f"the text may have at most {MAX_CHARACTERS:,} characters; divide it")
        if not has_words(self.text):
            raise CommandError("the text has nothing to speak")
        if len(self.controls.get("emo_text", "")) > MAX_EMOTION_CHARACTERS:
            raise CommandError(f"the emotion text may have at most {MAX_EMOTION_CHARACTERS:,} characters")
        for clip in set(CLIPS) & set(self.controls):
            clip_digest(self.controls[clip])
        speech_inputs(self.text, {name: value for name, value in self.controls.items() if name not in CLIPS})


T = TypeVar("T")
U = TypeVar("U", bound=Utterance)
Job = tuple[str, Callable[[], Awaitable[None]]]  # It has a line's place, and the call that speaks it.


async def for_each(items: Sequence[T], act: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    """Works on several at a time. After a failure no more start, but those that are running finish."""
    waiting = iter(items)
    failures: list[Exception] = []

    async def work() -> None:
        while not failures and (item := next(waiting, None)):
            try:
                await act(item)
            except Exception as error:
                failures.append(error)

    await asyncio.gather(*(work() for _ in range(min(concurrency, len(items)))))
    if failures:
        raise failures[0]


async def speak_all(jobs: Sequence[Job], concurrency: int) -> None:
    async def run(job: Job) -> None:
        with with_exit_status(f"{job[0]}: "):
            await job[1]()
        bar.update()

    try:
        with progress_bar(len(jobs), "line") as bar:
            await for_each(jobs, run, concurrency)
    except CommandError as error:
        advice = "What was finished is kept, so the same command goes on from here."
        raise CommandError(f"{error}\n{advice}", error.exit_status) from error


@cache
def clip_digest(path: Path) -> str:
    """Checks that the file holds audio, and returns its SHA-256."""
    try:
        audio = require_clip(path, Exit.MISSING).read_bytes()
        # No protocol is allowed, so a playlist cannot make it open anything.
        with av.open(io.BytesIO(audio), options={"protocol_whitelist": "none"}) as file:
            is_audio = bool(file.streams.audio)
    except av.FFmpegError:
        is_audio = False
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}", Exit.MISSING) from error
    if not is_audio:
        raise CommandError(f"{path} is not an audio file")
    return hashlib.sha256(audio).hexdigest()
