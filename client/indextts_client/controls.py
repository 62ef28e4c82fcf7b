"""The controls of a speech request, which are the inputs of `tts` other than the text."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TypedDict

from indextts_protocol import table

Clip = bytes | str | PathLike[str]  # A clip is an audio file's bytes, or its path on this machine.


class Controls(TypedDict, total=False):
    """The keyword arguments of `speak` and `stream`; see docs/api/triton.md. None leaves one out."""

    # Generated from the table of inputs by `python -m tools.generate_inputs`.
    ref_audio: Clip | None
    voice: str | None
    lang: str | None
    text_normalization: bool | None
    glossary: str | Mapping[str, object] | None
    text_before: str | None
    text_after: str | None
    emo_text: str | None
    use_emo_text: bool | None
    emo_vector: Sequence[float] | None
    emo_audio: Clip | None
    emo_voice: str | None
    emo_alpha: float | None
    use_random: bool | None
    duration_factor: float | None
    target_seconds: float | None
    max_text_tokens_per_segment: int | None
    interval_silence: int | None
    speaker_silence: int | None
    max_pause_ms: int | None
    fade_ms: int | None
    level_voices: bool | None
    num_beams: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    max_mel_tokens: int | None
    diffusion_steps: int | None
    cfg_rate: float | None
    word_timestamps: bool | None
    max_takes: int | None
    seed: int | None
    timeout_seconds: float | None
    first_chunk_ms: int | None
    stream_by_segment: bool | None
    cuts: str | None
    wait_for_turn: bool | None
    # End of the generated lines.


CONTROLS = {name: entry for name, entry in table.TABLE.items() if not entry.required}
CLIPS = tuple(name for name, entry in CONTROLS.items() if entry.kind == "CLIP")
CLIP_OF = table.CLIP_OF
EMOTIONS = table.EMOTIONS
EMOTION_SOURCES = ("emo_text", "use_emo_text", "emo_vector", "emo_audio", "emo_voice")

# These bounds are for the callers that must keep within them before they ask the server.
MAX_CHARACTERS = int(table.TABLE["text"].high)
MAX_EMOTION_CHARACTERS = int(CONTROLS["emo_text"].high)
MAX_SEED = int(CONTROLS["seed"].high)
MIN_DURATION_FACTOR = CONTROLS["duration_factor"].low
