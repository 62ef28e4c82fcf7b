"""Runs a model's process on a double of a card, and makes full-size work for it."""

import itertools
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.errors import SetupError
from indextts_runtime.hosting.batcher import Batcher, Task
from indextts_runtime.hosting.priority import Priority
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from indextts_runtime.manifest.discovery import load_manifests
from indextts_runtime.repository.memory_plan import plan_memory
from indextts_runtime.repository.parts import OptionalPart, Repository
from indextts_runtime.settings import MEBIBYTE, Settings
from indextts_runtime.talker.sequences import Prompt
from testkit.doubles import full_size, libraries
from testkit.doubles.cuda import Cuda

CARDS = {8: 7800 * MEBIBYTE, 12: 11900 * MEBIBYTE, 24: 24100 * MEBIBYTE}  # About what CUDA reports, by GB.
LONGEST_PROMPT = 1292  # Mel frames in a clip of 15 s.


@contextmanager
def gpu_process(root, model, engine, card=24, name="full-2.5", target=(), **settings):
    """Yields the double and the model's part of the repository. No rule may be broken, even if caught."""
    networks = full_size.write_repository(root, name, engine, *target)
    part = OptionalPart if name in full_size.RECIPES else Repository
    settings = Settings(threads=1, fusion="off", **settings)  # The plain forms take the most memory.
    with Cuda(CARDS[card]).installed() as cuda, libraries.installed(cuda, networks):
        yield cuda, part(root, load_manifests(root)[0], settings, model)
    assert cuda.broken == []


def least_memory_mb(root, engine, workload):
    """Returns the least memory in which IndexTTS-2.5 gets this workload, with nothing to spare."""
    full_size.write_repository(root, "full-2.5", engine)
    manifest = load_manifests(root)[0]

    def is_enough(megabytes):
        try:
            return (
                plan_memory(manifest, Settings(), megabytes * MEBIBYTE).workload.s2mel_mb >= workload.s2mel_mb
            )
        except SetupError:
            return False

    return bisect_left(range(20_000), True, lo=1, key=is_enough)


def on_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def serve(stage, works):
    """Each group of works arrives a step after the last and is more urgent, so many are begun at once."""
    outcomes, batcher, urgency = {}, Batcher(stage, lambda size: None), itertools.count(0, -1)
    for group in works:
        for work in group:
            batcher.submit(
                Task("", Priority(next(urgency)), work, lambda end, work=work: outcomes.update({work: end}))
            )
        batcher.turn()
    while len(batcher):
        batcher.turn()
    for outcome in outcomes.values():
        if isinstance(outcome, Exception):
            raise outcome
    return [outcomes[work] for group in works for work in group]


def zeros(*shape):
    return np.zeros(shape, np.float32)


def clip(frames=750):
    return {
        "w2v_input": zeros(frames, 160),
        "w2v_mask": np.ones(frames, bool),
        "fbank": zeros(2 * frames, 80),
        "prompt_mel": zeros(frames * LONGEST_PROMPT // 750, 80),
    }


def prompt(manifest, tokens, **sampling):
    talker = manifest.talker
    latents, ids = zeros(talker.speaker_rows, talker.width), np.zeros(tokens, np.int32)
    return Prompt(latents, zeros(talker.width), ids, 0, 0, SamplingParams(**sampling))


def mel_request(manifest, prompt_frames, frames, first=0, spoken=0, steps=2, cfg_rate=0.7):
    talker, context = manifest.talker, manifest.graphs["flow_context"].inputs
    codes = min(talker.max_codes, 1 + frames // (2 * manifest.s2mel.frames_per_code))
    voice = {
        "prompt_mel": zeros(prompt_frames, 80),
        "prompt_condition": zeros(prompt_frames, context["condition"][-1]),
        "style": zeros(context["style"][-1]),
    }
    segment = np.zeros(codes, np.int32), zeros(codes, talker.latent_width)
    flow = FlowParams(diffusion_steps=steps, cfg_rate=cfg_rate)
    return MelRequest(*segment, voice, flow, 0, frames, first, zeros(spoken, 80))
