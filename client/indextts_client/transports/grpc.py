"""The gRPC transport, over which leaving a call also stops the server's work."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from grpc import RpcError
from tritonclient.grpc import aio
from tritonclient.utils import InferenceServerException

from ..errors import IndexTTSError, InvalidRequest, ServerError
from ..inputs import Tensors
from .base import BY_STATUS, Parameters, Tls, named_error, triton_inputs, unreachable, with_trace_context

LOOPBACK = ("127.", "localhost:", "[::1]:")  # gRPC would send even these through $http_proxy.
CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # By default a server that has come back is shunned for up to two minutes, even by a new client.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 5000),  # Despite its name, this is the time allowed to connect.
]


class GrpcTransport:
    """A gRPC channel to one server."""

    def __init__(self, url: str, address: str, tls: Tls | None, headers: dict[str, str]) -> None:
        self.url = url
        self._headers = {name.lower(): value for name, value in headers.items()}
        files = tls or Tls()
        self._client = aio.InferenceServerClient(
            address,
            ssl=tls is not None,
            root_certificates=files.ca,
            private_key=files.key,
            certificate_chain=files.certificate,
            channel_args=[*CHANNEL, ("grpc.enable_http_proxy", int(not address.startswith(LOOPBACK)))],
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
        return _outputs(result)

    async def stream(
        self, model: str, inputs: Tensors, parameters: Parameters
    ) -> AsyncGenerator[Tensors, None]:
        """Opens a gRPC stream for each request, because cancelling one cancels every request on it."""

        async def requests() -> AsyncIterator[dict[str, Any]]:
            tensors = triton_inputs(aio.InferInput, inputs)
            yield {"model_name": model, "inputs": tensors, "parameters": parameters}

        answers = self._client.stream_infer(requests(), headers=with_trace_context(self._headers))
        try:
            with self._named_errors():
                async for result, error in answers:
                    outputs = {} if error else _outputs(result)
                    if error or outputs["is_last"][0]:
                        # Triton 2.51 may never free a stream that is cancelled after its last answer.
                        with suppress(RpcError):
                            await anext(answers, None)
                    if error:
                        raise error
                    yield outputs
        finally:
            answers.cancel()

    async def version(self) -> str:
        with self._named_errors():
            return str((await self._client.get_server_metadata(self._headers)).version)

    async def has_model(self, model: str) -> bool:
        with self._named_errors():
            return bool(await self._client.is_model_ready(model, headers=self._headers))

    async def close(self) -> None:
        await self._client.close()
        await asyncio.sleep(0.02)  # gRPC reports a cancelled call late, and complains if the loop has closed.

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            raise self._named_error(str(error.status()), error.message() or "") from error
        except RpcError as error:
            raise self._named_error(str(error.code()), error.details() or "") from error

    def _named_error(self, code: str, message: str) -> IndexTTSError:
        code = code.removeprefix("StatusCode.")
        # A server that shuts down cancels its calls.
        if code in ("UNAVAILABLE", "CANCELLED") and not message.startswith(tuple(BY_STATUS)):
            return unreachable(self.url, message.rpartition("last error: ")[2] or code)
        return named_error(message, InvalidRequest if code == "INVALID_ARGUMENT" else ServerError)


def _outputs(result: Any) -> Tensors:
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}
