"""The client for code without an event loop."""

import asyncio
import copy
import os
import threading
from collections.abc import Coroutine, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from queue import SimpleQueue
from typing import Any, Self, TypeVar, Unpack

from .async_client import DEFAULT_URL, AsyncClient, AsyncStream, Unit
from .controls import Clip, Controls
from .inputs import Tensors
from .results import Reading, Sentences, ServerInfo, Speech, Voice
from .transports.base import Tls

T = TypeVar("T")


class Stream(Iterator[Speech], AbstractContextManager["Stream"]):
    """The chunks of one utterance. Leaving its `with`, or dropping it, cancels the rest."""

    def __init__(self, chunks: Generator[Speech, None, None]) -> None:
        self._chunks = chunks

    def __next__(self) -> Speech:
        return next(self._chunks)

    def close(self) -> None:
        self._chunks.close()

    def __exit__(self, *exception: object) -> None:
        self.close()


class Client:
    """A blocking client with the calls and options of `AsyncClient`. Any number of threads may share it."""

    def __init__(
        self,
        url: str | Sequence[str] = DEFAULT_URL,
        *,
        timeout: float | None = None,
        retries: int = 3,
        tls: Tls | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._client = AsyncClient(url, timeout=timeout, retries=retries, tls=tls, headers=headers)

    def with_parameters(self, **parameters: bool | int | str) -> Self:
        """Returns a client on the same connections, whose calls have these request parameters."""
        other = copy.copy(self)
        other._client = self._client.with_parameters(**parameters)
        return other

    def speak(self, text: str, **controls: Unpack[Controls]) -> Speech:
        """Returns the whole utterance."""
        return _wait_for(self._client.speak(text, **controls))

    def stream(self, text: str, **controls: Unpack[Controls]) -> Stream:
        """Returns the utterance's chunks, which arrive while it is being made."""
        return Stream(_relay(self._client.stream(text, **controls)))

    def read(self, text: str, *, transcribe: bool = False, **controls: Unpack[Controls]) -> Reading:
        """Returns what `speak` would say with these controls, and makes no audio."""
        return _wait_for(self._client.read(text, transcribe=transcribe, **controls))

    def sentences(
        self, text: str, *, unit: Unit = "sentence", is_whole: bool = True, **controls: Unpack[Controls]
    ) -> Sentences:
        """Divides a text as the server reads it. Unless it `is_whole`, more may follow, as in a reply."""
        return _wait_for(self._client.sentences(text, unit=unit, is_whole=is_whole, **controls))

    def voices(self) -> list[Voice]:
        return _wait_for(self._client.voices())

    def voice(self, name: str) -> Voice | None:
        return _wait_for(self._client.voice(name))

    def register_voice(
        self,
        name: str,
        audio: Clip,
        description: str = "",
        notes: Mapping[str, str] | None = None,
        defaults: Mapping[str, Any] | None = None,
        *,
        replace: bool = True,
    ) -> Voice:
        return _wait_for(
            self._client.register_voice(name, audio, description, notes, defaults, replace=replace)
        )

    def edit_voice(
        self,
        name: str,
        description: str | None = None,
        notes: Mapping[str, str | None] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> Voice:
        return _wait_for(self._client.edit_voice(name, description, notes, defaults))

    def share_voice(self, name: str, is_shared: bool = True) -> Voice:
        return _wait_for(self._client.share_voice(name, is_shared))

    def restore_voice(self, name: str) -> Voice:
        return _wait_for(self._client.restore_voice(name))

    def voice_clip(self, name: str) -> bytes:
        return _wait_for(self._client.voice_clip(name))

    def check_clip(self, audio: Clip) -> list[str]:
        return _wait_for(self._client.check_clip(audio))

    def delete_voice(self, name: str) -> None:
        _wait_for(self._client.delete_voice(name))

    def info(self) -> ServerInfo:
        return _wait_for(self._client.info())

    def limits(self) -> dict[str, float]:
        return _wait_for(self._client.limits())

    def has_model(self, model: str) -> bool:
        return _wait_for(self._client.has_model(model))

    def infer(self, model: str, inputs: Tensors, outputs: Sequence[str] = ()) -> Tensors:
        return _wait_for(self._client.infer(model, inputs, outputs))

    def close(self) -> None:
        _wait_for(self._client.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_starting = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Starts one event loop for each process, because a thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="indextts-client", daemon=True).start()
    return loop


def _wait_for(call: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(call, _loop())
    try:
        return future.result()
    finally:
        future.cancel()  # This stops the call after Ctrl-C.


def _relay(stream: AsyncStream) -> Generator[Speech, None, None]:
    """Reads ahead of the caller, so that a slow one does not leave its chunks with the server."""
    chunks: SimpleQueue[Speech | None] = SimpleQueue()

    async def read() -> None:
        async with stream:
            async for chunk in stream:
                chunks.put(chunk)

    future = asyncio.run_coroutine_threadsafe(read(), _loop())
    future.add_done_callback(lambda _: chunks.put(None))
    try:
        yield from iter(chunks.get, None)
        future.result()
    finally:
        future.cancel()
