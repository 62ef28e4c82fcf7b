"""Gives Open WebUI a base URL of its own, since it wants voices as objects where others want names.

It sends no key when it lists them. So with a key, that URL holds a token, which opens the lists and no more.
"""

import re
from typing import Any

from fastapi import APIRouter, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from ..accounts.caller import caller_of
from ..routing import ONLY_MODEL

PREFIX = re.compile(r"/open-webui(?:/(?!v1/)([^/]+))?(?=/v1/)")
LISTS = {"/v1/audio/voices": "/v1/open-webui/voices", "/v1/audio/models": "/v1/open-webui/models"}
router = APIRouter(include_in_schema=False)


class OwnBaseUrl:
    """Takes the prefix off a path, so that later steps see an ordinary route, and no log has the token."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if prefix := PREFIX.match(scope.get("path", "")):
            path = scope["path"][prefix.end() :]
            if path in LISTS and scope.get("method") == "GET":
                path = LISTS[path]
                scope["state"]["lists_token"] = prefix[1]
            scope.update(path=path, raw_path=path.encode())
        await self._app(scope, receive, send)


@router.get("/open-webui")
async def base_url(request: Request) -> dict[str, str]:
    parts = [f"{request.base_url}open-webui", caller_of(request).key.lists_token, "v1"]
    return {"base_url": "/".join(filter(None, parts))}


@router.get("/v1/open-webui/voices")
async def list_voices(request: Request) -> dict[str, Any]:
    names = dict.fromkeys(["default", *(voice.name for voice in await caller_of(request).client().voices())])
    return {"voices": [{"id": name, "name": name} for name in names]}


@router.get("/v1/open-webui/models")
async def list_models(request: Request) -> dict[str, Any]:
    names = caller_of(request).service.models.clients
    return {"models": [{"id": name, "name": "IndexTTS" if name == ONLY_MODEL else name} for name in names]}
