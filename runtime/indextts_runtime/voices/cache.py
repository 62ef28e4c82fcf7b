"""Caches the conditioning of clips by their content, within a memory bound."""

import hashlib
import threading
from collections.abc import Callable

from cachetools import LRUCache, cached

from ..tensors import Tensors

# It takes a clip's bytes and the name of the input that they came in, and returns the clip's conditioning.
Encode = Callable[[bytes, str], Tensors]
ENTRY_OVERHEAD_BYTES = 1024  # This leaves room for Python's own objects.


class VoiceCache:
    """Keeps the most recently used clips. Requests that bring the same new clip share one encoding."""

    def __init__(self, max_bytes: int) -> None:
        self._clips: LRUCache[tuple[bytes, str], Tensors] = LRUCache(max_bytes, getsizeof=_size)
        # The condition makes a thread wait for an encoding that another thread has begun.
        self._cached_encode = cached(self._clips, key=_key, condition=threading.Condition())(_encode)

    @property
    def size(self) -> float:
        return self._clips.currsize

    def get(self, clip: bytes, name: str, encode: Encode) -> Tensors:
        """Returns the conditioning of the clip that came in the input `name`. A miss calls `encode`."""
        return self._cached_encode(clip, name, encode)


def _encode(clip: bytes, name: str, encode: Encode) -> Tensors:
    return encode(clip, name)


def _key(clip: bytes, name: str, encode: Encode) -> tuple[bytes, str]:
    return hashlib.sha256(clip).digest(), name


def _size(tensors: Tensors) -> int:
    return ENTRY_OVERHEAD_BYTES + sum(tensor.nbytes for tensor in tensors.values())
