"""The middleware that runs first, and decides who may call."""

import base64
import html
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..accounts.caller import Caller, Service
from ..accounts.keys import Key, digest_of
from ..errors import ApiError

HEALTH = "/health"
# A page cannot give a WebSocket a header, so it offers this subprotocol, and the key as a second one.
SUBPROTOCOL, KEY_SUBPROTOCOL = "indextts", "bearer."
PRIVATE_SUFFIXES = (".localhost", ".local", ".internal")  # No stranger can register a name under these.
SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Rules:
    """The gateway's options for access, and its limits.

    `hosts` are the public names by which it is reached, and `origins` are the sites whose pages may use it.
    """

    hosts: Sequence[str]
    max_body: int  # bytes
    max_answers: int  # bytes
    origins: Sequence[str] = ()


class Admission:
    """Refuses a caller without a key or from another site's page, and adds the security headers."""

    def __init__(self, app: ASGIApp, rules: Rules, service: Service) -> None:
        self._app, self._service = app, service
        self._hosts = {_host_name(name) for name in rules.hosts} - {""}
        self._origins = set(rules.origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFETY_HEADERS)
            await send(message)

        is_open = scope["type"] == "lifespan" or scope["path"] == HEALTH
        refusal = None if is_open else self._admit(scope)
        if refusal and scope["path"] == "/" and "text/html" in Headers(scope=scope).get("accept", ""):
            await _refused_page(refusal)(scope, receive, send_safely)
        elif refusal:
            await refusal.response()(scope, receive, send_safely)
        else:
            await self._app(scope, receive, send_safely)

    def _admit(self, scope: Scope) -> ApiError | None:
        """Gives the request its caller, or returns why not."""
        headers = Headers(scope=scope)
        if headers.get("origin") not in self._origins and self._is_from_another_site(scope["path"], headers):
            message = "another site's page may not use this gateway, unless --allow-origin names it"
            return ApiError(403, message, "cross_site")
        # A site can point its own name at this machine, and then is no longer another site.
        name = _host_name(headers.get("host", ""))
        if not (self._service.keys.are_needed or self._is_own_name(name)):
            return ApiError(403, f"to be reached as {name}, the gateway needs --allow-host", "unknown_host")
        if key := self._key_of(scope, headers):
            scope["state"]["caller"] = Caller(self._service, key, scope)
            return None
        # Basic makes a browser ask for the key, as the password.
        challenge = {"WWW-Authenticate": 'Basic realm="API key as the password", charset="UTF-8"'}
        return ApiError(401, "the API key is missing or wrong", "invalid_api_key", headers=challenge)

    def _key_of(self, scope: Scope, headers: Headers) -> Key | None:
        keys, token = self._service.keys, scope["state"].get("lists_token")
        offered = _offered_key(headers, scope.get("subprotocols", ()))
        return keys.find(digest_of(offered)) or (keys.find_by_token(token) if token else None)

    def _is_from_another_site(self, path: str, headers: Headers) -> bool:
        if site := headers.get("sec-fetch-site"):
            follows_a_link = path == "/" and headers.get("sec-fetch-mode") == "navigate"
            return site not in ("same-origin", "none") and not follows_a_link
        # Browsers leave that out over plain HTTP to another machine, and some for a WebSocket.
        if (origin := headers.get("origin")) is None:
            return False
        address = origin.partition("://")[2].lower()
        return address != headers.get("host", "").lower() and _host_name(address) not in self._hosts

    def _is_own_name(self, name: str) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(name) is not None
        return "." not in name or name.endswith(PRIVATE_SUFFIXES) or name in self._hosts


def _refused_page(refusal: ApiError) -> HTMLResponse:
    """Explains a refusal to a person, who would otherwise see JSON. The style sheet is refused too."""
    advice = f"This page cannot be shown: {html.escape(refusal.detail)}."
    if refusal.status_code == 401:
        advice = 'This page needs the API key, as the password for any name. <a href="">Try again</a>.'
    head = (
        '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
    )
    page = f'<!doctype html><html lang="en">{head}<title>IndexTTS</title><h1>IndexTTS</h1><p>{advice}</p>'
    return HTMLResponse(page, refusal.status_code, refusal.headers)


def _offered_key(headers: Headers, subprotocols: Sequence[str]) -> bytes:
    for offer in subprotocols:
        if offer.startswith(KEY_SUBPROTOCOL):
            return unquote_to_bytes(offer.removeprefix(KEY_SUBPROTOCOL))
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _host_name(address: str) -> str:
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return address
