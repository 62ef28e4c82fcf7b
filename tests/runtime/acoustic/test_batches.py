"""S2Mel and BigVGAN give the same results in batches of different lengths as alone."""

from dataclasses import replace

import numpy as np
import pytest

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.checks.network_device import open_networks
from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.vocoder import Vocoder, VocoderRequest
from indextts_runtime.inputs.params import FlowParams
from testkit.conformance.kit import error
from tests.support.batching import run_all
from tests.support.tiers import slow

HALF_A_16_BIT_STEP = 2**-16
engines = pytest.mark.parametrize("engine", ["onnxruntime", "torch"])


@engines
def test_mel_requests_in_one_batch_equal_their_results_alone(repository, engine):
    random, requests = np.random.default_rng(0), []
    for number, prompt in enumerate([86, 120, 101, 150, 97, 400, 133, 90]):
        codes = int(random.integers(1, 40))
        frames, first = 2 * codes, int(random.integers(0, 2 * codes)) * (number % 2)
        shapes = [(codes, 72), (prompt, 80), (prompt, 42), (22,), (first // 2, 80)]
        latents, mel, condition, style, spoken = (random.standard_normal(s, np.float32) for s in shapes)
        voice = {"prompt_mel": mel, "prompt_condition": condition, "style": style}
        flow = FlowParams(diffusion_steps=1 + number % 3, cfg_rate=[0.7, 2, 0][number % 3], seed=number)
        requests.append(
            MelRequest(
                random.integers(0, 149, codes, np.int32), latents, voice, flow, 0, frames, first, spoken
            )
        )
    alone = list(map(S2Mel(repository("tiny-2.0")).solve, map(replace, requests)))

    together, sizes = run_all(S2Mel(repository("tiny-2.0", engine)), requests)

    assert max(sizes) >= 4 and max(map(error, together, alone)) < 1e-5


@pytest.fixture
def networks(repository, checkpoint):
    """These have plain convolutions, whereas Winograd's tiles round differently when a window shifts them."""
    weights = Checkpoint(locate.from_directory(checkpoint("tiny-2.0")))
    return open_networks(weights, repository("tiny-2.0").root)


@pytest.mark.parametrize("engine", ["onnxruntime", slow("plain"), slow("torch")])
def test_vocoder_requests_in_one_batch_equal_one_pass_over_each_mel(repository, networks, engine):
    graphs = networks if engine == "plain" else repository("tiny-2.0", engine)
    tolerance = HALF_A_16_BIT_STEP if engine == "onnxruntime" else 5e-6
    random = np.random.default_rng(0)
    # Whole, a stream's first, middle and last chunk, too short to pad, and longer than a window.
    places = [
        (100, 0, 100),
        (121, 0, 121),
        (95, 0, 53),
        (110, 42, 68),
        (90, 42, 90),
        (104, 7, 104),
        (80, 0, 80),
        (3, 0, 3),
        (400, 0, 400),
    ]
    mels = [random.uniform(-9, 0, (frames, 80)).astype(np.float32) for frames, _, _ in places]
    requests = [VocoderRequest(mel, first, end) for mel, (_, first, end) in zip(mels, places, strict=True)]

    together, sizes = run_all(Vocoder(graphs, max_window=384), requests)

    assert max(sizes) >= 2
    plain = networks.load("bigvgan")
    for audio, mel, (_, first, end) in zip(together, mels, places, strict=True):
        whole = plain.run({"mel": mel[None], "margins": np.int32([0, 0])})["audio"]
        np.testing.assert_allclose(audio, whole[0, 256 * first : 256 * end], atol=tolerance)


def test_the_vocoder_in_windows_equals_one_pass(repository, networks):
    graphs = repository("tiny-2.0")
    mel = np.random.default_rng(0).uniform(-9, 0, (170, 80)).astype(np.float32)
    whole = Vocoder(networks, 1024).render(mel)

    np.testing.assert_allclose(Vocoder(networks, 110).render(mel), whole, atol=2e-6)
    np.testing.assert_allclose(Vocoder(graphs, 110).render(mel), whole, atol=HALF_A_16_BIT_STEP)
