"""Makes prompts for the decoder of `tiny-2.0`, and decodes them to their end."""

import numpy as np

from indextts_runtime.inputs.params import SamplingParams
from indextts_runtime.talker.sequences import Prompt


def prompt(seed, tokens=None, **sampling):
    random = np.random.default_rng(seed)
    ids = random.integers(0, 200, tokens or random.integers(2, 40), dtype=np.int32)
    sampling = SamplingParams(**{"seed": seed, "max_mel_tokens": int(random.integers(1, 30))} | sampling)
    return Prompt(random.standard_normal((32, 72), np.float32), np.zeros(72, np.float32), ids, 0, 0, sampling)


def finish(decoder, number, progress):
    while not progress[-1].finish_reason:
        progress += decoder.decode([number], 16).progress
    return np.concatenate([p.codes for p in progress]), np.concatenate([p.latents for p in progress])
