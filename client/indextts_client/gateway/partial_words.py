"""Times the words of a segment that was interrupted, which the server has not done as it never ended."""

import asyncio
import json
from contextlib import suppress
from typing import Any

import numpy as np

from ..async_client import AsyncClient
from ..errors import IndexTTSError
from ..inputs import speech_inputs, string
from .utterance import Utterance

PATIENCE_SECONDS = 2  # The caller waits for the answer to its cancel meanwhile.
HEARD = 0.1  # A word with this much confidence, and some length, was said.
TEXT_CONTROLS = (
    "lang",
    "glossary",
    "text_normalization",
    "max_text_tokens_per_segment",
    "text_before",
    "text_after",
)


async def words_so_far(client: AsyncClient, utterance: Utterance) -> list[dict[str, Any]]:
    """Returns the words that follow those which the utterance has, as far as its audio says them."""
    words: list[dict[str, Any]] = []
    if utterance.untimed:
        with suppress(IndexTTSError, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                controls = {name: utterance.controls.get(name) for name in TEXT_CONTROLS}
                inputs = speech_inputs(utterance.text, controls) | {"transcribe": np.array([True])}
                text = await client.infer("text_frontend", inputs, ["transcripts", "lang_code"])
                for (index, start), parts in utterance.untimed.items():
                    spoken, typed_words = json.loads(text["transcripts"][index])
                    inputs = {
                        "audio": np.concatenate(parts),
                        "text": string("text", spoken),
                        "lang": text["lang_code"],
                    }
                    words += _heard(utterance, start, typed_words, await client.infer("aligner", inputs))
    return words


def _heard(
    utterance: Utterance, start: float, typed_words: list[list[int]], outputs: dict[str, np.ndarray]
) -> list[dict[str, Any]]:
    times = (start + outputs["times"].astype(float)) / utterance.tempo
    # The words that were not reached are squeezed into the audio's last moment.
    is_said = (outputs["confidence"] >= HEARD) & (times[:, 1] < times[-1, 1] - 0.1)
    last_said = max(np.flatnonzero(is_said), default=-1)
    return [
        {"text": utterance.text[begin:end], "start": times[first, 0], "end": times[last, 1]}
        | {"text_start": begin, "text_end": end}
        for begin, end, first, last, *_ in typed_words
        if last <= last_said
    ]
