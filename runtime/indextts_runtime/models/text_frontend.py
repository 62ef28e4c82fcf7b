import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from ..errors import Unavailable
from ..hosting.interfaces import Host, Reply
from ..tensors import Tensors, int32, read_flag, read_number, read_string, strings
from ..text.frontend import TextFrontend

LONG_TEXT_BYTES = 2000
MAX_OUTSIDE_CALLS = 256


class TextFrontendModel:
    """Long texts have a lane of their own, as one can take seconds, and a short one must not wait for it."""

    def __init__(self, host: Host) -> None:
        self._frontend = TextFrontend(host.repository)
        self._max_tokens = host.repository.manifest.text.max_tokens
        self._lanes = [ThreadPoolExecutor(1, thread_name_prefix=name) for name in ("short", "long")]
        self._outside_places = threading.BoundedSemaphore(MAX_OUTSIDE_CALLS)

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        if not reply.job and not self._outside_places.acquire(blocking=False):
            raise Unavailable("the queue is full; try again shortly")
        self._lanes[len(inputs["text"][0]) > LONG_TEXT_BYTES].submit(self._answer, inputs, reply)

    def close(self) -> None:
        for lane in self._lanes:
            lane.shutdown(wait=False, cancel_futures=True)

    def _answer(self, inputs: Tensors, reply: Reply) -> None:
        try:
            reply.finish(self._prepare(inputs))
        except Exception as error:
            reply.fail(error)
        finally:
            if not reply.job:
                self._outside_places.release()

    def _prepare(self, inputs: Tensors) -> Tensors:
        script = self._frontend.prepare(
            read_string(inputs, "text"),
            read_string(inputs, "lang", "auto"),
            read_number(
                inputs, "max_text_tokens_per_segment", min(120, self._max_tokens), 1, self._max_tokens
            ),
            read_flag(inputs, "text_normalization", True),
        )
        segments = script.segments
        return {
            "text_ids": np.fromiter(chain.from_iterable(segment.ids for segment in segments), np.int32),
            "text_lengths": int32(*(len(segment.ids) for segment in segments)),
            "language": int32(script.language_row),
            "pauses": int32(*script.pauses),
            "typed": strings(*(segment.text for segment in segments)),
            "spoken": strings(*(segment.spoken for segment in segments)),
            "warnings": strings(*script.warnings),
        }
