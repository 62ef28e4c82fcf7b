"""The `text_frontend` model, which normalises a text, splits it into segments and tokenises them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from .. import progress
from ..errors import Unavailable
from ..hosting.interfaces import Host, Reply
from ..inputs.values import read_input
from ..tensors import Tensors, int32, read_flag, read_string, strings
from ..text.frontend import TextFrontend

LONG_TEXT_BYTES = 2000
MAX_OUTSIDE_CALLS = 256
LIMIT = "max_text_tokens_per_segment"


class TextFrontendModel:
    """Prepares texts on two threads, so that a short text never waits for a long one, which takes seconds."""

    def __init__(self, host: Host) -> None:
        self._frontend = TextFrontend(host.repository)
        self._manifest = host.repository.manifest
        self._short_texts = ThreadPoolExecutor(1, thread_name_prefix="short")
        self._long_texts = ThreadPoolExecutor(1, thread_name_prefix="long")
        # The entry models bound their own calls, so only calls from outside the server are counted.
        self._outside_places = threading.BoundedSemaphore(MAX_OUTSIDE_CALLS)

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        if not reply.job and not self._outside_places.acquire(blocking=False):
            raise Unavailable("the queue is full; try again shortly")
        size = sum(len(inputs[name][0]) for name in ("text", "glossary") if name in inputs)
        worker = self._long_texts if size > LONG_TEXT_BYTES else self._short_texts
        worker.submit(self._answer, inputs, reply)

    def close(self) -> None:
        for worker in (self._short_texts, self._long_texts):
            worker.shutdown(wait=False, cancel_futures=True)

    def _answer(self, inputs: Tensors, reply: Reply) -> None:
        try:
            with progress.step():
                reply.finish(self._split(inputs) if "split" in inputs else self._prepare(inputs))
        except Exception as error:
            reply.fail(error)
        finally:
            if not reply.job:
                self._outside_places.release()

    def _read_texts(self, inputs: Tensors, *names: str) -> list[str]:
        return [read_input(inputs, name, self._manifest) or "" for name in names]

    def _split(self, inputs: Tensors) -> Tensors:
        text, language, glossary, before = self._read_texts(inputs, "text", "lang", "glossary", "text_before")
        unit, is_whole = read_string(inputs, "split"), read_flag(inputs, "is_whole", False)
        found = self._frontend.sentence_ends(text, language, glossary, before, unit, is_whole)
        return {"ends": int32(*found.ends), "is_finished": np.array([found.is_finished])}

    def _prepare(self, inputs: Tensors) -> Tensors:
        text, language = self._read_texts(inputs, "text", "lang")
        limit = read_input(inputs, LIMIT, self._manifest) if LIMIT in inputs else None
        normalize = read_input(inputs, "text_normalization", self._manifest)
        glossary, before, after = self._read_texts(inputs, "glossary", "text_before", "text_after")
        prepared = self._frontend.prepare(text, language, limit, normalize, glossary, before, after)
        segments = prepared.segments
        outputs = {
            "text_ids": np.fromiter(chain.from_iterable(segment.ids for segment in segments), np.int32),
            "text_lengths": int32(*(len(segment.ids) for segment in segments)),
            "language": int32(prepared.language_row),
            "pauses": int32(*prepared.pauses),
            "typed": strings(*(segment.text for segment in segments)),
            "spoken": strings(*(segment.spoken for segment in segments)),
            "lang_code": strings(prepared.language),
            "warnings": strings(*prepared.warnings),
        }
        if read_flag(inputs, "transcribe", False):
            outputs["transcripts"] = strings(*(each.encode() for each in prepared.transcripts()))
        return outputs
