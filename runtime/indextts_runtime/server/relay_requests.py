"""Reads a request for Triton's HTTP port, refuses it or gives it a form that Triton is known to survive."""

import asyncio
import json
import re
import time
import zlib
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError

from .. import tracing
from ..gate import CALLER
from ..settings import MEBIBYTE

BLOCK = 1 << 18
MAX_BODY = 64 * MEBIBYTE  # This is Triton's own bound on an input.
# Bodies that are larger than a block share this much, from their first byte until Triton has them.
MAX_HELD = 4 * MAX_BODY
SILENCE_SECONDS = 10
LEAST_BYTES_PER_SECOND = 10_000
# Triton parses JSON by recursion, looks keys up one by one, and takes 16 bytes or more for each value.
MAX_NESTING, MAX_KEYS, MAX_VALUES = 32, 10_000, 4_000_000
ONLY_BRACKETS = bytes.maketrans(b"{}", b"[]"), bytes(set(range(256)) - set(b"[]{}"))
ACCEPTED_ENCODING = re.compile(r"\b(?:gzip|deflate)\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))")
JSON_LENGTH = "Inference-Header-Content-Length"
PATH = re.compile(r"/v2(?:/(?!\.)[\w.+-]{1,128}){0,6}", re.ASCII)
MODEL_CALL = re.compile(
    r"/v2/models/(?P<model>[^/]+)(?:/versions/\d+)?/(?P<route>infer|generate|generate_stream)"
)


class Refused(Exception):
    """The request does not reach Triton."""

    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Forward(NamedTuple):
    """What Triton is sent. It holds no header that the caller chose, and the body is plain and whole."""

    path: str
    headers: dict[str, str]
    body: AsyncIterator[bytes] | None


class RequestReader:
    """Judges requests, and bounds the memory that their bodies take together."""

    def __init__(self, allowed_hosts: Collection[str]) -> None:
        self._allowed_hosts = {_host(name) for name in allowed_hosts}
        self._held = 0

    async def read(self, request: web.BaseRequest, caller: str) -> Forward:
        """`caller` reaches the model as a parameter, by which it learns if the caller has left."""
        call = MODEL_CALL.fullmatch(request.path)
        self._judge_head(request, call)
        if request.method == "GET":
            return Forward(request.path, {}, None)
        body = await self._read_body(request)
        headers = {CALLER: caller, "Content-Type": "application/json"}
        for name in tracing.HEADERS:
            if re.fullmatch(r"[ -~]{1,512}", request.headers.get(name, "")):
                headers[name] = request.headers[name]
        # Triton aborts on some weights in this header, such as q=1e999, so it gets none.
        if accepted := ACCEPTED_ENCODING.search(request.headers.get("Accept-Encoding", "")):
            headers["Accept-Encoding"] = accepted[0]
        is_generate = call and call["route"] != "infer"
        length = request.headers.get(JSON_LENGTH) if call and not is_generate else None
        if length is not None:
            if not re.fullmatch("[0-9]{1,9}", length) or int(length) > len(body):
                raise Refused(400, f"{JSON_LENGTH} must be the length of the JSON that starts the body")
            headers |= {JSON_LENGTH: length, "Content-Type": "application/octet-stream"}
        values = _count_values(body[: int(length)] if length else body)
        if is_generate and values <= MAX_KEYS:  # More would take long to parse, and are no request to speak.
            body = _with_caller(body, caller)
        return Forward(request.path, headers | {"Content-Length": str(len(body))}, self._blocks(body))

    def _judge_head(self, request: web.BaseRequest, call: re.Match[str] | None) -> None:
        if request.method not in ("GET", "POST"):
            raise Refused(405, "the method must be GET or POST")
        if not PATH.fullmatch(request.path):
            raise Refused(404, "there is no such route")
        # A browser lets any page POST plain text to any address, and only this header gives that away.
        # Reading and speaking change nothing, and a page that a proxy serves beside Triton may need them.
        is_harmless = request.method == "GET" or (call and call["model"] != "voices")
        origins = map(_host, request.headers.getall("Origin", ()))
        if not is_harmless and not self._allowed_hosts.issuperset(origins):
            raise Refused(403, "a web page may not change this server, unless --allow-host names its site")
        if call and (call["model"], call["route"]) == ("tts_stream", "generate"):
            raise Refused(400, "tts_stream gives several answers, so call its generate_stream, or call tts")
        if (request.content_length or 0) > MAX_BODY:
            raise _too_large()

    async def _read_body(self, request: web.BaseRequest) -> bytes:
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise Refused(415, "Content-Encoding must be gzip or deflate")
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        blocks, size, held, began = [], 0, 0, time.monotonic()
        try:
            while block := await _next_block(request, began + size / LEAST_BYTES_PER_SECOND):
                blocks.append(block)
                size += len(block)
                held = self._hold(held, size)
            body = b"".join(blocks)
            blocks.clear()
            if encoding == "identity":
                return body
            # The first pass keeps nothing, so a body that unpacks to too much takes no memory.
            held = self._hold(held, await asyncio.to_thread(lambda: sum(map(len, _unpacked(body)))))
            return await asyncio.to_thread(lambda: b"".join(_unpacked(body)))
        finally:
            self._held -= held

    def _hold(self, held: int, size: int) -> int:
        """Returns the bytes that a body now holds."""
        if size > MAX_BODY:
            raise _too_large()
        if size <= BLOCK:
            return held
        if self._held - held + size > MAX_HELD:
            raise Refused(503, "UNAVAILABLE: too many large bodies are arriving; try again shortly")
        self._held += size - held
        return size

    async def _blocks(self, body: bytes) -> AsyncIterator[bytes]:
        """Gives the body to Triton. Unlike bytes, a generator does not keep it until the answer has come."""
        self._held += len(body)
        try:
            for start in range(0, len(body), BLOCK):
                yield body[start : start + BLOCK]
        finally:
            self._held -= len(body)


