"""Calls any of the server's models with plain values."""

import queue
from collections.abc import Generator, Mapping
from functools import cache
from typing import Any

import numpy as np
from tritonclient import grpc
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

Arrays = dict[str, np.ndarray]


def as_arrays(client: grpc.InferenceServerClient, model: str, values: Mapping[str, Any]) -> Arrays:
    """Picks the values that the model takes, and gives them its types."""
    types = _input_types(client, model)
    return {name: np.array(values[name], types[name], ndmin=1) for name in types if name in values}


@cache
def _input_types(client: grpc.InferenceServerClient, model: str) -> dict[str, Any]:
    return {
        tensor.name: triton_to_np_dtype(tensor.datatype) for tensor in client.get_model_metadata(model).inputs
    }


def as_inputs(arrays: Arrays) -> list[grpc.InferInput]:
    return [
        grpc.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def call(client: grpc.InferenceServerClient, model: str, values: Mapping[str, Any]) -> Arrays:
    return _outputs(client.infer(model, as_inputs(as_arrays(client, model, values))))


def stream(
    client: grpc.InferenceServerClient, model: str, values: Mapping[str, Any]
) -> Generator[Arrays, None, None]:
    """Yields each answer as it comes. Closing the generator cancels the request."""
    arrivals: queue.Queue[Any] = queue.Queue()
    inputs = as_inputs(as_arrays(client, model, values))
    client.start_stream(lambda result, error: arrivals.put(error or result))
    try:
        client.async_stream_infer(model, inputs)
        while True:
            answer = arrivals.get()
            if isinstance(answer, Exception):
                raise answer
            outputs = _outputs(answer)
            yield outputs
            if "is_last" not in outputs or outputs["is_last"][0]:
                return
    finally:
        client.stop_stream(cancel_requests=True)


def _outputs(result: grpc.InferResult) -> Arrays:
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}
