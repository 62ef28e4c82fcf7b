"""Makes the request that `perf_analyzer` repeats for each model that a running server has."""

import base64
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from ..calls import Arrays, as_arrays, call

SAMPLE_VOICE = Path(__file__).parents[2] / "model_repository/tts/1/default_voice.wav"
TEXT = b"The morning train left the station on time, and nobody on board was surprised."
INNER = ["text_frontend", "voice_encoder", "talker", "s2mel", "bigvgan"]
FLOW_ENCODER, DEPFORMER = "chatterbox_flow_encoder", "personaplex_depformer"
TOKENS = 375  # These are 10 s of voice and 5 s to speak.


@dataclass(frozen=True)
class Sample:
    """One request, and about how long it takes."""

    inputs: Arrays
    seconds: float

    def write(self, path: Path) -> None:
        def content(array: np.ndarray) -> list[Any]:
            return [item.decode() if isinstance(item, bytes) else item for item in array.ravel().tolist()]

        tensors = {name: {"content": content(x), "shape": x.shape} for name, x in self.inputs.items()}
        path.write_text(json.dumps({"data": [tensors]}), encoding="utf-8")


def samples_for(client: grpc.InferenceServerClient, codes: int, steps: int) -> dict[str, Sample]:
    samples = _indextts(client, codes, steps) if client.is_model_ready("tts") else {}
    if client.is_model_ready(FLOW_ENCODER):
        values = {"tokens": np.arange(TOKENS), "speaker_embedding": np.ones(192)}
        samples[FLOW_ENCODER] = _companion(client, FLOW_ENCODER, values)
    if client.is_model_ready(DEPFORMER):
        samples[DEPFORMER] = _depformer(client)
    return samples


def _indextts(client: grpc.InferenceServerClient, codes: int, steps: int) -> dict[str, Sample]:
    """An inner model gets what the models before it made of the same text."""
    known: dict[str, Any] = {"text": TEXT, "max_mel_tokens": codes, "diffusion_steps": steps, "seed": 0}
    request = as_arrays(client, "tts", known)
    known |= {
        "clip": b"data:;base64," + base64.b64encode(SAMPLE_VOICE.read_bytes()),
        "input_name": b"ref_audio",
    }
    inner = {}
    for model in INNER:
        inputs, began = as_arrays(client, model, known), time.perf_counter()
        outputs = call(client, model, known)
        if model == "text_frontend":  # The talker answers with one segment's codes, so it is sent one.
            lengths = outputs["text_lengths"][:1]
            outputs |= {"text_ids": outputs["text_ids"][: lengths[0]], "text_lengths": lengths}
        known |= {name: array for name, array in outputs.items() if array.size}
        inner[model] = Sample(inputs, time.perf_counter() - began)
    whole = Sample(request, sum(sample.seconds for sample in inner.values()))
    # A repository from an earlier release has no ensemble.
    entry = "tts_ensemble" if client.is_model_ready("tts_ensemble") else "tts"
    return {entry: whole, "tts_stream": whole, **inner}


def _depformer(client: grpc.InferenceServerClient) -> Sample:
    """Its config leaves the hidden state's size open, but its refusal of another size names it."""
    values = {"text_token": [0], "audio_target": np.zeros(16), "audio_provided": np.zeros(16)}
    try:
        return _companion(client, DEPFORMER, values | {"transformer_hidden": [0]})
    except InferenceServerException as error:
        size = re.search(r"transformer_hidden must \D*(\d+)", error.message())
        if not size:
            raise
    hidden = np.ones(int(size[1]))
    return _companion(client, DEPFORMER, values | {"transformer_hidden": hidden})


def _companion(client: grpc.InferenceServerClient, model: str, values: dict[str, Any]) -> Sample:
    """The sample has no batch axis, because `perf_analyzer` adds one."""
    inputs, began = as_arrays(client, model, values), time.perf_counter()
    call(client, model, {name: array[None] for name, array in inputs.items()})
    return Sample(inputs, time.perf_counter() - began)
