"""Times each stage on the standard request: a 5 s voice, 125 codes and 25 flow steps."""

import multiprocessing
from collections.abc import Iterator
from multiprocessing.synchronize import Event
from typing import Any

import numpy as np

from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.audio.features import BANDS, SAMPLE_RATE
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from indextts_runtime.repository.parts import Repository
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.sequences import Prompt
from testkit.conformance.kit import clip
from testkit.conformance.stages import Stages, read_wav, voice_features

from ..assignment import Assignment
from ..stopwatch import median_seconds
from ..verdicts import Verdicts

SPAWN = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
VOICE_SECONDS = 5
CODES = 125
FRAMES = 430
STEPS_PER_CALL = 8
DECODE_CALLS = 5


class LazilyCapturedRepository(Repository):
    """A repository that captures a CUDA graph only when it is needed. The rival process needs only one."""

    captures_at_start = False


def check(assignment: Assignment, verdicts: Verdicts) -> None:
    for stage, seconds in time_stages(Stages(assignment.open()), assignment.runs):
        verdicts.note(f"{stage:36}{1000 * seconds:10.2f} ms")


def time_stages(stages: Stages, runs: int) -> Iterator[tuple[str, float]]:
    """Yields the name of each stage, and its median time in seconds."""
    features = voice_features(np.resize(read_wav(clip("voice_a")), VOICE_SECONDS * SAMPLE_RATE))
    voice = stages.encoders.encode(features, emotion_only=False) | {"prompt_mel": features["prompt_mel"]}
    latents = np.zeros((CODES, stages.manifest.talker.latent_width), np.float32)
    segment = (np.arange(CODES, dtype=np.int32), latents, voice, FlowParams(), 0)
    # A reward for repeating keeps the stop code away.
    sampling = SamplingParams(temperature=0, repetition_penalty=0.01)
    prompt = Prompt(voice["speaker_latents"], voice["emotion"], np.arange(30, dtype=np.int32), 0, 0, sampling)
    del stages.decoder  # It is tapped, and so takes one step at a time.
    decoder = Decoder(stages.repository)

    def step_seconds(batch: int) -> float:
        numbers = list(range(batch))
        for number in numbers:
            decoder.prefill(number, prompt)
        seconds = median_seconds(lambda: decoder.decode(numbers, STEPS_PER_CALL), DECODE_CALLS)
        decoder.release(numbers)
        return seconds / STEPS_PER_CALL

    def prefill() -> None:
        decoder.prefill(0, prompt)
        decoder.decode([0], 1)  # A prompt may wait until now to be read.
        decoder.release([0])

    yield "new voice", median_seconds(lambda: stages.encoders.encode(features, emotion_only=False), runs)
    yield "prefill and one step", median_seconds(prefill, runs)
    for batch in sorted({1, min(8, decoder.slots), decoder.slots}):
        yield f"decoder step, {batch} at once", step_seconds(batch)
    yield "s2mel", median_seconds(lambda: stages.s2mel.render(*segment), runs)
    mel = np.random.default_rng(0).uniform(-9, 0, (FRAMES, BANDS)).astype(np.float32)
    yield "vocoder", median_seconds(lambda: stages.vocoder.render(mel), runs)

    busy = SPAWN.Event()
    repository = LazilyCapturedRepository.open(stages.root, stages.settings)
    rival = SPAWN.Process(target=_render_for_ever, args=(repository, segment, busy))
    rival.start()
    try:
        while not busy.wait(1):
            assert rival.is_alive(), "the second process could not run S2Mel"
        yield "decoder step, beside S2Mel", step_seconds(1)
    finally:
        rival.kill()
        rival.join()


def _render_for_ever(repository: Repository, segment: tuple[Any, ...], busy: Event) -> None:
    """Competes for the GPU, as the `s2mel` model does with the decoder in a busy server."""
    s2mel = S2Mel(repository)
    codes, latents, voice, *_ = segment
    s2mel.render(codes, latents, voice, FlowParams(diffusion_steps=1), 0)
    while True:
        busy.set()
        s2mel.render(*segment)
