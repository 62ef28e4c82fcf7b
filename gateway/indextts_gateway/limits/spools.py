"""Keeps whole answers in temporary files while they are made and sent, so that they take no memory."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, closing
from tempfile import SpooledTemporaryFile
from typing import Self, TypeVar

import numpy as np

from indextts_client.audio.formats import MODEL_RATE, AudioFormat
from indextts_client.audio.writer import SPOOL_BYTES, FileEncoder, blocks_of

from ..errors import ApiError
from .budget import Budget

T = TypeVar("T")
SHARE_BYTES = 8 << 20
READ_BYTES = 3 << 16  # A multiple of 3, so that the blocks' base64 can be joined.


class Spools:
    """The answers of one request. They count as one against the budget, and are deleted together."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._files: list[SpooledAudio] = []
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._budget.release(self)
        self._closing.close()

    def new(self, audio_format: AudioFormat, tempo: float) -> "SpooledAudio":
        self._files.append(self._closing.enter_context(closing(SpooledAudio(self, audio_format, tempo))))
        return self._files[-1]

    async def wait_for_room(self) -> None:
        await self._budget.hold(self, sum(file.held_bytes for file in self._files))


class SpooledAudio:
    """One audio file, which is encoded on worker threads, a block at a time."""

    def __init__(self, spools: Spools, audio_format: AudioFormat, tempo: float) -> None:
        self._spools = spools
        self._file = SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115
        self._encoder = FileEncoder(self._file, audio_format, MODEL_RATE, tempo)
        self.content_id = ""
        self.size = 0
        self.held_bytes = 0

    async def add(self, samples: np.ndarray) -> None:
        for block in blocks_of(samples, MODEL_RATE):
            await self._work(self._encoder.add, block)

    async def finish(self) -> None:
        while await self._work(self._encoder.finish_some):
            pass
        self._encoder.close()
        self.content_id = self._encoder.content_id
        self.size = self.held_bytes = self._file.seek(0, io.SEEK_END)

    async def blocks(self, size: int = READ_BYTES) -> AsyncIterator[bytes]:
        self._file.seek(0)
        is_in_memory = self.size <= SPOOL_BYTES
        for _ in range(0, self.size, size):
            yield self._file.read(size) if is_in_memory else await in_thread(self._file.read, size)

    def close(self) -> None:
        self._encoder.close()
        self._file.close()
        self.held_bytes = 0

    async def _work(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            result = await in_thread(function, *arguments)
        except OSError as error:
            message = f"the gateway cannot write the answer to its temporary folder: {error.strerror}"
            raise ApiError(503, message, "unavailable") from error
        self.held_bytes = self._file.tell() + self._encoder.spooled_bytes
        await self._spools.wait_for_room()
        return result


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """Runs the function off the event loop. A cancel waits for its end, so its files can then be closed."""
    running = asyncio.get_running_loop().run_in_executor(None, function, *arguments)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise
