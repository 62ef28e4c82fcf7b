"""Caches the conditioning of clips by their content, within a memory bound."""

import hashlib
import threading
from collections.abc import Callable
from functools import partial

from cachetools import LRUCache, cached

from ..tensors import Tensors
from .store import VoiceStore

# It takes a clip's bytes and the name of the input that they came in, and returns the clip's conditioning.
Encode = Callable[[bytes, str], Tensors]
Key = tuple[str, str]  # These are the SHA-256 of a clip, and the name of its input.
Source = tuple[VoiceStore, str]  # These are the store of a named voice, and its name.
ENTRY_OVERHEAD_BYTES = 1024  # This leaves room for Python's own objects.


class VoiceCache:
    """Keeps the most recently used clips. Requests that bring the same new clip share one encoding."""

    def __init__(self, max_bytes: int) -> None:
        self._clips: LRUCache[Key, Tensors] = LRUCache(max_bytes, getsizeof=_size)
        self._sources: dict[Key, Source] = {}
        # The condition makes a thread wait for an encoding that another thread has begun.
        self._lock = threading.Condition()
        self._cached_encode = cached(self._clips, key=lambda key, _: key, condition=self._lock)(_encode)

    @property
    def size(self) -> float:
        return self._clips.currsize

    def get(self, clip: bytes, name: str, encode: Encode, source: Source | None = None) -> Tensors:
        """Returns the conditioning of the clip that came in the input `name`. A miss calls `encode`."""
        key = hashlib.sha256(clip).hexdigest(), name
        conditioning = self._cached_encode(key, partial(encode, clip, name))
        if source:
            self._sources[key] = source
        return conditioning

    def forget_unless(self, has_clip: Callable[[VoiceStore, str, str], bool]) -> None:
        """Drops each named voice's clip that `has_clip(store, name, sha256)` denies."""
        sources = self._sources.copy().items()
        gone = [key for key, source in sources if key not in self._clips or not has_clip(*source, key[0])]
        with self._lock:
            for key in gone:
                self._clips.pop(key, None)
                del self._sources[key]


def _encode(key: Key, encode: Callable[[], Tensors]) -> Tensors:
    return encode()


def _size(tensors: Tensors) -> int:
    return ENTRY_OVERHEAD_BYTES + sum(tensor.nbytes for tensor in tensors.values())
