"""One request or WebSocket, and its key. Every call to a server is made in that key's name."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import get_args

from starlette.requests import HTTPConnection
from starlette.types import Scope

from indextts_client import AsyncClient, Label
from indextts_client.defaults import Defaults

from ..errors import ApiError
from ..routing import Models
from .concurrency import Concurrency
from .keys import Key, Keys, Role
from .usage import CANCELLED, Meter, Usage

GATEWAY = uuid.uuid4().hex  # Two gateways may each have a connection from the same address.
ROLES = get_args(Role)


@dataclass(frozen=True)
class Service:
    """What the operator offers, and what all callers share."""

    models: Models
    keys: Keys
    defaults: Defaults
    label: Label | None
    usage: Usage = field(default_factory=Usage)
    concurrency: Concurrency = field(default_factory=Concurrency)


class Caller:
    """A connection that has been let in."""

    def __init__(self, service: Service, key: Key, scope: Scope) -> None:
        self.service, self.key = service, key
        self._request_id, self._address = scope["state"]["request_id"], scope.get("client")
        self._open_meters: set[Meter] = set()
        self._has_metered = False

    def client(self, model: str = "") -> AsyncClient:
        """Returns a client of the model's servers. Where all have one key, each connection takes turns."""
        return self.service.models.client(model).with_parameters(
            caller=f"{GATEWAY} {self._address}",
            key=self.key.name if self.service.keys.are_several else "",
            owner=self.key.owner,
            administers=self.key.role == "admin",
        )

    def require(self, role: Role, deed: str) -> None:
        if ROLES.index(self.key.role) < ROLES.index(role):
            message = f"to {deed}, a key needs the role {role}, and this one has {self.key.role}"
            raise ApiError(403, message, "not_allowed")

    def check_key(self) -> None:
        """Takes up any change to the key, which a WebSocket or a long wait may outlast."""
        key = self.service.keys.find(self.key.digest)
        if not key or (key.name, key.owner) != (self.key.name, self.key.owner):
            raise ApiError(401, "the API key has been withdrawn", "invalid_api_key")
        self.key = key

    @asynccontextmanager
    async def working(self, may_wait: bool = True) -> AsyncIterator[None]:
        async with self.service.concurrency.place(self.key, may_wait):
            self.check_key()
            yield

    def meter(self, model: str | None) -> Meter:
        """Begins to count a text. A name that is not offered is the caller's own text, and is left out."""
        name = "" if model is None else self.service.models.find(model) or ""
        meter = Meter(self.service.usage, self._request_id, self.key.name, name, self._open_meters.discard)
        self._open_meters.add(meter)
        self._has_metered = True
        return meter

    def leave(self, status: int, asked_for_speech: bool) -> None:
        """Counts the texts that did not reach their end, or a request that was refused before it had any."""
        if asked_for_speech and not self._has_metered:
            self.meter(None)
        for meter in self._open_meters.copy():
            meter.end(str(status) if status >= 400 else CANCELLED)


def caller_of(connection: HTTPConnection) -> Caller:
    caller: Caller = connection.state.caller
    return caller
