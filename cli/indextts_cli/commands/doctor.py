"""The `doctor` command, which checks the GPU, the installed versions, a repository and the servers."""

import platform
import shutil
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from indextts_client import Client, IndexTTSError, Tls
from indextts_client.companions import MODELS

from ..errors import CommandError
from . import handover
from .arguments import split_urls, tls_of

Finding = tuple[str, str]  # A finding is a verdict and a message.
OK, NOTE, FAILED = "ok", "note", "FAILED"
PACKAGES_SHOWN = (
    "tritonclient",
    "av",
    "nvidia-pytriton",
    "torch",
    "onnxruntime",
    "onnxruntime-gpu",
    "tensorrt",
)
ANSWER_SECONDS = 10
SPEECH_SECONDS = 120
CHEAPEST_REQUEST: dict[str, Any] = {"max_mel_tokens": 4, "diffusion_steps": 1, "seed": 0}


def run(arguments: Namespace) -> None:
    checks = [("GPU", _gpu()), ("versions", _versions()), ("repository", _repository(arguments.repository))]
    if not arguments.no_server:
        checks += [("server", _server(url, tls_of(arguments))) for url in split_urls(arguments.url)]
    failed = 0
    for subject, findings in checks:
        for verdict, message in findings:
            print(f"{verdict:7}{subject:11}{message}", flush=True)
            if verdict == FAILED:
                failed += 1
    if failed:
        raise CommandError(f"{failed} of the checks failed")


def _gpu() -> Iterator[Finding]:
    if not shutil.which("nvidia-smi"):
        yield NOTE, "no NVIDIA driver is installed, so a server here would use the CPU"
        return
    query = [
        "nvidia-smi",
        "--query-gpu=name,driver_version,memory.free,memory.total",
        "--format=csv,noheader",
    ]
    try:
        result = subprocess.run(query, capture_output=True, text=True, timeout=30)
    except subprocess.TimeoutExpired:
        yield FAILED, "nvidia-smi does not answer"
        return
    if result.returncode:
        yield FAILED, "nvidia-smi says: " + " ".join((result.stdout + result.stderr).split())
        return
    for line in result.stdout.splitlines():
        name, driver, free, total = line.rsplit(", ", 3)
        yield OK, f"{name}, driver {driver}, {free} of {total} free"


def _versions() -> Iterator[Finding]:
    installed = {str(each.name).lower().replace("_", "-"): each.version for each in distributions()}
    yield OK, f"indextts-triton {installed['indextts-triton']}, Python {platform.python_version()}"
    yield OK, ", ".join(f"{name} {installed[name]}" for name in PACKAGES_SHOWN if name in installed)
    if {"onnxruntime", "onnxruntime-gpu"} <= set(installed):
        yield FAILED, "onnxruntime and onnxruntime-gpu overwrite each other; uninstall both, and install one"
    if "torch" not in installed:
        yield NOTE, "this is the client alone; export and serve need the server or gpu extra"
        return
    try:
        yield OK, f"Triton can start from {handover.find_triton()}"
    except CommandError as error:
        yield FAILED, " ".join(str(error).split())


def _repository(root: Path | None) -> Iterator[Finding]:
    if not root:
        yield NOTE, "not checked; name one with --repository"
        return
    try:
        yield from ((OK, part) for part in handover.describe_repository(root))
    except CommandError as error:
        yield FAILED, str(error)


def _server(url: str, tls: Tls | None) -> Iterator[Finding]:
    try:
        with Client(url, timeout=ANSWER_SECONDS, retries=0, tls=tls) as client:
            if companions := [model for model in MODELS if client.has_model(model)]:
                yield OK, f"{url} serves {' and '.join(companions)}"
                if not client.has_model("tts"):
                    return
            info, voices = client.info(), client.voices()
            emotion = f"{'with' if info.emotion_text else 'without'} emotion from text"
            aligner = f"{'with' if info.aligner else 'without'} the aligner"
            yield (
                OK,
                f"Triton {info.triton_version} at {url}, {aligner}, {emotion}; named voices: {len(voices)}",
            )
            began = time.monotonic()
            speech = client.speak("Hello.", timeout_seconds=SPEECH_SECONDS, **CHEAPEST_REQUEST)
    except IndexTTSError as error:
        yield FAILED, str(error)
        return
    if abs(speech.samples).max(initial=0) > 0:
        yield OK, f"it spoke a short request in {time.monotonic() - began:.2f} s"
    else:
        yield FAILED, "its answer to a short request has no sound"
