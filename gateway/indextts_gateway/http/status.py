"""The routes that describe the service: its health, its models and its use."""

import asyncio
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import JSONResponse, Response

from indextts_client import AsyncClient, IndexTTSError, OutdatedServer, ServerInfo

from ..accounts.caller import caller_of
from ..limits.guards import HEALTH

HEALTH_SECONDS = 4
router = APIRouter()


@router.get(HEALTH)
@router.head(HEALTH, include_in_schema=False)
async def health(request: Request) -> Response:
    """Says whether a server takes requests. Anyone may ask without a key, so the answer names none."""
    probes = [
        asyncio.create_task(_takes_requests(each)) for each in request.state.service.models.clients.values()
    ]
    try:
        for answer in asyncio.as_completed(probes):
            if await answer:
                return JSONResponse({"status": "ok"})
    finally:
        for probe in probes:
            probe.cancel()
    return JSONResponse({"status": "unavailable"}, 503)


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    """Gives an admin key the usage of all keys, and any other its own."""
    caller = caller_of(request)
    page = caller.service.usage.page(None if caller.key.role == "admin" else caller.key.name)
    return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/models")
async def list_models(request: Request) -> dict[str, Any]:
    """A model whose servers are away is listed too, unless all are away."""
    models = caller_of(request).service.models
    answers = await asyncio.gather(*map(_info, models.clients.values()))
    failures = [each for each in answers if isinstance(each, IndexTTSError)]
    if len(failures) == len(answers):
        raise failures[0]
    infos = dict(zip(models.clients, answers, strict=True))
    roots = {name: models.require(name) for name in models.listed}
    return {"object": "list", "data": [_model(name, root, infos[root]) for name, root in roots.items()]}


@router.get("/v1/models/{name:path}")
async def describe_model(request: Request, name: str) -> dict[str, Any]:
    models = caller_of(request).service.models
    return _model(name, models.require(name), await models.client(name).info())


async def _takes_requests(client: AsyncClient) -> bool:
    with suppress(TimeoutError, OutdatedServer):
        return await asyncio.wait_for(client.takes_requests(), HEALTH_SECONDS)
    return False


async def _info(client: AsyncClient) -> ServerInfo | IndexTTSError:
    try:
        return await client.info()
    except IndexTTSError as error:
        return error


def _model(name: str, root: str, info: ServerInfo | IndexTTSError) -> dict[str, Any]:
    """`root` is the model that speaks under this name."""
    model = {"id": name, "object": "model", "created": 0, "owned_by": "indextts-triton", "root": root}
    if isinstance(info, IndexTTSError):
        return model | {"ready": False}
    return model | {
        "ready": True,
        "weights": info.model,
        "emotion_text": info.emotion_text,
        "word_timestamps": info.aligner,
        "default_voice": info.default_voice,
    }
