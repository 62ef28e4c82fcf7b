"""Times a segment's words while the next audio is rendered, so that no audio waits for its own words."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from .alignment import Alignment
from .assembly import Passage
from .response import Chunk


def with_late_words(
    chunks: Iterator[Chunk], align: Callable[[int, np.ndarray], Alignment]
) -> Iterator[Chunk]:
    """Gives a segment's words to the chunk after its last. The last segment's get a chunk with no audio."""

    def time_words(segment: dict[str, Any], speech: list[np.ndarray]) -> list[dict[str, Any]]:
        return align(segment["index"], np.concatenate(speech)).words(segment["start"])

    listener = ThreadPoolExecutor(1, thread_name_prefix="words")
    pending: Future[list[dict[str, Any]]] | None = None
    speech: list[np.ndarray] = []
    try:
        for chunk in chunks:
            words = pending.result() if pending else []
            pending = None
            speech.append(chunk.passage.speech)
            if chunk.ended_segments:
                pending, speech = listener.submit(time_words, chunk.current_segment, speech), []
            yield replace(chunk, words=words, is_last=False)
        assert pending
        no_audio = Passage(0, np.zeros(0, np.float32), 0)
        empty = replace(chunk, passage=no_audio, codes=chunk.codes[:0], warnings=[], ended_segments=[])
        yield replace(empty, words=pending.result())
    finally:
        listener.shutdown(wait=False)
