"""Fingerprints utterances, so that a later run can tell which of them it has spoken already.

Fingerprints are stored in journals and in the names of takes, so the way they are computed must never change.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from indextts_client import AsyncClient
from indextts_client.controls import CLIP_OF, CLIPS
from indextts_protocol.voices import folded_name

from ..errors import CommandError, Exit
from .rows import Problems
from .utterances import Utterance, clip_digest

EMOTION_FROM_TEXT = {"emo_text", "use_emo_text"}
INAUDIBLE_CONTROLS = {"timeout_seconds", "word_timestamps"}


async def fingerprints(client: AsyncClient, utterances: Sequence[Utterance]) -> list[str]:
    """Returns a digest of each utterance's text, its controls and the content of its voices.

    It also checks what only the server knows, and does not call the server if there is no need.
    """
    used = {name for utterance in utterances for name in utterance.controls}
    voices = {}
    if used & set(CLIP_OF):
        voices = {folded_name(voice.name): voice.sha256 for voice in await client.voices()}
    lacks_emotion_model = bool(used & EMOTION_FROM_TEXT) and not (await client.info()).emotion_text

    problems = Problems()
    occurrences = Counter[str]()
    results = []
    for utterance in utterances:
        with problems.at(utterance.place):
            if lacks_emotion_model and EMOTION_FROM_TEXT & set(utterance.controls):
                raise CommandError(
                    "emotion from text needs a server exported with --emotion-text", Exit.MISSING
                )
            content = json.dumps([utterance.text, _by_content(utterance.controls, voices)], sort_keys=True)
            occurrences[content] += 1  # A line that is said twice has two takes.
            results.append(digest(content, occurrences[content]))
    problems.check()
    return results


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _by_content(controls: dict[str, Any], voices: dict[str, str]) -> dict[str, Any]:
    """Returns the controls that affect the audio, with each voice replaced by the digest of its clip."""
    result = {name: value for name, value in controls.items() if name not in INAUDIBLE_CONTROLS}
    for name, clip in CLIP_OF.items():
        if name in result:
            voice = result.pop(name)
            if folded_name(voice) not in voices:
                raise CommandError(f"{voice!r} is neither a file nor a registered voice", Exit.MISSING)
            result[clip] = voices[folded_name(voice)]
    for clip in CLIPS:
        if clip in controls:
            result[clip] = clip_digest(controls[clip])
    return result
