"""The GPU engines keep CUDA's and TensorRT's rules, on doubles that refuse whatever breaks one."""

import gc
import os
import queue
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from indextts_runtime.acoustic import flow_batching
from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.engines.kv_cache import open_cache
from indextts_runtime.engines.torch_program import TorchDevice
from indextts_runtime.errors import SetupError
from indextts_runtime.hosting.batcher import Batcher, Task
from indextts_runtime.hosting.priority import Priority
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.models.bigvgan import BigVganModel
from indextts_runtime.models.s2mel import S2MelModel
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.voices.encoders import ConditioningEncoders
from testkit.doubles.cuda import Cuda, RuleBroken
from testkit.doubles.gpu_processes import (
    CARDS,
    clip,
    gpu_process,
    mel_request,
    on_new_thread,
    prompt,
    serve,
    zeros,
)

pytestmark = pytest.mark.heavy
engines = pytest.mark.parametrize("engine", ["torch", "tensorrt", "onnxruntime"])
capturing_engines = pytest.mark.parametrize("engine", ["torch", "tensorrt"])
# A new thread begins on card 0, so card 1 shows a wrong card as well as a wrong stream.
engines_and_cards = pytest.mark.parametrize(
    ("engine", "device"),
    [("torch", "cuda"), ("torch", "cuda:1"), ("tensorrt", "cuda:1"), ("onnxruntime", "cuda:1")],
)


@pytest.fixture(autouse=True)
def few_buckets(monkeypatch):
    monkeypatch.setattr(flow_batching, "PROMPT_BUCKETS", [256, 1344])
    monkeypatch.setattr(flow_batching, "FRAME_BUCKETS", [64])


def answer(model_class, repository, inputs):
    """From the model's own worker thread."""
    outcomes = queue.Queue()
    model = model_class(SimpleNamespace(repository=repository, record=lambda *_, **labels: None))
    outside = {"job": "", "trace_headers": {}, "parameters": {}, "is_cancelled": lambda: False}
    model.accept(inputs, SimpleNamespace(**outside, finish=outcomes.put, fail=outcomes.put))
    outcome = outcomes.get(timeout=60)
    model.close()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


@engines_and_cards
def test_s2mel_s_worker_thread_has_the_engine_s_card_and_stream(tmp_path, engine, device):
    with gpu_process(tmp_path, "s2mel", engine, device=device) as (_, repository):
        work = mel_request(repository.manifest, 96, 64)
        inputs = work.voice | {"codes": work.codes, "diffusion_steps": np.int32([2])}
        assert answer(S2MelModel, repository, inputs)["mel"].shape == (58, 80)


@engines_and_cards
def test_bigvgan_s_worker_thread_has_the_engine_s_card_and_stream(tmp_path, engine, device):
    with gpu_process(tmp_path, "bigvgan", engine, device=device) as (_, part):
        assert answer(BigVganModel, part, {"mel": zeros(128, 80)})["audio"].shape == (128 * 256,)


@engines_and_cards
def test_the_decoder_may_be_called_from_a_new_thread_each_time(tmp_path, engine, device):
    with gpu_process(tmp_path, "gpt_decoder", engine, device=device, max_sequences=3) as (_, repository):
        decoder = Decoder(repository)
        for number in range(3):
            on_new_thread(decoder.prefill, number, prompt(repository.manifest, 9))
        on_new_thread(decoder.decode, [1, 2], 1)
        on_new_thread(decoder.release, [0])  # It moves a slot, and runs no engine.
        report = on_new_thread(decoder.decode, [1, 2], 2)
        assert [len(progress.codes) for progress in report.progress] == [2, 2]


