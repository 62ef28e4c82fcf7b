"""The PyTorch engine on the CPU, where it pads to buckets and replays on fixed memory as it does on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.export.passes import move_to_device_pass

from indextts_runtime.acoustic import flow_batching, s2mel
from indextts_runtime.acoustic.vocoder import Vocoder, VocoderRequest
from indextts_runtime.engines.beam_loop import BeamLoop
from indextts_runtime.engines.cuda_graphs import CudaGraphCapturer, CudaGraphEngine
from indextts_runtime.engines.self_check import load_reference_cases
from indextts_runtime.engines.torch_memory import TorchMemory
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from indextts_runtime.talker import steps
from indextts_runtime.talker.decoder import Decoder
from testkit.conformance.kit import error, load_cases
from testkit.conformance.stages import Stages
from tests.support.batching import assert_same_alone_and_together
from tests.support.decoding import finish, prompt
from tests.support.tiers import slow


@pytest.fixture(scope="module")
def stages(repository):
    return Stages(replace(repository("tiny-2.0", "torch"), settings=Settings(max_sequences=5, threads=1)))


@pytest.fixture(scope="module")
def unpadded(repository):
    return Stages(repository("tiny-2.0"))


@pytest.fixture(scope="module")
def decoder(stages):
    """No tap lies between it and its engines, so it keeps its state on the device."""
    return Decoder(stages.repository)


def voice(frames):
    random = np.random.default_rng(frames)
    shapes = {"prompt_mel": (frames, 80), "prompt_condition": (frames, 42), "style": (22,)}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("name", ["two_segments", "stop_token"])
def test_the_stages_match_the_recording(stages, name):
    assert stages.faults(load_cases("tiny-2.0")[name], alone=False)[1] == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["emotion_audio", "emotion_vector", "beams"])
def test_tts_matches_the_recording(server, name):
    case = load_cases("tiny-2.0", beams=True)[name]
    case.assert_matches(server("tiny-2.0", "torch").speak(**case.inputs))


@pytest.mark.slow
def test_requests_in_padded_batches_equal_their_results_alone(server):
    steps, sequence_steps = assert_same_alone_and_together(server("tiny-2.0", "torch"))
    assert steps < sequence_steps


@pytest.mark.parametrize(
    ("prompt_frames", "codes", "cfg_rate"),
    [(86, 1, 0.7), (256, 37, 0.7), (257, 38, 0.7), (1292, 75, 0.7), (100, 9, 0), slow(90, 1200, 0.7)],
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


def test_a_padded_mel_takes_one_window(stages):
    request = VocoderRequest(np.zeros((70, 80), np.float32), 0, 70)
    stages.vocoder.step([request])
    assert len(request.result) == 70 * 256


def test_a_sequence_that_crosses_buckets_is_unchanged(decoder, unpadded):
    long = prompt(0, tokens=200, max_mel_tokens=40, temperature=0, repetition_penalty=0.01)
    (codes, latents), expected = (
        finish(each, 0, each.prefill(0, long).progress) for each in (decoder, unpadded.decoder)
    )
    np.testing.assert_array_equal(codes, expected[0])
    assert len(codes) == 40 and error(latents, expected[1]) < 1e-5


@pytest.mark.parametrize("seed", [0, slow(1)])
def test_the_loop_on_the_device_gives_what_single_steps_give_whoever_joins_and_leaves(
    decoder, unpadded, seed
):
    """Prompts of every bucket wait to be read together, beside beam searches, and some leave meanwhile."""
    random = np.random.default_rng(seed)
    prompts = [
        prompt(n, int(random.choice([2, 14, 15, 62, 126, 127])), num_beams=1 + (n % 7 == 0))
        for n in range(20)
    ]
    waiting, reports, free = list(range(20)), {}, decoder.slots
    while waiting:
        live = [number for number, progress in reports.items() if not progress[-1].finish_reason]
        if free >= prompts[waiting[-1]].sampling.num_beams and random.random() < 0.8:
            number = waiting.pop()
            report = decoder.prefill(number, prompts[number])
        elif live and random.random() < 0.15:
            del reports[live[-1]]
            report = decoder.release(live[-1:])
        else:
            report = decoder.decode(live, int(random.integers(1, 20)))
        free = report.free_slots
        for progress in report.progress:
            reports.setdefault(progress.sequence, []).append(progress)

    for number, progress in reports.items():
        codes, latents = finish(decoder, number, progress)
        alone = finish(unpadded.decoder, number, unpadded.decoder.prefill(number, prompts[number]).progress)
        np.testing.assert_array_equal(codes, alone[0])
        assert not len(codes) or error(latents, alone[1]) < 1e-5
    assert len(reports) > 10 and decoder.release([]).free_slots == decoder.slots


def test_waiting_prompts_share_one_prefill_and_eight_steps_one_synchronisation(stages, monkeypatch):
    decoder, shapes, reads = Decoder(stages.repository), [], []
    run, to_host = CudaGraphEngine.run, TorchMemory.to_host

    def noting_run(engine, inputs, replay=False):
        shapes.append((inputs["rows"].shape[:2], replay))
        return run(engine, inputs, replay)

    for number in range(4):
        decoder.prefill(
            number, prompt(number, 3 + number, max_mel_tokens=50, temperature=0, repetition_penalty=0.01)
        )
    monkeypatch.setattr(CudaGraphEngine, "run", noting_run)
    monkeypatch.setattr(TorchMemory, "to_host", lambda *arguments: reads.append(1) or to_host(*arguments))
    decoder.decode([], 16)
    assert (shapes, decoder.steps_taken, len(reads)) == ([((4, 48), True)], 16, 2)


def test_beams_take_eight_steps_between_two_waits(stages, monkeypatch):
    decoder, reads, to_host = Decoder(stages.repository), [], TorchMemory.to_host
    for number, beams in enumerate([3, 2]):
        endless = {"max_mel_tokens": 50, "temperature": 0, "repetition_penalty": 0.01}
        decoder.prefill(number, prompt(number, num_beams=beams, **endless))
    monkeypatch.setattr(TorchMemory, "to_host", lambda *arguments: reads.append(1) or to_host(*arguments))
    decoder.decode([], 16)
    assert (decoder.steps_taken, len(reads)) == (16, 4)  # A wait reads the codes, and the candidates.


@pytest.mark.parametrize(
    "fault", [None, lambda *_: None, lambda *_: 1 / 0], ids=["none", "forks nothing", "raises"]
)
def test_if_the_device_chooses_beams_wrongly_the_host_takes_over(
    stages, unpadded, monkeypatch, capsys, fault
):
    monkeypatch.setattr(Repository, "captures_at_start", True)
    monkeypatch.setattr(steps, "SPAN_BUCKETS", [])
    if fault:
        monkeypatch.setattr(BeamLoop, "_fork_pages", fault)
    asked = prompt(1, num_beams=3, max_mel_tokens=20)
    ours, expected = (
        finish(x, 0, x.prefill(0, asked).progress) for x in (Decoder(stages.repository), unpadded.decoder)
    )
    np.testing.assert_array_equal(ours[0], expected[0])
    assert ("the device cannot choose beams" in capsys.readouterr().err) == bool(fault)


def test_after_the_start_nothing_is_left_to_capture(stages, monkeypatch):
    monkeypatch.setattr(Repository, "captures_at_start", True)
    monkeypatch.setattr(flow_batching, "PROMPT_BUCKETS", [128, 256])
    monkeypatch.setattr(flow_batching, "FRAME_BUCKETS", [64, 128])
    decoder, flow, vocoder = Decoder(stages.repository), s2mel.S2Mel(stages), Vocoder(stages, max_window=192)

    monkeypatch.delattr(CudaGraphCapturer, "capture")
    for number in range(5):
        decoder.prefill(number, prompt(number + 1, tokens=130 * number + 2, max_mel_tokens=3 + number))
    while decoder.decode([], 1).free_slots < 5:
        pass
    finish(decoder, 5, decoder.prefill(5, prompt(5, num_beams=3, max_mel_tokens=4)).progress)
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
        state = [
            torch.empty(1, *shape[1:], dtype=getattr(torch, spec.state_precision(name)), device="meta")
            for name, shape in spec.state.items()
        ]
        assert program.module(check_guards=False)(*inputs, *state)[0].is_meta
