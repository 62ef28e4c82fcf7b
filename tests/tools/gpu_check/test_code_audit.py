"""The audit of the talker's codes tells the flips of rounding from those of a fault."""

import numpy as np
import pytest
import torch

from indextts_export.networks.sampler import Sampler
from indextts_runtime.inputs.params import SamplingParams
from indextts_runtime.talker.search import Search
from indextts_runtime.talker.sequences import Prompt
from tools.gpu_check.code_audit import DecodedSegment, impossible_steps

FLOAT16_LIMIT = 0.016
SPREAD = 2  # The logits have this standard deviation.


def decode(logits, sampling, manifest):
    """Picks a code from each step's logits with the real sampler."""
    spec = manifest.talker
    ids = torch.arange(spec.codes)
    sampler = Sampler((ids < manifest.s2mel.codebook) & (ids != spec.start_code))
    search = Search(sampling, 0, spec)
    seen = search.beams[0].seen
    picks = []
    for step in logits:
        inputs = {"logits": step, "seen": seen, "draw": search.draws(1)[0], **search.controls}
        pick = int(sampler(**{name: torch.tensor(np.array([value])) for name, value in inputs.items()}))
        seen[pick] = True
        picks.append(pick)
    return DecodedSegment(Prompt(None, None, None, 0, 0, sampling), np.array(picks))


@pytest.mark.parametrize(
    "sampling",
    [SamplingParams(temperature=0), SamplingParams(), SamplingParams(top_k=0, top_p=1)],
    ids=["greedy", "default", "unrestricted"],
)
def test_it_allows_the_flips_of_rounding_and_no_others(repository, sampling):
    manifest = repository("tiny-2.5").manifest
    random = np.random.default_rng(0)
    logits = random.normal(0, SPREAD, (200, manifest.talker.codes)).astype(np.float32)
    logits = logits.round(1)  # This makes many calls close.
    logits[:, manifest.talker.stop_code] = -9

    def decode_with(relative_error):
        noise = random.normal(0, SPREAD * relative_error, logits.shape).astype(np.float32)
        return decode(logits + noise, sampling, manifest)

    exact, rounded, wrong = decode_with(0), decode_with(0.004), decode_with(0.2)
    assert not np.array_equal(exact.picks, rounded.picks)
    assert not impossible_steps(rounded, logits, manifest, FLOAT16_LIMIT)
    assert impossible_steps(wrong, logits, manifest, FLOAT16_LIMIT)
