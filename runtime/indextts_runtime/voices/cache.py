"""Encoded clips, kept by content within a memory bound."""

import hashlib
import threading
from collections.abc import Callable

from cachetools import LRUCache, cached

from ..tensors import Tensors

Encode = Callable[[bytes, str], Tensors]


class VoiceCache:
    def __init__(self, max_bytes: int) -> None:
        self._clips: LRUCache[tuple[bytes, str], Tensors] = LRUCache(max_bytes, getsizeof=_size)
        self.get = cached(self._clips, key=_key, condition=threading.Condition())(self._encode)

    @property
    def size(self) -> float:
        return self._clips.currsize

    @staticmethod
    def _encode(clip: bytes, name: str, encode: Encode) -> Tensors:
        """`name` is the input that the clip is for. Requests with the same new clip share one encoding."""
        return encode(clip, name)


def _key(clip: bytes, name: str, encode: Encode) -> tuple[bytes, str]:
    return hashlib.sha256(clip).digest(), name


def _size(tensors: Tensors) -> int:
    return 1024 + sum(tensor.nbytes for tensor in tensors.values())  # With room for Python's own objects.
