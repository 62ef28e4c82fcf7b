"""Drives the runtime's stages in one process, one after another, with no Triton and no text front end."""

import json
import sys
import time
import wave
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.timing import frame_count
from indextts_runtime.acoustic.vocoder import Vocoder, VocoderRequest
from indextts_runtime.audio.features import ENCODER_RATE, SAMPLE_RATE, encoder_inputs, mel_spectrogram
from indextts_runtime.audio.resample import resample
from indextts_runtime.hosting.batcher import Stage, W
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from indextts_runtime.pipeline.chunking import Chunker
from indextts_runtime.pipeline.cuts import Doubling
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.sequences import Prompt, SequenceOutput
from indextts_runtime.tensors import Tensors
from indextts_runtime.voices.encoders import ConditioningEncoders

from ...standard import FIRST_AUDIO, KEEP_TALKING

TEXT_IDS = np.arange(20, dtype=np.int32)
FIRST_CHUNK_MS = 400
seconds: defaultdict[str, float] = defaultdict(float)


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    seconds[name] += time.perf_counter() - began


class Pipeline:
    """The stages of one repository, with a cache of encoded voices."""

    def __init__(self, repository: Repository) -> None:
        self.spec = repository.manifest.s2mel
        self.decoder = Decoder(repository)
        self.s2mel = S2Mel(repository)
        self.vocoder = Vocoder(repository)
        self._encoders = ConditioningEncoders(repository)
        self.voice = cache(self._encode)

    def speak(self, workload: dict[str, Any]) -> int:
        """Returns the number of samples made."""
        if workload["streamed"]:
            with timed(FIRST_AUDIO):
                pieces = Chunker(self.spec, 1.0, Doubling(FIRST_CHUNK_MS)).pieces(Segment(self, workload, 0))
                first = next(pieces)
            return sum(len(piece.audio) for piece in [first, *pieces])
        count = workload["clients"] * workload["sentences"]
        slots = self.decoder.slots
        return sum(
            self._speak_together(workload, min(slots, count - done)) for done in range(0, count, slots)
        )

    def _speak_together(self, workload: dict[str, Any], count: int) -> int:
        self.voice(workload["voice"])
        with timed("talker"):
            segments = [Segment(self, workload, number) for number in range(count)]
            lengths = [segment.decode(workload["codes"]) for segment in segments]
        with timed("s2mel"):
            mel_requests = [
                segment.mel_request(length, frame_count(length * self.spec.frames_per_code))
                for segment, length in zip(segments, lengths, strict=True)
            ]
            mels = finish(self.s2mel, mel_requests)
        with timed("vocoder"):
            waveforms = finish(self.vocoder, [VocoderRequest(mel, 0, len(mel)) for mel in mels])
        return sum(len(waveform) for waveform in waveforms)

    def _encode(self, path: str) -> Tensors:
        with wave.open(path) as clip:
            samples = np.frombuffer(clip.readframes(clip.getnframes()), "<i2").astype(np.float32) / 32768
        mel = {"prompt_mel": mel_spectrogram(samples)}
        features = encoder_inputs(resample(samples, SAMPLE_RATE, ENCODER_RATE))
        return self._encoders.encode(features | mel, emotion_only=False) | mel


class Segment:
    """One sequence, with the calls to the stages that `Chunker` needs."""

    def __init__(self, pipeline: Pipeline, workload: dict[str, Any], number: int) -> None:
        self._pipeline = pipeline
        self._number = number
        self._voice = pipeline.voice(workload["voice"])
        self._flow = FlowParams(diffusion_steps=workload["steps"] or pipeline.spec.steps)
        sampling = SamplingParams(max_mel_tokens=workload["codes"], repetition_penalty=KEEP_TALKING)
        prompt = Prompt(self._voice["speaker_latents"], self._voice["emotion"], TEXT_IDS, 0, 0, sampling)
        self._outputs: list[SequenceOutput] = pipeline.decoder.prefill(number, prompt).progress

    @property
    def finish_reason(self) -> str:
        return self._outputs[-1].finish_reason

    def decode(self, at_least: int) -> int:
        while (count := sum(len(output.codes) for output in self._outputs)) < at_least:
            if self._outputs[-1].finish_reason:
                break
            self._outputs += self._pipeline.decoder.decode([self._number], at_least - count).progress
        return count

    def mel_request(self, codes: int, frames: int, **chunk: Any) -> MelRequest:
        decoded = np.concatenate([output.codes for output in self._outputs])[:codes]
        latents = np.concatenate([output.latents for output in self._outputs])[:codes]
        voice = {name: self._voice[name] for name in ("prompt_mel", "prompt_condition", "style")}
        return MelRequest(decoded, latents, voice, self._flow, 0, frames, **chunk)

    def mel(self, codes: int, frames: int, first: int, spoken: np.ndarray) -> np.ndarray:
        return self._pipeline.s2mel.solve(self.mel_request(codes, frames, first=first, spoken=spoken))

    def audio(self, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        return self._pipeline.vocoder.render(mel, first, end)


def finish(stage: Stage[W], requests: list[W]) -> list[np.ndarray]:
    """Steps a stage, in the batches that it chooses, until every request has its result."""
    while waiting := [request for request in requests if request.result is None]:
        stage.step(stage.choose(waiting))
    return [request.result for request in requests if isinstance(request.result, np.ndarray)]


def main(root: str) -> None:
    pipeline = Pipeline(Repository.open(Path(root), Settings.from_environment()))
    print("Ready", flush=True)
    for workload in map(json.loads, sys.stdin):
        seconds.clear()
        samples = pipeline.speak(workload)
        print("Done", json.dumps({"samples": samples, "stages": seconds}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
