"""The torch engine's fused forms on a CPU: our kernels in Triton's interpreter, and Inductor's C++."""

import shutil
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from indextts_export.graphs.target import Target
from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.vocoder import Vocoder, VocoderRequest
from indextts_runtime.engines import compiler, form_choice
from indextts_runtime.engines.self_check import largest_error, load_reference_cases
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.kernels import anti_aliased_snake, beam_candidates, paged_attention, projection, sampler
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from indextts_runtime.talker.decoder import Decoder
from testkit.conformance.kit import error, load_cases
from testkit.conformance.stages import Stages
from testkit.doubles.gpu_processes import serve
from tests.support.decoding import finish, prompt
from tests.support.single_graphs import graphs_of, with_few_layers, with_specs, write_graphs

FUSED = Settings(fusion="on", max_sequences=7, threads=1)
DECODER_KERNELS = {"paged_attention", "split_attention", "projection"}


def assert_passes_its_check(repository, graph):
    spec = repository.manifest.graphs[graph]
    cases = load_reference_cases(repository.root / spec.path, spec)
    assert largest_error(repository.device, repository.load(graph), spec, cases) <= spec.tolerance


@pytest.fixture
def fresh(exported, tmp_path):
    """Gives a repository in which nothing has been compiled."""
    root = shutil.copytree(
        exported("tiny-2.0", "torch"),
        tmp_path / "copy",
        ignore=shutil.ignore_patterns("*.compiled", "*.failed"),
    )
    return Repository.open(root, FUSED)


@pytest.fixture
def no_compiler(monkeypatch):
    def fail(*arguments):
        raise OSError("no C compiler")

    monkeypatch.setattr(compiler, "compile_graph", fail)


def test_a_wrong_kernel_and_a_compiler_that_fails_are_named_and_left_out(
    fresh, no_compiler, monkeypatch, capsys
):
    class ForgetsTheCache:
        def __getitem__(self, grid):
            return lambda qkv, keys, values, lengths, table, output, *_, **sizes: output.copy_(
                qkv.chunk(3, dim=2)[2]
            )

    monkeypatch.setattr(paged_attention, "kernel", ForgetsTheCache())

    assert_passes_its_check(fresh, "gpt")

    whole, split, compiler_warning = capsys.readouterr().err.splitlines()
    assert "the kernel 'paged_attention' cannot be used for 'gpt'" in whole and "stored" in whole
    assert "the kernel 'split_attention' cannot be used for 'gpt'" in split
    assert "the compiler cannot be used for 'gpt'" in compiler_warning and "no C compiler" in compiler_warning
    assert fresh.device.kernels_in_use == {"projection"}


def test_a_compile_that_failed_is_not_tried_at_the_next_start(fresh, no_compiler, monkeypatch, capsys):
    assert_passes_its_check(fresh, "code_embedder")
    monkeypatch.setattr(compiler, "compile_graph", lambda *_: pytest.fail("it was tried again"))
    assert_passes_its_check(replace(fresh), "code_embedder")
    first, second = capsys.readouterr().err.splitlines()
    assert first == second


@pytest.mark.heavy
@pytest.mark.parametrize(("other", "is_refused"), [("b", False), (5, True)])
def test_an_axis_may_be_tied_to_another_but_not_to_a_constant(monkeypatch, other, is_refused):
    def compile_with_a_guard(module, inputs, **options):
        assert inputs[0].shape[0] == inputs[0].shape[1] + 2

    monkeypatch.setattr(compiler, "standalone_compile", compile_with_a_guard)
    spec = SimpleNamespace(limits=[{"a": [1, 7, 9], "b": [1, 5, 9]}], inputs={"x": ["a", other]}, state={})
    inputs, _ = compiler.symbolic_inputs(spec, [], {"x": torch.float32}, torch.device("cpu"))
    with pytest.raises(RuntimeError, match="fixed the length") if is_refused else nullcontext():
        compiler.compile_graph(None, inputs)


def test_a_kernel_serves_even_if_the_compiler_cannot(fresh, no_compiler, capsys):
    assert_passes_its_check(fresh, "gpt")
    assert fresh.device.kernels_in_use == DECODER_KERNELS and "the kernel" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("module", "graph", "name"),
    [
        (sampler, "sampler", "sampler"),
        (beam_candidates, "beam_candidates", "beam_candidates"),
        (projection, "gpt", "projection"),
        pytest.param(anti_aliased_snake, "bigvgan", "anti_aliased_snake", marks=pytest.mark.slow),
    ],
)
def test_a_kernel_that_cannot_be_built_is_named_and_left_out(
    fresh, no_compiler, monkeypatch, capsys, module, graph, name
):
    monkeypatch.setattr(module, "kernel", None)
    assert_passes_its_check(fresh, graph)
    assert f"the kernel '{name}' cannot be used for '{graph}'" in capsys.readouterr().err


@pytest.mark.parametrize("slower", [[], ["split_attention"], ["split_attention", "projection"]], ids=str)
def test_the_first_start_keeps_the_faster_forms_and_later_ones_time_nothing(fresh, monkeypatch, slower):
    """The device only claims to be a GPU, and a form is the list of its kernels."""
    spec, kernels = fresh.manifest.graphs["gpt"], sorted(DECODER_KERNELS)
    device, built = SimpleNamespace(is_gpu=True, name="A card"), []

    def choose():
        built.clear()
        return form_choice.fastest_form(
            device, fresh.root / spec.path, spec, kernels, lambda x: built.append(x) or x
        )

    monkeypatch.setattr(
        form_choice, "step_seconds", lambda *call: 9 + sum(1 if x in slower else -1 for x in call[2])
    )
    faster = [name for name in kernels if name not in slower]
    assert choose() == (faster, faster) and len(built) == 3
    monkeypatch.setattr(form_choice, "step_seconds", lambda *call: 1)
    assert choose() == (faster, faster) and built == [faster]
    device.name = "Another card"
    assert choose() == (kernels, kernels) and len(built) == 3


