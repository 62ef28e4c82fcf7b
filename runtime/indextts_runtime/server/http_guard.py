"""Stands in front of Triton's HTTP port, and keeps other sites' pages from changing anything through it.

A browser lets any page POST plain text to any address. Only the `Origin` header gives such a request away,
and Triton's `generate` routes show no header to a model. So Triton listens on a private socket, and this
relay passes on every byte but those of a refused request.
"""

import asyncio
import http.client
import io
import json
import re
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from ..open_files import allow_many_files

BLOCK = 1 << 18
MAX_CONNECTIONS = 4096
SPARE_FILES = 128  # The supervisor needs some of the process's files for itself.
FLUSH_SECONDS = 1
# These requests change nothing, and a page that is served beside Triton by a proxy may need them.
HARMLESS = re.compile(
    rb"(GET|HEAD) |POST /v2/models/(?!voices/)\w+(/versions/\d+)?/(infer|generate|generate_stream) "
)
REASON = json.dumps({"error": "a web page may not change this server, unless --allow-host names its site"})
REFUSAL = (
    "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(REASON)}\r\n\r\n{REASON}"
).encode()
FAILURES = (OSError, EOFError, asyncio.LimitOverrunError, http.client.HTTPException)


@contextmanager
def guarding(listener: socket.socket, triton_socket: str, allowed_hosts: Collection[str]) -> Iterator[None]:
    """Relays the listener's connections on a thread of its own."""
    relay = Relay(triton_socket, allowed_hosts)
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
    """Joins each caller to a connection of its own to Triton."""

    def __init__(self, triton_socket: str, allowed_hosts: Collection[str]) -> None:
        self._triton_socket = triton_socket
        self._allowed_hosts = {_host(name) for name in allowed_hosts}
        self._connections: set[asyncio.Task[None]] = set()
        self._max_connections = min(MAX_CONNECTIONS, (allow_many_files() - SPARE_FILES) // 2)

    async def serve(self, listener: socket.socket, stop: asyncio.Event) -> None:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # A small chunk would wait 40 ms.
        server = await asyncio.start_server(self._accept, sock=listener, limit=BLOCK, backlog=1024)
        await stop.wait()
        server.close()
        if self._connections:
            await asyncio.wait(self._connections, timeout=FLUSH_SECONDS)

    def _accept(self, requests: asyncio.StreamReader, caller: asyncio.StreamWriter) -> None:
        if len(self._connections) >= self._max_connections:
            caller.close()
            return
        connection = asyncio.create_task(self._relay(requests, caller))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.remove)

    async def _relay(self, requests: asyncio.StreamReader, caller: asyncio.StreamWriter) -> None:
        try:
            with suppress(*FAILURES):
                answers, triton = await asyncio.open_unix_connection(self._triton_socket, limit=BLOCK)
                passing = asyncio.create_task(self._pass_requests(requests, caller, triton))
                try:
                    await _copy(answers, caller)
                finally:
                    passing.cancel()
                    triton.transport.abort()
                caller.close()
                await caller.wait_closed()
        finally:
            caller.transport.abort()

    async def _pass_requests(
        self, requests: asyncio.StreamReader, caller: asyncio.StreamWriter, triton: asyncio.StreamWriter
    ) -> None:
        with suppress(*FAILURES):
            while True:
                head = await requests.readuntil(b"\r\n\r\n")
                request_line, _, fields = head.partition(b"\r\n")
                headers = http.client.parse_headers(io.BytesIO(fields))
                stated = headers.get("Content-Length", "").strip()
                length = int(stated) if stated.isdecimal() and len(stated) < 19 else 0
                if self._is_refused(request_line, headers["Origin"]):
                    await _copy(requests, None, length)
                    caller.write(REFUSAL)
                    triton.close()
                    return
                triton.write(head)
                # No browser sends a body in chunks, so the rest of such a connection needs no look.
                await _copy(requests, triton, None if "Transfer-Encoding" in headers else length)
        with suppress(OSError):
            triton.write_eof()

    def _is_refused(self, request_line: bytes, origin: str | None) -> bool:
        if origin is None or HARMLESS.match(request_line):
            return False
        return _host(origin) not in self._allowed_hosts


async def _copy(
    source: asyncio.StreamReader, target: asyncio.StreamWriter | None, length: int | None = None
) -> None:
    """Copies `length` bytes, or all that come. Without a target they are dropped."""
    while length != 0 and (data := await source.read(min(length or BLOCK, BLOCK))):
        if length:
            length -= len(data)
        if target:
            target.write(data)
            await target.drain()


def _host(site: str) -> str:
    """Returns the host of a URL, or of a bare HOST:PORT."""
    with suppress(ValueError):
        return urlsplit(site if "//" in site else f"//{site}").hostname or site
    return site
