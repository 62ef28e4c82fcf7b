"""Chooses a server for each try of a call."""

import asyncio
import math
import random
import time
from collections.abc import AsyncGenerator, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

from indextts_protocol import VERSION
from indextts_protocol.description import Description
from indextts_protocol.direction.turns import find_turns

from ..controls import MAX_CHARACTERS
from ..errors import AtCapacity, InvalidRequest, OutdatedServer, Unavailable
from ..inputs import Tensors, speech_inputs
from .base import Tls, Transport

FIRST_PAUSE = 0.25  # seconds
LONGEST_PAUSE = 4.0  # seconds
SHUNNED_SECONDS = 2.0  # A server that has failed comes last for this long.


@dataclass(eq=False)
class Server:
    """One server's address and transport, and how this client has used it lately."""

    url: str
    tls: Tls | None
    headers: dict[str, str]
    calls: int = 0
    last_used: float = -math.inf
    last_failed: float = -math.inf
    is_current: bool | None = None  # Whether its release is this client's or later, once that is known.
    has_model: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._scheme, _, self._address = self.url.rstrip("/").rpartition("://")
        if self._scheme not in ("", "grpc", "grpcs", "http", "https"):  # gRPC has its own, such as dns.
            self._scheme, self._address = "", self.url
        if not self._address or (self.tls and self._scheme in ("grpc", "http")):
            forms = "grpcs:// or https:// and HOST:PORT" if self.tls else "HOST:PORT"
            raise InvalidRequest(f"the server's address must be {forms}, not {self.url!r}")
        if self._scheme.endswith("s"):
            self.tls = self.tls or Tls()

    @cached_property
    def transport(self) -> Transport:
        """The transport is opened on first use, because it belongs to the running event loop."""
        if self._scheme.startswith("http"):
            from .http import HttpTransport

            return HttpTransport(self.url, self._address, self.tls, self.headers)
        from .grpc import GrpcTransport

        return GrpcTransport(self.url, self._address, self.tls, self.headers)

    async def describe(self) -> Description:
        """Asks the server what it runs, and refuses one that is older than this client."""
        description = None
        with suppress(InvalidRequest):  # Before 0.3.0, a server only refuses the empty text.
            outputs = await self.transport.infer("tts", speech_inputs("", {}), (), {"describe": True})
            description = Description.decode(outputs["details"][0])
        self.is_current = bool(description and description.is_at_least(VERSION))
        if not (description and self.is_current):
            release = f"release {description.release}" if description else "an earlier release"
            raise OutdatedServer(
                f"the server at {self.url} is of {release}, and this client needs {VERSION} or later; "
                "upgrade the server first"
            )
        return description

    async def check_release(self) -> None:
        if not self.is_current:
            await self.describe()

    async def has(self, models: Collection[str]) -> bool:
        """Asks each time, as it may have been replaced. One that is away is judged by its last answer."""
        with suppress(Unavailable), self.in_use(is_work=False):
            speaks, *answers = await asyncio.gather(*map(self.transport.has_model, ["tts", *models]))
            if speaks:
                self.has_model.update(zip(models, answers, strict=True))
        return all(self.has_model.get(model) for model in models)

    @contextmanager
    def in_use(self, is_work: bool) -> Iterator[None]:
        """Counts a call. Only work takes a turn: if a lookup did, one of two servers would get all work."""
        self.calls += 1
        if is_work:
            self.last_used = time.monotonic()
        try:
            yield
        except AtCapacity:
            raise
        except Unavailable:
            self.last_failed = time.monotonic()
            self.is_current = None  # It may come back as another release.
            raise
        finally:
            self.calls -= 1

    def rank(self) -> tuple[bool, int, float]:
        """Returns the key by which servers are sorted, with the best one lowest."""
        failed_lately = time.monotonic() - self.last_failed < SHUNNED_SECONDS
        return failed_lately, self.calls, self.last_used

    async def close(self) -> None:
        transport = vars(self).pop("transport", None)  # It is there only if it has been opened.
        if transport:
            await transport.close()


def optional_models(inputs: Tensors) -> list[str]:
    """Returns the models that a speech request needs, and that not every server has."""
    given = {name: array[0] for name, array in inputs.items()}
    turns = find_turns(given.get("text", b"").decode()[:MAX_CHARACTERS])
    has_description = given.get("emo_text", b"").strip() or any(
        each.direction.emotion.description for each in turns
    )
    needed = {
        "aligner": given.get("word_timestamps") or given.get("max_takes", 1) > 1,
        "emotion_text": given.get("use_emo_text") or has_description,
    }
    return [model for model, is_needed in needed.items() if is_needed]


async def tries(
    servers: Sequence[Server], retries: int, needs: Collection[str] = ()
) -> AsyncGenerator[Server, None]:
    """Yields every server, the least busy first, and then all again after each of `retries` pauses.

    It passes over those that lack a model of `needs`. If all do, they get the call, and say why they refuse.
    """
    for number in range(retries + 1):
        if number and all(server.is_current is False for server in servers):
            return  # Waiting makes none of them newer.
        if number:
            # The pause is uneven, so that callers who were refused together do not come back together.
            await asyncio.sleep(min(FIRST_PAUSE * 2 ** (number - 1), LONGEST_PAUSE) * random.uniform(1, 1.5))
        untried, lacking = list(servers), []
        while untried:
            server = min(untried, key=Server.rank)
            untried.remove(server)
            if needs and len(servers) > 1 and not await server.has(needs):
                lacking.append(server)
            else:
                yield server
        for server in lacking if len(lacking) == len(servers) else ():
            yield server
