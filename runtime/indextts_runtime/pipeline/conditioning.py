"""A request's voice and emotion."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import metrics
from ..emotion import blending
from ..hosting.interfaces import Host
from ..inputs.params import MAX_EMO_TEXT_CHARACTERS
from ..inputs.request import Request
from ..settings import MEBIBYTE
from ..tensors import Tensors, read_strings, shortest_decimal, strings
from ..voices.cache import VoiceCache
from ..voices.store import VoiceStore
from .context import RequestContext

SAMPLE_VOICE = "tts/1/default_voice.wav"
NAMED_INPUTS = {"ref_audio": "voice", "emo_audio": "emo_voice"}


@dataclass(frozen=True)
class Conditioning:
    voice: Tensors
    emotion: np.ndarray
    emo_vector: list[float] | None
    warnings: list[str]


class Conditioner:
    def __init__(self, host: Host) -> None:
        root, settings = host.repository.root, host.repository.settings
        self._host = host
        self._default_voice = Path(settings.default_voice or root / SAMPLE_VOICE).read_bytes()
        self._prototypes = blending.EmotionPrototypes(root)
        self._store = VoiceStore.of(settings)
        self._cache = VoiceCache(settings.voice_cache_mb * MEBIBYTE)

    def condition(self, job: RequestContext, request: Request) -> Conditioning:
        """The emotion comes from the first that is given of text, vector, clip and the voice itself."""
        speaker = self._default_voice if request.speaker is None else request.speaker
        voice = self._encode(job, speaker, "ref_audio")
        feeling, weights, alpha = voice["emotion"], request.emo_vector, request.emo_alpha
        warnings = read_strings(voice, "warnings") + _unused(request)
        if request.emo_text is not None:
            if len(request.emo_text) > (most := MAX_EMO_TEXT_CHARACTERS):
                warnings.append(f"the emotion was taken from the first {most:,} characters of text")
            read = job.call("emotion_text", {"emo_text": strings(request.emo_text[:most])})
            weights = [shortest_decimal(weight) for weight in read["emo_vector"]]
        if weights is not None:
            seed = request.sampling.seed if request.use_random else None
            feeling = self._prototypes.blend(feeling, voice["style"], weights, alpha, seed)
        elif request.emotion_clip is not None:
            other = self._encode(job, request.emotion_clip, "emo_audio")
            feeling = blending.from_clip(feeling, other["emotion"], alpha)
            warnings += read_strings(other, "warnings")
        return Conditioning(voice, feeling, weights, warnings)

    def _encode(self, job: RequestContext, source: bytes | str, name: str) -> Tensors:
        result = "hit"

        def encode(clip: bytes, name: str) -> Tensors:
            nonlocal result
            result = "miss"
            return job.call("voice_encoder", {"clip": strings(clip), "input_name": strings(name)})

        # A name is looked up every time, so a voice that any server replaces takes effect at once.
        clip = self._store.audio(source, NAMED_INPUTS[name]) if isinstance(source, str) else source
        encoded = self._cache.get(clip, name, encode)
        self._host.record(metrics.VOICE_LOOKUPS, 1, result=result)
        if result == "miss":
            self._host.record(metrics.VOICE_BYTES, self._cache.size)
        return encoded


def _unused(request: Request) -> list[str]:
    clip = "emo_voice" if isinstance(request.emotion_clip, str) else "emo_audio"
    sources = {"emo_text": request.emo_text, "emo_vector": request.emo_vector, clip: request.emotion_clip}
    given = [name for name, value in sources.items() if value is not None]
    warnings = [f"{name} is not used when {given[0]} is given" for name in given[1:]]
    if request.use_random and given in ([], [clip]):
        warnings.append("use_random does nothing without emo_vector or emo_text")
    return warnings
