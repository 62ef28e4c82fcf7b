"""Makes the request that `perf_analyzer` repeats for each model that a running server has."""

import base64
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient import grpc

from indextts_runtime.companions.depformer import STREAMS

from ..calls import Arrays, as_arrays, call
from ..standard import FLOW_ENCODER_TOKENS, SAMPLE_VOICE, TEXT

INNER = ["text_frontend", "voice_encoder", "talker", "s2mel", "bigvgan"]
FLOW_ENCODER, DEPFORMER = "chatterbox_flow_encoder", "personaplex_depformer"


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


def samples_for(
    client: grpc.InferenceServerClient, codes: int, steps: int, hidden_size: int
) -> dict[str, Sample]:
    samples = _indextts(client, codes, steps) if client.is_model_ready("tts") else {}
    if client.is_model_ready(FLOW_ENCODER):
        values = {"tokens": np.arange(FLOW_ENCODER_TOKENS), "speaker_embedding": np.ones(192)}
        samples[FLOW_ENCODER] = _companion(client, FLOW_ENCODER, values)
    if client.is_model_ready(DEPFORMER):
        values = {name: np.zeros(STREAMS) for name in ("audio_target", "audio_provided")}
        values |= {"text_token": np.zeros(1), "transformer_hidden": np.ones(hidden_size)}
        samples[DEPFORMER] = _companion(client, DEPFORMER, values)
    return samples


def _indextts(client: grpc.InferenceServerClient, codes: int, steps: int) -> dict[str, Sample]:
    """Makes the samples of IndexTTS. An inner model gets what those before it made of the same text."""
    known: dict[str, Any] = {
        "text": TEXT.encode(),
        "max_mel_tokens": codes,
        "diffusion_steps": steps,
        "seed": 0,
    }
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
    return {"tts_ensemble": whole, "tts_stream": whole, **inner}


def _companion(client: grpc.InferenceServerClient, model: str, values: dict[str, Any]) -> Sample:
    """Makes a companion's sample. It has no batch axis, because `perf_analyzer` adds one."""
    inputs, began = as_arrays(client, model, values), time.perf_counter()
    call(client, model, {name: array[None] for name, array in inputs.items()})
    return Sample(inputs, time.perf_counter() - began)
