"""The shortcuts of `fastest`: the prompt's cached keys and values, and the multistep solver."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.checks.network_device import NetworkDevice, RepositoryOnDevice, open_networks
from indextts_export.networks.dit import RecordedFrames
from indextts_export.networks.flow import FlowSize, FlowStep
from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel, flow_noise
from indextts_runtime.acoustic.schedule import shared_times, solver_times
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.settings import Settings
from testkit.conformance.kit import error
from testkit.conformance.stages import Stages
from tests.support.batching import run_all


def request_of(prompt_frames, codes, voice_seed=0, widths=(42, 22), **options):
    random = np.random.default_rng(voice_seed)
    shapes = {
        "prompt_mel": (prompt_frames, 80),
        "prompt_condition": (prompt_frames, widths[0]),
        "style": widths[1:],
    }
    voice = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    flow = FlowParams(**{"diffusion_steps": 5} | options)
    return MelRequest(
        np.arange(codes, dtype=np.int32), np.zeros((codes, 0), np.float32), voice, flow, 0, 3 * codes
    )


def with_solver(repository, **changes):
    return replace(
        repository, manifest=replace(repository.manifest, s2mel=replace(repository.manifest.s2mel, **changes))
    )


@torch.no_grad()
def test_given_the_keys_and_values_of_a_whole_step_a_cached_step_repeats_it_in_a_padded_batch():
    torch.manual_seed(0)
    step = FlowStep(
        FlowSize(
            8,
            4,
            4,
            width=16,
            inner=24,
            heads=2,
            layers=3,
            wavenet_layers=2,
            wavenet_kernel=3,
            wavenet_dilation=2,
        )
    )
    estimator, modulation, none = step.estimator, torch.randn(2, 10, 32), torch.zeros(1, dtype=torch.int32)
    halo, lengths = estimator.halo, [(20, 7), (11, 12)]
    # The padding is not zero, so a mask that leaks will show.
    mels, contexts, prompts = (
        torch.zeros(2, 12, 8),
        torch.randn(2, 1, halo + 12, 16),
        torch.randn(2, 1, 6, 20 - halo, 16),
    )
    expected = []
    for row, (prompt_frames, frames) in enumerate(lengths):
        mel, context = torch.randn(1, frames, 8), torch.randn(1, prompt_frames + frames, 16)
        expected.append(estimator(mel, context, modulation[row : row + 1], none)[0])
        x = context + torch.nn.functional.pad(mel @ estimator.merge.weight[:, :8].T, (0, 0, prompt_frames, 0))
        recorded = RecordedFrames(x, estimator.transformer.head_size)
        estimator.transformer(x, iter(modulation[row : row + 1].unbind(1)), recorded, 1)
        cached = prompt_frames - halo
        prompts[row, 0, :, -cached:] = torch.cat(recorded.keys_and_values)[:, :cached]
        mels[row, -frames:], contexts[row, 0, -frames - halo :] = mel[0], context[0, cached:]

    _, velocity = step(
        mels, contexts, modulation, torch.ones(2, 1), torch.tensor([5, 0]), prompts, torch.tensor([0, 9])
    )

    for row, (_, frames) in enumerate(lengths):
        assert error(velocity[row, 0, -frames:].numpy(), expected[row].numpy()) < 1e-5


def unlike_requests(manifest):
    widths = [manifest.graphs["flow_context"].inputs[name][-1] for name in ("condition", "style")]
    shapes = [(86, 20), (120, 25), (120, 22), (300, 30), (97, 18), (120, 28)]
    requests = [
        request_of(*shape, number % 3, widths, diffusion_steps=3 + number % 2, cfg_rate=0.7 * (number != 4))
        for number, shape in enumerate(shapes)
    ]
    requests[5] = replace(requests[5], first=30, spoken=np.ones((20, 80), np.float32))
    return requests


@pytest.mark.slow
@pytest.mark.parametrize(
    "export", [("tiny-2.5", "onnxruntime", "float32"), ("pocket", "torch", "float16")], ids=" ".join
)
def test_a_result_does_not_depend_on_what_the_cache_holds(repository, export):
    fastest = repository(*export, "fastest")
    assert fastest.manifest.s2mel.prompt_every
    cached = S2Mel(fastest)
    uncached = S2Mel(replace(fastest, settings=Settings(threads=1, prompt_cache_mb=0)))
    for request in unlike_requests(fastest.manifest):
        np.testing.assert_array_equal(cached.solve(replace(request)), uncached.solve(request))


@pytest.mark.slow
@pytest.mark.parametrize("pads_to_buckets", [False, True])
def test_a_result_does_not_depend_on_its_batch(exported, checkpoint, pads_to_buckets):
    """int8 can turn a last-bit difference into a whole step, so this runs the float32 networks."""
    source = Checkpoint(locate.from_directory(checkpoint("tiny-2.5")))
    networks = open_networks(source, exported("tiny-2.5", preset="fastest"))
    requests, plain = unlike_requests(networks.manifest), S2Mel(networks)
    alone = [plain.solve(replace(request)) for request in requests]
    networks.engines["flow_step"] = replace(networks.load("flow_step"), replays=pads_to_buckets)

    together, sizes = run_all(S2Mel(networks), requests)

    assert max(sizes) >= 4 and max(map(error, together, alone)) < 1e-5


@pytest.mark.slow
def test_a_prompt_is_computed_once_for_all_chunks_and_requests(repository):
    stages = Stages(
        with_solver(
            repository("tiny-2.5", "onnxruntime", "float32", "fastest"), guide_every=2, prompt_every=2
        )
    )
    stages.noting = True

    def prompt_runs(request):
        stages.seen.clear()
        stages.s2mel.solve(request)
        return len(stages.seen["flow_prompt"])

    assert prompt_runs(request_of(90, 10, diffusion_steps=6)) == 6  # That is three times for each branch.
    assert prompt_runs(replace(request_of(90, 20, diffusion_steps=6, seed=5), first=9)) == 0
    assert prompt_runs(request_of(90, 10, voice_seed=1, diffusion_steps=6)) == 3


def test_the_schedule_spans_the_whole_way_and_a_group_of_steps_shares_its_mean():
    np.testing.assert_array_equal(solver_times(25, 0), np.linspace(0, 1, 26, dtype=np.float32))
    np.testing.assert_allclose(solver_times(3, 1), [0, 1 - 0.75**0.5, 0.5, 1], atol=1e-7)
    assert solver_times(1, 0.5).tolist() == [0, 1]
    np.testing.assert_allclose(shared_times(solver_times(5, 0), 2), [0.1, 0.1, 0.5, 0.5, 0.8], atol=1e-7)


@pytest.mark.parametrize(("multistep", "order"), [(False, 1), (True, 2)])
def test_the_solver_converges_at_its_order(repository, multistep, order):
    """The velocity is the mel itself, so the true solution is e times the noise."""
    exact = with_solver(repository("tiny-2.5"), multistep=multistep, time_warp=0.5)

    def step(mel, context, modulation, weights, padding):
        return mel + weights.sum() * mel, mel[:, None].expand(-1, weights.shape[1], -1, -1)

    networks = {
        "code_decoder": lambda codes: torch.zeros(1, 4, 1),
        "length_regulator": lambda semantic, sources: torch.zeros(1, sources.shape[1], 1),
        "flow_context": lambda *inputs: torch.zeros(1, 2, 96, 1),
        "flow_time": lambda time: time[:, None],
        "flow_step": step,
    }
    stage = S2Mel(
        RepositoryOnDevice(
            exact.root, exact.manifest, exact.settings, chosen_device=NetworkDevice(networks.get)
        )
    )
    coarse, fine = (
        error(stage.solve(request_of(90, 2, diffusion_steps=steps, seed=1)), np.e * flow_noise(1, 0, 6))
        for steps in (20, 40)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.15)
