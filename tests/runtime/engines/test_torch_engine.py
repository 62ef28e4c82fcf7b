"""The PyTorch engine on the CPU, where it pads to buckets and replays on fixed memory as it does on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.export.passes import move_to_device_pass

from indextts_runtime.acoustic import flow_batching, s2mel
from indextts_runtime.acoustic.vocoder import Vocoder
from indextts_runtime.engines.cuda_graphs import CudaGraphCapturer
from indextts_runtime.engines.self_check import load_reference_cases
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from tests.support.batching import assert_same_alone_and_together
from tests.support.decoding import finish, prompt
from tests.support.kit import error, load_cases
from tests.support.stages import Stages
from tests.support.tiers import cases_of


@pytest.fixture(scope="module")
def stages(repository):
    return Stages(replace(repository("tiny-2.0", "torch"), settings=Settings(max_sequences=5, threads=1)))


@pytest.fixture(scope="module")
def unpadded(repository):
    return Stages(repository("tiny-2.0"))


def voice(frames):
    random = np.random.default_rng(frames)
    shapes = {"prompt_mel": (frames, 80), "prompt_condition": (frames, 42), "style": (22,)}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("name", ["two_segments", "stop_token"])
def test_the_stages_match_the_recording(stages, name):
    assert stages.faults(load_cases("tiny-2.0")[name], alone=False)[1] == {}


@pytest.mark.slow
@pytest.mark.parametrize("case", [*cases_of("tiny-2.0"), *cases_of("tiny-2.5")])
def test_tts_matches_the_recording(server, case):
    case.assert_matches(server(case.checkpoint, "torch").speak(**case.inputs))


@pytest.mark.slow
def test_requests_in_padded_batches_equal_their_results_alone(server):
    steps, sequence_steps = assert_same_alone_and_together(server("tiny-2.0", "torch"))
    assert steps < sequence_steps


@pytest.mark.parametrize(
    ("prompt_frames", "codes", "cfg_rate"),
    [(86, 1, 0.7), (256, 37, 0.7), (257, 38, 0.7), (1292, 75, 0.7), (100, 9, 0), (90, 1200, 0.7)],
)
def test_padding_the_flow_changes_nothing(stages, unpadded, prompt_frames, codes, cfg_rate):
    random = np.random.default_rng(codes)
    segment = random.integers(0, 149, codes, np.int32), random.standard_normal((codes, 72), np.float32)
    arguments = (*segment, voice(prompt_frames), FlowParams(diffusion_steps=2, cfg_rate=cfg_rate), 0)
    assert error(stages.s2mel.render(*arguments), unpadded.s2mel.render(*arguments)) < 1e-5


@pytest.mark.parametrize("frames", [1, 127, 128, 129, 300])
def test_the_vocoder_in_buckets_equals_one_pass(stages, unpadded, frames):
    mel = np.random.default_rng(frames).uniform(-9, 0, (frames, 80)).astype(np.float32)
    np.testing.assert_allclose(
        Vocoder(stages, max_window=192).render(mel), unpadded.vocoder.render(mel), atol=5e-6
    )


def test_a_sequence_that_crosses_buckets_is_unchanged(stages, unpadded):
    long = prompt(0, tokens=200, max_mel_tokens=40, temperature=0, repetition_penalty=0.01)
    (codes, latents), expected = (
        finish(s.decoder, 0, s.decoder.prefill(0, long).progress) for s in (stages, unpadded)
    )
    np.testing.assert_array_equal(codes, expected[0])
    assert len(codes) == 40 and error(latents, expected[1]) < 1e-5


def test_after_the_start_nothing_is_left_to_capture(stages, monkeypatch):
    monkeypatch.setattr(Repository, "captures_at_start", True)
    monkeypatch.setattr(flow_batching, "PROMPT_BUCKETS", [128, 256])
    monkeypatch.setattr(flow_batching, "FRAME_BUCKETS", [64, 128])
    decoder, flow, vocoder = (
        type(stages.decoder)(stages),
        s2mel.S2Mel(stages),
        Vocoder(stages, max_window=192),
    )

    monkeypatch.delattr(CudaGraphCapturer, "capture")
    for number in range(5):
        decoder.prefill(number, prompt(number + 1, tokens=130 * number + 2, max_mel_tokens=3 + number))
    while decoder.decode([], 1).free_slots < 5:
        pass
    mel = flow.render(
        np.zeros(70, np.int32), np.zeros((70, 72), np.float32), voice(200), FlowParams(diffusion_steps=1), 0
    )
    assert len(vocoder.render(np.tile(mel, (3, 1)))) == 3 * 120 * 256


def test_no_step_needs_a_value_on_the_host(stages):
    """A meta tensor has no values, so reading one fails, as does a tensor that was left on the CPU."""
    for name in ("code_embedder", "gpt", "sampler", "flow_step"):
        spec = stages.manifest.graphs[name]
        program = move_to_device_pass(torch.export.load(stages.root / spec.path), "meta")
        inputs = [
            torch.from_numpy(x).to("meta")
            for x in load_reference_cases(stages.root / spec.path, spec)[0].inputs.values()
        ]
        state = [torch.empty(1, *shape[1:], device="meta") for shape in spec.state.values()]
        assert program.module(check_guards=False)(*inputs, *state)[0].is_meta
