"""Speaks a short sentence in the sample voice, so that export can judge a checkpoint on real activations."""

import wave
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.vocoder import Vocoder
from indextts_runtime.audio.features import ENCODER_RATE, SAMPLE_RATE, encoder_inputs, mel_spectrogram
from indextts_runtime.audio.resample import resample
from indextts_runtime.engines.interface import Buffer, Device, Engine
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.settings import Settings
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.sequences import Prompt
from indextts_runtime.tensors import Tensors, int32
from indextts_runtime.voices.encoders import ConditioningEncoders

from .network_device import RepositoryOnDevice

SENTENCE = "This is my voice."
LANGUAGE = "en"
SAMPLE_VOICE = "tts/1/default_voice.wav"
# These two keep the rehearsal short. The voice has an odd number of frames, so w2v-BERT masks its last.
VOICE_SECONDS = 2.01
MAX_SEMANTIC_FRAMES = 64
SAMPLE_SEMANTIC_FRAMES = 500  # A sample to listen to ends after 10 s.
LEAST_CODES = 20  # A talker that would stop sooner is made to go on, as the checks need some speech.


def read_sample_voice(models: Path) -> np.ndarray:
    with wave.open(str(models / SAMPLE_VOICE)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)


@dataclass(frozen=True)
class Call:
    """Holds the inputs and outputs of one run of a graph."""

    inputs: Tensors
    outputs: Tensors


@dataclass(frozen=True)
class RehearsalResult:
    """Holds what one rehearsal computed."""

    voice: Tensors
    codes: np.ndarray
    latents: np.ndarray
    mel: np.ndarray
    waveform: np.ndarray
    calls: dict[str, list[Call]]  # The keys are the names of the graphs.

    @property
    def logits(self) -> np.ndarray:
        return np.concatenate([call.outputs["logits"] for call in self.calls["gpt"]])


