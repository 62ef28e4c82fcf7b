"""Sets the silence between segments, so that what a caller joins sounds like what the server joins."""

from collections.abc import Mapping
from typing import Any

from .table import TABLE

SPEAKER_EXTRA_MS = 200


def gap_ms(given: Mapping[str, Any], changes_speaker: bool) -> int:
    """Takes only the controls that were given, since a gap that nobody chose keeps within `max_pause_ms`."""
    if changes_speaker and given.get("speaker_silence") is not None:
        return int(given["speaker_silence"])
    extra = SPEAKER_EXTRA_MS if changes_speaker else 0
    if given.get("interval_silence") is not None:
        return int(given["interval_silence"]) + extra
    usual: int = TABLE["interval_silence"].default + extra
    return min(usual, int(given["max_pause_ms"]) // 2) if given.get("max_pause_ms") else usual
