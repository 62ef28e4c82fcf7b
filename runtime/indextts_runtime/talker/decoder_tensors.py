"""Converts prompts and decoder outputs to and from the tensors of the `gpt_decoder` model."""

import numpy as np

from ..errors import InvalidInput
from ..inputs.params import MAX_INT32, SamplingParams
from ..manifest.manifests import Manifest
from ..tensors import Tensors, int32, int64, read_array, read_number, read_strings, strings
from .sequences import DecoderOutput, Prompt, SequenceOutput


def prompt_tensors(prompt: Prompt) -> Tensors:
    return {
        "speaker_latents": prompt.speaker_latents,
        "emotion": prompt.emotion,
        "text_ids": prompt.text_ids,
        "language": int32(prompt.language),
        "segment": int32(prompt.segment),
        **prompt.sampling.tensors(),
    }


def read_prompt(tensors: Tensors, manifest: Manifest) -> Prompt:
    """Checks all that could make a sequence overrun its slot or spoil a step for its neighbours."""
    spec, ids = manifest.talker, tensors["text_ids"]
    most = manifest.text.max_tokens + 2
    if not 2 <= len(ids) <= most or ids.min() < 0 or ids.max() >= spec.text_ids:
        raise InvalidInput(
            "text_ids", f"must be 2 to {most} ids for each segment, each below {spec.text_ids}"
        )
    return Prompt(
        speaker_latents=read_array(tensors, "speaker_latents", spec.speaker_rows, spec.width),
        emotion=read_array(tensors, "emotion", spec.width),
        text_ids=ids,
        language=read_number(tensors, "language", 0, 0, spec.languages - 1),
        segment=read_number(tensors, "segment", 0, 0, MAX_INT32),
        sampling=SamplingParams.read(tensors, manifest),
    )


def output_tensors(output: DecoderOutput, latent_width: int) -> Tensors:
    progress, no_latents = output.progress, np.zeros((0, latent_width), np.float32)
    return {
        "reported": int64(*(item.sequence for item in progress)),
        "counts": int32(*(len(item.codes) for item in progress)),
        "finish_reasons": strings(*(item.finish_reason for item in progress)),
        "codes": np.concatenate([int32(), *(item.codes for item in progress)]),
        "latents": np.concatenate([no_latents, *(item.latents for item in progress)]),
        "free_slots": int32(output.free_slots),
    }


def read_output(tensors: Tensors) -> DecoderOutput:
    ends = np.cumsum(tensors["counts"])
    items = zip(
        tensors["reported"].tolist(),
        np.split(tensors["codes"], ends)[:-1],
        np.split(tensors["latents"], ends)[:-1],
        read_strings(tensors, "finish_reasons"),
        strict=True,
    )
    return DecoderOutput([SequenceOutput(*item) for item in items], int(tensors["free_slots"][0]))