def test_a_form_is_timed_at_the_shapes_of_decode_steps(fresh, monkeypatch):
    spec, shapes = fresh.manifest.graphs["gpt"], set()
    plain = replace(fresh, settings=replace(FUSED, fusion="off")).load("gpt")._bind

    def form(tensors, for_capture):
        shapes.add((*tensors["rows"].shape[:2], len(tensors["span"])))
        return plain(tensors, for_capture)

    monkeypatch.setattr(form_choice, "STEPS_PER_ROUND", 1)
    assert form_choice.step_seconds(fresh.device, spec, form) > 0
    assert shapes == {(1, 1, 512), (8, 1, 256)}


@pytest.mark.slow
def test_only_the_first_start_compiles_and_a_damaged_file_is_replaced(fresh, capsys):
    def compiles():
        assert_passes_its_check(replace(fresh), "code_embedder")
        printed = capsys.readouterr()
        assert not printed.err
        return "Compiling code_embedder" in printed.out

    assert [compiles(), compiles()] == [True, False]
    (stored,) = fresh.root.rglob("*.compiled")
    stored.write_bytes(stored.read_bytes()[:-99])
    assert [compiles(), compiles()] == [True, False]


@pytest.fixture(scope="module")
def fused(exported):
    """Gives a repository whose decoder is fused, once for all tests.

    The whole flow step and vocoder would take minutes, so their tests fuse networks of few layers.
    """
    repository = Repository.open(exported("tiny-2.0", "torch"), FUSED)
    graphs = repository.manifest.graphs
    repository = with_specs(
        repository, {x: replace(graphs[x], compiled=False) for x in ("flow_step", "bigvgan")}
    )
    for graph in ("code_embedder", "gpt", "sampler", "beam_candidates"):
        repository.engines[graph] = repository.load(graph)
    assert repository.device.kernels_in_use == DECODER_KERNELS
    assert not list(repository.root.rglob("*.failed"))
    return repository


@pytest.mark.fused
def test_the_fused_decoder_matches_the_recording_with_equal_codes(fused):
    assert Stages(fused).faults(load_cases("tiny-2.0")["plain"], alone=False)[1] == {}


@pytest.mark.fused
def test_sequences_in_a_fused_batch_equal_their_plain_results_alone(fused, repository):
    decoder, plain = Decoder(fused), Decoder(repository("tiny-2.0"))
    prompts = [
        prompt(1, 3),
        prompt(2, 140),
        prompt(3, 9, top_k=0, top_p=1),
        prompt(4, 70),
        prompt(5, num_beams=3, max_mel_tokens=12),
    ]
    progress = {number: decoder.prefill(number, each).progress for number, each in enumerate(prompts)}
    for number, each in enumerate(prompts):
        (codes, latents), alone = (
            finish(decoder, number, progress[number]),
            finish(plain, number, plain.prefill(number, each).progress),
        )
        np.testing.assert_array_equal(codes, alone[0])
        assert error(latents, alone[1]) < 1e-5


@pytest.fixture
def shortened(fresh, tmp_path, capsys):
    """Gives the repository with fewer layers in one graph: fused, and as it is on a plain CPU."""

    def shorten(name):
        graph = with_few_layers(graphs_of("tiny-2.0", Target("torch"))[name])
        repository = with_specs(fresh, write_graphs([graph], Target("torch"), tmp_path))
        return repository, replace(repository, settings=replace(FUSED, fusion="off"))

    yield shorten
    assert "warning" not in capsys.readouterr().err, "a plain form has served"


@pytest.mark.fused
def test_mels_in_a_fused_batch_equal_their_plain_results_alone(shortened):
    repository, unfused = shortened("flow_step")
    random, stage, plain = np.random.default_rng(0), S2Mel(repository), S2Mel(unfused)
    assert repository.device.kernels_in_use == {"left_padded_attention"}

    def normal(*shape):
        return random.standard_normal(shape, np.float32)

    requests = []
    for prompt_frames, codes, frames in [(97, 31, 53), (120, 23, 39)]:
        voice = {
            "prompt_mel": normal(prompt_frames, 80),
            "prompt_condition": normal(prompt_frames, 42),
            "style": normal(22),
        }
        segment = random.integers(0, 149, codes, np.int32), normal(codes, 72)
        requests.append(MelRequest(*segment, voice, FlowParams(diffusion_steps=2), 0, frames))
    assert len(stage.choose(requests)) == 2
    alone = [plain.solve(replace(request)) for request in requests]
    assert max(map(error, serve(stage, [requests]), alone)) < 1e-5


@pytest.mark.fused
def test_waveforms_in_a_fused_batch_equal_their_plain_results_alone(shortened):
    repository, unfused = shortened("bigvgan")
    stage = Vocoder(repository)
    assert repository.device.kernels_in_use == {"anti_aliased_snake"}
    mels = [
        np.random.default_rng(frames).uniform(-9, 0, (frames, 80)).astype(np.float32) for frames in (53, 39)
    ]
    requests = [VocoderRequest(mel, 0, len(mel)) for mel in mels]
    assert len(stage.choose(requests)) == 2
    assert max(map(error, serve(stage, [requests]), map(Vocoder(unfused).render, mels))) < 1e-5