@dataclass(frozen=True)
class Rehearsal:
    """Speaks one sentence with the runtime's own stages, on whichever device it is given."""

    root: Path
    manifest: Manifest
    text_ids: list[int]
    language_row: int

    def perform(self, device: Device, forced: RehearsalResult | None = None) -> RehearsalResult:
        """Encodes the voice, generates codes, and renders them as sound.

        With `forced`, the sampler and the quantiser repeat that result's choices, so that a near-tie which
        falls the other way cannot change all that follows.
        """
        repository = self._open(device, forced)
        # Each stage is dropped before the next is made, as simulated rounding copies its weights.
        voice = self._voice(repository, VOICE_SECONDS)
        codes, latents = self._generate_codes(Decoder(repository), voice, MAX_SEMANTIC_FRAMES)
        return self._render(repository, voice, codes, latents)

    def speak(self, device: Device) -> np.ndarray:
        """Returns the waveform of the whole sentence in the whole voice, for a person to listen to."""
        repository = RepositoryOnDevice(
            self.root, self.manifest, Settings(max_sequences=1), chosen_device=device
        )
        voice = self._voice(repository, None)
        codes, latents = self._generate_codes(Decoder(repository), voice, SAMPLE_SEMANTIC_FRAMES)
        if not len(codes):
            return np.zeros(0, np.float32)
        return Vocoder(repository).render(self._solve(repository, voice, codes, latents))

    def render_again(self, device: Device, earlier: RehearsalResult) -> RehearsalResult:
        """Solves and vocodes the codes of an earlier rehearsal, whose solver may have been another."""
        again = self._render(self._open(device), earlier.voice, earlier.codes, earlier.latents)
        return replace(again, calls=earlier.calls | again.calls)

    def solve_again(self, device: Device, earlier: RehearsalResult) -> np.ndarray:
        """Returns only the mel of an earlier rehearsal's codes."""
        return self._solve(self._open(device), earlier.voice, earlier.codes, earlier.latents)

    def _open(self, device: Device, forced: RehearsalResult | None = None) -> "ObservedRepository":
        settings = Settings(max_sequences=1)
        return ObservedRepository(self.root, self.manifest, settings, chosen_device=device, forced=forced)

    def _voice(self, repository: RepositoryOnDevice, seconds: float | None) -> Tensors:
        samples = read_sample_voice(self.root)[: round(seconds * SAMPLE_RATE) if seconds else None]
        mel = {"prompt_mel": mel_spectrogram(samples)}
        clip = encoder_inputs(resample(samples, SAMPLE_RATE, ENCODER_RATE)) | mel
        return ConditioningEncoders(repository).encode(clip, False) | mel

    def _generate_codes(
        self, decoder: Decoder, voice: Tensors, most_frames: int
    ) -> tuple[np.ndarray, np.ndarray]:
        talker, s2mel = self.manifest.talker, self.manifest.s2mel
        max_codes = min(most_frames // s2mel.frames_per_code, talker.max_codes)
        ids = int32(*self.text_ids)
        sampling = SamplingParams(max_mel_tokens=max_codes)
        prompt = Prompt(voice["speaker_latents"], voice["emotion"], ids, self.language_row, 0, sampling)
        progress = decoder.prefill(0, prompt).progress
        while not progress[-1].finish_reason:
            progress += decoder.decode([0], max_codes).progress
        return np.concatenate([x.codes for x in progress]), np.concatenate([x.latents for x in progress])

    def _solve(
        self, repository: RepositoryOnDevice, voice: Tensors, codes: np.ndarray, latents: np.ndarray
    ) -> np.ndarray:
        flow = FlowParams(diffusion_steps=self.manifest.s2mel.steps)
        return S2Mel(repository).render(codes, latents, voice, flow, 0)

    def _render(
        self, repository: "ObservedRepository", voice: Tensors, codes: np.ndarray, latents: np.ndarray
    ) -> RehearsalResult:
        mel = self._solve(repository, voice, codes, latents)
        waveform = Vocoder(repository).render(mel)
        return RehearsalResult(voice, codes, latents, mel, waveform, dict(repository.calls))


@dataclass(frozen=True)
class ObservedRepository(RepositoryOnDevice):
    """Keeps every call of every graph, and overrides the graphs that make a choice where it must."""

    forced: RehearsalResult | None = None
    calls: defaultdict[str, list[Call]] = field(default_factory=lambda: defaultdict(list))

    def load(self, graph: str) -> Engine:
        return ObservedEngine(self, graph, super().load(graph))

    def observe(self, graph: str, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> Tensors:
        """Keeps a copy of one call, and returns the outputs that the stage is to go on with."""
        given = {name: self._copy(inputs[name]) for name in self.manifest.graphs[graph].inputs}
        results = {name: self._copy(buffer) for name, buffer in outputs.items()}
        index = len(self.calls[graph])
        if self.forced and graph in ("sampler", "quantizer"):
            results = self.forced.calls[graph][index].outputs
        elif graph == "sampler" and self._stops_too_soon(results["code"][0], index):
            results = {"code": int32(index % self.manifest.s2mel.codebook)}
        self.calls[graph].append(Call(given, results))
        return results

    def _stops_too_soon(self, code: int, codes_so_far: int) -> bool:
        return code == self.manifest.talker.stop_code and codes_so_far < LEAST_CODES

    def _copy(self, buffer: Buffer) -> np.ndarray:
        return np.array(buffer if isinstance(buffer, np.ndarray) else self.device.to_host(buffer))


@dataclass
class ObservedEngine:
    """Wraps an engine, and passes each of its runs through `ObservedRepository.observe`."""

    repository: ObservedRepository
    graph: str
    engine: Engine
    replays: bool = False  # Padding to buckets would only slow the rehearsal.

    def with_state(self, state: Mapping[str, Buffer]) -> "ObservedEngine":
        return replace(self, engine=self.engine.with_state(state))

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        outputs = self.engine.run(inputs, replay=False, release_memory=release_memory)
        outputs = self.repository.observe(self.graph, inputs, outputs)
        # Concatenating a single array copies it back to the device.
        return {name: self.repository.device.concatenate([array], 0) for name, array in outputs.items()}
