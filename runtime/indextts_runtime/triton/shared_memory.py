"""Checks that a large answer fits in shared memory, as Triton cannot send an error once a send has failed."""

import ctypes
import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import RequestError
from ..settings import MEBIBYTE, SHARED_MEMORY

LARGE_BYTES = 2 * MEBIBYTE
SPARE_BYTES = 12 * MEBIBYTE  # This stays free for the calls between the models.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # These are glibc's numbers.

_one_at_a_time = threading.Lock()
_largest_sent = 0


def keep_message_memory() -> None:
    """Has a model's process reuse the memory of small tensors. Each new page would cost a fault."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
    mallopt(M_TRIM_THRESHOLD, 4 * LARGE_BYTES)


def lacks_room_for(size: int) -> bool:
    return shutil.disk_usage(SHARED_MEMORY).free < size + SPARE_BYTES


@contextmanager
def room_for(size: int) -> Iterator[None]:
    """Waits for a turn to send a large message, as a process's region grows and never shrinks."""
    global _largest_sent
    if size < LARGE_BYTES:
        yield
        return
    with _one_at_a_time:
        free = shutil.disk_usage(SHARED_MEMORY).free
        if size > _largest_sent and size + SPARE_BYTES > free:
            message = (
                f"an answer of {size / MEBIBYTE:.0f} MB does not fit in the server's {SHARED_MEMORY}, which "
                f"has {free / MEBIBYTE:.0f} MB free. Use tts_stream, or give the server more with --shm-size"
            )
            logging.error(message)
            raise RequestError(message)
        yield
        _largest_sent = max(_largest_sent, size)
