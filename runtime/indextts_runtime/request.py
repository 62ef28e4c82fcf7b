"""A `tts` request, checked and with its defaults filled in."""

import base64
import secrets
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from .controls import MAX_SEED, Flow, Sampling
from .errors import InvalidInput
from .manifest import Manifest
from .tensors import Tensors, int64, read_flag, read_number, read_string, shortest_decimal

MAX_CLIP_BYTES = 25_000_000
MAX_EMOTION = 1.2
# Inputs of the contract that this release cannot honour, with the value that asks for nothing. They are
# declared and refused, because the `generate` route would ignore an undeclared input in silence.
UNSUPPORTED = {
    "voice": (None, "send the clip as ref_audio"),
    "emo_voice": (None, "send the clip as emo_audio"),
    "emo_text": (None, "use emo_vector or emo_audio"),
    "use_emo_text": (False, "use emo_vector or emo_audio"),
    "use_random": (False, "it must be false"),
    "target_seconds": (None, "use duration_factor"),
    "num_beams": (1, "it must be 1"),
}


@dataclass(frozen=True)
class Request:
    text: str
    lang: str
    text_normalization: bool
    max_text_tokens_per_segment: int
    ref_audio: bytes | None
    emo_audio: bytes | None
    emo_vector: list[float] | None
    emo_alpha: float
    sampling: Sampling
    flow: Flow
    interval_silence: int
    fade_ms: int

    @classmethod
    def read(cls, tensors: Tensors, manifest: Manifest) -> "Request":
        for name, (neutral, advice) in UNSUPPORTED.items():
            if name in tensors and tensors[name][0] != neutral:
                raise InvalidInput(f"{name} is not supported by this release; {advice}")
        tensors = {"seed": int64(secrets.randbelow(MAX_SEED + 1)), **tensors}
        max_tokens = manifest.text.max_tokens
        return cls(
            text=read_string(tensors, "text"),
            lang=read_string(tensors, "lang", "auto"),
            text_normalization=read_flag(tensors, "text_normalization", True),
            max_text_tokens_per_segment=read_number(
                tensors, "max_text_tokens_per_segment", 120, 1, max_tokens
            ),
            ref_audio=_read_clip(tensors, "ref_audio"),
            emo_audio=_read_clip(tensors, "emo_audio"),
            emo_vector=_read_emotions(tensors),
            emo_alpha=read_number(tensors, "emo_alpha", 1.0, 0, 1),
            sampling=Sampling.read(tensors, manifest.talker.max_codes),
            flow=Flow.read(tensors),
            interval_silence=read_number(tensors, "interval_silence", 200, 0, 60_000),
            fade_ms=read_number(tensors, "fade_ms", 5, 0, 1000),
        )


def _read_clip(tensors: Tensors, name: str) -> bytes | None:
    if name not in tensors:
        return None
    data: bytes = tensors[name][0]
    if data[:5].lower() == b"data:":
        header, _, payload = data.partition(b",")
        data = unquote_to_bytes(payload)
        if header.lower().endswith(b";base64"):
            try:
                # Forgives line breaks, the URL-safe alphabet and missing padding.
                data = base64.urlsafe_b64decode(data + b"==")
            except ValueError:
                raise InvalidInput(f"{name} is a data: URL whose base64 is damaged") from None
    if len(data) > MAX_CLIP_BYTES:
        raise InvalidInput(f"{name} may be at most {MAX_CLIP_BYTES // 1_000_000} MB")
    return data


def _read_emotions(tensors: Tensors) -> list[float] | None:
    if "emo_vector" not in tensors:
        return None
    weights = [shortest_decimal(weight) for weight in tensors["emo_vector"]]
    if not all(0 <= weight <= MAX_EMOTION for weight in weights):
        raise InvalidInput(f"emo_vector must be 8 weights between 0 and {MAX_EMOTION}, not {weights}")
    return weights
