"""The routes that speak over HTTP."""

import asyncio
import base64
import json
import logging
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..async_client import AsyncClient
from ..errors import IndexTTSError
from .errors import ApiError
from .schemas import BatchRequest, Item, SpeechRequest
from .translation import translate
from .utterance import Utterance

router = APIRouter(prefix="/v1/audio/speech")
# These bound X-Warnings, because a proxy refuses an answer with a long header.
MAX_WARNINGS = 20
MAX_WARNING_CHARACTERS = 300
MAX_HEADER_CHARACTERS = 4000


@router.post("")
async def speak(request: Request) -> Response:
    # The body is parsed here, as JSON whatever its Content-Type, because curl's says that it is a form.
    body = SpeechRequest.model_validate_json(await request.body())
    client = request.state.client
    utterance = Utterance(client, await translate(client, body), body.input)
    media_type = utterance.audio_format.facts.media_type
    # OpenAI's SDK marks a call through `with_streaming_response` only by this header.
    match body.delivery(sdk_streams=request.headers.get("x-stainless-raw-response") == "stream"):
        case "sse":
            return StreamedResponse(_events(utterance), "text/event-stream", utterance)
        case "audio":
            return StreamedResponse(utterance.stream(), media_type, utterance)
    audio = await utterance.whole()
    return Response(audio, headers=_headers(utterance), media_type=media_type)


@router.post("/batch")
async def speak_batch(request: Request) -> Response:
    body = BatchRequest.model_validate_json(await request.body())
    results = await asyncio.gather(*(_result(request.state.client, body.merged(item)) for item in body.items))
    succeeded = sum(result["status"] == "success" for result in results)
    answer = {
        "id": f"speech-batch-{uuid.uuid4().hex}",
        "results": [{"index": index, **result} for index, result in enumerate(results)],
        "total": len(results),
        "succeeded": succeeded,
        "failed": len(results) - succeeded,
    }
    return Response(json.dumps(answer), media_type="application/json")


class StreamedResponse(Response):
    """A chunked response that starts only with its first bytes, so that a refusal keeps its own status."""

    def __init__(self, body: AsyncGenerator[bytes, None], media_type: str, utterance: Utterance) -> None:
        self._body = body
        self._utterance = utterance
        self.media_type = media_type
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._body) as parts:
            first = await anext(parts)
            unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            self.init_headers(_headers(self._utterance) | unbuffered)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": first, "more_body": True})
            try:
                async for part in parts:
                    await send({"type": "http.response.body", "body": part, "more_body": True})
            except IndexTTSError as error:
                logging.warning("a stream was cut off: %s", error.status)
                return  # The lack of a closing chunk is how HTTP tells the caller.
        await send({"type": "http.response.body"})


async def _events(utterance: Utterance) -> AsyncGenerator[bytes, None]:
    """Yields the utterance as Server-Sent Events."""
    began = False
    try:
        async with aclosing(utterance.stream()) as parts:
            async for audio in parts:
                if audio:
                    began = True
                    container = utterance.audio_format.container
                    yield _event("delta", audio=_base64(audio), response_format=container)
    except IndexTTSError as error:
        if not began:
            raise
        envelope = ApiError.of(error).body()["error"]
        yield _event("error", error=envelope | {"partial_audio": True, "action": "discard"})
    else:
        yield _event("done", usage=utterance.usage(), details=utterance.details())


async def _result(client: AsyncClient, item: Item) -> dict[str, Any]:
    """Speaks one item of a batch, which fails alone."""
    try:
        utterance = Utterance(client, await translate(client, item), item.input)
        audio = await utterance.whole()
    except (IndexTTSError, ApiError) as error:
        return {"status": "error", "error": ApiError.of(error).detail}
    return {
        "status": "success",
        "audio_data": _base64(audio),
        "media_type": utterance.audio_format.facts.media_type,
        "usage": utterance.usage(),
        "details": utterance.details(),
    }


def _event(kind: str, **content: Any) -> bytes:
    name = f"speech.audio.{kind}"
    return f"event: {name}\ndata: {json.dumps({'type': name, **content})}\n\n".encode()


def _headers(utterance: Utterance) -> dict[str, str]:
    headers = {"X-Seed": str(utterance.seed), "X-Sample-Rate": str(utterance.sample_rate)}
    warnings = [warning[:MAX_WARNING_CHARACTERS] for warning in utterance.warnings[:MAX_WARNINGS]]
    while len(json.dumps(warnings)) > MAX_HEADER_CHARACTERS:
        warnings.pop()
    if warnings:
        headers["X-Warnings"] = json.dumps(warnings)  # This escapes any text that a warning quotes to ASCII.
    return headers


def _base64(audio: bytes) -> str:
    return base64.b64encode(audio).decode()
