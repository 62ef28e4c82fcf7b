"""Lays a `session.config` over the one before it, so that it need name only what changes."""

from difflib import get_close_matches
from typing import Any

from indextts_client.controls import EMOTION_SOURCES

from ..schemas import SessionConfig

EXTRA = "extra_params"
KNOWN = {"type", "reset", "speaker", *SessionConfig.model_fields}
# vLLM-Omni's clients send these for its other models.
KNOWN |= {"task_type", "ref_text", "x_vector_only_mode", "speaker_embedding", "initial_codec_chunk_frames"}
# Each group has several ways to say one thing, as fields and as controls. A new one replaces them all.
ALTERNATIVES = [
    ({"voice", "speaker", "ref_audio"}, {"voice", "ref_audio"}),
    ({"instructions"}, set(EMOTION_SOURCES)),
    ({"speed"}, {"duration_factor", "target_seconds"}),
    ({"language"}, {"lang"}),
    ({"seed"}, {"seed"}),
    ({"max_new_tokens"}, {"max_mel_tokens"}),
    ({"word_timestamps"}, {"word_timestamps"}),
]
OF_A_FORMAT = {"encoding", "bit_rate"}


def changed_config(earlier: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
    """A field that is null goes back to its default, and `reset` sends all that are not named back."""
    fields = {} if message.get("reset") else earlier
    new_controls = message.get(EXTRA, {})
    if not isinstance(new_controls, dict):
        return _known(fields | message)
    controls = fields.get(EXTRA) or {}
    for field_names, control_names in ALTERNATIVES:
        if _sets_any(message, field_names) or _sets_any(new_controls, control_names):
            fields, controls = _without(fields, field_names), _without(controls, control_names)
    if message.get("response_format", fields.get("response_format")) != fields.get("response_format"):
        fields = _without(fields, OF_A_FORMAT)
    controls = {name: value for name, value in (controls | new_controls).items() if value is not None}
    return _known(fields | message) | {EXTRA: controls}


def unknown_key_warning(message: dict[str, Any]) -> str:
    def named(key: str) -> str:
        near = get_close_matches(key, KNOWN, 1)
        return f"{key!r} (did you mean {near[0]}?)" if near else repr(key)

    unknown = sorted(message.keys() - KNOWN)
    return f"session.config ignores {', '.join(named(key[:100]) for key in unknown[:10])}" if unknown else ""


def _sets_any(values: dict[str, Any], names: set[str]) -> bool:
    return any(values.get(name) is not None for name in names)


def _without(values: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _known(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in ("speaker", *SessionConfig.model_fields)}
