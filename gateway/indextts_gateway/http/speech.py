"""The routes that speak over HTTP."""

import asyncio
import base64
import json
import math
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from indextts_client import IndexTTSError

from ..accounts.caller import Caller, caller_of
from ..errors import ApiError
from ..limits.bodies import check_json_size
from ..limits.spools import SpooledAudio, Spools
from ..request_log import log_failure
from ..schemas import BatchRequest, Item, SpeechRequest
from ..translation import translate
from ..utterance import Utterance, vllm_timestamps
from .openapi import SPEECH_ANSWERS, json_body

router = APIRouter(prefix="/v1/audio/speech")
# These bound X-Warnings and X-Word-Timestamps, because a proxy refuses an answer with a long header.
MAX_WARNINGS = 20
MAX_WARNING_CHARACTERS = 300
MAX_HEADER_CHARACTERS = 4000
UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
SHARED_BYTES_AT_ONCE = 40_000_000  # Each running item of a batch has its own copies of the batch's clips.


@dataclass(frozen=True)
class Spoken:
    """An item of a batch that waits to be sent."""

    utterance: Utterance
    file: SpooledAudio


@router.post("", openapi_extra=json_body(SpeechRequest), responses=SPEECH_ANSWERS)
async def speak(request: Request) -> Response:
    # The body is parsed here, as JSON whatever its Content-Type, because curl's says that it is a form.
    body = SpeechRequest.model_validate_json(check_json_size(await request.body()))
    caller = caller_of(request)
    meter = caller.meter(body.model)
    settings = await translate(caller, body)
    utterance = Utterance(caller, meter, settings, body.input, "input")
    media_type = utterance.audio_format.facts.media_type
    # OpenAI's SDK marks a call through `with_streaming_response` only by this header.
    sdk_streams = request.headers.get("x-stainless-raw-response") == "stream"
    delivery = body.delivery(sdk_streams if settings.default_stream is None else settings.default_stream)
    if delivery == "sse":
        return LateResponse(_events(utterance), "text/event-stream", lambda: _headers(utterance) | UNBUFFERED)
    if delivery == "audio":
        return LateResponse(_stream(utterance), media_type, lambda: _headers(utterance) | UNBUFFERED)
    headers: dict[str, str] = {}

    async def whole() -> AsyncGenerator[bytes, None]:
        with Spools(request.state.answers) as spools:
            async with caller.working():
                file = await utterance.whole(spools)
            headers.update(_headers(utterance) | _word_headers(utterance))
            headers["Content-Length"] = str(file.size)
            async for block in _blocks(utterance, file):
                yield block

    return LateResponse(whole(), media_type, headers.copy)


@router.post("/batch", openapi_extra=json_body(BatchRequest))
async def speak_batch(request: Request) -> Response:
    body = BatchRequest.model_validate_json(check_json_size(await request.body()))
    turns = asyncio.Semaphore(max(1, SHARED_BYTES_AT_ONCE // (body.shared_size + 1)))
    headers: dict[str, str] = {}

    async def speak_item(item: Item, spools: Spools) -> dict[str, Any]:
        return await _result(caller_of(request), body.merged(item), spools, turns)

    async def answer() -> AsyncGenerator[bytes, None]:
        with Spools(request.state.answers) as spools:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(speak_item(item, spools)) for item in body.items]
            texts, files = _batch_json([task.result() for task in tasks])
            length = sum(map(len, texts)) + sum(4 * math.ceil(each.file.size / 3) for each in files)
            headers["Content-Length"] = str(length)
            yield texts[0]
            for each, text in zip(files, texts[1:], strict=True):
                async for block in _blocks(each.utterance, each.file):
                    yield base64.b64encode(block)
                yield text

    return LateResponse(answer(), "application/json", headers.copy)


class LateResponse(Response):
    """A response that starts only with its first bytes, so that a refusal keeps its own status."""

    def __init__(
        self, body: AsyncGenerator[bytes, None], media_type: str, headers: Callable[[], dict[str, str]]
    ) -> None:
        self._body = body
        self._make_headers = headers
        self.media_type = media_type
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._body) as parts:
            first = await anext(parts, b"")
            self.init_headers(self._make_headers())
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": first, "more_body": True})
            try:
                async for part in parts:
                    await send({"type": "http.response.body", "body": part, "more_body": True})
            except (IndexTTSError, ApiError) as error:
                log_failure(scope["state"]["request_id"], error)
                return  # The lack of a closing chunk is how HTTP tells the caller.
        await send({"type": "http.response.body"})


