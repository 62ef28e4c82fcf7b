"""The controls of the talker and the flow solver: their defaults, their ranges and their form on the wire."""

from dataclasses import dataclass

from ..manifest.manifests import Manifest
from ..tensors import Tensors, float32, int32, int64, read_number

MAX_SEED = 2**32 - 1
MAX_INT32 = 2**31 - 1
MAX_EMOTION = 1.2
MIN_DURATION_FACTOR = 0.5
MAX_EMO_TEXT_CHARACTERS = 1000


@dataclass(frozen=True)
class SamplingParams:
    temperature: float = 0.8
    top_k: int = 30  # 0 keeps every code.
    top_p: float = 0.8
    repetition_penalty: float = 10.0
    max_mel_tokens: int = 1500
    seed: int = 0
    num_beams: int = 1

    @classmethod
    def read(cls, tensors: Tensors, manifest: Manifest) -> "SamplingParams":
        max_codes = manifest.talker.max_codes
        return cls(
            temperature=read_number(tensors, "temperature", cls.temperature, 0, 100),
            top_k=read_number(tensors, "top_k", cls.top_k, 0, MAX_INT32),
            top_p=read_number(tensors, "top_p", cls.top_p, 0, 1),
            repetition_penalty=read_number(tensors, "repetition_penalty", cls.repetition_penalty, 0.01, 1000),
            max_mel_tokens=read_number(
                tensors, "max_mel_tokens", min(cls.max_mel_tokens, max_codes), 1, max_codes
            ),
            seed=read_number(tensors, "seed", cls.seed, 0, MAX_SEED),
            num_beams=read_number(tensors, "num_beams", cls.num_beams, 1, manifest.limits.max_beams),
        )

    def tensors(self) -> Tensors:
        return {
            "num_beams": int32(self.num_beams),
            "temperature": float32(self.temperature),
            "top_k": int32(self.top_k),
            "top_p": float32(self.top_p),
            "repetition_penalty": float32(self.repetition_penalty),
            "max_mel_tokens": int32(self.max_mel_tokens),
            "seed": int64(self.seed),
        }


@dataclass(frozen=True)
class FlowParams:
    duration_factor: float = 1.0
    diffusion_steps: int = 25
    cfg_rate: float = 0.7
    seed: int = 0

    @classmethod
    def read(cls, tensors: Tensors, manifest: Manifest) -> "FlowParams":
        return cls(
            duration_factor=read_number(
                tensors,
                "duration_factor",
                cls.duration_factor,
                MIN_DURATION_FACTOR,
                manifest.limits.max_duration_factor,
            ),
            diffusion_steps=read_number(tensors, "diffusion_steps", manifest.s2mel.steps, 1, 200),
            cfg_rate=read_number(tensors, "cfg_rate", cls.cfg_rate, 0, 10),
            seed=read_number(tensors, "seed", cls.seed, 0, MAX_SEED),
        )

    def tensors(self) -> Tensors:
        return {
            "duration_factor": float32(self.duration_factor),
            "diffusion_steps": int32(self.diffusion_steps),
            "cfg_rate": float32(self.cfg_rate),
            "seed": int64(self.seed),
        }
