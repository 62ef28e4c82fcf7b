"""Encoded clips, kept by content within a memory bound."""

import hashlib
import threading
from collections.abc import Callable

from cachetools import LRUCache, cached

from .tensors import Tensors

Encode = Callable[[str, bytes, str], Tensors]


def with_cache(encode: Encode, max_bytes: int) -> Encode:
    """Wraps `encode(job, clip, input name)`. Requests that bring the same new clip share one encoding."""

    def key(job: str, clip: bytes, name: str) -> tuple[bytes, str]:
        return hashlib.sha256(clip).digest(), name

    def size(tensors: Tensors) -> int:
        return 1024 + sum(tensor.nbytes for tensor in tensors.values())  # With room for Python's own objects.

    return cached(LRUCache(max_bytes, getsizeof=size), key=key, condition=threading.Condition())(encode)
