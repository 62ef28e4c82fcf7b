"""Works out a request's voice and emotion, which condition the talker and S2Mel."""

import threading
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from indextts_protocol.table import CLIP_OF
from indextts_protocol.voices import folded_name

from .. import metrics
from ..acoustic.mel_request import voice_digest
from ..emotion import blending
from ..hosting.interfaces import Host
from ..inputs.params import MAX_EMO_TEXT_CHARACTERS
from ..inputs.request import Request
from ..settings import MEBIBYTE
from ..tensors import Tensors, read_strings, shortest_decimal, strings
from ..voices.cache import VoiceCache
from ..voices.owners import VisibleVoices
from ..voices.saved_conditioning import SavedConditioning
from ..voices.store import VoiceStore
from .context import RequestContext

SAMPLE_VOICE = "tts/1/default_voice.wav"
NAMED_INPUTS = {clip: name for name, clip in CLIP_OF.items()}
# A call that is queued in Triton cannot be taken back, so the others wait here, where a cancel reaches them.
ENCODINGS_AT_ONCE = 2
Encoded = dict[tuple[str | int, str], Tensors]


@dataclass(frozen=True)
class Conditioning:
    """Holds the encoded voice of a request, and the emotion embedding that it is to speak with."""

    voice: Tensors
    name: str  # It is empty for a clip and for the default voice.
    emotion: np.ndarray
    emo_vector: list[float] | None
    warnings: list[str]


class Conditioner:
    """Encodes clips through a cache, and blends the emotion that a request asks for."""

    def __init__(self, host: Host) -> None:
        root, settings = host.repository.root, host.repository.settings
        self._host = host
        self.default_voice = Path(settings.default_voice or root / SAMPLE_VOICE).read_bytes()
        self._prototypes = blending.EmotionPrototypes(root)
        self._store = VoiceStore.of(settings)
        self._saved_in = lru_cache(
            partial(SavedConditioning, export_fingerprint=host.repository.manifest.fingerprint)
        )
        self._cache = VoiceCache(settings.voice_cache_mb * MEBIBYTE)
        self._reported_size: float | None = None
        self._encodings = 0
        self._encodings_changed = threading.Condition()

    def condition(self, context: RequestContext, request: Request, encoded: Encoded) -> Conditioning:
        """Encodes the voice, and the emotion from the first that is given of text, vector, clip and voice.

        `encoded` keeps a request's clips, so that a scene reads each once, whatever the cache has room for.
        """
        voices = VisibleVoices(self._store, request.parameters)

        def encode(source: bytes | str, input_name: str) -> Tensors:
            key = folded_name(source) if isinstance(source, str) else id(source), input_name
            if key not in encoded:
                encoded[key] = self._encode(context, voices, source, input_name)
            return encoded[key]

        voice = encode(speaker := self._speaker(request, voices), "ref_audio")
        warnings = read_strings(voice, "warnings") + _unused_input_warnings(request)

        weights, alpha = request.emo_vector, request.emo_alpha
        if request.emo_text is not None:
            weights = _weights_from_text(context, request.emo_text)
            if request.parameters.cap_emotion:
                alpha = blending.capped_strength(weights, alpha)
            if len(request.emo_text) > MAX_EMO_TEXT_CHARACTERS:
                warnings.append(
                    f"the emotion was taken from the first {MAX_EMO_TEXT_CHARACTERS:,} characters of text"
                )

        emotion = voice["emotion"]
        if weights is not None:
            seed = request.sampling.seed if request.use_random else None
            emotion = self._prototypes.blend(emotion, voice["style"], weights, alpha, seed)
        elif request.emotion_clip is not None:
            other = encode(request.emotion_clip, "emo_audio")
            emotion = blending.from_clip(emotion, other["emotion"], alpha)
            warnings += read_strings(other, "warnings")
        return Conditioning(voice, speaker if isinstance(speaker, str) else "", emotion, weights, warnings)

    def forget_deleted_voices(self) -> None:
        """Drops from memory what came from a named voice that has since been deleted or replaced."""
        self._cache.forget_unless(VoiceStore.has_clip)
        self._report_size()

    def _speaker(self, request: Request, voices: VisibleVoices) -> bytes | str:
        name = request.voice
        if request.parameters.optional_voice and name and not voices.store_of(name, "voice").has(name):
            return self.default_voice
        return self.default_voice if request.speaker is None else request.speaker

    def _encode(
        self, context: RequestContext, voices: VisibleVoices, source: bytes | str, input_name: str
    ) -> Tensors:
        """Returns the encoding of a clip, or of the registered voice that `source` names."""
        result, saved_path = "hit", None
        if isinstance(source, str):
            # A name is looked up every time, so a voice that any server replaces takes effect at once.
            store = voices.store_of(source, NAMED_INPUTS[input_name])
            clip, saved = store.audio(source, NAMED_INPUTS[input_name]), self._saved_in(store)
            saved_path = saved.path(source, clip, input_name)
        else:
            clip = source

        def encode(clip: bytes, input_name: str) -> Tensors:
            nonlocal result
            if not (encoded := saved_path and saved.load(saved_path)):
                result = "miss"
                encoded = self._call_encoder(
                    context, {"clip": strings(clip), "input_name": strings(input_name)}
                )
            return encoded | {"digest": np.array(voice_digest(encoded))}

        encoded = self._cache.get(
            clip, input_name, encode, (store, source) if isinstance(source, str) else None
        )
        if isinstance(source, str) and saved_path and (result == "miss" or not saved_path.exists()):
            saved.save(source, clip, saved_path, encoded)
        self._host.record(metrics.VOICE_LOOKUPS, 1, result=result)
        self._report_size()
        return encoded

    def _report_size(self) -> None:
        if self._reported_size != (size := self._cache.size):
            self._reported_size = size
            self._host.record(metrics.VOICE_BYTES, size)

    def _call_encoder(self, context: RequestContext, inputs: Tensors) -> Tensors:
        with context.timing("voice_encoder"), self._encodings_changed:
            context.wait(self._encodings_changed, lambda: self._encodings < ENCODINGS_AT_ONCE)
            self._encodings += 1
        try:
            return context.call("voice_encoder", inputs)
        finally:
            with self._encodings_changed:
                self._encodings -= 1
                self._encodings_changed.notify_all()


def _weights_from_text(context: RequestContext, description: str) -> list[float]:
    outputs = context.call("emotion_text", {"emo_text": strings(description[:MAX_EMO_TEXT_CHARACTERS])})
    return [shortest_decimal(weight) for weight in outputs["emo_vector"]]


def _unused_input_warnings(request: Request) -> list[str]:
    clip_input = "emo_voice" if isinstance(request.emotion_clip, str) else "emo_audio"
    sources = {
        "emo_text": request.emo_text,
        "emo_vector": request.emo_vector,
        clip_input: request.emotion_clip,
    }
    given = [name for name, value in sources.items() if value is not None]
    warnings = [f"{name} is not used when {given[0]} is given" for name in given[1:]]
    if request.use_random and request.emo_text is None and request.emo_vector is None:
        warnings.append("use_random does nothing without emo_vector or emo_text")
    return warnings
