"""Calls any of the server's models with plain values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tritonclient import grpc
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

Arrays = dict[str, np.ndarray]


def as_arrays(client: grpc.InferenceServerClient, model: str, values: Mapping[str, Any]) -> Arrays:
    """Those of `values` that the model takes, in its types."""
    return {
        tensor.name: np.array(values[tensor.name], triton_to_np_dtype(tensor.datatype), ndmin=1)
        for tensor in client.get_model_metadata(model).inputs
        if tensor.name in values
    }


def as_inputs(arrays: Arrays) -> list[grpc.InferInput]:
    return [
        grpc.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def call(client: grpc.InferenceServerClient, model: str, values: Mapping[str, Any]) -> Arrays:
    result = client.infer(model, as_inputs(as_arrays(client, model, values)))
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}
