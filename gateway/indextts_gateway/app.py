"""Assembles the gateway's application, and has the route for the page."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from opentelemetry.sdk.trace import TracerProvider
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from .accounts.caller import Service
from .conversation import session
from .errors import EXPECTED, ApiError
from .http import open_webui, speech, status, voices
from .http.openapi import FAILURES
from .limits import bodies, spools
from .limits.budget import Budget
from .limits.guards import HEALTH, Admission, Rules
from .request_log import HEADER, RequestLog

WEB = Path(__file__).with_name("web")
SPEECH_PATHS = (speech.router.prefix, f"{speech.router.prefix}/batch")
EXPOSED_HEADERS = [
    HEADER,
    "X-AIGC",
    "X-Model",
    "X-Seed",
    "X-Sample-Rate",
    "X-Warnings",
    "X-Word-Timestamps",
    "X-Word-Timestamps-Omitted",
]
router = APIRouter()


def create_app(service: Service, rules: Rules, tracer_provider: TracerProvider | None = None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
        async with AsyncExitStack() as clients:
            for client in service.models.clients.values():
                await clients.enter_async_context(client)
            yield {
                "service": service,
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
    for routes in (router, status.router, speech.router, voices.router, session.router, open_webui.router):
        app.include_router(routes)
    app.mount("/web", StaticFiles(directory=WEB))
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, explain)
    app.add_middleware(bodies.WholeRequest, rules.max_body, _takes_body)
    app.add_middleware(Admission, rules, service)  # The middleware that is added last runs first.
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
    return open_webui.OwnBaseUrl(RequestLog(app, _asks_for_speech))


def _asks_for_speech(method: str, path: str) -> bool:
    return method == "POST" and path in SPEECH_PATHS


def _takes_body(method: str, path: str) -> bool:
    return _asks_for_speech(method, path) or voices.takes_body(method, path)


@router.get("/", include_in_schema=False)
async def page() -> Response:
    return FileResponse(WEB / "index.html", headers={"Cache-Control": "no-cache"})
