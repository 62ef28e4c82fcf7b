"""Opens one listener's stream, from Triton or from a gateway, and gives the length of each piece of it."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp

from indextts_client import AsyncClient, Tls, Unavailable
from indextts_client.audio.formats import MODEL_RATE
from indextts_client.errors import Unreachable

from ..errors import CommandError
from ..files.user_paths import data_url

Listener = Callable[[], AsyncGenerator[float, None]]  # It raises `Unavailable` if it is refused.
SAMPLE_BYTES = 2


@asynccontextmanager
async def server_listener(
    urls: list[str], tls: Tls | None, text: str, controls: dict[str, Any]
) -> AsyncIterator[Listener]:
    async with AsyncClient(urls, retries=0, tls=tls) as client:

        async def listen() -> AsyncGenerator[float, None]:
            async with client.stream(text, **controls) as chunks:
                async for chunk in chunks:
                    yield chunk.seconds

        yield listen


@asynccontextmanager
async def gateway_listener(
    url: str, key: str, text: str, controls: dict[str, Any]
) -> AsyncIterator[Listener]:
    extra = {name: data_url(value) if isinstance(value, Path) else value for name, value in controls.items()}
    form = {"response_format": "pcm", "sample_rate": MODEL_RATE, "stream_format": "audio"}
    body = {"input": text, "extra_params": extra, **form}
    address = f"{url.rstrip('/').removesuffix('/v1')}/v1/audio/speech"
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout, headers=headers) as session:

        async def listen() -> AsyncGenerator[float, None]:
            try:
                async with session.post(address, json=body) as answer:
                    if answer.status in (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.TOO_MANY_REQUESTS):
                        raise Unavailable(await answer.text())
                    if not answer.ok:
                        raise CommandError(f"{address} answered {answer.status}: {await answer.text()}")
                    async for data in answer.content.iter_any():
                        yield len(data) / SAMPLE_BYTES / MODEL_RATE
            except aiohttp.InvalidURL:
                raise CommandError(
                    f"--gateway must be an address such as http://127.0.0.1:8080, not {url}"
                ) from None
            except aiohttp.ClientError as error:
                raise Unreachable(f"no gateway answers at {url} ({error})") from error

        yield listen
