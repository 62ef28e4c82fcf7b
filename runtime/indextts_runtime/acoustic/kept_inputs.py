"""Keeps what the server's own jobs have sent to `s2mel`, so that their later calls need not send it again."""

import threading
import time
from typing import Generic, TypeVar

import numpy as np

from indextts_protocol.errors import Reason

from ..errors import InvalidInput
from ..tensors import Tensors, read_string
from .mel_request import VOICE_INPUTS

T = TypeVar("T")
FORGET_SECONDS = 30
TALKER_OUTPUTS = ("codes", "latents")


class Recent(Generic[T]):
    """Holds the values that were used within `FORGET_SECONDS`, and at most so many."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: dict[str, tuple[T, float]] = {}  # The oldest comes first.
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def get(self, key: str) -> T | None:
        return self._values.get(key, (None, 0))[0]

    def take(self, key: str) -> T | None:
        with self._lock:
            return self._values.pop(key)[0] if key in self._values else None

    def put(self, key: str, value: T) -> None:
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = value, time.monotonic() + FORGET_SECONDS
            while len(self._values) > self._most:
                del self._values[next(iter(self._values))]
            self._set_timer()

    def _forget(self) -> None:
        with self._lock:
            self._values = {key: each for key, each in self._values.items() if each[1] > time.monotonic()}
            self._timer = None
            self._set_timer()

    def _set_timer(self) -> None:
        if self._values and not self._timer:
            _, expiry = next(iter(self._values.values()))
            self._timer = threading.Timer(expiry + 1 - time.monotonic(), self._forget)
            self._timer.daemon = True
            self._timer.start()


class KeptInputs:
    """A voice, which takes up to 3 MB, is kept by its `voice_id`. A stream's codes are kept by its job."""

    def __init__(self, most_jobs: int) -> None:
        self._voices = Recent[Tensors](most_jobs)
        self._codes = Recent[Tensors](most_jobs)

    def completed(self, job: str, inputs: Tensors) -> Tensors:
        """Returns the call with all that it left out. If any of that is forgotten, it must be sent again."""
        if voice_id := read_string(inputs, "voice_id"):
            inputs = (self._voices.get(voice_id) or {}) | inputs
            if not all(name in inputs for name in VOICE_INPUTS):
                raise _forgotten("prompt_mel")
            self._voices.put(voice_id, {name: inputs[name] for name in VOICE_INPUTS})
        kept = self._codes.take(job)
        if "codes_sent" in inputs:
            if not kept or len(kept["codes"]) != inputs["codes_sent"][0]:
                raise _forgotten("codes")
            inputs = inputs | {name: np.concatenate([kept[name], inputs[name]]) for name in TALKER_OUTPUTS}
        if "keep_codes" in inputs:
            self._codes.put(job, {name: inputs[name] for name in TALKER_OUTPUTS})
        return inputs


def _forgotten(name: str) -> InvalidInput:
    return InvalidInput(name, "must be sent again", Reason.FORGOTTEN)
