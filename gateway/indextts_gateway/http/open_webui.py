"""Gives Open WebUI a base URL of its own, since it wants voices as objects where others want names.

It sends no key when it lists them. So with a key, that URL holds a token, which opens the lists and no more.
"""

import hashlib
import hmac
import re
from typing import Any

from fastapi import APIRouter, Request
from starlette.types import ASGIApp, Receive, Scope, Send

PREFIX = re.compile(r"/open-webui(?:/(?!v1/)([^/]+))?(?=/v1/)")
LISTS = {"/v1/audio/voices": "/v1/open-webui/voices", "/v1/audio/models": "/v1/open-webui/models"}
router = APIRouter(include_in_schema=False)


def token_of(api_key: str) -> str:
    """Derives the URL's token from the key, slowly, so that a leaked URL is no quick way to try keys."""
    if not api_key:
        return ""
    return hashlib.pbkdf2_hmac("sha256", api_key.encode(), b"open-webui", 100_000, 16).hex()


class OwnBaseUrl:
    """Takes the prefix off a path, so that later steps see an ordinary route, and no log has the token."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if prefix := PREFIX.match(scope.get("path", "")):
            path = scope["path"][prefix.end() :]
            if path in LISTS and scope.get("method") == "GET":
                path = LISTS[path]
                scope["state"]["needs_no_key"] = hmac.compare_digest((prefix[1] or "").encode(), self._token)
            scope.update(path=path, raw_path=path.encode())
        await self._app(scope, receive, send)


@router.get("/open-webui")
async def base_url(request: Request) -> dict[str, str]:
    parts = [f"{request.base_url}open-webui", request.state.webui_token, "v1"]
    return {"base_url": "/".join(filter(None, parts))}


@router.get("/v1/open-webui/voices")
async def list_voices(request: Request) -> dict[str, Any]:
    names = dict.fromkeys(["default", *(voice.name for voice in await request.state.client.voices())])
    return {"voices": [{"id": name, "name": name} for name in names]}


@router.get("/v1/open-webui/models")
async def list_models() -> dict[str, Any]:
    return {"models": [{"id": "indextts", "name": "IndexTTS"}]}
