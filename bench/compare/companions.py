"""Times the companions through the server, beside plain PyTorch. They take turns, to meet the same noise."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial

import numpy as np

from indextts_client import Client
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.companions import COMPANIONS
from indextts_export.graphs.target import Target
from indextts_runtime.companions.depformer import STREAMS
from indextts_runtime.tensors import Tensors

from ..exports import synthetic_checkpoint
from ..standard import FLOW_ENCODER_TOKENS, WORK
from .contenders import TritonServer
from .plain_torch import PlainDepformer, PlainEncoder
from .report import Report

PLAIN = "plain PyTorch"
CHECKPOINTS = {"chatterbox": "flow_encoder", "personaplex": "depformer_full"}
CALLERS = 8
CALLS = 6  # Each caller makes so many in each run.
Call = Callable[[Tensors], object]


def time_chatterbox(report: Report, targets: list[Target], runs: int) -> None:
    random = np.random.RandomState(0)
    request: Tensors = {
        "tokens": random.randint(6561, size=(1, FLOW_ENCODER_TOKENS), dtype=np.int32),
        "speaker_embedding": random.randn(1, 192).astype(np.float32),
    }
    plain = PlainEncoder(_weights("chatterbox"), targets[0])
    with _served("chatterbox", targets, ["mu", "speaker"]) as ours:
        for _ in range(runs):
            _one_request(report, "flow encoder", plain, ours, request)


def time_personaplex(report: Report, targets: list[Target], runs: int) -> None:
    plain = PlainDepformer(_weights("personaplex"), targets[0])
    request: Tensors = {
        "text_token": np.zeros((1, 1), np.int32),
        "transformer_hidden": np.random.RandomState(0).randn(1, plain.size.hidden).astype(np.float32),
        "audio_target": np.zeros((1, STREAMS), np.int32),
        "audio_provided": np.zeros((1, STREAMS), np.uint8),
    }
    conversation = request | {"audio_provided": (np.arange(STREAMS)[None] >= STREAMS // 2).astype(np.uint8)}
    batch = {name: array.repeat(CALLERS, axis=0) for name, array in request.items()}
    busy = f"depformer, {CALLERS} callers"
    with _served("personaplex", targets, ["frame"]) as ours:
        for _ in range(runs):
            _one_request(report, "depformer", plain, ours, request)
            in_turn = 1 / _seconds(plain, request)  # Without a server to batch them, callers take turns.
            report.add(f"{busy}, frames per second", PLAIN, in_turn)
            report.add(
                "depformer, batched by hand, frames per second", PLAIN, CALLERS / _seconds(plain, batch)
            )
            for name, call in ours.items():
                rate = 1 / _seconds(call, request, CALLERS)
                report.add(f"{busy}, frames per second", name, rate)
                report.add(f"{busy}, times as fast as {PLAIN}", name, rate / in_turn)
                report.add("depformer, 8 streams provided, ms", name, 1000 * _seconds(call, conversation))


TIMERS = {"chatterbox": time_chatterbox, "personaplex": time_personaplex}


def _one_request(report: Report, model: str, plain: Call, ours: dict[str, Call], request: Tensors) -> None:
    seconds = {name: _seconds(call, request) for name, call in {PLAIN: plain, **ours}.items()}
    for name, value in seconds.items():
        report.add(f"{model}, one request, ms", name, 1000 * value)
    for name in ours:
        report.add(f"{model}, one request, times as fast as {PLAIN}", name, seconds[PLAIN] / seconds[name])


def _seconds(call: Call, request: Tensors, callers: int = 1) -> float:
    """Returns the time for each answer. A caller asks again as soon as it is answered."""
    call(request)
    began = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(call, [request] * (callers * CALLS)))
    return (time.perf_counter() - began) / (callers * CALLS)


def _weights(name: str) -> TensorFile:
    recipe = COMPANIONS[name]
    return TensorFile(recipe.locate(synthetic_checkpoint(CHECKPOINTS[name])), only=recipe.prefixes)


@contextmanager
def _served(name: str, targets: list[Target], outputs: list[str]) -> Iterator[dict[str, Call]]:
    """Starts a server for each preset, and yields a way to call each."""
    calls: dict[str, Call] = {}
    with ExitStack() as running:
        for target in targets:
            root = WORK / f"{name}-{target.engine}-{target.precision}-{target.preset}"
            options = asdict(target) | {
                "model": name,
                "checkpoint": synthetic_checkpoint(CHECKPOINTS[name]),
                "out": root,
            }
            export = [sys.executable, "-m", "indextts_cli", "export", "--skip-if-current"]
            subprocess.run([*export, *(f"--{key}={value}" for key, value in options.items())], check=True)
            server = running.enter_context(closing(TritonServer(target.preset, root)))
            client = running.enter_context(Client(server.address))
            calls[target.preset] = partial(client.infer, COMPANIONS[name].model, outputs=outputs)
        yield calls
