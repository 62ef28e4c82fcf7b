"""Times the words of a segment that was interrupted, which the server has not done as it never ended."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from indextts_client import AsyncClient, IndexTTSError
from indextts_client.audio.formats import MODEL_RATE
from indextts_client.inputs import string

from ..utterance import Utterance

PATIENCE_SECONDS = 30
HEARD = 0.1  # A word with this much confidence was said, if it also has some length.
SAID_SECONDS, SQUEEZED_SECONDS = 0.14, 0.1
EDGE_SECONDS = 0.03  # A word that ends so near the end of the audio was cut off.


async def words_so_far(utterance: Utterance) -> list[dict[str, Any]] | None:
    """Returns the further words that the utterance's audio says, or None if the aligner fails."""
    client = utterance.client
    words: list[dict[str, Any]] = []
    with suppress(IndexTTSError, TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            reading = await client.read(utterance.text, transcribe=True, **utterance.controls)
            for (index, start), parts in utterance.untimed.items():
                transcript = reading.segments[index].transcript
                assert transcript
                audio = np.concatenate(parts)
                times, confidence = await _align_start(client, audio, transcript.text, reading.language)
                times = (start + times.astype(float)) / utterance.tempo
                words += map(asdict, transcript.timed_words(times.tolist(), confidence))
        return words
    return None


async def _align_start(
    client: AsyncClient, audio: np.ndarray, text: str, language: str
) -> tuple[np.ndarray, list[float]]:
    """Returns the times and confidences of the text's first words, as far as the audio says them.

    Words that the audio never reaches take time from the others, so a second pass goes without them.
    """

    async def align(text: str) -> dict[str, np.ndarray]:
        inputs = {"audio": audio, "text": string("text", text), "lang": string("lang", language)}
        return await client.infer("aligner", inputs)

    rough = await align(text)
    seconds = rough["times"][:, 1] - rough["times"][:, 0]
    # Confidence alone misleads, because Whisper can guess a likely word without hearing it.
    is_said = (rough["confidence"] >= HEARD) & (seconds >= SAID_SECONDS)
    evidence = is_said - 0.5 * (seconds < SQUEEZED_SECONDS)
    count = int(np.cumsum([0, *evidence]).argmax())
    aligned = await align(b" ".join(rough["words"][: count + 1]).decode())
    times = aligned["times"][:count]
    return times[times[:, 1] < len(audio) / MODEL_RATE - EDGE_SECONDS], aligned["confidence"].tolist()
