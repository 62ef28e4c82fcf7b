"""Assembles the gateway's application, and has the routes for the page, health and models."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from opentelemetry.sdk.trace import TracerProvider
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from indextts_client import AsyncClient, OutdatedServer, ServerInfo
from indextts_client.defaults import Defaults

from .conversation import session
from .errors import EXPECTED, ApiError
from .http import open_webui, speech, voices
from .http.openapi import FAILURES
from .limits import bodies, spools
from .limits.budget import Budget
from .limits.guards import HEALTH, Admission, Rules
from .request_log import HEADER, RequestLog

WEB = Path(__file__).with_name("web")
# Any name is accepted. OpenAI's are listed for the programs that offer only what they find here.
MODELS = ("indextts", "tts-1", "tts-1-hd", "gpt-4o-mini-tts")
HEALTH_SECONDS = 4
SPEECH_PATHS = (speech.router.prefix, f"{speech.router.prefix}/batch")
EXPOSED_HEADERS = [
    HEADER,
    "X-Seed",
    "X-Sample-Rate",
    "X-Warnings",
    "X-Word-Timestamps",
    "X-Word-Timestamps-Omitted",
]
router = APIRouter()


def create_app(
    client: AsyncClient, rules: Rules, defaults: Defaults, tracer_provider: TracerProvider | None = None
) -> ASGIApp:
    webui_token = open_webui.token_of(rules.api_key)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        async with client:
            yield {
                "client": client,
                "defaults": defaults,
                "webui_token": webui_token,
                "bodies": Budget(max(bodies.BUFFER_BYTES, 2 * rules.max_body), bodies.SHARE_BYTES),
                "answers": Budget(rules.max_answers, spools.SHARE_BYTES),
            }
        if tracer_provider:
            tracer_provider.shutdown()  # This sends the spans that are still waiting.

    async def explain(request: Request, error: Exception) -> Response:
        return ApiError.of(error).response()

    app = FastAPI(
        lifespan=lifespan,
        title="indextts-triton",
        version="1",
        responses=FAILURES,
        docs_url=None,  # The pages that show the OpenAPI description load another site's scripts.
        redoc_url=None,
        # A request gets one span. FastAPI's logs are off, because they can quote the caller's text.
        telemetry={
            "tracer_provider": tracer_provider,
            "operation_spans": False,
            "logs": False,
            "exclude": lambda scope: scope.get("path") == HEALTH,
        },
    )
    for routes in (router, speech.router, voices.router, session.router, open_webui.router):
        app.include_router(routes)
    app.mount("/web", StaticFiles(directory=WEB))
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, explain)
    app.add_middleware(bodies.WholeRequest, rules.max_body, _takes_body)
    app.add_middleware(Admission, rules)  # The middleware that is added last runs first.
    if rules.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=rules.origins,
            allow_methods=["GET", "POST", "PATCH", "DELETE"],
            allow_headers=["*"],
            expose_headers=EXPOSED_HEADERS,
            allow_private_network=True,
        )
    # These two are outside FastAPI, which would answer a fault of ours and trace a path before they ran.
    return open_webui.OwnBaseUrl(RequestLog(app), webui_token)


def _takes_body(method: str, path: str) -> bool:
    return (method == "POST" and path in SPEECH_PATHS) or voices.takes_body(method, path)


@router.get("/", include_in_schema=False)
async def page() -> Response:
    return FileResponse(WEB / "index.html", headers={"Cache-Control": "no-cache"})


@router.get(HEALTH)
@router.head(HEALTH, include_in_schema=False)
async def health(request: Request) -> Response:
    """Says whether a server takes requests. Anyone may ask without a key, so the answer names none."""
    with suppress(TimeoutError, OutdatedServer):
        if await asyncio.wait_for(request.state.client.takes_requests(), HEALTH_SECONDS):
            return JSONResponse({"status": "ok"})
    return JSONResponse({"status": "unavailable"}, 503)


@router.get("/v1/models")
async def list_models(request: Request) -> dict[str, Any]:
    info = await request.state.client.info()
    return {"object": "list", "data": [_model(name, info) for name in MODELS]}


@router.get("/v1/models/{name:path}")
async def describe_model(request: Request, name: str) -> dict[str, Any]:
    return _model(name, await request.state.client.info())


def _model(name: str, info: ServerInfo) -> dict[str, Any]:
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": "indextts-triton",
        "emotion_text": info.emotion_text,
        "word_timestamps": info.aligner,
        "default_voice": info.default_voice,
    }
