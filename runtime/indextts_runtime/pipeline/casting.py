"""Gives each segment its voice, emotion and pace: the request's own, or those that its text directs."""

from dataclasses import dataclass, replace

from indextts_protocol.direction.elements import Direction, Emotion
from indextts_protocol.direction.turns import find_turns
from indextts_protocol.table import DESCRIPTION_STRENGTH
from indextts_protocol.voices import folded_name

from ..errors import InvalidInput
from ..inputs.params import MIN_DURATION_FACTOR
from ..inputs.request import Request
from ..manifest.manifests import Manifest
from .conditioning import Conditioner, Conditioning, Encoded
from .context import RequestContext

# Each voice may have to be encoded, and each description read by a language model, before any audio.
MAX_VOICES, MAX_DESCRIPTIONS = 16, 32


@dataclass(frozen=True)
class Performer:
    """How one segment is spoken."""

    conditioning: Conditioning
    duration_factor: float


class Casting:
    """Conditions each voice and emotion of one request once. What it cannot honour gets a warning."""

    def __init__(
        self, conditioner: Conditioner, manifest: Manifest, context: RequestContext, request: Request
    ) -> None:
        self._conditioner, self._manifest = conditioner, manifest
        self._context, self._request = context, request
        self._conditioned: dict[tuple[str | None, Emotion], Conditioning] = {}
        self._encoded: Encoded = {}
        self.warnings: list[str] = []

    def cast(self, directions: list[Direction], typed: list[str]) -> list[Performer]:
        """Takes each segment's direction and typed text."""
        if self._request.emo_text == self._request.text and any(each != Direction() for each in directions):
            directions = list(map(self._described_by, directions, typed))
        _check_bounds(directions)
        return [
            Performer(self._condition(each.voice, each.emotion), self._duration_factor(each.rate))
            for each in directions
        ]

    def _described_by(self, direction: Direction, typed: str) -> Direction:
        """With `use_emo_text`, a segment of a scene is the description of its own emotion."""
        if direction.emotion.has_source:
            return direction
        words = "".join(turn.text for turn in find_turns(typed)) or typed
        strength = (
            self._request.emo_alpha if direction.emotion.strength is None else direction.emotion.strength
        )
        return replace(direction, emotion=Emotion(description=words.strip(), strength=strength))

    def _condition(self, voice: str | None, emotion: Emotion) -> Conditioning:
        if (voice, emotion) not in self._conditioned:
            self._conditioned[voice, emotion] = self._condition_anew(voice, emotion)
        return self._conditioned[voice, emotion]

    def _condition_anew(self, voice: str | None, emotion: Emotion) -> Conditioning:
        if emotion.description and not self._manifest.emotion_text:
            self.warnings.append(
                f'<emotion description="{emotion.description[:60]}"> is not used: '
                "the server was exported without --emotion-text"
            )
            return self._condition(voice, Emotion())
        request = _directed(self._request, voice, emotion)
        try:
            conditioning = self._conditioner.condition(self._context, request, self._encoded)
        except InvalidInput as error:
            if voice and error.input_name == "voice":
                self.warnings.append(f'<voice name="{voice[:100]}"> is not used: it {error.problem}')
                return self._condition(None, emotion)
            if emotion.voice and error.input_name == "emo_voice":
                self.warnings.append(
                    f'<emotion voice="{emotion.voice[:100]}"> is not used: it {error.problem}'
                )
                return self._condition(voice, Emotion())
            raise
        self.warnings += conditioning.warnings
        if emotion.strength is not None and not _has_emotion(request):
            self.warnings.append("<emotion> has a strength, but names no emotion")
        return conditioning

    def _duration_factor(self, rate: float) -> float:
        wanted, most = self._request.flow.duration_factor / rate, self._manifest.limits.max_duration_factor
        factor = min(max(wanted, MIN_DURATION_FACTOR), most)
        if factor != wanted and not self._request.target_seconds:
            self.warnings.append(f"a rate of {1 / wanted:.3g} is out of reach, so it is {1 / factor:.3g}")
        return factor


def _directed(request: Request, voice: str | None, emotion: Emotion) -> Request:
    """Returns the request that would speak a line alone with this voice and emotion."""
    if voice:
        parameters = replace(request.parameters, optional_voice=False)
        request = replace(request, voice=voice, ref_audio=None, parameters=parameters)
    if emotion.has_source:
        request = replace(
            request,
            emo_vector=list(emotion.weights) if emotion.weights else None,
            emo_text=emotion.description,
            emo_voice=emotion.voice,
            emo_audio=None,
            emo_alpha=DESCRIPTION_STRENGTH if emotion.description else 1.0,
            parameters=replace(request.parameters, cap_emotion=emotion.strength is None),
        )
    return request if emotion.strength is None else replace(request, emo_alpha=emotion.strength)


def _has_emotion(request: Request) -> bool:
    return (request.emo_text, request.emo_vector, request.emotion_clip) != (None, None, None)


def _check_bounds(directions: list[Direction]) -> None:
    names = {folded_name(name) for each in directions for name in (each.voice, each.emotion.voice) if name}
    descriptions = {each.emotion.description for each in directions} - {None}
    for kind, found, most in (
        ("voices", names, MAX_VOICES),
        ("descriptions", descriptions, MAX_DESCRIPTIONS),
    ):
        if len(found) > most:
            raise InvalidInput(
                "text", f"may have at most {most} {kind}; this has {len(found)}. Send it in parts"
            )
