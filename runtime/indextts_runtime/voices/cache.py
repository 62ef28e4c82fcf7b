"""Caches the conditioning of clips by their content, within a memory bound."""

import hashlib
import threading
from collections.abc import Callable
from functools import partial

from cachetools import LRUCache, cached

from ..tensors import Tensors

# It takes a clip's bytes and the name of the input that they came in, and returns the clip's conditioning.
Encode = Callable[[bytes, str], Tensors]
Key = tuple[str, str]  # These are the SHA-256 of a clip, and the name of its input.
ENTRY_OVERHEAD_BYTES = 1024  # This leaves room for Python's own objects.


class VoiceCache:
    """Keeps the most recently used clips. Requests that bring the same new clip share one encoding."""

    def __init__(self, max_bytes: int) -> None:
        self._clips: LRUCache[Key, Tensors] = LRUCache(max_bytes, getsizeof=_size)
        self._voice_names: dict[Key, str] = {}
        # The condition makes a thread wait for an encoding that another thread has begun.
        self._lock = threading.Condition()
        self._cached_encode = cached(self._clips, key=lambda key, _: key, condition=self._lock)(_encode)

    @property
    def size(self) -> float:
        return self._clips.currsize

    def get(self, clip: bytes, name: str, encode: Encode, voice_name: str = "") -> Tensors:
        """Returns the conditioning of the clip that came in the input `name`. A miss calls `encode`."""
        key = hashlib.sha256(clip).hexdigest(), name
        conditioning = self._cached_encode(key, partial(encode, clip, name))
        if voice_name:
            self._voice_names[key] = voice_name
        return conditioning

    def forget_unless(self, has_clip: Callable[[str, str], bool]) -> None:
        """Drops each named voice's clip that `has_clip(name, sha256)` denies."""
        names = self._voice_names.copy().items()
        gone = [key for key, name in names if key not in self._clips or not has_clip(name, key[0])]
        with self._lock:
            for key in gone:
                self._clips.pop(key, None)
                del self._voice_names[key]


def _encode(key: Key, encode: Callable[[], Tensors]) -> Tensors:
    return encode()


def _size(tensors: Tensors) -> int:
    return ENTRY_OVERHEAD_BYTES + sum(tensor.nbytes for tensor in tensors.values())
