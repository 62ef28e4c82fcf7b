"""Adds to uvicorn's connections the limits that it lacks, so that a slow peer holds nothing for long."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from .budget import Budget

MAX_CONNECTIONS = 1000
MAX_SOCKETS = 1000  # WebSockets have places of their own, so that they cannot keep HTTP out.
MAX_PIPELINED_BYTES = 600_000
HEAD_SECONDS = 10  # A request's head must be complete this soon after the connection, or the answer before.
UNREAD_SECONDS = 300  # A listener who plays in real time can be this far behind the kernel's buffers.
TRY_AGAIN_LATER = 1013  # This is a WebSocket's close code.


class DroppingStalledReaders(asyncio.Protocol):
    """Drops a connection whose peer has stopped reading. Closing it would wait for the unsent bytes."""

    transport: asyncio.Transport
    _unread_timer: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_reader()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_watching_reader()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching_reader()
        super().connection_lost(exc)

    def _watch_reader(self, unsent_before: int | None = None) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent_before is not None and unsent >= unsent_before:
            self.transport.abort()
        else:
            loop = asyncio.get_running_loop()
            self._unread_timer = loop.call_later(UNREAD_SECONDS, self._watch_reader, unsent)

    def _stop_watching_reader(self) -> None:
        if self._unread_timer:
            self._unread_timer.cancel()


class HttpConnection(DroppingStalledReaders, H11Protocol):
    """An HTTP connection. The time that a body may take is checked where it is read, in bodies.py."""

    _idle_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # So that even a few unsent bytes are watched.
        self._begin_to_idle()
        others = [each for each in self.connections if isinstance(each, HttpConnection)]
        if len(others) > MAX_CONNECTIONS:
            # The connection that has waited longest for a request makes room. That may be this one.
            oldest = min(filter(HttpConnection._is_idle, others), key=lambda each: each._idle_since)
            self.connections.discard(oldest)
            oldest.transport.abort()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # uvicorn reads on after each answer, however many pipelined requests are still waiting.
        if len(self.conn.trailing_data[0]) > MAX_PIPELINED_BYTES:
            self.transport.abort()

    def on_response_complete(self) -> None:
        self.cycle.body.clear()  # This is the start of a body that was not wanted. The rest is dropped.
        self._begin_to_idle()
        super().on_response_complete()

    def handle_websocket_upgrade(self, event: Any) -> None:
        self._stop_idle_timer()
        super().handle_websocket_upgrade(event)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_idle_timer()
        super().connection_lost(exc)

    def _is_idle(self) -> bool:
        has_request = self.cycle is not None and not self.cycle.response_complete
        return not has_request and not self.transport.get_write_buffer_size()

    def _begin_to_idle(self) -> None:
        self._stop_idle_timer()
        self._idle_since = self.loop.time()
        self._idle_timer = self.loop.call_later(HEAD_SECONDS, self._close_if_idle)

    def _stop_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


class SocketConnection(DroppingStalledReaders, WebSocketsSansIOProtocol):
    """A WebSocket, whose messages count against the budget for bodies until the session takes them."""

    _unread_bytes = 0
    _is_refused = False

    def handle_connect(self, event: Any) -> None:
        super().handle_connect(event)
        sockets = [
            each for each in self.connections if isinstance(each, SocketConnection) and not each._is_refused
        ]
        if len(sockets) > MAX_SOCKETS:
            # The session that has been idle for longest makes room. If all are speaking, this one goes.
            idlest = max(sockets, key=SocketConnection._idle_seconds)
            (idlest if idlest._idle_seconds() else self)._refuse("there are too many sessions")

    def _idle_seconds(self) -> float:
        idle_seconds = getattr(self, "scope", {}).get("state", {}).get("idle_seconds")
        return idle_seconds() if idle_seconds else 0

    def _refuse(self, reason: str) -> None:
        self._is_refused = True
        self.conn.fail(TRY_AGAIN_LATER, reason)
        self.transport.write(b"".join(self.conn.data_to_send()))
        self.transport.abort()

    @property
    def _budget(self) -> Budget:
        return self.app_state["bodies"]

    def data_received(self, data: bytes) -> None:
        self._unread_bytes += len(data)
        if self._budget.try_to_hold(self, self._unread_bytes):
            super().data_received(data)
        else:
            self._refuse("too many large messages are waiting")

    async def receive(self) -> Any:
        message = await super().receive()
        self._unread_bytes = 0
        self._budget.release(self)
        return message

    def connection_lost(self, exc: Exception | None) -> None:
        self._budget.release(self)
        super().connection_lost(exc)
