"""Speaks one reply through the gateway's WebSocket. Both frameworks' services are built on this."""

import asyncio
import base64
import json
import re
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import aiohttp

from ..errors import IndexTTSError, InvalidRequest, ServerError, TimedOut, Unavailable

DEFAULT_URL = "http://127.0.0.1:8080"
CONNECT_SECONDS = 10
IDLE_SECONDS = 600  # A language model may think, or call a tool, in the middle of a reply.
SAMPLE_BYTES = 2
ERRORS: dict[int, type[IndexTTSError]] = {429: Unavailable, 503: Unavailable, 504: TimedOut}
ERRORS |= dict.fromkeys([400, 401, 403, 404], InvalidRequest)
AFTER_WORD = re.compile(r"""(?:[^\w\s(（“‘「¿¡<]|_)*\s*""")


@dataclass(frozen=True)
class TimedText:
    """A word with its punctuation and its space, and its seconds from the start of the reply's audio."""

    text: str
    start: float
    end: float


class Gateway:
    """Opens a connection for each reply, so an interruption is a hang-up, and nothing has to reconnect."""

    def __init__(self, url: str, api_key: str) -> None:
        self._url = url.rstrip("/").removesuffix("/v1")
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._has_aligner: bool | None = None

    async def speak(
        self, texts: AsyncIterable[str | None], sample_rate: int, options: Mapping[str, Any]
    ) -> AsyncGenerator[bytes | list[TimedText], None]:
        """Yields 16-bit samples, and words. None among the texts is a flush. Closing this interrupts."""
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS)
        try:
            async with aiohttp.ClientSession(
                headers=self._headers, timeout=timeout, raise_for_status=True
            ) as http:
                if self._has_aligner is None:
                    name = quote(options.get("model") or "")  # Without a name, it is the default model.
                    async with http.get(f"{self._url}/v1/models/{name}") as model:
                        self._has_aligner = (await model.json()).get("word_timestamps", False)
                config = {"split_granularity": "sentence", "word_timestamps": self._has_aligner, **options}
                config |= {"response_format": "pcm", "sample_rate": sample_rate, "stream_audio": True}
                async with http.ws_connect(f"{self._url}/v1/audio/speech/stream") as socket:
                    await socket.send_json({"type": "session.config", "idle_seconds": IDLE_SECONDS, **config})
                    writing = asyncio.create_task(_write(socket, texts))
                    try:
                        async for part in _read(socket, sample_rate):
                            yield part
                    finally:
                        writing.cancel()
        except IndexTTSError:
            self._has_aligner = None  # The server may come back as another export.
            raise
        except aiohttp.ClientResponseError as error:
            message = f"{self._url} answered {error.status} {error.message}"
            raise ERRORS.get(error.status, ServerError)(message) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"no gateway answers at {self._url} ({error})") from None


async def _write(socket: aiohttp.ClientWebSocketResponse, texts: AsyncIterable[str | None]) -> None:
    with suppress(ConnectionError):  # The reader learns why the gateway has hung up.
        async for text in texts:
            message = {"type": "input.flush"} if text is None else {"type": "input.text", "text": text}
            await socket.send_json(message)
        await socket.send_json({"type": "input.done"})


async def _read(
    socket: aiohttp.ClientWebSocketResponse, sample_rate: int
) -> AsyncGenerator[bytes | list[TimedText], None]:
    seconds = 0.0
    sentence = _Sentence("", 0)
    async for frame in socket:
        message = json.loads(frame.data) if frame.type == aiohttp.WSMsgType.TEXT else {}
        is_binary = frame.type == aiohttp.WSMsgType.BINARY
        audio = frame.data if is_binary else base64.b64decode(message.get("audio_b64", ""))
        if audio:
            seconds += len(audio) / SAMPLE_BYTES / sample_rate
            yield audio
        match message.get("type"):
            case "audio.start":
                sentence = _Sentence(message["sentence_text"], seconds)
            case "audio.chunk" if message["timestamps"]:
                yield [sentence.timed(word) for word in message["timestamps"]]
            case "audio.done" if rest := sentence.untimed(seconds):
                yield rest
            case "session.done":
                return
            case "error":
                raise ERRORS.get(message.get("status", 500), ServerError)(message["message"])
    raise Unavailable("the gateway hung up before the reply had ended")


@dataclass
class _Sentence:
    """Hands out a sentence's text word by word, so that the words join up to the whole."""

    text: str
    start: float
    given: int = 0

    def __post_init__(self) -> None:
        self.text += " " if self.text[-1:] < "\u3000" else ""  # Chinese and Japanese need no space after it.

    def timed(self, word: dict[str, Any]) -> TimedText:
        after = AFTER_WORD.match(self.text, word["text_end"])
        assert after
        text, self.given = self.text[self.given : after.end()], after.end()
        return TimedText(text, self.start + word["start_ms"] / 1000, self.start + word["end_ms"] / 1000)

    def untimed(self, end: float) -> list[TimedText]:
        """Gives each word the times of its whole sentence, for a server without an aligner."""
        start = end if self.given else self.start
        return [TimedText(word, start, end) for word in re.findall(r"\S+\s*", self.text[self.given :])]
