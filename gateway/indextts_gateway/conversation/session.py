"""vLLM-Omni's WebSocket: text comes in as it is written, and audio goes out sentence by sentence."""

import asyncio
import json
import time
from collections import deque
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from indextts_client.controls import MAX_CHARACTERS

from ..accounts.caller import caller_of
from ..errors import EXPECTED, ApiError
from ..limits.bodies import check_json_size
from ..limits.guards import SUBPROTOCOL
from ..schemas import InputMessage, SessionConfig
from ..translation import translate
from .config_changes import changed_config, unknown_key_warning
from .reply import Reply, ReplyId, SessionSettings
from .reply_sender import ReplySender

router = APIRouter()
CONFIG_SECONDS = 10
FLUSH_AFTER_MS = 500
MAX_WAITING_CHARACTERS = 10 * MAX_CHARACTERS
MAX_WAITING_UTTERANCES = 1000
KEPT_REPLY_IDS = 1000
MAX_WAITING_CLIP_BYTES = 150_000_000


@router.websocket("/v1/audio/speech/stream")
async def converse(socket: WebSocket) -> None:
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
    with suppress(WebSocketDisconnect):
        await Session(socket).run()


class Session:
    """One WebSocket connection.

    One task reads messages and another speaks, so that a cancel is heard in the middle of a sentence.
    """

    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._caller = socket, caller_of(socket)
        self._sender = ReplySender(socket)
        self._settings: SessionSettings | None = None
        self._config: dict[str, Any] = {}
        self._ended_ids: deque[ReplyId] = deque(maxlen=KEPT_REPLY_IDS)  # Input for these comes too late.
        self._replies: deque[Reply] = deque()  # Each stays until its session.done.
        self._speaking: asyncio.Task[None] | None = None
        self._last_message = time.monotonic()
        # By this, an idle connection makes room for a new one.
        socket.state.idle_seconds = self._idle_seconds

    async def run(self) -> None:
        try:
            while (message := await self._receive()) is not None:
                try:
                    self._caller.check_key()
                    if not await self._handle(_parse(message)):
                        break
                except EXPECTED as error:
                    await self._sender.tell_error(error)
                    if not self._settings or ApiError.of(error).status_code == 401:
                        break
            await self._stop_speaking()
            await self._socket.close()
        finally:
            self._socket.state.bodies.release(self)
            self._sender.close()
            await self._stop_speaking()

    @property
    def _is_writing(self) -> bool:
        return bool(self._replies) and not self._replies[-1].is_written

    def _idle_seconds(self) -> float:
        return (
            0 if self._sender.current else time.monotonic() - max(self._last_message, self._sender.last_spoke)
        )

    async def _receive(self) -> str | bytes | None:
        """Returns the next message, or None after too long a silence. Speaking does not count as one."""
        seconds = self._settings.idle_seconds if self._settings else CONFIG_SECONDS
        self._last_message = time.monotonic()
        receiving = asyncio.ensure_future(self._socket.receive())
        try:
            while not receiving.done():
                if self._speaking and self._speaking.done():
                    self._speaking.result()  # A fault of ours ends the session, and does not hang it.
                    self._speaking = None
                if (idle := self._idle_seconds()) >= seconds:
                    await self._sender.tell("error", message=f"no message came for {seconds:g} s")
                    return None
                tasks: list[asyncio.Future[Any]] = [receiving, *filter(None, [self._speaking])]
                await asyncio.wait(tasks, timeout=seconds - idle, return_when=asyncio.FIRST_COMPLETED)
        finally:
            receiving.cancel()
        message = receiving.result()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        return message.get("text") or message.get("bytes") or ""

    async def _handle(self, message: dict[str, Any]) -> bool:
        """Acts on one message, and returns whether the session goes on."""
        match message.get("type"), self._settings:
            case "session.close", _:
                return False
            case "session.config", _:
                if self._is_writing:
                    raise ApiError(400, "session.config must come between utterances; send input.done first")
                await self._configure(message)
            case _, None:
                raise ApiError(400, "the first message must be session.config")
            case "input.cancel", _:
                await self._cancel(InputMessage.model_validate(message).reply_id)
            case ("input.text" | "input.flush" | "input.done") as kind, SessionSettings() as settings:
                self._take_input(kind, InputMessage.model_validate(message), settings)
            case "session.keep_alive", _:
                pass
            case kind, _:
                raise ApiError(400, f"there is no message of type {kind!r}")
        return True

    def _take_input(self, kind: str, message: InputMessage, settings: SessionSettings) -> None:
        reply_id = message.reply_id
        if reply_id in self._ended_ids:
            return
        is_for_this = self._is_writing and reply_id in (None, self._replies[-1].reply_id)
        if kind == "input.flush":
            if is_for_this:
                self._replies[-1].flush()
            return
        if self._is_writing and not is_for_this:  # The start of another reply ends this one.
            self._end(self._replies[-1])
        reply = self._write(settings, message.text if kind == "input.text" else "", reply_id)
        if kind == "input.done":
            self._end(reply)

    def _end(self, reply: Reply) -> None:
        reply.end()
        self._note_ended(reply.reply_id)

    def _note_ended(self, reply_id: ReplyId) -> None:
        if reply_id is not None and reply_id not in self._ended_ids:
            self._ended_ids.append(reply_id)

    async def _configure(self, message: dict[str, Any]) -> None:
        config = changed_config(self._config, message)
        self._use(await self._settings_of(SessionConfig.model_validate(config)))
        self._config = config
        if warning := unknown_key_warning(message):
            await self._sender.tell("warning", message=warning)

    async def _settings_of(self, config: SessionConfig) -> SessionSettings:
        speech = await translate(self._caller, config, checks_voice=True)
        wait_ms = config.flush_after_ms
        if wait_ms is None:
            wait_ms = 0 if config.split_granularity == "none" else FLUSH_AFTER_MS
        streams = bool(speech.default_stream) if config.stream_audio is None else config.stream_audio
        return SessionSettings(speech, config.split_granularity, streams, wait_ms / 1000, config.idle_seconds)

    def _use(self, settings: SessionSettings) -> None:
        """Applies settings to later replies, if their clips fit beside those of the replies that wait."""
        kept = {id(each): each for each in [settings, *(reply.settings for reply in self._replies)]}
        size = sum(each.speech.size for each in kept.values())
        if size > MAX_WAITING_CLIP_BYTES or not self._socket.state.bodies.try_to_hold(self, size):
            raise ApiError(503, "too many clips are waiting to be used, so this config was not taken")
        self._settings = settings

    def _write(self, settings: SessionSettings, text: str, reply_id: ReplyId) -> Reply:
        """Adds to the reply that is being written, or begins one, if there is room. Returns that reply."""
        reply = self._replies[-1] if self._is_writing else Reply(settings.speech.client, settings, reply_id)
        room = MAX_WAITING_CHARACTERS - sum(each.characters for each in self._replies)
        if len(self._replies) - self._is_writing >= MAX_WAITING_UTTERANCES or not reply.add(
            text, max(0, room)
        ):
            raise ApiError(400, "too much is waiting to be spoken, so this message was not taken")
        if not self._is_writing:
            self._replies.append(reply)
        self._keep_speaking()
        return reply

    def _keep_speaking(self) -> None:
        if not self._speaking or self._speaking.done():
            self._speaking = asyncio.create_task(self._speak_all())

    async def _speak_all(self) -> None:
        while self._replies:
            if not (reply := self._replies[0]).is_cancelled:
                await self._sender.speak(reply)
            await self._end_first_reply()

    async def _end_first_reply(self) -> None:
        reply = self._replies.popleft()
        await self._sender.end_utterance(
            reply.reply_id, **({"cancelled": True} if reply.is_cancelled else {})
        )

    async def _cancel(self, reply_id: ReplyId) -> None:
        """Stops one reply, or without an id all. Each gets its session.done, or else the cancel does."""
        doomed = [reply for reply in self._replies if reply_id in (None, reply.reply_id)]
        is_first = bool(doomed) and doomed[0] is self._replies[0]
        if is_first or reply_id is None:
            await self._stop_speaking()
            await self._sender.end_cancelled_sentence()
        self._note_ended(reply_id)
        for reply in doomed:
            reply.cancel()
            self._note_ended(reply.reply_id)
        if is_first:
            while self._replies and self._replies[0].is_cancelled:
                await self._end_first_reply()
            self._keep_speaking()
        elif reply_id is None:
            await self._sender.end_utterance(None, cancelled=True)
        elif not doomed:  # It has ended, or has not begun, so it is no utterance.
            await self._sender.tell("session.done", reply_id=reply_id, total_sentences=0, cancelled=True)

    async def _stop_speaking(self) -> None:
        if speaking := self._speaking:
            self._speaking = None
            speaking.cancel()
            await asyncio.gather(speaking, return_exceptions=True)


def _parse(message: str | bytes) -> dict[str, Any]:
    check_json_size(message.encode() if isinstance(message, str) else message)
    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(message), dict):
            return content
    raise ApiError(400, "a message must be a JSON object")
