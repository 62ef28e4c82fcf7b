"""Reads a request's body, if its route takes one, within the limits on size, time and memory."""

import asyncio
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import ApiError
from .budget import Budget

BUFFER_BYTES = 256_000_000  # All large bodies and WebSocket messages together may take this much.
SHARE_BYTES = 128_000
PAUSE_SECONDS = 20
LEAST_BYTES_PER_SECOND = 4000
MAX_JSON_VALUES = 20_000  # A full batch with every control has a tenth of this.


class WholeRequest:
    """Reads the whole body, and then cancels the route if the caller hangs up."""

    def __init__(self, app: ASGIApp, max_body: int, takes_body: Callable[[str, str], bool]) -> None:
        self._app = app
        self._max_body = max_body
        self._takes_body = takes_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        declared = int(headers.get("content-length", 0))
        takes_body = self._takes_body(scope["method"], scope["path"])
        if not takes_body and (declared or "transfer-encoding" in headers):
            return await self._app(scope, _no_body(), send)
        budget, holder = scope["state"]["bodies"], object()
        try:
            try:
                parts = await self._read(receive, declared, budget, holder)
            except ApiError as refusal:
                budget.release(holder)
                return await refusal.response()(scope, receive, send)
            if parts is not None:
                await self._run(scope, parts, receive, send)
        finally:
            budget.release(holder)

    async def _read(
        self, receive: Receive, declared: int, budget: Budget, holder: object
    ) -> list[bytes] | None:
        """Returns the body's parts, or None if the caller has left."""
        clock = asyncio.get_running_loop().time
        parts: list[bytes] = []
        size, patience = 0, float(PAUSE_SECONDS)
        while max(declared, size) <= self._max_body:
            began = clock()
            try:
                message = await asyncio.wait_for(receive(), patience)
            except TimeoutError:
                closing = {"Connection": "close"}
                raise ApiError(408, "the body came too slowly", "body_timeout", headers=closing) from None
            if message["type"] == "http.disconnect":
                return None
            parts.append(message.get("body", b""))
            size += len(parts[-1])
            earned = len(parts[-1]) / LEAST_BYTES_PER_SECOND
            patience = min(patience - (clock() - began) + earned, PAUSE_SECONDS)
            await budget.hold(holder, size)
            if not message.get("more_body") and size <= self._max_body:
                return parts
        raise ApiError(413, f"the body may be at most {self._max_body:,} bytes", "body_too_large")

    async def _run(self, scope: Scope, parts: list[bytes], receive: Receive, send: Send) -> None:
        async def replay() -> Message:
            if not parts:
                await asyncio.Future()  # A hang-up cancels this wait.
            await asyncio.sleep(0)  # A form is parsed part by part, and other requests run in between.
            return {"type": "http.request", "body": parts.pop(0), "more_body": bool(parts)}

        async def send_and_note_end(message: Message) -> None:
            if message["type"] == "http.response.body" and not message.get("more_body"):
                hang_up.cancel()  # The end of a response is reported as a hang-up too.
            await send(message)

        def cancel_work(hang_up: asyncio.Future[Message]) -> None:
            if not hang_up.cancelled():
                work.cancel()

        work = asyncio.ensure_future(self._app(scope, replay, send_and_note_end))
        hang_up = asyncio.ensure_future(receive())  # After the body, only a hang-up can arrive.
        hang_up.add_done_callback(cancel_work)
        try:
            await work
        except asyncio.CancelledError:
            if not hang_up.done():
                raise
        finally:
            hang_up.cancel()


def _no_body() -> Receive:
    messages: asyncio.Queue[Message] = asyncio.Queue()
    messages.put_nowait({"type": "http.request"})
    return messages.get


def check_json_size(content: bytes) -> bytes:
    """Refuses JSON of very many values, which takes thirty times its size to parse. Strings are cheap."""
    plain = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    values = position = 0
    while values <= MAX_JSON_VALUES:
        opening = plain.find(b'"', position)
        end = len(plain) if opening < 0 else opening
        values += 1 + sum(plain.count(mark, position, end) for mark in (b",", b"[", b"{"))
        position = 0 if opening < 0 else plain.find(b'"', opening + 1) + 1
        if not position and values <= MAX_JSON_VALUES:
            return content
    raise ApiError(400, f"the JSON may have at most {MAX_JSON_VALUES:,} values", "invalid_value")
