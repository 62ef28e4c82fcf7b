"""Serves the HTTP port in front of Triton, which listens on a private socket.

Triton bounds neither a connection's silence nor an unpacked body, dies of some requests, and does not notice
that a caller has left. So each request is read whole and judged, in `relay_requests.py`, and then made anew.
"""

import asyncio
import logging
import math
import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

import aiohttp
from aiohttp import web

from ..gate import AdmissionGate
from ..open_files import allow_many_files
from .relay_requests import BLOCK, Forward, Refused, RequestReader

MAX_CONNECTIONS = 4096
SPARE_FILES = 128  # The supervisor needs some of the process's files for itself.
HEAD_SECONDS = 10  # A connection's first request must have its head complete by then.
IDLE_SECONDS = 75  # So must each later one, after the answer before it.
UNREAD_SECONDS = 300  # A listener who plays in real time can be this far behind the kernel's buffers.
FLUSH_SECONDS = 1
ANSWER_HEADERS = ("Content-Type", "Content-Length", "Content-Encoding", "Inference-Header-Content-Length")
# aiohttp would log each malformed request, with its bytes.
SILENT_LOG = logging.Logger("relay", logging.CRITICAL)


@contextmanager
def relaying(
    listener: socket.socket, triton_socket: str, gate: AdmissionGate, allowed_hosts: Collection[str]
) -> Iterator[None]:
    """Relays the listener's requests on a thread of its own."""
    relay = Relay(triton_socket, gate, allowed_hosts)
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop, stop = runner.get_loop(), asyncio.Event()
        thread = threading.Thread(target=runner.run, args=(relay.serve(listener, stop),), name="http")
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


class Relay:
    """Passes requests to Triton and answers back, and drops the connections that are silent."""

    def __init__(self, triton_socket: str, gate: AdmissionGate, allowed_hosts: Collection[str]) -> None:
        self._triton_socket, self._gate = triton_socket, gate
        self._reader = RequestReader(allowed_hosts)
        # Each connection whose request Triton does not have yet has the time when it is dropped.
        self._waiting: dict[web.RequestHandler, float] = {}
        self._exchanges: set[asyncio.Task[web.StreamResponse]] = set()
        self._max_connections = min(MAX_CONNECTIONS, (allow_many_files() - SPARE_FILES) // 2)

    async def serve(self, listener: socket.socket, stop: asyncio.Event) -> None:
        self._server = web.Server(
            self._handle, handler_cancellation=True, auto_decompress=False, access_log=None, logger=SILENT_LOG
        )
        async with aiohttp.ClientSession(
            "http://triton",
            connector=aiohttp.UnixConnector(self._triton_socket, limit=0),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
        ) as self._triton:
            listening = await asyncio.get_running_loop().create_server(
                self._connect, sock=listener, backlog=1024
            )
            while not stop.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), 1)
                for connection, deadline in self._waiting.copy().items():
                    if deadline < time.monotonic() or not connection.transport:
                        self._drop(connection)
            listening.close()
            self._server.pre_shutdown()
            await self._server.shutdown(FLUSH_SECONDS)

    def _connect(self) -> web.RequestHandler:
        connection = self._server()
        self._waiting[connection] = time.monotonic() + HEAD_SECONDS
        if len(self._waiting) + len(self._exchanges) > self._max_connections:
            # The one that has waited longest makes room. That may be this one, which is not yet connected.
            asyncio.get_running_loop().call_later(0.01, self._drop, oldest := next(iter(self._waiting)))
            del self._waiting[oldest]
        return connection

    def _drop(self, connection: web.RequestHandler) -> None:
        self._waiting.pop(connection, None)
        if connection.transport:
            connection.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._waiting[request.protocol] = math.inf  # The reader times the body.
        caller = uuid.uuid4().hex
        try:
            forward = await self._reader.read(request, caller)
            self._waiting.pop(request.protocol, None)
            exchange = asyncio.create_task(self._exchange(request, forward))
            self._exchanges.add(exchange)
            exchange.add_done_callback(self._exchanges.remove)
            try:
                return await asyncio.shield(exchange)
            except asyncio.CancelledError:  # The caller has hung up. The exchange goes on, to end the work.
                self._gate.note_left(caller)
                exchange.add_done_callback(lambda _: self._gate.forget(caller))
                raise
        except Refused as refusal:
            return _error(refusal.status, refusal.message)
        finally:
            self._waiting[request.protocol] = time.monotonic() + IDLE_SECONDS

    async def _exchange(self, request: web.BaseRequest, forward: Forward) -> web.StreamResponse:
        """Reads Triton's answer to its end, whatever becomes of the caller, or else Triton would keep it."""
        response = None
        try:
            async with self._triton.request(
                request.method,
                forward.path,
                headers=forward.headers,
                data=forward.body,
                allow_redirects=False,
            ) as answer:
                headers = {name: answer.headers[name] for name in ANSWER_HEADERS if name in answer.headers}
                response = web.StreamResponse(status=answer.status, headers=headers)
                with suppress(ConnectionError):
                    await response.prepare(request)
                async for block in answer.content.iter_chunked(BLOCK):
                    await self._write(request, response, block)
                return response
        except (aiohttp.ClientError, OSError):
            if response is not None:
                self._drop(request.protocol)  # An answer that is cut off is how HTTP tells the caller.
            return _error(503, "UNAVAILABLE: the server is starting or stopping; try again shortly")

    async def _write(self, request: web.BaseRequest, response: web.StreamResponse, block: bytes) -> None:
        if request.transport:
            try:
                await asyncio.wait_for(response.write(block), UNREAD_SECONDS)
            except (ConnectionError, TimeoutError):
                self._drop(request.protocol)


def _error(status: int, message: str) -> web.Response:
    response = web.json_response({"error": message}, status=status)
    response.force_close()  # The rest of the request's body may not have been read.
    return response
