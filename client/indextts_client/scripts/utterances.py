"""Checks many utterances before any is spoken, and then speaks them side by side."""

import asyncio
import hashlib
import io
import json
import unicodedata
from argparse import Namespace
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import av

from ..async_client import AsyncClient
from ..commands.arguments import progress_bar, require_clip, server_urls, tls_of
from ..controls import CLIP_OF, CLIPS, MAX_CHARACTERS, MAX_EMOTION_CHARACTERS, has_words
from ..errors import CommandError, Exit, IndexTTSError, InvalidRequest, Unavailable, UnknownVoice
from ..inputs import speech_inputs
from .rows import Problems

RETRIES = 6  # About 15 s, in which a full queue may clear.


@dataclass
class Utterance:
    place: str
    text: str
    controls: dict[str, Any]

    def check(self) -> None:
        """What can be known without a server."""
        if len(self.text) > MAX_CHARACTERS:
            raise CommandError(f"the text may have at most {MAX_CHARACTERS:,} characters; divide it")
        if not has_words(self.text):
            raise CommandError("the text has nothing to speak")
        if len(self.controls.get("emo_text", "")) > MAX_EMOTION_CHARACTERS:
            raise CommandError(f"the emotion text may have at most {MAX_EMOTION_CHARACTERS:,} characters")
        for clip in set(CLIPS) & set(self.controls):
            _clip_digest(self.controls[clip])
        speech_inputs(self.text, {k: v for k, v in self.controls.items() if k not in CLIPS})


U = TypeVar("U", bound=Utterance)


def with_client(arguments: Namespace, work: Callable[[AsyncClient], Awaitable[None]]) -> None:
    async def connected(urls: list[str]) -> None:
        async with AsyncClient(urls, retries=RETRIES, tls=tls_of(arguments)) as client:
            await work(client)

    with server_urls(arguments) as urls, _as_command_error(""):
        asyncio.run(connected(urls))


async def fingerprints(client: AsyncClient, utterances: Sequence[Utterance]) -> list[str]:
    """For each, a name that changes with its text, its controls and the content of its voices.

    It also checks what only the server knows, and asks nothing if there is no need.
    """
    used = {name for utterance in utterances for name in utterance.controls}
    voices = {_folded(v.name): v.sha256 for v in await client.voices()} if used & set(CLIP_OF) else {}
    described = {"emo_text", "use_emo_text"}
    reads_emotion = not used & described or (await client.info()).emotion_text
    problems, results, seen = Problems(), [], Counter[str]()
    for utterance in utterances:
        with problems.at(utterance.place):
            if described & set(utterance.controls) and not reads_emotion:
                raise CommandError(
                    "emotion from text needs a server exported with --emotion-text", Exit.MISSING
                )
            content = json.dumps([utterance.text, _by_content(utterance.controls, voices)], sort_keys=True)
            seen[content] += 1  # A line that is said twice has two takes.
            results.append(digest(content, seen[content]))
    problems.check()
    return results


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


async def speak_all(utterances: Sequence[U], speak: Callable[[U], Awaitable[None]], concurrency: int) -> None:
    """After a failure no other is started, but those that are running are finished and kept."""
    waiting, failures = iter(utterances), list[CommandError]()

    async def work() -> None:
        while not failures and (utterance := next(waiting, None)):
            try:
                with _as_command_error(f"{utterance.place}: "):
                    await speak(utterance)
                bar.update()
            except CommandError as error:
                failures.append(error)

    with progress_bar(len(utterances), "line") as bar:
        await asyncio.gather(*(work() for _ in range(min(concurrency, len(utterances)))))
    if failures:
        advice = "What was finished is kept, so the same command goes on from here."
        raise CommandError(f"{failures[0]}\n{advice}", failures[0].exit_status)


@contextmanager
def _as_command_error(place: str) -> Iterator[None]:
    try:
        yield
    except UnknownVoice as error:
        raise CommandError(f"{place}{error}", Exit.MISSING) from error
    except InvalidRequest as error:
        raise CommandError(f"{place}{error}", Exit.BAD_INPUT) from error
    except Unavailable as error:
        raise CommandError(f"{place}{error}", Exit.UNAVAILABLE) from error
    except (IndexTTSError, OSError) as error:
        raise CommandError(f"{place}{error}", Exit.FAILED) from error


def _by_content(controls: dict[str, Any], voices: dict[str, str]) -> dict[str, Any]:
    result = {name: value for name, value in controls.items() if name != "timeout_seconds"}
    for name, clip in CLIP_OF.items():
        if name in result:
            if _folded(result[name]) not in voices:
                raise CommandError(f"{result[name]!r} is neither a file nor a registered voice", Exit.MISSING)
            result[clip] = voices[_folded(result.pop(name))]
        elif clip in result:
            result[clip] = _clip_digest(result[clip])
    return result


def _folded(name: str) -> str:
    """As the server compares names."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name.strip()).casefold())


@cache
def _clip_digest(path: Path) -> str:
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
