"""One request's way through the inner models."""

import json
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from .. import assembly, emotion
from ..audio.features import SAMPLE_RATE
from ..errors import Cancelled, InvalidInput, RequestError
from ..request import Request
from ..settings import MEBIBYTE
from ..tensors import Tensors, int32, read_string, read_strings, strings
from ..voice_cache import with_cache
from .base import Host
from .s2mel import VOICE_INPUTS

SAMPLE_VOICE = "tts/1/default_voice.wav"
MAX_HOURS = 4  # A gRPC message holds 2 GB, which is under 7 hours.


class Stopwatch:
    """Seconds that a request spent waiting for each stage."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - began


class Synthesizer:
    def __init__(self, host: Host) -> None:
        root, settings = host.repository.root, host.repository.settings
        self._host = host
        self._default_voice = Path(settings.default_voice or root / SAMPLE_VOICE).read_bytes()
        self._prototypes = emotion.EmotionPrototypes(root)
        self._encode = with_cache(self._call_encoder, settings.voice_cache_mb * MEBIBYTE)

    def speak(self, request: Request, is_cancelled: Callable[[], bool]) -> Tensors:
        job, timed = uuid.uuid4().hex, Stopwatch()
        _stop_if(is_cancelled())
        with timed("text"):
            script = self._prepare_text(job, request)
        with timed("voice"):
            clip = self._default_voice if request.ref_audio is None else request.ref_audio
            voice = self._encode(job, clip, "ref_audio")
            feeling, emotion_warnings = self._blend_emotion(job, request, voice)

        segments: dict[int, Tensors] = {}
        count = len(script["text_lengths"])
        samples = assembly.samples_in(request.interval_silence) * (count - 1)
        prompt = {name: script[name] for name in ("text_ids", "text_lengths", "language")}
        prompt |= {
            "speaker_latents": voice["speaker_latents"],
            "emotion": feeling,
            **request.sampling.tensors(),
        }
        # The talker goes on with the other segments while this thread renders the one that has ended.
        with closing(self._talk(job, prompt)) as spoken:
            for _ in range(count):
                if samples > MAX_HOURS * 3600 * SAMPLE_RATE:
                    raise InvalidInput(
                        f"text and interval_silence may give at most {MAX_HOURS} hours of audio"
                    )
                with timed("talker"):
                    segment = next(spoken)
                _stop_if(is_cancelled())
                audio = self._render(job, request, voice, segment, timed)
                segments[int(segment["segment"][0])] = segment | {"audio": audio}
                samples += len(audio)

        warnings = [*read_strings(script, "warnings"), *read_strings(voice, "warnings"), *emotion_warnings]
        return _outputs(request, script, [segments[i] for i in range(count)], warnings, timed.seconds)

    def _prepare_text(self, job: str, request: Request) -> Tensors:
        inputs = {
            "text": strings(request.text),
            "lang": strings(request.lang),
            "max_text_tokens_per_segment": int32(request.max_text_tokens_per_segment),
            "text_normalization": np.array([request.text_normalization]),
        }
        return self._host.call("text_frontend", job, inputs)

    def _call_encoder(self, job: str, clip: bytes, name: str) -> Tensors:
        return self._host.call("voice_encoder", job, {"clip": strings(clip), "input_name": strings(name)})

    def _blend_emotion(self, job: str, request: Request, voice: Tensors) -> tuple[np.ndarray, list[str]]:
        own, alpha = voice["emotion"], request.emo_alpha
        if request.emo_vector is not None:
            warnings = [] if request.emo_audio is None else ["emo_audio is not used when emo_vector is given"]
            return self._prototypes.blend(own, voice["style"], request.emo_vector, alpha), warnings
        if request.emo_audio is not None:
            other = self._encode(job, request.emo_audio, "emo_audio")
            return emotion.from_clip(own, other["emotion"], alpha), read_strings(other, "warnings")
        return own, []

    def _talk(self, job: str, prompt: Tensors) -> Generator[Tensors, None, None]:
        """Each segment's codes, as it ends. If closed early, tells the talker to drop the rest."""
        left = len(prompt["text_lengths"])
        try:
            while left:
                segment = self._host.call("talker", job, prompt)
                left, prompt = left - 1, {"drop": np.array([False])}
                yield segment
        finally:
            if left:
                with suppress(RequestError):
                    self._host.call("talker", job, {"drop": np.array([True])})

    def _render(
        self, job: str, request: Request, voice: Tensors, segment: Tensors, timed: Stopwatch
    ) -> np.ndarray:
        inputs = {name: voice[name] for name in VOICE_INPUTS} | request.flow.tensors()
        inputs |= {
            "codes": segment["codes"],
            "segment": segment["segment"],
            "latents": segment.pop("latents"),
        }
        with timed("s2mel"):
            mel = self._host.call("s2mel", job, inputs)
        with timed("vocoder"):
            return self._host.call("bigvgan", job, mel)["audio"]


def _stop_if(cancelled: bool) -> None:
    if cancelled:
        raise Cancelled("the caller has left")


def _outputs(
    request: Request, script: Tensors, segments: list[Tensors], warnings: list[str], seconds: dict[str, float]
) -> Tensors:
    parts = [segment["audio"] for segment in segments]
    audio, spans = assembly.join(parts, request.interval_silence, request.fade_ms)
    described = []
    rows = zip(segments, read_strings(script, "typed"), read_strings(script, "spoken"), spans, strict=True)
    for index, (segment, typed, spoken, (start, end)) in enumerate(rows):
        reason = read_string(segment, "finish_reason")
        described.append(
            {"text": typed, "spoken": spoken, "start": start, "end": end, "finish_reason": reason}
        )
        if reason == "length":
            warnings.append(
                f"segment {index} was cut off at max_mel_tokens ({request.sampling.max_mel_tokens})"
            )
        if start == end:
            warnings.append(f"segment {index} has no sound; try another seed")
    timings = {stage: round(value, 4) for stage, value in seconds.items()}
    details = {"seed": request.sampling.seed, "warnings": warnings, "segments": described, "timings": timings}
    return {
        "audio": audio,
        "sample_rate": int32(SAMPLE_RATE),
        "codes": np.concatenate([segment["codes"] for segment in segments]),
        "details": strings(json.dumps(details, ensure_ascii=False)),
    }