async def _stream(utterance: Utterance) -> AsyncGenerator[bytes, None]:
    """Yields the utterance's stream. A part has been sent, and counts, once the next is asked for."""
    try:
        async with aclosing(utterance.stream()) as parts:
            async for audio in parts:
                yield audio
                if audio:
                    utterance.note_sent(utterance.encoded_seconds)
    except (IndexTTSError, ApiError) as error:
        utterance.meter.fail(error)
        raise
    utterance.note_all_sent()


async def _blocks(utterance: Utterance, file: SpooledAudio) -> AsyncGenerator[bytes, None]:
    """Yields a whole file, and counts what has been sent of it."""
    sent = 0
    async for block in file.blocks():
        yield block
        sent += len(block)
        utterance.note_sent(utterance.seconds * sent / file.size)
    utterance.note_all_sent()


async def _events(utterance: Utterance) -> AsyncGenerator[bytes, None]:
    """Yields the utterance as Server-Sent Events."""
    began, container = False, utterance.audio_format.container
    sent_words = sent_begun = sent_ended = 0
    try:
        async with aclosing(_stream(utterance)) as parts:
            async for audio in parts:
                if audio:
                    began = True
                    begun, ended = utterance.begun[sent_begun:], utterance.segments[sent_ended:]
                    sent_begun, sent_ended = len(utterance.begun), len(utterance.segments)
                    content: dict[str, Any] = {"audio": base64.b64encode(audio).decode(), "begun": begun}
                    content["ended"] = [segment["end"] for segment in ended]
                    yield _event("delta", **content, response_format=container)
                if words := utterance.words[sent_words:]:
                    sent_words += len(words)
                    yield _event("delta", audio="", response_format=container, words=words)
    except (IndexTTSError, ApiError) as error:
        if not began:
            raise
        envelope = ApiError.of(error).body()["error"]
        yield _event("error", error=envelope | {"partial_audio": True, "action": "discard"})
        raise  # Some clients ignore that event, so the body is cut off as well.
    else:
        yield _event("done", usage=utterance.usage(), details=utterance.details())


async def _result(caller: Caller, item: Item, spools: Spools, turns: asyncio.Semaphore) -> dict[str, Any]:
    """Speaks one item of a batch, which fails alone."""
    meter = caller.meter(item.model)
    try:
        # A batch's items join their key's line together, before any wait. Another answer among them could
        # wait for room that this batch holds, while it has the place that the batch's next item needs.
        async with caller.working(), turns:
            utterance = Utterance(caller, meter, await translate(caller, item), item.input, "input")
            file = await utterance.whole(spools)
    except (IndexTTSError, ApiError) as error:
        meter.fail(error)
        return {"status": "error", "error": ApiError.of(error).detail}
    return {
        "status": "success",
        "audio_data": Spoken(utterance, file),
        "media_type": utterance.audio_format.facts.media_type,
        "usage": utterance.usage(),
        "details": utterance.details(),
    }


def _batch_json(results: list[dict[str, Any]]) -> tuple[list[bytes], list[Spoken]]:
    """Returns the pieces of a batch's answer, and the files whose base64 goes between them."""
    files = [result["audio_data"] for result in results if result["status"] == "success"]
    answer = {
        "id": f"speech-batch-{uuid.uuid4().hex}",
        "results": [{"index": index, **result} for index, result in enumerate(results)],
        "total": len(results),
        "succeeded": len(files),
        "failed": len(results) - len(files),
    }
    gap = uuid.uuid4().hex
    return json.dumps(answer, default=lambda file: gap).encode().split(gap.encode()), files


def _event(kind: str, **content: Any) -> bytes:
    name = f"speech.audio.{kind}"
    return f"event: {name}\ndata: {json.dumps({'type': name, **content})}\n\n".encode()


def _headers(utterance: Utterance) -> dict[str, str]:
    headers = {"X-Seed": str(utterance.seed), "X-Sample-Rate": str(utterance.sample_rate)}
    headers["X-Model"] = utterance.model
    if label := utterance.audio_format.label:  # Raw samples have no other place for it.
        headers["X-AIGC"] = json.dumps(label.fields(utterance.content_id))
    warnings = [warning[:MAX_WARNING_CHARACTERS] for warning in utterance.warnings[:MAX_WARNINGS]]
    while len(json.dumps(warnings)) > MAX_HEADER_CHARACTERS:
        warnings.pop()
    if warnings:
        headers["X-Warnings"] = json.dumps(warnings)  # This escapes any text that a warning quotes to ASCII.
    return headers


def _word_headers(utterance: Utterance) -> dict[str, str]:
    if not utterance.has_word_times:
        return {}
    words = json.dumps(vllm_timestamps(utterance.words), separators=(",", ":"))
    if len(words) > MAX_HEADER_CHARACTERS:
        return {"X-Word-Timestamps-Omitted": "too long for a header; use stream_format sse or the WebSocket"}
    return {"X-Word-Timestamps": words}
