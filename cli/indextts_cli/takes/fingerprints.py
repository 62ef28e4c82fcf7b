"""Says what a line asks to have said, in terms that no line number, file name or voice's name is part of.

Fingerprints are stored, so the way they are computed must never change.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from indextts_client import AsyncClient
from indextts_client.controls import CLIP_OF, CLIPS
from indextts_protocol.direction.elements import Direction
from indextts_protocol.direction.turns import find_turns
from indextts_protocol.voices import folded_name

from ..bulk.rows import Problems
from ..bulk.utterances import Utterance, clip_digest
from ..errors import CommandError, Exit

EMOTION_FROM_TEXT = {"emo_text", "use_emo_text"}
INAUDIBLE_CONTROLS = {"timeout_seconds", "word_timestamps"}
NEUTRAL_VALUES = {"duration_factor": 1, "emo_alpha": 1}  # These are the same as leaving the control out.


@dataclass(frozen=True)
class Request:
    """A text and the controls that affect its audio, with each voice as the digest of its clip.

    The glossary and the seed stand apart: a take is of the same line whichever it was made with.
    """

    text: str
    controls: dict[str, Any]
    glossary: str = ""  # This is a digest.
    seed: int | None = None
    default_voice: str = ""  # It is set if the voice among the controls is the server's default.

    @classmethod
    def of(cls, text: str, controls: dict[str, Any], default_voice: str) -> "Request":
        """Takes the controls as `audible_controls` gives them."""
        kept = {name: value for name, value in controls.items() if value != NEUTRAL_VALUES.get(name)}
        glossary, seed = kept.pop("glossary", None), kept.pop("seed", None)
        voice = "" if "ref_audio" in kept else default_voice
        return cls(text, {"ref_audio": voice} | kept, digest(glossary) if glossary else "", seed, voice)

    def with_default_voice(self, voice: str) -> "Request":
        return replace(self, controls=self.controls | {"ref_audio": voice}, default_voice=voice)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.text, sorted(self.controls.items()))


async def audible_controls(client: AsyncClient, utterances: Sequence[Utterance]) -> list[dict[str, Any]]:
    """Returns each one's controls that affect the audio, with each voice replaced by the digest of its clip.

    It also checks what only the server knows, and does not call the server if there is no need.
    """
    used = {name for utterance in utterances for name in utterance.controls}
    directions = list(map(_directions, utterances))
    voices = {}
    if used & set(CLIP_OF) or any(each.voice or each.emotion.voice for each in chain(*directions)):
        voices = {folded_name(voice.name): voice.sha256 for voice in await client.voices()}
    lacks_emotion_model = bool(used & EMOTION_FROM_TEXT) and not (await client.info()).emotion_text

    problems = Problems()
    results = []
    for utterance, own in zip(utterances, directions, strict=True):
        with problems.at(utterance.place):
            if lacks_emotion_model and EMOTION_FROM_TEXT & set(utterance.controls):
                raise CommandError(
                    "emotion from text needs a server exported with --emotion-text", Exit.MISSING
                )
            directed = {"direction": digest(*(_heard(each, voices) for each in own))} if own else {}
            results.append(_by_content(utterance.controls, voices) | directed)
    problems.check()
    return results


def exact_fingerprints(texts: Sequence[str], controls: Sequence[dict[str, Any]]) -> list[str]:
    """Returns digests that hold every control as given, and that count a line's repeats.

    Journals vouch for files by these, and before 0.3.0 takes were named by them.
    """
    occurrences = Counter[str]()
    results = []
    for each in zip(texts, controls, strict=True):
        content = json.dumps(each, sort_keys=True)
        occurrences[content] += 1
        results.append(digest(content, occurrences[content]))
    return results


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _directions(utterance: Utterance) -> list[Direction]:
    """Returns each turn's, or none if the text is spoken as it would be without direction."""
    turns = find_turns(utterance.text) if utterance.controls.get("text_normalization", True) else []
    return (
        [turn.direction for turn in turns]
        if turns[1:] or (turns and turns[0].direction != Direction())
        else []
    )


def _heard(direction: Direction, voices: dict[str, str]) -> list[Any]:
    emotion = direction.emotion
    clips = [voices.get(folded_name(name or "")) for name in (direction.voice, emotion.voice)]
    return [*clips, emotion.weights, emotion.description, emotion.strength, direction.rate, direction.gain]


def _by_content(controls: dict[str, Any], voices: dict[str, str]) -> dict[str, Any]:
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
