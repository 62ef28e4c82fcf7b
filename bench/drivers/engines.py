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
from indextts_runtime.repository.parts import Repository
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.sequences import Prompt, SequenceOutput
from indextts_runtime.tensors import Tensors
from indextts_runtime.voices.encoders import ConditioningEncoders

from ..standard import KEEP_TALKING

TEXT_IDS = np.arange(20, dtype=np.int32)
FIRST_CHUNK_MS = 400
seconds: defaultdict[str, float] = defaultdict(float)


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    seconds[name] += time.perf_counter() - began


class Pipeline:
    def __init__(self, repository: Repository) -> None:
        self.spec = repository.manifest.s2mel
        self.decoder, self.s2mel, self.vocoder = Decoder(repository), S2Mel(repository), Vocoder(repository)
        self._encoders = ConditioningEncoders(repository)
        self.voice = cache(self._encode)

    def speak(self, order: dict[str, Any]) -> int:
        count, slots = order["clients"] * order["sentences"], self.decoder.slots
        if order["first_audio"]:
            segment = Segment(self, order, 0)
            piece = next(Chunker(self.spec, 1.0, FIRST_CHUNK_MS).pieces(segment))
            self.decoder.release([0])
            return len(piece.audio)
        return sum(self._speak_together(order, min(slots, count - done)) for done in range(0, count, slots))

    def _speak_together(self, order: dict[str, Any], count: int) -> int:
        self.voice(order["voice"])
        with timed("talker"):
            segments = [Segment(self, order, number) for number in range(count)]
            codes = [segment.decode(order["codes"]) for segment in segments]
        with timed("s2mel"):
            frames = [frame_count(n * self.spec.frames_per_code) for n in codes]
            mels = finish(self.s2mel, list(map(Segment.passage, segments, codes, frames)))
        with timed("vocoder"):
            return sum(map(len, finish(self.vocoder, [VocoderRequest(mel, 0, len(mel)) for mel in mels])))

    def _encode(self, path: str) -> Tensors:
        with wave.open(path) as clip:
            samples = np.frombuffer(clip.readframes(clip.getnframes()), "<i2").astype(np.float32) / 32768
        mel = {"prompt_mel": mel_spectrogram(samples)}
        return (
            self._encoders.encode(encoder_inputs(resample(samples, SAMPLE_RATE, ENCODER_RATE)) | mel, False)
            | mel
        )


class Segment:
    """The `chunks.SegmentStages` of one sequence."""

    def __init__(self, pipeline: Pipeline, order: dict[str, Any], number: int) -> None:
        self._pipeline, self._number, self._voice = pipeline, number, pipeline.voice(order["voice"])
        self._flow = FlowParams(diffusion_steps=order["steps"] or pipeline.spec.steps)
        sampling = SamplingParams(max_mel_tokens=order["codes"], repetition_penalty=KEEP_TALKING)
        prompt = Prompt(self._voice["speaker_latents"], self._voice["emotion"], TEXT_IDS, 0, 0, sampling)
        self._parts: list[SequenceOutput] = pipeline.decoder.prefill(number, prompt).progress

    def decode(self, at_least: int) -> int:
        while (count := sum(len(part.codes) for part in self._parts)) < at_least:
            if self._parts[-1].finish_reason:
                break
            self._parts += self._pipeline.decoder.decode([self._number], at_least - count).progress
        return count

    def passage(self, codes: int, frames: int, **chunk: Any) -> MelRequest:
        spoken, latents = (
            np.concatenate(x)[:codes] for x in zip(*((p.codes, p.latents) for p in self._parts), strict=True)
        )
        voice = {name: self._voice[name] for name in ("prompt_mel", "prompt_condition", "style")}
        return MelRequest(spoken, latents, voice, self._flow, 0, frames, **chunk)

    def mel(self, codes: int, frames: int, first: int, spoken: np.ndarray) -> np.ndarray:
        return self._pipeline.s2mel.solve(self.passage(codes, frames, first=first, spoken=spoken))

    def audio(self, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        return self._pipeline.vocoder.render(mel, first, end)


def finish(stage: Stage[W], works: list[W]) -> list[np.ndarray]:
    while waiting := [work for work in works if work.result is None]:
        stage.step(stage.choose(waiting))
    return [work.result for work in works if work.result is not None]


def main(root: str) -> None:
    pipeline = Pipeline(Repository.open(Path(root)))
    print("Ready", flush=True)
    for order in map(json.loads, sys.stdin):
        seconds.clear()
        samples = pipeline.speak(order)
        print("Done", json.dumps({"samples": samples, "stages": seconds}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