@engines
def test_beams_and_swapped_sequences_keep_the_rules(tmp_path, engine):
    with gpu_process(tmp_path, "gpt_decoder", engine, 8, device="cuda:1", kv_cache_mb=285) as (_, repository):
        decoder = Decoder(repository)
        for number, beams in enumerate([1, 2, 3, 1, 1]):
            on_new_thread(decoder.prefill, number, prompt(repository.manifest, 550, num_beams=beams))
        for order in ([0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [1, 0, 2]):
            on_new_thread(decoder.decode, order, 2)
            assert decoder.waiting_slots


@engines
def test_graphs_may_be_loaded_on_another_thread_than_the_device(tmp_path, engine):
    with gpu_process(tmp_path, "conditioning_encoders", engine, device="cuda:1") as (cuda, repository):
        assert repository.device.is_gpu
        encoders = on_new_thread(ConditioningEncoders, repository)
        assert on_new_thread(encoders.encode, clip(250), False)["style"].shape == (192,)
        assert cuda.allocators[0].peak == 0 < cuda.allocators[1].peak


def test_a_row_that_outlives_its_batch_reaches_tensorrt_aligned(tmp_path):
    with gpu_process(tmp_path, "s2mel", "tensorrt") as (_, repository):
        rows = [
            mel_request(repository.manifest, 100, frames, steps=steps) for frames, steps in [(53, 1), (50, 2)]
        ]
        assert [len(mel) for mel in serve(S2Mel(repository), [rows])] == [53, 50]


def test_tensorrt_is_given_any_view_aligned_and_refuses_only_state(tmp_path):
    with gpu_process(tmp_path, "gpt_decoder", "tensorrt") as (_, repository):
        device, spec = repository.device, repository.manifest.graphs["gpt"]
        codes = device.zeros((5,), "int32")
        rows = repository.load("code_embedder").run({"code": codes[1:2], "position": codes[3:4]})["rows"]
        assert rows.shape == (1, 1, 1280)

        state = open_cache(device, spec, 1, 64).view(0, 1)
        shifted = device.zeros((state["keys_0"].numel() + 8,), "float16")[8:].view(state["keys_0"].shape)
        gpt = repository.load("gpt").with_state(state | {"keys_0": shifted})
        with pytest.raises(SetupError, match="'keys_0' to be a multiple of 256 bytes"):
            gpt.run({"rows": rows, "lengths": np.int32([1]), "span": np.int32([0])})


@capturing_engines
def test_a_cuda_graph_is_captured_after_all_earlier_ones_have_died(tmp_path, engine):
    """As in the check at first start, which loads one graph after another."""
    with gpu_process(tmp_path, "", engine) as (cuda, repository):
        for _ in range(2):
            repository.load("code_embedder").run(
                {"code": np.int32([1]), "position": np.int32([0])}, replay=True
            )
        assert cuda.captures == 2 and cuda.allocators[0].dead_pools


def test_a_capture_that_ran_out_of_memory_can_be_made_again(tmp_path):
    with gpu_process(tmp_path, "bigvgan", "torch") as (cuda, repository):
        bigvgan, allocator = repository.load("bigvgan"), cuda.allocators[0]
        mel = {"mel": zeros(1, 128, 80), "lengths": np.int32([128])}
        allocate = allocator.allocate

        def refuse_during_capture(size, stream, pool):
            if pool:
                raise torch.OutOfMemoryError
            return allocate(size, stream, pool)

        allocator.allocate = refuse_during_capture
        with pytest.raises(torch.OutOfMemoryError):
            bigvgan.run(mel, replay=True)
        allocator.allocate = allocate
        gc.collect(1)
        assert bigvgan.run(mel, replay=True)["audio"].shape == (1, 128 * 256)


def test_a_failed_batch_s_buffers_are_freed_before_its_rows_are_tried_alone():
    buffers, held = [], []

    def step(batch):
        if len(batch) > 1:
            buffer = zeros(1)
            buffers.append(weakref.ref(buffer))
            raise MemoryError
        held.append(buffers[0]() is not None)

    batcher = Batcher(SimpleNamespace(choose=list, step=step), lambda size: None)
    for _ in range(2):
        batcher.submit(Task("", Priority(0), MelRequest(*[None] * 6), print))
    batcher.turn()
    assert held == [False, False]


def test_a_flow_step_that_fails_at_its_end_has_moved_nothing(repository, monkeypatch):
    tiny = repository("tiny-2.0")
    stage, random = S2Mel(tiny), np.random.default_rng(0)
    shapes = {"prompt_mel": (90, 80), "prompt_condition": (90, 42), "style": (22,)}
    voice = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    work = MelRequest(np.int32([1, 2, 3]), zeros(3, 72), voice, FlowParams(diffusion_steps=2), 0, 5)
    expected = stage.solve(replace(work))

    def fail(buffer):
        raise MemoryError

    stage.step([work])
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(tiny.device, "to_host", fail)
        stage.step([work])
    np.testing.assert_array_equal(stage.solve(work), expected)


@pytest.mark.parametrize(("model", "priority"), [("gpt_decoder", None), ("s2mel", "1"), ("bigvgan", "1")])
def test_under_mps_the_long_batches_yield_to_the_decoder(tmp_path, monkeypatch, model, priority):
    monkeypatch.setattr(os, "environ", {})
    with gpu_process(tmp_path, model, "torch") as (_, repository):
        assert repository.device.is_gpu and os.environ.get("CUDA_MPS_CLIENT_PRIORITY") == priority


def test_cublas_may_not_sum_in_half_precision():
    products = torch.backends.cuda.matmul
    products.allow_fp16_reduced_precision_reduction = products.allow_bf16_reduced_precision_reduction = True
    TorchDevice("cpu", threads=1)
    assert not products.allow_fp16_reduced_precision_reduction
    assert not products.allow_bf16_reduced_precision_reduction


@pytest.mark.parametrize(
    ("act", "fault"),
    [
        (lambda x: x.cpu(), "a read on the host"),
        (lambda x: bool(x[0]), "a read on the host"),
        (lambda x: x.copy_(torch.ones(2)), "a copy from the host"),
        (lambda x: torch.cuda.current_stream().synchronize(), "a synchronisation"),
        (lambda x: torch.zeros(1, device="cuda:1"), "escapes the capture"),
    ],
)
def test_the_double_refuses_what_a_capture_forbids(act, fault):
    with Cuda(CARDS[8]).installed():
        buffer = torch.zeros(2, device="cuda")
        with pytest.raises(RuleBroken, match=fault), torch.cuda.graph(torch.cuda.CUDAGraph()):
            act(buffer)


def test_the_double_refuses_a_replay_on_freed_memory():
    with Cuda(CARDS[8]).installed():
        buffer, graph = torch.zeros(2, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            buffer += 1
        graph.replay()
        del buffer
        with pytest.raises(RuleBroken, match="had been freed"):
            graph.replay()
