"""The HTTP transport. Outside `serve`, Triton notices no hang-up, so only a timeout stops its work."""

import base64
import json
import ssl
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import aiohttp
import numpy as np
from tritonclient.http import aio
from tritonclient.utils import InferenceServerException

from ..controls import CLIPS
from ..errors import InvalidRequest, ServerError, Unavailable
from ..inputs import Tensors
from .base import Parameters, Tls, named_error, triton_inputs, unreachable, with_trace_context

BY_HTTP_STATUS = {"400": InvalidRequest, "502": Unavailable, "503": Unavailable}
STREAM_OUTPUTS = {
    "audio": "float32",
    "sample_rate": "int32",
    "codes": "int32",
    "details": "object",
    "is_last": "bool",
}


class HttpTransport:
    """A pool of HTTP connections to one server."""

    def __init__(self, url: str, address: str, tls: Tls | None, headers: dict[str, str]) -> None:
        self.url = url
        self._headers = headers
        self._context: ssl.SSLContext | bool = True
        if tls:
            self._context = ssl.create_default_context(cafile=tls.ca)
            if tls.certificate:
                self._context.load_cert_chain(tls.certificate, tls.key)
        self._root = f"{'https' if tls else 'http'}://{address}"
        self._client = aio.InferenceServerClient(
            address, conn_limit=0, conn_timeout=None, ssl=tls is not None, ssl_context=self._context
        )

    async def infer(
        self, model: str, inputs: Tensors, outputs: Sequence[str] = (), parameters: Parameters | None = None
    ) -> Tensors:
        with self._named_errors():
            tensors = triton_inputs(aio.InferInput, inputs)
            wanted = [aio.InferRequestedOutput(name) for name in outputs] or None
            headers = with_trace_context(self._headers)
            result = await self._client.infer(
                model, tensors, outputs=wanted, headers=headers, parameters=parameters
            )
        names = [output["name"] for output in result.get_response().get("outputs", [])]
        return {name: result.as_numpy(name) for name in names}

    async def stream(
        self, model: str, inputs: Tensors, parameters: Parameters
    ) -> AsyncGenerator[Tensors, None]:
        """Calls the `generate_stream` route directly, because `tritonclient` has no call for it."""
        route = f"{self._root}/v2/models/{model}/generate_stream"
        body = {name: _as_json(name, array) for name, array in inputs.items()}
        body["parameters"] = {**parameters, **with_trace_context({})}  # This route shows the model no header.
        headers = with_trace_context(self._headers)
        with self._named_errors():
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
                session.post(route, json=body, headers=headers, ssl=self._context) as response,
            ):
                if not response.ok:
                    raise InferenceServerException(_message(await response.text()), str(response.status))
                async for event in _events(response):
                    if "error" in event:
                        raise InferenceServerException(event["error"])
                    # The route makes a scalar of an output with one element.
                    yield {
                        name: np.array(event.get(name, []), dtype, ndmin=1)
                        for name, dtype in STREAM_OUTPUTS.items()
                    }

    async def version(self) -> str:
        with self._named_errors():
            return str((await self._client.get_server_metadata(dict(self._headers)))["version"])

    async def has_model(self, model: str) -> bool:
        with self._named_errors():
            return bool(await self._client.is_model_ready(model, headers=dict(self._headers)))

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            raise named_error(error.message(), BY_HTTP_STATUS.get(error.status(), ServerError)) from error
        except aiohttp.ClientError as error:
            raise unreachable(self.url, " ".join(str(error).split())) from error


def _as_json(name: str, array: np.ndarray) -> Any:
    if array.dtype != object:
        return array.tolist() if len(array) > 1 else array.item()
    if name in CLIPS and array[0][:5].lower() != b"data:":
        return "data:;base64," + base64.b64encode(array[0]).decode()
    return array[0].decode(errors="replace")


def _message(body: str) -> str:
    try:
        return str(json.loads(body.removeprefix("data:"))["error"])
    except (ValueError, KeyError, TypeError):
        return body[:200]  # This is a proxy's error page.


async def _events(response: aiohttp.ClientResponse) -> AsyncGenerator[dict[str, Any], None]:
    """Splits lines itself, since an event is a line of megabytes, which aiohttp's reader refuses."""
    unfinished: list[bytes] = []
    async for data in response.content.iter_any():
        *ends, rest = data.split(b"\n")
        for end in ends:
            line = b"".join([*unfinished, end])
            unfinished = []
            if line.startswith(b"data:"):
                yield json.loads(line.removeprefix(b"data:"))
        unfinished.append(rest)
