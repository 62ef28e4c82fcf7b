"""Has the server speak one text, encodes the audio as the caller asked, and reports on the result."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from .. import subtitles
from ..async_client import AsyncClient
from ..audio.writer import AudioEncoder, encode
from ..results import Speech
from .translation import SpeechSettings

MODEL_RATE = 22050


class Utterance:
    """One text to speak, whole or streamed. It keeps what `usage` and `details` need, but no audio."""

    def __init__(self, client: AsyncClient, settings: SpeechSettings, text: str) -> None:
        self._client = client
        self._settings = settings
        self._text = text
        self._code_count = 0
        self._segments: list[dict[str, Any]] = []
        self.audio_format = settings.audio_format
        self.sample_rate = settings.audio_format.rate_for(MODEL_RATE)
        self.seed = settings.controls["seed"]
        self.warnings = list(settings.warnings)

    async def whole(self) -> bytes:
        """Returns the audio as one file."""
        speech = await self._client.speak(self._text, **self._settings.controls)
        self._note(speech)
        return await asyncio.to_thread(
            encode, speech.samples, speech.sample_rate, self.audio_format, self._settings.tempo
        )

    async def stream(self) -> AsyncGenerator[bytes, None]:
        """Yields the file's bytes as each chunk arrives. They are empty if the encoder holds it back."""
        encoder = None
        async with self._client.stream(self._text, **self._settings.controls) as chunks:
            async for chunk in chunks:
                if encoder is None:
                    encoder = AudioEncoder(self.audio_format, chunk.sample_rate, self._settings.tempo)
                self._note(chunk)
                yield await asyncio.to_thread(encoder.add, chunk.samples)
        if encoder:
            yield await asyncio.to_thread(encoder.finish)

    def usage(self) -> dict[str, Any]:
        characters = len(self._text)
        return {
            "input_tokens": characters,
            "output_tokens": self._code_count,
            "total_tokens": characters + self._code_count,
            "input_token_details": {"text_tokens": characters, "audio_tokens": 0},
        }

    def details(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "warnings": self.warnings,
            "segments": self._segments,
            "subtitles": {kind: subtitles.write(self._segments, kind) for kind in subtitles.KINDS},
        }

    def _note(self, speech: Speech) -> None:
        self._code_count += len(speech.codes)
        self.warnings += speech.warnings
        for segment in speech.details["segments"]:
            times = {edge: segment[edge] / self._settings.tempo for edge in ("start", "end")}
            self._segments.append(segment | times)
