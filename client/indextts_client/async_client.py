"""The asynchronous client. `Client` runs this one on a thread of its own."""

import asyncio
import base64
import copy
import json
import uuid
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from itertools import pairwise
from typing import Any, Literal, Self, TypeVar, Unpack

from .controls import Clip, Controls
from .errors import AtCapacity, IndexTTSError, InvalidRequest, OutdatedServer, TimedOut, Unavailable
from .inputs import Tensors, clip, flag, reading_inputs, speech_inputs, string, voice_inputs
from .results import Reading, Sentences, ServerInfo, Speech, Voice
from .transports.base import Tls
from .transports.pool import Server, optional_models, tries

T = TypeVar("T")
Unit = Literal["sentence", "clause", "none"]
DEFAULT_URL = "127.0.0.1:8001"
OTHERS_SECONDS = 1  # `info` waits this long to learn what the other servers have.


class AsyncStream(AsyncIterator[Speech], AbstractAsyncContextManager["AsyncStream"]):
    """The chunks of one utterance. Leaving its `async with` cancels the rest."""

    def __init__(self, chunks: AsyncGenerator[Speech, None]) -> None:
        self._chunks = chunks

    async def __anext__(self) -> Speech:
        return await anext(self._chunks)

    async def aclose(self) -> None:
        await self._chunks.aclose()

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class AsyncClient:
    """Calls one or more servers, with retries and timeouts. The tasks of one event loop may share it."""

    def __init__(
        self,
        url: str | Sequence[str] = DEFAULT_URL,
        *,
        timeout: float | None = None,
        retries: int = 3,
        tls: Tls | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Takes a `url`, or several that share the calls: HOST:PORT, or grpcs://, http:// or https:// and it.

        `timeout` is the seconds that a whole call may take, retries included.
        """
        urls = [url] if isinstance(url, str) else url
        if not urls or retries < 0 or (timeout is not None and not timeout > 0):
            raise InvalidRequest("a client needs a url, 0 or more retries, and a timeout above 0 or none")
        self._servers = [Server(each, tls, dict(headers or {})) for each in urls]
        self._timeout = timeout
        self._retries = retries
        self._parameters: dict[str, bool | int | str] = {"omit_silence": True, "caller": uuid.uuid4().hex}

    def with_parameters(self, **parameters: bool | int | str) -> Self:
        """Returns a client on the same connections, whose calls have these request parameters."""
        other = copy.copy(self)
        other._parameters = self._parameters | parameters
        return other

    async def speak(self, text: str, **controls: Unpack[Controls]) -> Speech:
        """Returns the whole utterance."""
        inputs, timeout = self._request(text, controls)
        outputs = await self._call(
            lambda server: server.transport.infer("tts", inputs, (), self._parameters),
            timeout,
            is_work=True,
            needs=optional_models(inputs),
        )
        return Speech.read(outputs)

    def stream(self, text: str, **controls: Unpack[Controls]) -> AsyncStream:
        """Returns the utterance's chunks, which arrive while it is being made."""
        return AsyncStream(self._chunks(*self._request(text, controls)))

    async def read(self, text: str, *, transcribe: bool = False, **controls: Unpack[Controls]) -> Reading:
        """Returns what `speak` would say with these controls, and makes no audio.

        With `transcribe`, each segment also has its words for the `aligner` model.
        """
        inputs = reading_inputs(text, controls) | {"transcribe": flag("transcribe", transcribe)}
        return Reading.read(await self._ask("text_frontend", inputs))

    async def sentences(
        self, text: str, *, unit: Unit = "sentence", is_whole: bool = True, **controls: Unpack[Controls]
    ) -> Sentences:
        """Divides a text as the server reads it. Unless it `is_whole`, more may follow, as in a reply."""
        options = {"split": string("unit", unit), "is_whole": flag("is_whole", is_whole)}
        outputs = await self._ask("text_frontend", reading_inputs(text, controls) | options)
        *texts, rest = (text[start:end] for start, end in pairwise([0, *outputs["ends"], len(text)]))
        shown = [each.decode() for each in outputs["shown"]]
        if is_whole and rest:
            texts, rest, shown = [*texts, rest], "", [*shown, ""]
        return Sentences(texts, rest, bool(outputs["is_finished"][0]), shown)

    async def voices(self) -> list[Voice]:
        """Lists the registered voices."""
        return await self._voices("list", {})

    async def voice(self, name: str) -> Voice | None:
        """Returns the registered voice of that name, if there is one."""
        found = await self._voices("list", {"name": string("voice", name)})
        return found[0] if found and name else None  # An empty name lists all.

    async def register_voice(
        self,
        name: str,
        audio: Clip,
        description: str = "",
        notes: Mapping[str, str] | None = None,
        defaults: Mapping[str, Any] | None = None,
        *,
        replace: bool = True,
    ) -> Voice:
        """Registers a voice. One of that name is replaced and kept, or without `replace` is `VoiceExists`.

        `notes`, such as a record of consent, are stored with it. So are `defaults`, with which the gateway
        speaks in this voice unless a request says otherwise.
        """
        inputs = voice_inputs(name, description, notes, defaults)
        inputs |= {"audio": clip("audio", audio), "replace": flag("replace", replace)}
        return (await self._voices("register", inputs))[0]

    async def edit_voice(
        self,
        name: str,
        description: str | None = None,
        notes: Mapping[str, str | None] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> Voice:
        """Changes what is given, and keeps the rest. A note or a default that is None is removed."""
        return (await self._voices("edit", voice_inputs(name, description, notes, defaults)))[0]

    async def share_voice(self, name: str, is_shared: bool = True) -> Voice:
        """Offers a private voice of the parameter `owner` to everybody, or takes it back."""
        return (await self._voices("share" if is_shared else "unshare", voice_inputs(name)))[0]

    async def restore_voice(self, name: str) -> Voice:
        """Brings back the voice that this one replaced. Further calls go through all its versions in turn."""
        return (await self._voices("restore", voice_inputs(name)))[0]

    async def voice_clip(self, name: str) -> bytes:
        """Returns the audio file that the voice was registered with."""
        details = await self._ask_voices("download", voice_inputs(name))
        return base64.b64decode(details["audio"].partition(",")[2])

    async def check_clip(self, audio: Clip) -> list[str]:
        """Refuses a clip that could be no voice, and returns the warnings for one that could."""
        return list((await self._ask_voices("check", {"audio": clip("audio", audio)}))["warnings"])

    async def delete_voice(self, name: str) -> None:
        """Erases the voice and all its earlier versions."""
        await self._voices("delete", voice_inputs(name))

    async def info(self) -> ServerInfo:
        """Describes the first server that can speak. It has an optional model if any of the servers does."""

        async def any_has(model: str, first: Server) -> bool:
            others = [server for server in self._servers if server is not first]
            return await first.transport.has_model(model) or any(
                await asyncio.gather(*(_has_now(server, model) for server in others))
            )

        async def ask(server: Server) -> ServerInfo:
            speaks, emotion_text, aligner, version = await asyncio.gather(
                server.transport.has_model("tts"),
                any_has("emotion_text", server),
                any_has("aligner", server),
                server.transport.version(),
            )
            if not speaks:
                raise Unavailable(f"the server at {server.url} has no tts model ready")
            described = await server.describe()
            runs = described.release, described.model, described.default_voice
            return ServerInfo(server.url, version, emotion_text, aligner, *runs)

        return await self._call(ask, self._timeout, checks_release=False)

    async def takes_requests(self) -> bool:
        """Tells whether any server would take a request now. One that is draining or full would not."""

        async def probe(server: Server) -> None:
            await server.check_release()
            await server.transport.infer("tts", speech_inputs("", {}), (), {"probe": True})

        probes = [asyncio.create_task(probe(server)) for server in self._servers]
        failures = []
        try:
            for answer in asyncio.as_completed(probes):
                try:
                    await answer
                    return True
                except IndexTTSError as error:
                    failures.append(error)
        finally:
            for each in probes:
                each.cancel()
        if all(isinstance(error, OutdatedServer) for error in failures):
            raise failures[0]
        return False

    async def limits(self) -> dict[str, float]:
        """Returns the limits that depend on the server's checkpoint."""
        return (await self._call(Server.describe, self._timeout, checks_release=False)).limits

    async def has_model(self, model: str) -> bool:
        return await self._call(
            lambda server: server.transport.has_model(model), self._timeout, checks_release=False
        )

    async def infer(self, model: str, inputs: Tensors, outputs: Sequence[str] = ()) -> Tensors:
        """Calls any model of any Triton with NumPy arrays, by name. Without `outputs`, it returns all."""
        return await self._call(
            lambda server: server.transport.infer(model, inputs, outputs),
            self._timeout,
            is_work=True,
            checks_release=False,
            needs=[model],
        )

    async def close(self) -> None:
        for server in self._servers:
            await server.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _request(self, text: str, controls: Controls) -> tuple[Tensors, float | None]:
        """Returns the tensors and the timeout. The server gets the timeout too, as HTTP cannot cancel."""
        if controls.get("timeout_seconds") is None:
            controls = controls | {"timeout_seconds": self._timeout}
        seconds = controls.get("timeout_seconds")
        return speech_inputs(text, controls), seconds if seconds and seconds > 0 else None

    async def _voices(self, action: str, inputs: Tensors) -> list[Voice]:
        details = await self._ask_voices(action, inputs)
        for warning in details["warnings"]:
            warnings.warn(warning, stacklevel=3)
        of_clip = {"warnings": details["warnings"]} if action == "register" else {}
        return [Voice.read(entry | of_clip) for entry in details["voices"]]

    async def _ask_voices(self, action: str, inputs: Tensors) -> Any:
        outputs = await self._ask("voices", inputs | {"action": string("action", action)})
        return json.loads(outputs["details"][0])

    async def _ask(self, model: str, inputs: Tensors) -> Tensors:
        return await self._call(
            lambda server: server.transport.infer(model, inputs, (), self._parameters), self._timeout
        )

    async def _call(
        self,
        ask: Callable[[Server], Awaitable[T]],
        timeout: float | None,
        is_work: bool = False,
        checks_release: bool = True,
        needs: Sequence[str] = (),
    ) -> T:
        async with (
            _Deadline(timeout).enforced(),
            aclosing(tries(self._servers, self._retries, needs)) as servers,
        ):
            async for server in servers:
                try:
                    with server.in_use(is_work):
                        if checks_release:
                            await server.check_release()
                        return await ask(server)
                except (Unavailable, OutdatedServer) as error:
                    failure = error
        raise failure

    async def _chunks(self, inputs: Tensors, timeout: float | None) -> AsyncGenerator[Speech, None]:
        """A stream waits for its turn on one server only if no other has room for it."""
        deadline, may_wait = _Deadline(timeout), bool(inputs.get("wait_for_turn", [True])[0])
        passes = [(inputs, self._retries)]
        if len(self._servers) > 1 or not may_wait:
            passes.insert(0, (inputs | {"wait_for_turn": flag("wait_for_turn", False)}, 0))
        failures: list[IndexTTSError] = []
        began = False
        for tensors, retries in passes:
            async with aclosing(tries(self._servers, retries, optional_models(inputs))) as servers:
                while server := await deadline.next(servers):
                    try:
                        async with aclosing(self._chunks_from(server, tensors, deadline)) as chunks:
                            async for chunk in chunks:
                                began = True
                                yield chunk
                        return
                    except (Unavailable, OutdatedServer) as error:
                        if began:  # Another try would say the start again.
                            raise
                        failures.append(error)
            if not may_wait and (full := [error for error in failures if isinstance(error, AtCapacity)]):
                raise full[0]
        raise failures[-1]

    async def _chunks_from(
        self, server: Server, inputs: Tensors, deadline: "_Deadline"
    ) -> AsyncGenerator[Speech, None]:
        with server.in_use(is_work=True):
            async with deadline.enforced():
                await server.check_release()
            async with aclosing(server.transport.stream("tts_stream", inputs, self._parameters)) as answers:
                while outputs := await deadline.next(answers):
                    yield Speech.read(outputs)
                    if outputs["is_last"][0]:
                        return
            raise Unavailable(f"the server at {server.url} ended the stream early")


async def _has_now(server: Server, model: str) -> bool:
    with suppress(Unavailable, TimeoutError):
        return await asyncio.wait_for(server.transport.has_model(model), OTHERS_SECONDS)
    return False


class _Deadline:
    """The moment by which a whole call must end, with all its retries."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._moment = asyncio.get_running_loop().time() + seconds if seconds else None

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(self._moment) as limit:
                yield
        except TimeoutError:
            if limit.expired():
                raise TimedOut(f"the call took longer than its timeout of {self._seconds:g} s") from None
            raise

    async def next(self, items: AsyncIterator[T]) -> T | None:
        """Awaits one item in time. A generator that yielded inside a timeout would cancel its consumer."""
        async with self.enforced():
            return await anext(items, None)
