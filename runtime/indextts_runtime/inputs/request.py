"""A `tts` request, checked and with its defaults filled in."""

import secrets
from dataclasses import dataclass

from ..errors import InvalidInput
from ..manifest.manifests import Manifest
from ..tensors import Tensors, int64, read_flag, read_number, read_string, shortest_decimal
from .clips import read_clip
from .params import MAX_EMO_TEXT_CHARACTERS, MAX_EMOTION, MAX_SEED, FlowParams, SamplingParams

MAX_HOURS = 4  # Of audio. A gRPC message holds 2 GB, which is under 7 hours.
MAX_TIMEOUT = 1_000_000


@dataclass(frozen=True)
class Request:
    text: str
    lang: str
    text_normalization: bool
    max_text_tokens_per_segment: int
    speaker: bytes | str | None  # A clip, or a registered voice's name.
    emotion_clip: bytes | str | None
    emo_text: str | None
    emo_vector: list[float] | None
    emo_alpha: float
    use_random: bool
    sampling: SamplingParams
    flow: FlowParams
    target_seconds: float | None
    interval_silence: int
    fade_ms: int
    first_chunk_ms: int
    stream_by_segment: bool
    timeout_seconds: float  # 0 is no limit.

    @classmethod
    def read(cls, tensors: Tensors, manifest: Manifest) -> "Request":
        tensors = {"seed": int64(secrets.randbelow(MAX_SEED + 1)), **tensors}
        max_tokens = manifest.text.max_tokens
        return cls(
            text=read_string(tensors, "text"),
            lang=read_string(tensors, "lang", "auto"),
            text_normalization=read_flag(tensors, "text_normalization", True),
            max_text_tokens_per_segment=read_number(
                tensors, "max_text_tokens_per_segment", min(120, max_tokens), 1, max_tokens
            ),
            speaker=_read_clip_or_name(tensors, "ref_audio", "voice"),
            emotion_clip=_read_clip_or_name(tensors, "emo_audio", "emo_voice"),
            emo_text=_read_description(tensors, manifest),
            emo_vector=_read_emotions(tensors),
            emo_alpha=read_number(tensors, "emo_alpha", 1.0, 0, 1),
            use_random=read_flag(tensors, "use_random", False),
            sampling=SamplingParams.read(tensors, manifest),
            flow=FlowParams.read(tensors, manifest),
            target_seconds=read_number(tensors, "target_seconds", 0.0, 0.001, MAX_HOURS * 3600) or None,
            interval_silence=read_number(tensors, "interval_silence", 200, 0, 60_000),
            fade_ms=read_number(tensors, "fade_ms", 5, 0, 1000),
            first_chunk_ms=read_number(tensors, "first_chunk_ms", 400, 50, 60_000),
            stream_by_segment=read_flag(tensors, "stream_by_segment", False),
            timeout_seconds=read_number(tensors, "timeout_seconds", 0.0, 0, MAX_TIMEOUT),
        )


def _read_clip_or_name(tensors: Tensors, clip: str, name: str) -> bytes | str | None:
    if clip in tensors and name in tensors:
        raise InvalidInput(f"{name} takes the place of {clip}; send only one of them")
    return read_string(tensors, name) if name in tensors else read_clip(tensors, clip)


def _read_description(tensors: Tensors, manifest: Manifest) -> str | None:
    name, description = "emo_text", read_string(tensors, "emo_text")
    if len(description) > MAX_EMO_TEXT_CHARACTERS:
        raise InvalidInput(f"emo_text may have at most {MAX_EMO_TEXT_CHARACTERS:,} characters")
    if not description.strip():
        if not read_flag(tensors, "use_emo_text", False):
            return None
        name, description = "use_emo_text", read_string(tensors, "text")
    if not manifest.emotion_text:
        raise InvalidInput(
            f"{name} needs the Qwen emotion model, which this repository lacks. Use emo_vector, or add the "
            'model: install the "emotion" extra and export again with --emotion-text'
        )
    return description


def _read_emotions(tensors: Tensors) -> list[float] | None:
    if "emo_vector" not in tensors:
        return None
    weights = [shortest_decimal(weight) for weight in tensors["emo_vector"]]
    if not all(0 <= weight <= MAX_EMOTION for weight in weights):
        raise InvalidInput(f"emo_vector must be 8 weights between 0 and {MAX_EMOTION}, not {weights}")
    return weights