async def _next_block(request: web.BaseRequest, due: float) -> bytes:
    try:
        async with asyncio.timeout(SILENCE_SECONDS + min(0, due - time.monotonic())):
            return await request.content.readany()
    except TimeoutError:
        raise Refused(408, "the body came too slowly") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise Refused(400, "the body is not valid HTTP") from None


def _unpacked(body: bytes) -> Iterator[bytes]:
    unpacker, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0  # This takes both gzip's header and zlib's.
    with suppress(zlib.error):
        for start in range(0, len(body), BLOCK):
            packed = body[start : start + BLOCK]
            while not unpacker.eof and (block := unpacker.decompress(packed, BLOCK)):
                if (size := size + len(block)) > MAX_BODY:
                    raise _too_large()
                packed = unpacker.unconsumed_tail
                yield block
            if unpacker.eof:
                return
    raise Refused(400, "the body cannot be unpacked as its Content-Encoding says")


def _count_values(content: bytes) -> int:
    """Counts the values of JSON without parsing it, and refuses JSON that is past a limit."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 2 * MAX_KEYS:
        raise Refused(400, f"the JSON may have at most {MAX_KEYS:,} keys and strings")
    structure = b"".join(unescaped.split(b'"')[::2])
    brackets = structure.translate(*ONLY_BRACKETS)
    if (values := structure.count(b",") + len(brackets)) > MAX_VALUES:
        raise Refused(400, f"the JSON may have at most {MAX_VALUES:,} values; send tensors as binary data")
    for _ in range(MAX_NESTING):
        brackets = brackets.replace(b"[]", b"")
    if brackets:
        raise Refused(400, f"the body must be JSON, nested at most {MAX_NESTING} deep")
    return values


def _with_caller(body: bytes, caller: str) -> bytes:
    """Adds the caller to the parameters, since the `generate` routes show a model no header."""
    with suppress(ValueError, TypeError, AttributeError):  # Triton says what is wrong.
        content = json.loads(body)
        content.setdefault("parameters", {})[CALLER] = caller
        return json.dumps(content, ensure_ascii=False, allow_nan=False).encode()
    return body


def _too_large() -> Refused:
    return Refused(413, f"a body may have at most {MAX_BODY // MEBIBYTE} MB, as sent and as unpacked")


def _host(site: str) -> str:
    """Returns the host of a URL, or of a bare HOST:PORT."""
    with suppress(ValueError):
        return urlsplit(site if "//" in site else f"//{site}").hostname or site
    return site
