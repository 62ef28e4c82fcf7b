"""Runs the runtime's own stages on a double of a card, to find all that they launch around their graphs."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from indextts_export.checks.network_device import RepositoryOnDevice
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.vocoder import Vocoder
from indextts_runtime.engines.cuda_graphs import (
    CapturedGraph,
    CudaGraphDevice,
    CudaGraphEngine,
    positional_bind,
)
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.manifest.specs import GraphSpec
from indextts_runtime.settings import Settings
from indextts_runtime.talker.decoder import Decoder
from testkit.doubles import full_size
from testkit.doubles.gpu_processes import gpu_process, mel_request, prompt, zeros

from .work import CHECKPOINT, FRAMES

STANDARD_FRAMES = 430  # This is 5 s of speech.
STEPS_PER_CALL = 20  # The scheduler asks for 20 ms of steps at once, and an H100 may take one a millisecond.
HOST_READ = "read on the host"


@dataclass(frozen=True)
class Launches:
    """Holds what a stage launches for each of its steps, on average."""

    calls: dict[str, float]  # They are counted by the name of the graph or of the torch function.
    copied_bytes: float  # The torch functions move these.
    synchronisations: float
    captures: int  # The stage's process captures so many CUDA graphs at its start.


def decoder(engine: str) -> Launches:
    with _process("gpt_decoder", engine) as (repository, watch):
        stage = Decoder(repository)
        stage.prefill(0, prompt(repository.manifest, 20))
        stage.decode([0], 1)
        return watch(lambda: stage.decode([0], STEPS_PER_CALL), STEPS_PER_CALL)


def flow(engine: str) -> Launches:
    with _process("s2mel", engine) as (repository, watch):
        stage = S2Mel(repository)
        request = mel_request(repository.manifest, STANDARD_FRAMES, STANDARD_FRAMES, steps=25)
        assert stage.batching.shape([request]).total_frames == 2 * FRAMES
        stage.step([request])
        return watch(lambda: stage.step([request]), 1)


def vocoder(engine: str) -> Launches:
    with _process("bigvgan", engine) as (repository, watch):
        stage = Vocoder(repository)
        return watch(lambda: stage.render(zeros(STANDARD_FRAMES, 80)), 1)


@contextmanager
def _process(model: str, engine: str) -> Iterator[tuple[Any, Callable[[Callable[[], Any], int], Launches]]]:
    with tempfile.TemporaryDirectory() as root, gpu_process(Path(root), model, engine) as (cuda, repository):

        def watch(work: Callable[[], Any], steps: int) -> Launches:
            cuda.launches.clear()
            work()
            counts = Counter(name for name, _ in cuda.launches)
            calls = {name: count / steps for name, count in counts.items()}
            copied = sum(size for _, size in cuda.launches) / steps
            return Launches(calls, copied, calls.get(HOST_READ, 0), cuda.captures)

        yield repository, watch


class IdleDevice(CudaGraphDevice):
    """Stands in for a GPU that takes no time. Every output of its graphs is a zero."""

    def open(self, path: Path, spec: GraphSpec) -> CudaGraphEngine:
        outputs = [torch.zeros(1) for _ in spec.outputs]
        if path.name == "prompt_embedder":
            outputs = [torch.zeros(1, 40, int(spec.inputs["emotion"][1]))]
        return CudaGraphEngine(positional_bind(lambda *inputs: outputs, spec), spec, self)


def host_seconds_per_code() -> float:
    """Times the decoder's Python for one sequence. The calls to CUDA's driver would come on top of it."""
    no_replay = mock.patch.object(CapturedGraph, "replay", lambda graph: None)
    with tempfile.TemporaryDirectory() as folder, no_replay:
        root = Path(folder)
        full_size.write_repository(root, CHECKPOINT, "torch")
        manifest, device = Manifest.load(root), IdleDevice("cpu", "none", fuses=False)
        stage = Decoder(RepositoryOnDevice(root, manifest, Settings(max_sequences=1), chosen_device=device))
        stage.prefill(0, prompt(manifest, 20))
        seconds = []
        for _ in range(50):
            began = time.perf_counter()
            stage.decode([0], STEPS_PER_CALL)
            seconds.append(time.perf_counter() - began)
    return min(seconds) / STEPS_PER_CALL  # The least is the one that other work disturbed the least.
