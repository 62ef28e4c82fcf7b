"""The groups of inputs that a request passes on to the talker and to the flow solver."""

from dataclasses import dataclass, fields
from typing import Self

from indextts_protocol.table import TABLE

from ..manifest.manifests import Manifest
from ..tensors import Tensors
from .values import as_tensor, is_fixed_default, read_input

MAX_INT32 = 2**31 - 1
# The inner models keep to these bounds of a request too.
MAX_SEED = int(TABLE["seed"].high)
MAX_EMOTION = TABLE["emo_vector"].high
MIN_DURATION_FACTOR = TABLE["duration_factor"].low
MAX_EMO_TEXT_CHARACTERS = int(TABLE["emo_text"].high)


@dataclass(frozen=True)
class Params:
    """A group of inputs that travels to an inner model. Each field has the name of its input."""

    @classmethod
    def read(cls, tensors: Tensors, manifest: Manifest) -> Self:
        return cls(**{field.name: read_input(tensors, field.name, manifest) for field in fields(cls)})

    def tensors(self) -> Tensors:
        """Leaves out what has the default that `read` would give it, as each tensor adds to a call's time."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: as_tensor(name, value)
            for name, value in values.items()
            if not is_fixed_default(name, value)
        }


@dataclass(frozen=True)
class SamplingParams(Params):
    """The inputs that decide how the talker samples codes."""

    temperature: float = TABLE["temperature"].default
    top_k: int = TABLE["top_k"].default
    top_p: float = TABLE["top_p"].default
    repetition_penalty: float = TABLE["repetition_penalty"].default
    max_mel_tokens: int = TABLE["max_mel_tokens"].default
    seed: int = TABLE["seed"].default
    num_beams: int = TABLE["num_beams"].default


@dataclass(frozen=True)
class FlowParams(Params):
    """The inputs that decide how S2Mel turns codes into a mel spectrogram."""

    duration_factor: float = TABLE["duration_factor"].default
    diffusion_steps: int = TABLE["diffusion_steps"].default
    cfg_rate: float = TABLE["cfg_rate"].default
    seed: int = TABLE["seed"].default
