"""Gives each request an id, which is in its answer and in the log."""

import logging
import re
import time
import uuid
from collections.abc import Callable
from urllib.parse import quote

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import ApiError

LOG = logging.getLogger("indextts.gateway")
HEADER = "X-Request-Id"
CALLERS_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
ANSWER_STARTS = ("http.response.start", "websocket.accept", "websocket.http.response.start")


class RequestLog:
    """Logs a line for each call of the API. A proxy's id is kept, so that both logs have the same.

    It sees how every request ends, so it also has the caller's usage settled.
    """

    def __init__(self, app: ASGIApp, asks_for_speech: Callable[[str, str], bool]) -> None:
        self._app, self._asks_for_speech = app, asks_for_speech

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        offered = Headers(scope=scope).get(HEADER, "")
        request_id = offered if CALLERS_ID.fullmatch(offered) else f"req_{uuid.uuid4().hex}"
        scope["state"]["request_id"] = request_id
        status, began = 0, time.monotonic()

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] in ANSWER_STARTS:
                status = message.get("status", 101)
                message.setdefault("headers", [])
                MutableHeaders(scope=message)[HEADER] = request_id
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            method, caller = scope.get("method", "WEBSOCKET"), scope["state"].get("caller")
            if caller:
                caller.leave(status, self._asks_for_speech(method, scope["path"]))
            if scope["path"].startswith("/v1/"):
                path, seconds = quote(scope["path"][:100], errors="replace"), time.monotonic() - began
                key = f" key={caller.key.name}" if caller and caller.key.name else ""
                LOG.info("%s %s %s %s %.2f s%s", request_id, method, path, status or "-", seconds, key)


def log_failure(request_id: str, error: Exception) -> None:
    """Logs a failure after the answer has begun, without its message, which may quote the caller's text."""
    failure = ApiError.of(error)
    LOG.warning("%s failed: %s %s", request_id, failure.status_code, failure.code or "")
