"""Calls the server over gRPC."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from tritonclient import grpc
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from .controls import DATATYPES
from .errors import CommandError


@dataclass(frozen=True)
class Speech:
    samples: np.ndarray
    sample_rate: int
    details: dict[str, Any]


def synthesize(url: str, values: dict[str, Any]) -> Speech:
    result = _infer(url, "tts", [_input(name, value, DATATYPES[name]) for name, value in values.items()])
    details = json.loads(result.as_numpy("details")[0])
    return Speech(result.as_numpy("audio"), int(result.as_numpy("sample_rate")[0]), details)


def call_voices(url: str, values: dict[str, str | bytes]) -> Any:
    result = _infer(url, "voices", [_input(name, value, "BYTES") for name, value in values.items()])
    return json.loads(result.as_numpy("details")[0])


def _infer(url: str, model: str, inputs: list[grpc.InferInput]) -> grpc.InferResult:
    try:
        with grpc.InferenceServerClient(url) as client:
            return client.infer(model, inputs)
    except InferenceServerException as error:
        message = error.message()
        if error.status() == "StatusCode.UNAVAILABLE" and not message.startswith("UNAVAILABLE:"):
            message = (
                f"no server answers at {url}. Start one with `indextts-triton serve`, "
                "and give --url its gRPC address as HOST:PORT."
            )
        raise CommandError(message) from error


def _input(name: str, value: Any, datatype: str) -> grpc.InferInput:
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")  # The server says so if an argument was not UTF-8.
    if (
        datatype.startswith("INT")
        and not np.iinfo(datatype.lower()).min <= value <= np.iinfo(datatype.lower()).max
    ):
        raise CommandError(f"{name} is out of range: {value}")
    array = np.array(value, triton_to_np_dtype(datatype), ndmin=1)
    return grpc.InferInput(name, array.shape, datatype).set_data_from_numpy(array)
