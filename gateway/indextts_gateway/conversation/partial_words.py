"""Times the words of a segment that was interrupted, which the server has not done as it never ended."""

import asyncio
import json
from contextlib import suppress
from typing import Any

import numpy as np

from indextts_client.async_client import AsyncClient
from indextts_client.audio.formats import MODEL_RATE
from indextts_client.errors import IndexTTSError
from indextts_client.inputs import frontend_inputs, string

from ..utterance import Utterance

PATIENCE_SECONDS = 2  # The caller waits for the answer to its cancel meanwhile.
HEARD = 0.1  # A word with this much confidence was said, if it also has some length.
SAID_SECONDS, SQUEEZED_SECONDS = 0.14, 0.1
EDGE_SECONDS = 0.03  # A word that ends so near the end of the audio was cut off.


async def words_so_far(client: AsyncClient, utterance: Utterance) -> list[dict[str, Any]]:
    """Returns the words that follow those which the utterance has, as far as its audio says them."""
    words: list[dict[str, Any]] = []
    if utterance.untimed:
        with suppress(IndexTTSError, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                inputs = frontend_inputs(utterance.text, utterance.controls) | {
                    "transcribe": np.array([True])
                }
                text = await client.infer("text_frontend", inputs, ["transcripts", "lang_code"])
                for (index, start), parts in utterance.untimed.items():
                    spoken, typed_words = json.loads(text["transcripts"][index])
                    times = await _times_of_said(client, np.concatenate(parts), spoken, text["lang_code"])
                    times = (start + times.astype(float)) / utterance.tempo
                    words += [
                        {"text": utterance.text[begin:end], "start": times[first, 0], "end": times[last, 1]}
                        | {"text_start": begin, "text_end": end}
                        for begin, end, first, last, *_ in typed_words
                        if last < len(times)
                    ]
    return words


async def _times_of_said(client: AsyncClient, audio: np.ndarray, text: str, lang: np.ndarray) -> np.ndarray:
    """Words that the audio never reaches take time from the others, so a second pass goes without them."""

    async def align(text: str) -> dict[str, np.ndarray]:
        return await client.infer("aligner", {"audio": audio, "text": string("text", text), "lang": lang})

    rough = await align(text)
    seconds = rough["times"][:, 1] - rough["times"][:, 0]
    # Confidence alone misleads, because Whisper can guess a likely word without hearing it.
    evidence = ((rough["confidence"] >= HEARD) & (seconds >= SAID_SECONDS)) - 0.5 * (
        seconds < SQUEEZED_SECONDS
    )
    count = int(np.cumsum([0, *evidence]).argmax())
    times = (await align(b" ".join(rough["words"][: count + 1]).decode()))["times"][:count]
    return times[times[:, 1] < len(audio) / MODEL_RATE - EDGE_SECONDS]
